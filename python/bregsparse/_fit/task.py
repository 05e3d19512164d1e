"""One fit, as the compiled core takes it. Rows of weight zero are already gone."""

from dataclasses import dataclass, replace

import numpy as np

from .._input.features import Features
from .._model.supports import Supports
from ..families._loss import Loss, LossName
from .background_prior import BackgroundPrior


@dataclass(frozen=True)
class Observations:
    y: np.ndarray  # (n, columns of y)
    weights: np.ndarray  # (n,)
    offset: np.ndarray  # (n, linear predictors)


@dataclass(frozen=True)
class Task:
    loss: Loss
    observations: Observations
    # The row of X behind each observation.
    rows: np.ndarray
    # (n, q) columns under a flat prior, and (q, linear predictors) coefficients to start from.
    fixed: np.ndarray
    start: np.ndarray
    # An orthonormal basis of the fixed columns besides the intercept, and of the differences
    # between strata that the loss conditions on. Never whitened.
    covariate_basis: np.ndarray
    centred: bool
    # Columns of X that are no candidates, ascending.
    excluded: list[int]
    # None to estimate it, with a floor under the loss.
    dispersion: float | None
    loss_floor: float
    # The share of the fixed columns that the evidence profiles out, and does not integrate over.
    profiled_share: float
    tau: float
    lambdas: list[float] | None
    size_penalty: float
    max_size: int
    # For each feature, the log of its prior odds over the average one's; None if they are equal.
    log_weights: np.ndarray | None
    background: BackgroundPrior | None
    # For each observation, a number that the repeated measurements of a subject share.
    clusters: np.ndarray | None
    # Whether a weight counts distinct trials, as a proportion's does, and not copies of a row.
    weights_are_trials: bool
    is_guarded: bool
    wants_posterior: bool
    effort: float
    seed: int
    screened: list[int] | None = None
    # (n, n); the core applies it to X's columns. y, offset and fixed come already whitened.
    whitener: np.ndarray | None = None

    @property
    def is_joint(self) -> bool:
        """Whether y is several Gaussian responses."""
        return self.loss.name == LossName.GAUSSIAN and self.observations.y.shape[1] > 1

    def terms(self, features: Features, supports: Supports) -> np.ndarray:
        """(rows, terms): the columns of these supports as the core saw them."""
        columns = features.columns(supports.features)[self.rows]
        columns = (columns - supports.centres) / supports.scales
        return np.hstack(
            [self.fixed, columns if self.whitener is None else self.whitener @ columns]
        )


def whitened(task: Task, whitener: np.ndarray) -> Task:
    """The least-squares task on rows mixed by `whitener`."""
    data = task.observations
    data = replace(data, y=whitener @ data.y, offset=whitener @ data.offset)
    return replace(task, observations=data, fixed=whitener @ task.fixed, whitener=whitener)
