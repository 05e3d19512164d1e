"""Chooses the test for a family, and runs it over X a block at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from .._checks import require_finite
from .._fit.fitting import fit_problems
from .._fit.problem import Problem
from .._fit.screening import marginal_parameters
from .._input.features import Features, as_features
from .._input.parameters import Parameters, RegressorParameters
from ..families import Family
from ..families._loss import LossName
from ..io.chromosomes import chromosome_keys
from ..io.genotypes import Genotypes
from ..io.sex_chromosomes import AlleleCounts
from .mixed import MAX_SAMPLES, MixedModel, filled
from .regressions import Logistic, least_squares

_BLOCK_ENTRIES = 1 << 20
_LEAST_BLOCK_WIDTH = 16
# The solves under a background are quick only for many columns at once.
_MIXED_BLOCK_WIDTH = 512


def associations(
    X: Any,
    y: Any,
    *,
    family: str | Family = "gaussian",
    covariates: Any = None,
    background: Literal["auto"] | bool = "auto",
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Each feature's own effect `beta`, with its `se` and `p`, in a row for each column of X.

    Each is fitted alone, beside an intercept and any covariates. Genotypes add their positions,
    alleles and the counted allele's `frequency`. A feature that does not vary beside the covariates
    gets NaN. The frame's `attrs["background_share"]` is 0 unless a background was used.

    Parameters
    ----------
    family : a family of `BregmanRegressor`; "bernoulli" for two classes; or "cox".
    background : whether to allow for relatives and structure by a mixed model; by default, if that
        is more probable than not. For genotypes it leaves out the variant's own chromosome.
    """
    parameters = replace(marginal_parameters(family, y, n_jobs), background=background)
    if isinstance(parameters, RegressorParameters):
        parameters.dispersion = "auto"
    data = {
        "sample_weight": sample_weight,
        "offset": offset,
        "covariates": covariates,
        "strata": strata,
    }
    features = as_features(X)
    problem = Problem.of(parameters, features, y, **data)
    task = problem.task
    if task.start.shape[1] > 1 or task.whitener is not None:
        raise SeveralEffectsError("associations take one response, or two classes")

    genotypes = getattr(features.values, "genotypes", features.values)
    chromosomes = None
    if isinstance(genotypes, Genotypes):
        features = replace(features, values=genotypes)
        chromosomes = pd.factorize(chromosome_keys(genotypes.variant_column("chromosome")))[0]
    blocks, every = partial(_blocks, features, task.rows), np.arange(features.shape[1])
    share = _background_share(features, problem, chromosomes)
    with np.errstate(divide="ignore", invalid="ignore"):
        if share:
            found = _beside_background(features, problem, chromosomes, share)
        elif task.loss.is_least_squares:
            found = np.hstack([least_squares(task, block) for block in blocks(every)])
        elif (task.loss.name, task.loss.link) == (LossName.BERNOULLI, "logit"):
            found = np.hstack(list(map(Logistic(task), blocks(every))))
        else:
            columns = (column for block in blocks(every) for column in block)
            found = np.array([_fitted_alone(parameters, y, problem, x, data) for x in columns]).T
    table = _described(features, task.rows).assign(beta=found[0], se=found[1], p=found[2])
    table.attrs["background_share"] = share
    return table


class SeveralEffectsError(ValueError):
    """A feature has more than one effect on this response."""


def _blocks(
    features: Features, rows: np.ndarray, columns: np.ndarray, width: int = _LEAST_BLOCK_WIDTH
) -> Iterator[np.ndarray]:
    """(features, rows), with NaN for a missing call."""
    width = max(_BLOCK_ENTRIES // features.shape[0], width)
    for first in range(0, len(columns), width):
        part = columns[first : first + width]
        if isinstance(features.values, Genotypes):
            block = features.values.take_variants(part).to_numpy(impute=False)
        else:
            block = features.columns(part)
            require_finite(block, "X", part)
        yield block.T[:, rows]


def _described(features: Features, rows: np.ndarray) -> pd.DataFrame:
    if not isinstance(features.values, Genotypes):
        numbered = [f"x{j}" for j in range(features.shape[1])]
        return pd.DataFrame({"feature": numbered if features.labels is None else features.labels})
    return variant_table(features.values[rows])


def variant_table(genotypes: Genotypes) -> pd.DataFrame:
    table = genotypes.variants
    table.insert(0, "feature", table.pop("id"))
    return table.assign(frequency=AlleleCounts.of(genotypes).frequency)


def _background_share(
    features: Features, problem: Problem, chromosomes: np.ndarray | None
) -> float:
    task, prior = problem.task, problem.task.background
    if prior is None:
        return 0.0
    is_alone = chromosomes is not None and not chromosomes.any()
    if is_alone or problem.response.is_conditional:
        if prior.is_expected:
            cause = "a second chromosome" if is_alone else "a response without risk or matched sets"
            raise ValueError(f"associations with a background need {cause}")
        return 0.0
    if prior.is_expected:
        _require_few_samples(len(task.rows))
    if chromosomes is not None:
        # The large effects of other chromosomes are the background's too. Without chromosomes
        # they must stay out of it, or each would hide itself.
        task = replace(task, max_size=0)
    (model,) = fit_problems(features, [replace(problem, task=task)])
    if isinstance(model, Exception):
        raise model
    share = model.solution.share
    if not share.probability or (share.probability < 0.5 and not prior.is_expected):
        return 0.0
    _require_few_samples(len(task.rows))
    return share.mean / share.probability


def _require_few_samples(n: int) -> None:
    if n > MAX_SAMPLES:
        raise ValueError(
            f"associations with a background take at most {MAX_SAMPLES:,} samples; drop close "
            "relatives, give principal components as covariates, and do without one"
        )


def _beside_background(
    features: Features, problem: Problem, chromosomes: np.ndarray | None, share: float
) -> np.ndarray:
    blocks = partial(_blocks, features, problem.task.rows, width=_MIXED_BLOCK_WIDTH)
    p = features.shape[1]
    model = MixedModel(problem.task, blocks, p, share)
    if chromosomes is None:
        return model.test(np.arange(p), leave_out=False)
    found = np.empty((3, p))
    for code in range(chromosomes.max() + 1):
        own = np.flatnonzero(chromosomes == code)
        found[:, own] = model.test(own, leave_out=True)
    return found


def _fitted_alone(
    parameters: Parameters, y: Any, null: Problem, column: np.ndarray, data: dict[str, Any]
) -> np.ndarray:
    """Wald's test, from a fit in which the column is unpenalised. Its gaps take its mean."""
    x = np.zeros((len(null.response.weights), 1))
    x[null.task.rows, 0] = filled(column[None], null.task.observations.weights)[0]
    features = as_features(x)
    parameters = replace(parameters, unpenalized=[0], background=False)
    problem = Problem.of(parameters, features, y, **data)
    if problem.task.fixed.shape[1] == null.task.fixed.shape[1]:
        return np.full(3, np.nan)
    (model,) = fit_problems(features, [problem])
    if isinstance(model, Exception):
        return np.full(3, np.nan)
    posterior = model.posterior
    beta = model.on_features(model.conditional_means(), posterior.supports)[0, 0]
    # The column comes first, so no covariate has been mixed into its coefficient.
    se = (
        np.sqrt(posterior.covariances[int(model.fixed.has_intercept), 0, 0]) / model.fixed.scales[0]
    )
    freedom = (
        np.inf if posterior.n_samples is None else posterior.n_samples - posterior.supports.n_fixed
    )
    return np.array([beta, se, 2 * special.stdtr(freedom, -abs(beta / se))])
