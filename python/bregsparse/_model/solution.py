"""What a fit found, on standardised columns."""

from dataclasses import dataclass, replace

import numpy as np

from .background import Background
from .posterior import Posterior
from .supports import Supports


@dataclass(frozen=True)
class Solution:
    lambdas: np.ndarray
    # The mode at each λ, and the index of the chosen one.
    modes: Supports
    chosen: int
    # The best support found of each size, at the λ of the search.
    by_size: Supports
    posterior: Posterior | None
    # (linear predictors, outputs): from the core's coordinates to the user's.
    outputs: np.ndarray
    converged: bool
    is_separated: bool
    loss: float
    null_loss: float
    # Whether a classifier left hardly any of the null loss, or the data are separated outright.
    is_nearly_separated: bool
    n_candidates: int
    # The largest support that the search could return.
    max_size: int
    # The most that the calibration guard added to the cost of a feature, in log evidence.
    guard_penalty: float
    n_passes: int
    background: Background | None = None

    def shifted(self, constant: float) -> "Solution":
        """With a constant added to the evidence and the score."""
        return replace(
            self, modes=self.modes.shifted(constant), by_size=self.by_size.shifted(constant)
        )
