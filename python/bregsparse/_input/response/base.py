"""A validated response with its loss."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...families._loss import Loss, LossName


@dataclass(frozen=True)
class Response:
    """Every array has a row for each row of X."""

    loss: Loss
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    dispersion: float | None
    # The linear predictors of a model with an intercept alone, or near enough to start from.
    null_intercepts: np.ndarray
    # The unit of the linear predictor, which τ is relative to.
    unit: float = 1.0
    # The loss about the mean of y; None where the dispersion is known.
    total_loss: float | None = None
    is_constant: bool = False
    # The log of the likelihood's normalising constant.
    log_normalizer: float = 0.0
    # (linear predictors, outputs): from the core's coordinates to the user's.
    outputs: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    # The order in which the loss wants its rows.
    order: np.ndarray | None = None
    # From the rows in use and their weights to a matrix that decorrelates them.
    whitener: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    classes: np.ndarray | None = None
    # Whether y came as a single column, so that results should keep that dimension.
    is_column: bool = False
    # Of the columns of y, if it has named ones.
    names: list[str] | None = None
    # Each row's label, if the loss compares rows within their strata alone.
    strata: np.ndarray | None = None

    @property
    def is_conditional(self) -> bool:
        """Whether the loss only compares rows, so that an intercept means nothing to it."""
        return self.loss.name in (LossName.COX, LossName.CONDITIONAL_LOGISTIC)
