"""Finds isolated gross errors in a regressor's y. docs/method.md gives the rule and its reasons."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._checks import flag
from .._input.features import Features
from .._input.parameters import Parameters, RegressorParameters
from .._model.rows import Rows
from .._warn import warn
from ..families import as_family
from ..families._links import inverse_link
from ..families._loss import LossName
from .core import Run, running
from .dispatch import solve
from .marginal import best_marginal_features
from .problem import Problem

# More rows than this share are a subpopulation, and no isolated errors.
_MAX_SHARE = 0.05
# A suspect deviates this many times as far as the next row, and an error has such a residual.
_SUSPECT_RATIO = 2.5
_ERROR_RATIO = 5.0
# The tail's index is estimated from this share of the rows, and from at least this many.
_TAIL_SHARE = 0.2
_LEAST_TAIL = 10
_SIGNIFICANCE = 1e-3
# How many other rows are asked whether they too have a feature to themselves.
_N_CONTROLS = 10


def trimmed_problem(
    parameters: Parameters,
    features: Features,
    y: Any,
    sample_weight: Any = None,
    *,
    trait: str = "y",
    **data: Any,
) -> Problem:
    """`Problem.of`, with weight zero for gross errors, and a warning that names them."""
    problem = Problem.of(parameters, features, y, sample_weight, **data)
    if not isinstance(parameters, RegressorParameters):
        return problem
    is_wanted = flag(parameters.trim_outliers, "trim_outliers")
    if not is_wanted or problem.response.loss.name == LossName.BERNOULLI:
        return problem

    def without(rows: np.ndarray) -> Problem:
        weights = problem.response.weights.copy()
        weights[rows] = 0
        return Problem.of(parameters, features, y, weights, **data)

    errors = _gross_errors(features, problem, as_family(parameters.family).variance, without)
    if not len(errors):
        return problem
    outliers = Rows.of(features, errors)
    warn(f"{trait} at {outliers} lies far from all other values, and was set aside as an error")
    return replace(without(errors), outliers=outliers)


def _gross_errors(
    features: Features,
    problem: Problem,
    variance: Callable[[np.ndarray], np.ndarray],
    without: Callable[[np.ndarray], Problem],
) -> np.ndarray:
    rows, weights = problem.task.rows, problem.task.observations.weights
    y, offset = problem.response.y[rows], problem.response.offset[rows]
    link, basis = problem.response.loss.link, problem.task.covariate_basis
    exposure = np.exp(offset - offset.max()).clip(1e-100) if link == "log" else 1.0
    rates = y - offset if link == "identity" else y / exposure
    deviations = _about_median(
        rates - basis @ ((basis.T * weights) @ rates) / weights.sum(), weights
    )
    is_suspect = _isolated(deviations, weights, _SUSPECT_RATIO, significance=None)
    if not is_suspect.any():
        return rows[:0]

    with running(replace(problem.settings, verbose=False), features) as run:
        try:
            means, shape = _fitted_means(features, without(rows[is_suspect.any(axis=1)]), rows, run)
        except ValueError:
            # The other rows make no model by themselves.
            return rows[:0]
        with np.errstate(all="ignore"):
            pearson = np.nan_to_num((y - means) / np.sqrt(variance(means) + shape * means**2))
        is_error = is_suspect & (np.abs(y - means) / exposure > deviations / 2)
        is_error &= _isolated(np.abs(pearson), weights, _ERROR_RATIO, _SIGNIFICANCE)
        controls = np.argsort(deviations[:, 0], kind="stable")
        controls = controls[np.linspace(0, len(rows), _N_CONTROLS + 2, dtype=int)[1:-1]]
        return rows[_unexplained(features, problem, is_error.any(axis=1), controls, run)]


def _about_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(rows, columns): absolute deviations from each column's weighted median."""
    order = np.argsort(values, axis=0)
    middle = (weights[order].cumsum(axis=0) < weights.sum() / 2).sum(axis=0)
    columns = np.arange(values.shape[1])
    return np.abs(values - values[order[middle, columns], columns])


