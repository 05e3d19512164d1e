"""What a fit found, on standardised columns."""

from dataclasses import dataclass, replace

import numpy as np

from .background import Background, Share
from .posterior import Posterior
from .supports import Supports

# Each way in which a fit can stop short of its goal, and what to do about it.
SHORTFALLS = {
    "coefficients": "the mean may lie on the edge of its domain; another link may help",
    "failed_fits": "too many supports had no valid fit to go on; another link may help",
    "search": "the search was still improving at its limit; raise effort",
    "guard": "the calibration guard still doubted some features after its last trial",
    "background": "the background's strength did not settle; compare with background=False",
    "posterior": (
        "the inclusion probabilities are less precise than they should be (see "
        "inclusion_errors_); raise effort, and leave the background on"
    ),
    "working_set": (
        "the selected features have more rivals than could be held, so their probabilities are "
        "too high; raise effort, or fit a region at a time"
    ),
    "covariance": "the responses' covariance and the support kept changing each other",
}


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
    # Keys of SHORTFALLS.
    shortfalls: list[str]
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
    # None if the fit has none that new samples could share.
    background: Background | None
    share: Share

    @property
    def converged(self) -> bool:
        return not self.shortfalls

    @property
    def is_at_cap(self) -> bool:
        """Whether the limit on its size may have kept features out of the mode."""
        return bool(0 < self.modes.sizes[self.chosen] == self.max_size < self.n_candidates)

    def shifted(self, constant: float) -> "Solution":
        """With a constant added to the evidence and the score."""
        return replace(
            self, modes=self.modes.shifted(constant), by_size=self.by_size.shifted(constant)
        )
