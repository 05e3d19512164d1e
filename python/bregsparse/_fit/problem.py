"""Joins the validated arguments of one fit, and builds the task that the core solves."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._input.columns import unpenalized_indices
from .._input.covariates import stratum_labels
from .._input.features import Features
from .._input.fixed_terms import FixedTerms, with_strata
from .._input.parameters import Parameters
from .._input.priors import prior_weights
from .._input.response import Response, as_response
from .._input.samples import frequency_weights, warn_of_odd_scale
from .._input.settings import Settings
from .._model.rows import NO_ROWS, Rows
from ..families._loss import LossName
from .background_prior import BackgroundPrior
from .task import Observations, Task, whitened

# Time grows with the cube of the support's size, so larger ones must be asked for.
DEFAULT_MAX_FEATURES = 1000
# A share of the loss about the mean, below which a fit counts as exact.
_LOSS_FLOOR = 1e-12
_FLATTERED_BY_LEVELS = (LossName.BERNOULLI, LossName.MULTINOMIAL, LossName.COX)


@dataclass(frozen=True)
class Problem:
    parameters: Parameters
    task: Task
    response: Response
    fixed: FixedTerms
    # Their columns as the core takes them, but for every row of X and never whitened.
    fixed_columns: np.ndarray
    settings: Settings
    has_offset: bool
    # Rows given weight zero as gross errors in y.
    outliers: Rows = NO_ROWS

    @classmethod
    def of(
        cls,
        parameters: Parameters,
        features: Features,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
        clusters: Any = None,
        kinship: Any = None,
        weights_are_trials: bool = False,
    ) -> "Problem":
        """`weights_are_trials` says that a row sums up distinct samples, and is no repeated one."""
        settings = Settings.of(parameters)
        features.require_same_order(
            y=y,
            sample_weight=sample_weight,
            offset=offset,
            covariates=covariates,
            strata=strata,
            clusters=clusters,
            kinship=kinship,
        )
        weights = frequency_weights(sample_weight, features.shape[0])
        labels = None if strata is None else stratum_labels(strata, len(weights))
        response = as_response(parameters, y, weights, offset, labels)
        if sample_weight is not None and not weights_are_trials:
            warn_of_odd_scale(weights, is_measured=response.dispersion is None)
        unpenalized = unpenalized_indices(parameters.unpenalized, features)
        has_intercept, has_offset = (
            settings.has_intercept and not response.is_conditional,
            offset is not None,
        )
        centred = has_intercept or response.is_conditional
        fixed, columns, basis = FixedTerms.learn(
            features,
            unpenalized,
            covariates,
            response.weights,
            has_intercept=has_intercept,
            centred=centred,
            strata=labels,
            is_conditional=response.is_conditional,
        )
        fixed_columns = columns
        rows = np.arange(len(response.weights)) if response.order is None else response.order
        data = Observations(response.y, response.weights, response.offset)
        if response.order is not None or not response.weights.all():
            rows = rows[response.weights[rows] > 0]
            data = Observations(response.y[rows], response.weights[rows], response.offset[rows])
            columns, basis = columns[rows], basis[rows]
        if response.strata is not None:
            basis = with_strata(basis, response.strata[rows], data.weights)
        n_fixed, total = columns.shape[1], float(data.weights.sum())
        if n_fixed >= total:
            raise ValueError(
                f"{total:g} sample{'' if total == 1 else 's'} (the sum of the weights) cannot fit "
                f"{n_fixed} unpenalized terms, counting the intercept and the covariates"
            )

        limit = DEFAULT_MAX_FEATURES if settings.max_features is None else settings.max_features
        max_size = min(limit, features.shape[1], total / 2, total - n_fixed - 1)
        is_explained = response.is_constant and centred and not has_offset
        share = 1.0
        if response.loss.is_least_squares and (has_offset or basis.size):
            share = _unexplained_spread(data, basis, centred, response.unit) / response.unit
        excluded, log_weights = _weighted_candidates(parameters, features, unpenalized)
        if clusters is not None:
            subjects = stratum_labels(clusters, len(weights), "clusters")[rows]
            clusters = np.unique(subjects, return_inverse=True)[1]
        dispersion, n_levels = response.dispersion, 0
        if settings.calibrate and dispersion and response.loss.name in _FLATTERED_BY_LEVELS:
            # An effect for each small level inflates likelihood ratios by about this factor. For
            # matched pairs it is 2, and the ratio over it is the conditional likelihood's.
            n_levels = _count_indicators(columns)
            dispersion *= total / (total - n_levels)
        task = Task(
            loss=response.loss,
            observations=data,
            rows=rows,
            fixed=columns,
            start=_start(columns, response.null_intercepts, has_intercept),
            covariate_basis=basis,
            centred=centred,
            excluded=excluded.tolist(),
            dispersion=dispersion,
            loss_floor=_LOSS_FLOOR * share**2 * (response.total_loss or total * response.unit**2),
            profiled_share=n_levels / max(n_fixed, 1),
            tau=settings.tau * share * response.unit,
            lambdas=settings.lambdas,
            size_penalty=settings.size_penalty,
            max_size=0 if is_explained else max(0, int(max_size + 1e-9)),
            log_weights=log_weights,
            background=BackgroundPrior.of(settings.background, response, kinship),
            clusters=clusters,
            weights_are_trials=weights_are_trials
            or (response.loss.name == LossName.BERNOULLI and bool((data.y % 1).any())),
            is_guarded=settings.calibrate,
            wants_posterior=settings.posterior,
            effort=settings.effort,
            seed=settings.seed,
        )
        if response.whitener is not None:
            whitener = response.whitener(rows, data.weights)
            # The floor follows the scale of the whitener, which an estimated dispersion absorbs.
            floor = task.loss_floor * float(np.vdot(whitener, whitener)) / len(rows)
            task = replace(whitened(task, whitener), loss_floor=floor)
        return cls(parameters, task, response, fixed, fixed_columns, settings, has_offset)

    @property
    def log_constant(self) -> float:
        """What the core leaves out of the evidence; the flat prior is on the terms as given."""
        n_fixed, n_predictors = self.task.start.shape
        flat_prior = 0.5 * n_fixed * math.log(2 * math.pi) + self.fixed.log_jacobian
        return self.response.log_normalizer + n_predictors * float(flat_prior)


def _count_indicators(fixed: np.ndarray) -> int:
    low, high = fixed.min(axis=0), fixed.max(axis=0)
    return int(np.count_nonzero(((fixed == low) | (fixed == high)).all(axis=0) & (low < high)))


def _weighted_candidates(
    parameters: Parameters, features: Features, unpenalized: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The columns that are no candidates, and the log weights, which average one over the rest."""
    if parameters.prior_weights is None:
        return unpenalized, None
    weights = prior_weights(parameters.prior_weights, features).copy()
    weights[unpenalized] = 0
    is_candidate = weights > 0
    logs = np.zeros(len(weights))
    if is_candidate.any():
        logs[is_candidate] = np.log(weights[is_candidate] / weights[is_candidate].mean())
    return np.flatnonzero(~is_candidate), logs


def _unexplained_spread(data: Observations, basis: np.ndarray, centred: bool, unit: float) -> float:
    """Of y given the offset and covariates, which may dwarf every effect that is left to find."""
    shares, rest = data.weights / data.weights.sum(), data.y[:, 0] - data.offset[:, 0]
    rest = rest - centred * (shares @ rest)
    rest = rest - basis @ (basis.T @ (shares * rest))
    return max(math.sqrt(shares @ rest**2), 1e-6 * unit)


def _start(columns: np.ndarray, intercepts: np.ndarray, has_intercept: bool) -> np.ndarray:
    start = np.zeros((columns.shape[1], len(intercepts)))
    if has_intercept:
        start[0] = intercepts
    elif columns.shape[1]:
        # The user's own column of ones, or a full set of indicators, can stand in for it.
        start = np.outer(np.linalg.lstsq(columns, np.ones(len(columns)), rcond=None)[0], intercepts)
    return start
