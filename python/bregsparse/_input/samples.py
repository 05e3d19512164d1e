"""Weights and offsets: one value for each sample."""

from typing import Any

import numpy as np

from .._checks import as_floats, require_all, require_rows
from .._warn import warn


def frequency_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_floats(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be one-dimensional, not of shape {weights.shape}")
    require_rows(weights, n_rows, "sample_weight")
    require_all(weights >= 0, weights, "sample_weight must not be negative")
    if not weights.any():
        raise ValueError("every sample weight is zero; at least one must be positive")
    return weights


def warn_of_odd_scale(weights: np.ndarray, is_measured: bool) -> None:
    """Whole weights pass for repeats, but a measured y seldom repeats exactly many times."""
    count, total = np.count_nonzero(weights), weights.sum()
    is_rescaled = not 0.5 * count <= total <= 2 * count and (weights % 1).any()
    if is_rescaled or (is_measured and total > 10 * count):
        warn(
            f"sample weights are frequencies, so these {count} rows count as {total:.4g} samples; "
            "if they are only relative, scale them to a mean of 1"
        )


def as_offset(offset: Any, n_rows: int, n_outputs: int) -> np.ndarray:
    """(n, outputs); one column serves every output."""
    if offset is None:
        return np.zeros((n_rows, n_outputs))
    offset = as_floats(offset, "offset")
    if offset.ndim == 0:
        offset = np.full(n_rows, offset)
    require_rows(offset, n_rows, "offset")
    if offset.shape[1:] not in ((), (1,), (n_outputs,)):
        raise ValueError(f"offset must have 1 or {n_outputs} columns, not shape {offset.shape}")
    return np.broadcast_to(offset.reshape(n_rows, -1), (n_rows, n_outputs))
