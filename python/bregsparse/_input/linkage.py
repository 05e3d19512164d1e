"""Linkage disequilibrium (LD), from a correlation matrix or a panel's genotypes, as a factor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .._checks import require_finite
from .._extras import is_instance
from .features import Features, as_features

_BLOCK_ENTRIES = 1 << 21
# A matrix that was rounded, or estimated pair by pair, is factored to the first that it allows.
_TOLERANCES = (1e-6, 1e-4, 1e-3, 1e-2, 0.05)
# Of a saved matrix's symmetry, range and diagonal.
_ROUNDING = 0.01
_SAMPLED_VARIANTS = 300


@dataclass(frozen=True)
class Linkage:
    # (rank, p), such that factorᵀ factor is the correlation matrix, less a small remainder.
    # A variant that does not vary has a column of zeros.
    factor: np.ndarray
    # The remainder's entries are no larger than this.
    tolerance: float
    labels: np.ndarray | None
    # None for a matrix.
    panel: Features | None

    def correlations(self, variant: int) -> np.ndarray:
        return self.factor[:, variant] @ self.factor


def column_blocks(n_rows: int, n_columns: int) -> list[slice]:
    width = max(_BLOCK_ENTRIES // max(n_rows, 1), 1)
    return [slice(first, min(first + width, n_columns)) for first in range(0, n_columns, width)]


def as_linkage(ld: Any, n_variants: int) -> Linkage:
    """A square array is a matrix of correlations, unless it is plainly one of genotypes."""
    features = as_features(ld) if len(np.shape(ld)) == 2 else None
    if features is None or features.shape[1] != n_variants:
        raise ValueError(
            f"there are {n_variants} z-scores, so ld must be a {n_variants} × {n_variants} "
            f"correlation matrix or genotypes with {n_variants} columns, not of shape "
            f"{np.shape(ld)}; keep the same variants in both"
        )
    values = features.values
    if features.shape[0] == n_variants and is_instance(values, "numpy", "ndarray"):
        if _is_symmetric(values):
            return _of_matrix(values, features.labels)
        if _is_like_correlations(values):
            raise ValueError(
                "ld is not symmetric; it needs both triangles, with rows and columns in one order"
            )
    elif isinstance(values, np.ndarray) and _is_like_correlations(values):
        raise ValueError(
            f"ld looks like correlations, but is of shape {values.shape} and not square"
        )
    return _of_panel(features)


def _sampled(matrix: np.ndarray) -> np.ndarray:
    """The rows and columns of some variants, spread evenly."""
    step = -(-len(matrix) // _SAMPLED_VARIANTS)
    return matrix[::step, ::step].astype(np.float64)


def _is_symmetric(matrix: np.ndarray) -> bool:
    sample = _sampled(matrix)
    return np.allclose(sample, sample.T, rtol=0, atol=_ROUNDING, equal_nan=True)


def _is_like_correlations(values: np.ndarray) -> bool:
    """Genotypes hold a 2, and standardised ones something beyond 1, unless they are haplotypes."""
    corner = values[:_SAMPLED_VARIANTS, :_SAMPLED_VARIANTS].astype(np.float64)
    return bool(np.nanmax(np.abs(corner), initial=0) <= 1 + _ROUNDING and (corner % 1 > 0).any())


def _of_panel(panel: Features) -> Linkage:
    n_samples, p = panel.shape
    factor = np.empty((n_samples, p), order="F")
    for block in column_blocks(n_samples, p):
        columns = np.arange(p)[block]
        dosages = panel.columns(columns)
        require_finite(dosages, "ld", columns)
        varies = (dosages != dosages[0]).any(axis=0)
        dosages -= dosages.mean(axis=0)
        lengths = np.sqrt(np.einsum("ij,ij->j", dosages, dosages))
        np.multiply(dosages, varies / np.where(varies, lengths, 1), out=factor[:, block])
    if n_samples > p:  # the correlations are smaller than the panel
        return Linkage(*_factored(factor.T @ factor), panel.labels, panel)
    return Linkage(factor, 0.0, panel.labels, panel)


def _of_matrix(given: np.ndarray, labels: np.ndarray | None) -> Linkage:
    matrix = np.asarray(given, dtype=np.float64)
    if np.isnan(matrix.sum()):
        # PLINK writes NaN throughout for a variant that does not vary, and NumPy does too.
        is_constant = np.isnan(matrix).sum(axis=0) >= max(len(matrix) - 1, 1)
        matrix = np.where(is_constant | is_constant[:, None], 0, matrix)
        require_finite(matrix, "ld")
    diagonal = matrix.diagonal()
    is_off = (np.abs(diagonal - 1) > _ROUNDING) & (diagonal != 0)
    if is_off.any() or not diagonal.any():
        raise ValueError(
            f"ld has {diagonal[is_off.argmax()]:g} on its diagonal, where correlations have 1; "
            "divide a covariance matrix by the variants' standard deviations"
        )
    if _is_squared(matrix):
        raise ValueError(
            "ld holds r², whose signs are lost, and not r: it has no negative entry, even among "
            "unrelated variants; compute r itself, as with plink --r square --keep-allele-order"
        )
    return Linkage(*_factored(matrix), labels, None)


def _is_squared(matrix: np.ndarray) -> bool:
    """Whether it has no sign, though some variants are unrelated. A matrix from a formula, such as
    ρ^|i − j|, may be so too; but it falls steadily from its diagonal, or else has few distinct
    entries and square roots that are correlations as well."""
    sample = _sampled(matrix)
    varies = sample.diagonal() > 0
    sample = sample[np.ix_(varies, varies)]
    if not 0 <= sample.min(initial=1) < _ROUNDING or matrix.min() < 0:
        return False
    if (np.triu(np.diff(sample)) <= 0).all():
        return False
    is_measured = len(np.unique(sample)) > 4 * len(sample)
    return is_measured or bool(np.linalg.eigvalsh(np.sqrt(sample))[0] < -_ROUNDING)


def _factored(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """A pivoted Cholesky factor, and the tolerance that it stopped at."""
    by_column = matrix if matrix.flags.f_contiguous else matrix.T
    for tolerance in _TOLERANCES:
        triangle, pivots, rank, _ = lapack.dpstrf(by_column, tol=tolerance)
        factor = np.empty((rank, len(matrix)), order="F")
        factor[:, pivots - 1] = np.triu(triangle[:rank])
        remainder = matrix.diagonal() - np.einsum("ij,ij->j", factor, factor)
        if remainder.min() >= -tolerance:
            return factor, tolerance
    raise ValueError(
        "ld is far from positive semidefinite, so it is the correlation matrix of no samples; "
        "it may hold |r| or D′, have had small entries set to 0, or mix several cohorts"
    )
