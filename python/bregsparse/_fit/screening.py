"""Sure independence screening: a first cut from millions of features to hundreds."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import count
from .._input.features import Features, as_features
from .._input.parameters import ClassifierParameters, CoxParameters, Parameters, RegressorParameters
from ..families import Bernoulli, Family, Poisson, as_family
from .core import running, solve_task
from .marginal import best_marginal_features
from .outliers import trimmed_problem
from .problem import Problem

_MAX_ROUNDS = 5


def usual_size(n_samples: int) -> int:
    """n / log n, the number of features that a screen keeps by default."""
    return max(1, int(n_samples / np.log(max(n_samples, 2))))


def marginal_parameters(family: str | Family, y: Any, n_jobs: int | None) -> Parameters:
    if family == "cox":
        return CoxParameters(n_jobs=n_jobs, calibrate=False)
    if family == "multinomial" or as_family(family) == Bernoulli():
        values = np.asarray(y)
        if family == "multinomial" or values.dtype.kind != "f" or not (values % 1).any():
            return ClassifierParameters(n_jobs=n_jobs, calibrate=False)
    # Marginal counts always look overdispersed, which would only blur the ranking.
    dispersion = 1.0 if as_family(family) == Poisson() else "auto"
    return RegressorParameters(family=family, dispersion=dispersion, n_jobs=n_jobs, calibrate=False)


def _ranked(
    parameters: Parameters, features: Features, y: Any, k: int, iterate: bool, **data: Any
) -> np.ndarray:
    problem = trimmed_problem(parameters, features, y, **data)
    if len(problem.outliers):
        data["sample_weight"] = problem.response.weights
    with running(problem.settings, features) as run:
        kept = best_marginal_features(features, problem.task, k, run)
        chosen = kept[:0]
        for _ in range(_MAX_ROUNDS if iterate else 0):
            task = replace(
                problem.task, screened=kept.tolist(), wants_posterior=False, background=None
            )
            solution = solve_task(features, task, run)
            # An empty model conditions on the leaders all the same: they may be hiding others.
            selected = solution.modes.selected(solution.chosen)
            selected = (
                kept[np.isin(kept, selected)] if len(selected) else kept[: max(1, min(k // 4, 4))]
            )
            if set(selected) == set(chosen) or len(selected) >= min(k, problem.task.max_size):
                break
            chosen = selected
            unnamed = replace(features, labels=None)  # so that no index is taken for a name
            parameters.unpenalized = chosen
            given = Problem.of(parameters, unnamed, y, **data)
            rest = best_marginal_features(features, given.task, k - len(chosen), run)
            kept = np.concatenate([chosen, rest])
    return kept


def sis(
    X: Any,
    y: Any,
    k: int,
    *,
    family: str | Family = "gaussian",
    iterate: bool = False,
    sample_weight: Any = None,
    offset: Any = None,
    covariates: Any = None,
    strata: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The indices of the `k` best features by marginal likelihood, best first.

    Each feature is fitted alone, beside an intercept and any covariates (Fan and Song, 2010).
    Constant features are never returned, so there may be fewer than `k`.

    Parameters
    ----------
    family : a family of `BregmanRegressor`; or "bernoulli" or "multinomial" for class labels; or
        "cox" for the y of `BregmanCox`.
    iterate : select among the kept features, and screen the rest again given those, until the
        selection repeats. This finds features that matter only jointly. The selected come first.
    """
    data = {"sample_weight": sample_weight, "offset": offset, "covariates": covariates}
    parameters = marginal_parameters(family, y, n_jobs)
    return _ranked(parameters, as_features(X), y, count(k, "k"), iterate, strata=strata, **data)
