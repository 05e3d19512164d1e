"""What a fitted model keeps of its background."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_BLOCK_ENTRIES = 1 << 18


@dataclass(frozen=True)
class Background:
    """Given that there is one."""

    # (linear predictors, p): the posterior mean of each column's tiny effect, in the units of X.
    coef: np.ndarray
    # What centres them, for each linear predictor.
    intercepts: np.ndarray
    # The standard deviation of the error of `predict`, for a typical new sample.
    spread: float

    def predict(self, read: Callable[[np.ndarray], np.ndarray], n_rows: int) -> np.ndarray:
        """(n, linear predictors), from a function that reads columns of X."""
        total = np.tile(self.intercepts, (n_rows, 1))
        used, width = np.flatnonzero(self.coef.any(axis=0)), max(16, _BLOCK_ENTRIES // n_rows)
        for first in range(0, len(used), width):
            block = used[first : first + width]
            total += read(block) @ self.coef[:, block].T
        return total


@dataclass(frozen=True)
class Share:
    """The posterior of the background's share of the variance that the other terms leave."""

    # Ascending. What the probabilities lack of one is that of no background.
    values: np.ndarray
    probabilities: np.ndarray

    @property
    def probability(self) -> float:
        return min(float(self.probabilities.sum()), 1.0)

    @property
    def mean(self) -> float:
        return float(self.values @ self.probabilities)

    def interval(self, level: float) -> tuple[float, float]:
        values = np.append(0.0, self.values)
        below = np.cumsum(np.append(1 - self.probability, self.probabilities))
        ends = np.searchsorted(below, [(1 - level) / 2, (1 + level) / 2])
        low, high = values[np.minimum(ends, len(values) - 1)]
        return float(low), float(high)
