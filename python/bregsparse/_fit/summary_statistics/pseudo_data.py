"""Rows whose inner products are those of the study, which is all that a Gaussian fit sees."""

from dataclasses import dataclass

import numpy as np

from ..._input.linkage import column_blocks

# Coprime, so two variants share at most one of their three rows of the ridge if under 3,904 apart.
_MODULI = (61, 64, 67)
# The least share of yᵀy that is kept for the row of the residual.
_LEAST_RESIDUAL = 0.005


@dataclass(frozen=True)
class PseudoData:
    """X and y have mean zero, and equal weights that add up to n stand for the samples."""

    X: np.ndarray
    y: np.ndarray
    # Whether y has variance one, so that the dispersion can be estimated from it.
    has_total: bool


def pseudo_data(
    factor: np.ndarray,
    is_used: np.ndarray,
    ridge: float,
    correlations: np.ndarray,
    coordinates: np.ndarray,
) -> PseudoData:
    """X's correlations are FᵀF, shrunk by `ridge` toward none; those with y are `correlations`.

    `coordinates` nearly solves Fᵀu = correlations, and is y on the rows of F. One more row has the
    rest of yᵀy and the rest of the correlations. Unused variants get constant columns.
    """
    rank, p = factor.shape
    moduli = (p,) if p <= sum(_MODULI) else _MODULI
    n_rows = rank + sum(moduli) + 2
    y, explained = np.zeros(n_rows), coordinates @ coordinates
    has_total = bool(explained < 1 + _LEAST_RESIDUAL)
    y[:rank] = coordinates
    if has_total and explained > 1 - _LEAST_RESIDUAL:
        y *= np.sqrt((1 - _LEAST_RESIDUAL) / explained)
    y[-2] = np.sqrt(1 - y @ y) if has_total else np.sqrt(explained)

    X = np.empty((n_rows, p), dtype=np.float32, order="F")
    for block in column_blocks(n_rows, p):
        variants = np.arange(p)[block]
        rows = np.zeros((n_rows, len(variants)), order="F")
        np.multiply(factor[:, block], np.sqrt(1 - ridge), out=rows[:rank])
        rows[-2] = (correlations[block] - y @ rows) / y[-2]
        rest = np.maximum(1 - np.einsum("ij,ij->j", rows, rows), ridge)
        # An exact ridge needs a row for each variant. These few are as good for a small support.
        for first, modulus in zip(rank + np.cumsum([0, *moduli]), moduli, strict=False):
            rows[first + variants % modulus, variants - block.start] = np.sqrt(rest / len(moduli))
        rows[:, ~is_used[block]] = 0
        X[:, block] = _centred(rows)
    return PseudoData(X, _centred(y), has_total)


def _centred(rows: np.ndarray) -> np.ndarray:
    """Reflects the last row, which is empty, onto the constant, so that the means are zero; and
    scales the rows so that their mean products are what their sums were. It works in place."""
    root, sums = np.sqrt(len(rows)), rows.sum(axis=0)
    rows *= root
    rows -= sums / (root - 1)
    rows[-1] = sums
    return rows