def _isolated(
    sizes: np.ndarray, weights: np.ndarray, least_ratio: float, significance: float | None
) -> np.ndarray:
    """(rows, columns): the few sizes that lie above a gap in their column.

    In a Pareto tail, rank × the log ratio of successive sizes is exponential, with a mean that
    Hill's estimator takes from the sizes below. A gap is significant if no such tail explains it
    (Bhattacharya, Kallitsis and Stoev, 2019); lighter tails only make that rarer.
    """
    total = weights.sum()
    is_isolated = np.zeros(sizes.shape, dtype=bool)
    for column, size in enumerate(sizes.T):
        order = np.argsort(-size)[: np.count_nonzero(size)]
        ranks, gaps = weights[order].cumsum()[:-1], -np.diff(np.log(size[order]))
        is_wide = (gaps > np.log(least_ratio)) & (ranks <= max(1, _MAX_SHARE * total))
        for j in np.flatnonzero(is_wide):
            end = np.searchsorted(ranks, ranks[j] + max(_LEAST_TAIL, _TAIL_SHARE * total))
            if end == len(ranks):
                break
            if significance is not None:
                tail = max(ranks[j + 1 : end + 1] @ gaps[j + 1 : end + 1], 1e-100)
                p_value = (1 + ranks[j] * gaps[j] / tail) ** -(ranks[end] - ranks[j])
                if p_value > significance / max(ranks[j], 1) ** 2:
                    continue
            is_isolated[order[: j + 1], column] = True
    return is_isolated


def _fitted_means(
    features: Features, problem: Problem, rows: np.ndarray, run: Run
) -> tuple[np.ndarray, float]:
    """The mode's means at these rows, and its 1/θ."""
    task = replace(problem.task, wants_posterior=False, background=None)
    (solution,) = solve(features, [replace(problem, task=task)], run)
    if isinstance(solution, Exception):
        raise solution
    mode = solution.modes.only(solution.chosen)
    selected = (features.columns(mode.features) - mode.centres) / mode.scales
    terms = np.hstack([problem.fixed_columns, selected])
    eta = terms @ mode.coef @ solution.outputs + problem.response.offset
    return inverse_link(problem.response.loss.link, eta[rows]), float(mode.shape[0])


def _carriers(columns: np.ndarray, weights: np.ndarray, is_marked: np.ndarray) -> np.ndarray:
    """The marked rows that make up half or more of the carriers of some rare column."""
    deviations = _about_median(columns, weights)
    # An imputed dosage is near the common value, but not at it.
    carries = deviations > 0.1 * deviations.max(axis=0)
    explains = (weights * is_marked) @ carries >= weights @ carries / 2
    return is_marked & carries[:, explains].any(axis=1)


def _variant_carriers(
    features: Features, problem: Problem, run: Run, is_marked: np.ndarray
) -> np.ndarray:
    """`_carriers` of the column of X that best tells the marked rows from the others."""
    rows, weights = problem.task.rows, problem.response.weights
    indicator = np.bincount(rows, is_marked, len(weights))
    task = Problem.of(RegressorParameters(), features, indicator, weights).task
    best = best_marginal_features(features, task, 1, run)
    return _carriers(features.columns(best)[rows], weights[rows], is_marked)


def _unexplained(
    features: Features, problem: Problem, is_error: np.ndarray, controls: np.ndarray, run: Run
) -> np.ndarray:
    """Leaves out the carriers of a rare covariate or variant, which a fit without them misses."""
    rows, weights = problem.task.rows, problem.task.observations.weights
    carriers_among = partial(_variant_carriers, features, problem, run)
    remaining = is_error & ~_carriers(problem.fixed_columns[rows], weights, is_error)
    while remaining.any():
        carriers = carriers_among(remaining)
        if not carriers.any():
            break
        if weights @ carriers <= 1:
            # Where many samples have a variant of their own, having one explains nothing.
            n_private = sum(carriers_among(np.arange(len(rows)) == row).any() for row in controls)
            if n_private >= _N_CONTROLS / 2:
                break
        remaining = remaining & ~carriers
    return remaining
