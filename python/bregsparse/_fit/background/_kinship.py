"""K = XXᵀ/p over the standardised candidates, and the way back from samples to features."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._input.features import Features
from ..._model.background import column_blocks
from ..task import Task

# Threads share out tiles of K. Their size is fixed, so the sums are the same for any number.
_TILE = 768
# Columns are standardised in blocks that stay in the cache, and multiplied in panels of several:
# a narrow product would spend its time on reading and writing K.
_LEAST_WIDTH = 128
_PANEL = 2048
# Single precision halves the time of K and its eigenvectors, which matters from this n²p on.
_LEAST_SINGLE_WORK = 4e8
# Its error in an eigenvalue grows with the total weight, and must stay far below 1/g.
_MAX_SINGLE_WEIGHT = 10_000


def _rows_in_use(features: Features, task: Task, columns: np.ndarray | slice) -> np.ndarray:
    """Not to be written to: it may be a view of X, of any numeric type."""
    if isinstance(features.values, np.ndarray):
        values = features.values[:, columns]
    else:
        values = features.columns(np.r_[columns])
    return values if len(task.rows) == len(values) else values[task.rows]


def standardized(
    features: Features, task: Task, columns: np.ndarray | slice
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns, their centres, and the factors that scaled them: 0 unless a candidate."""
    values, weights = _rows_in_use(features, task, columns), task.observations.weights
    shares = weights / weights.sum()
    # About one of its own values, a constant column is exactly zero.
    reference = values[0].astype(float)
    values = values - reference
    shift = shares @ values
    values -= shift
    centres, squares = reference + shift, shares @ np.square(values)
    is_candidate = (squares > 0) & ~np.isin(np.r_[columns], task.excluded)
    if not task.centred:
        values += centres
        centres, squares = np.zeros_like(centres), squares + centres**2
    factors = 1 / np.sqrt(np.where(is_candidate, squares, np.inf))
    values *= factors
    return values, centres, factors


@dataclass(frozen=True)
class Kinship:
    matrix: np.ndarray
    centres: np.ndarray
    factors: np.ndarray
    # Of the arithmetic that costs n²p or n³. Its results are held in double precision.
    dtype: type

    @classmethod
    def of(cls, features: Features, task: Task, threads: int) -> "Kinship":
        n, p = len(task.rows), features.shape[1]
        matrix, centres, factors = np.zeros((n, n)), np.empty(p), np.empty(p)
        is_light = task.observations.weights.sum() <= _MAX_SINGLE_WEIGHT
        dtype = np.float32 if is_light and n * n * p >= _LEAST_SINGLE_WORK else np.float64
        buffer = np.empty((n, _PANEL), dtype, order="F")
        bands = [slice(first, first + _TILE) for first in range(0, n, _TILE)]
        tiles = [(rows, others) for i, rows in enumerate(bands) for others in bands[: i + 1]]

        def add(values: np.ndarray, tile: tuple[slice, slice]) -> None:
            matrix[tile] += values[tile[0]] @ values[tile[1]].T

        with ThreadPoolExecutor(threads) as pool:
            spread = pool.map if threads > 1 and len(tiles) > 1 else map
            for first in range(0, p, _PANEL):
                panel = buffer[:, : p - first]
                for part in column_blocks(features.shape[0], panel.shape[1], _LEAST_WIDTH):
                    at = slice(first + part.start, first + part.stop)
                    panel[:, part], centres[at], factors[at] = standardized(features, task, at)
                list(spread(partial(add, panel), tiles))
        for rows, others in tiles:
            matrix[others, rows] = matrix[rows, others].T
        matrix /= max(int(np.count_nonzero(factors)), 1)
        return cls(matrix, centres, factors, dtype)

    def effects(self, features: Features, task: Task, dual: np.ndarray) -> np.ndarray:
        """The coefficients of the centred columns, in the units of X, that fit K @ dual."""
        coef = np.empty(features.shape[1])
        for block in column_blocks(*features.shape):
            coef[block] = dual @ _rows_in_use(features, task, block)
        coef -= self.centres * dual.sum()
        return coef * self.factors**2 / max(int(np.count_nonzero(self.factors)), 1)
