"""P-values of a binary trait's score, right in the far tails (Dey et al., 2017)."""

import numpy as np
from scipy import special

# Nearer to zero the normal tail is as good, and the formula below loses its digits.
_LEAST_Z = 2.0
_MAX_STEPS = 100


def score_p_values(
    z: np.ndarray, columns: np.ndarray, eta: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Two-sided, for standardised scores Σ w x (y - μ) with y drawn at the log odds `eta`.

    `columns` is (features, n), less what the covariates explain; `weights` is (n,) or like it.
    """
    p = 2 * special.ndtr(-np.abs(z))
    far = np.flatnonzero(np.abs(z) > _LEAST_Z)
    if len(far):
        x, weights = columns[far], np.broadcast_to(weights, columns.shape)[far]
        mean = special.expit(eta)
        x = x / np.sqrt((weights * x * x) @ (mean * (1 - mean)))[:, None]
        tails = (_upper_tail(np.abs(z[far]), sign * x, eta, weights) for sign in (1, -1))
        p[far] = np.minimum(sum(tails), 1)
    return p


def _upper_tail(z: np.ndarray, x: np.ndarray, eta: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Barndorff-Nielsen's formula, at the root of K′(t) = z for the cumulant function K."""
    mean, weighted = special.expit(eta), weights * x
    largest = np.maximum(weighted, 0).sum(axis=1) - weighted @ mean
    # The chance of the largest score there can be: every sample falls on the side of its x.
    log_least = (weights * (x != 0) * special.log_expit(np.sign(x) * eta)).sum(axis=1)
    tails = np.where(z > largest * (1 + 1e-9), 0.0, np.exp(log_least))
    inside = z < largest * (1 - 1e-9)
    z, x, weights, weighted = z[inside], x[inside], weights[inside], weighted[inside]

    t, low, high = z.copy(), np.zeros_like(z), np.full_like(z, np.inf)
    for _ in range(_MAX_STEPS):
        tilted = special.expit(eta + t[:, None] * x)
        excess = (weighted * (tilted - mean)).sum(axis=1) - z
        curvature = (weighted * x * tilted * (1 - tilted)).sum(axis=1)
        if (np.abs(excess) < 1e-7 * z).all():
            break
        low, high = np.where(excess < 0, t, low), np.where(excess < 0, high, t)
        newton = np.minimum(t - excess / np.maximum(curvature, 1e-200), 4 * t)
        t = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
    logs = special.log_expit(-eta) - special.log_expit(-eta - t[:, None] * x)
    cumulant = (weights * logs).sum(axis=1) - t * (weighted @ mean)
    w, v = np.sqrt(2 * (t * z - cumulant)), t * np.sqrt(curvature)
    # Near the largest score the formula rises again; Chernoff's bound does not.
    approximate = np.minimum(special.ndtr(-w - np.log(v / w) / w), np.exp(-w * w / 2))
    tails[inside] = np.maximum(approximate, tails[inside])
    return tails
