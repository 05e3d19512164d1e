"""Variants that were tested in only some of the study's samples.

Scaled to all the samples, their z-scores are N(Rλ, R + N), where the noise N is from those that are
missing. With Ω = (R + N)⁻¹, the likelihood of λ is that of the scores RΩz and the LD RΩR.
"""

import numpy as np

from .precision import Precision


def completed(
    z: np.ndarray, factor: np.ndarray, ridge: float, missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Those scores, with a null variance of one, and the factor of their correlations.

    `missing` is the variance that each z gains. Neighbours may lack the same samples or different
    ones, so N has both terms: one that follows the LD, and one that is independent.
    """
    shared, rank = factor * np.sqrt(missing), len(factor)
    stacked, variances = np.vstack([factor, shared]), ridge + missing
    precision = Precision(stacked, variances)
    noise = missing * (precision @ z) + precision.coordinates(z)[rank:] @ shared
    # RΩR = R − N + NΩN. With G = stacked, GΩ = MG / variances and GΩGᵀ = I − M.
    inverse = precision.inner_inverse
    crossed = np.einsum("ij,ij->j", shared, inverse[rank:] @ stacked) / variances
    own = np.einsum("ij,ij->j", shared, inverse[rank:, rank:] @ shared)
    information = 1 - missing + missing**2 * precision.diagonal + 2 * missing * crossed - own

    # What the ridge alone takes from FΩFᵀ is put back, since the fit has its own rows for that.
    without = Precision(factor, np.full(len(z), ridge)).inner_inverse
    values, vectors = np.linalg.eigh(np.eye(rank) - inverse[:rank, :rank] + without)
    weighted = (vectors * np.sqrt(values.clip(0)) @ vectors.T) @ factor
    before, after = np.linalg.norm(factor, axis=0), np.linalg.norm(weighted, axis=0)
    weighted *= before / np.where(after > 0, after, 1)
    return (z - noise) / np.sqrt(np.clip(information, 1e-6, 1)), weighted
