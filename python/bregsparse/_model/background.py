"""What a fitted model keeps of its background."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .schema import ColumnReader

_BLOCK_ENTRIES = 1 << 16


def column_blocks(n_rows: int, n_columns: int, least_width: int = 1) -> Iterator[slice]:
    """Blocks that stay in the cache, unless `least_width` forbids."""
    width = max(least_width, _BLOCK_ENTRIES // n_rows)
    return (slice(first, min(first + width, n_columns)) for first in range(0, n_columns, width))


@dataclass(frozen=True)
class Background:
    # The posterior mean of each column's tiny effect, in the units of X, and what centres them.
    coef: np.ndarray
    intercept: float
    # Of the variance that the other terms leave; for a binary response, on the latent scale.
    share: float
    # The standard deviation of the error of `predict`, for a typical new sample.
    spread: float

    def predict(self, reader: ColumnReader) -> np.ndarray:
        """(n,): the background's part of the linear predictor."""
        n_rows = reader.features.shape[0]
        total = np.full(n_rows, self.intercept, dtype=np.float64)
        for block in column_blocks(n_rows, len(self.coef)):
            total += np.einsum("ij,j->i", reader.read(block), self.coef[block])
        return total

    def noise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.spread * rng.standard_normal(count)
