"""Judges each signal by the panel's noise from the other signals alone.

A correlation from B samples errs by about 1/√B, so a signal of χ² adds χ²/B to the variance of
every z-score given that signal. That matters for finding the others, and not for placing itself.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..._model.posterior import Posterior

# A large signal's purity is taken against so many of its likeliest members, as in the core.
_PURITY_SAMPLE = 200


def explained(X: np.ndarray, y: np.ndarray, support: np.ndarray) -> float:
    """The share of a standardised response that these columns of the pseudo-data explain."""
    columns = X[:, support].astype(np.float64)
    return float(np.mean((columns @ np.linalg.lstsq(columns, y, rcond=None)[0]) ** 2))


def sharpened(
    posterior: Posterior, X: np.ndarray, powers: np.ndarray, weights: np.ndarray
) -> Posterior:
    """Raises the Bayes factors within each signal to its power, which is at least one, and keeps
    the signal's own probability. `weights` holds the variants' prior odds."""
    signals, ratios = posterior.signals, np.ones(len(weights))
    features, gains, purities = (
        values.copy() for values in (signals.features, signals.gains, signals.purities)
    )
    for (start, end), power in zip(pairwise(signals.starts.tolist()), powers, strict=True):
        members, before = signals.features[start:end], signals.gains[start:end]
        factors = before / weights[members]
        after = weights[members] * (factors / factors.max()) ** power
        after *= before.sum() / after.sum()
        ratios[members] = after / np.maximum(before, np.finfo(before.dtype).tiny)
        order = np.argsort(-after, kind="stable")
        features[start:end], gains[start:end] = members[order], after[order]
        purities[start:end] = _purities(X, members[order])

    changes = np.zeros(len(weights))
    changes[signals.features] = signals.gains * (ratios[signals.features] - 1)
    supports = posterior.supports
    of_terms = np.concatenate([np.ones(supports.n_fixed), ratios[supports.features]])
    of_supports = np.multiply.reduceat(of_terms[supports.members], supports.starts[:-1])

    def reweighted(shares: np.ndarray) -> np.ndarray:
        scaled = shares * np.maximum(of_supports, 1e-100)
        return scaled / scaled.sum()

    probabilities, errors = posterior.probabilities, posterior.errors
    return replace(
        posterior,
        probabilities=np.clip(probabilities + changes, 0, 1).astype(probabilities.dtype),
        errors=None if errors is None else (errors * ratios).astype(errors.dtype),
        signals=replace(signals, features=features, gains=gains, purities=purities),
        weights=reweighted(posterior.weights),
        draw_weights=reweighted(posterior.draw_weights),
    )


def _purities(X: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each member's least absolute correlation with those before it."""
    correlations = np.abs(X[:, members].T @ X[:, members[:_PURITY_SAMPLE]]) / len(X)
    return (1 - np.tril(1 - correlations, -1)).min(axis=1)
