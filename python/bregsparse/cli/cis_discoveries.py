"""Each gene's probability of an eQTL, with the share and sizes of eQTLs learnt from all genes.

A fit's own prior has many effects too faint to see. Where those are rare, it makes null genes look
probable, and a list built on it holds too many.
"""

from typing import Any

import numpy as np
from scipy import special

from .._input.covariates import CovariateCoding
from ..io import Genotypes

# The expected |z| of an eQTL. Fainter ones cannot be told from none, and count as none.
_STRENGTHS = np.array([3.0, 4, 5, 6, 8, 12])
_BLOCK_ENTRIES = 1 << 20
_REDUNDANT = 1e-8
_MAX_STEPS = 5000


class GeneEvidence:
    """For genes on these genotypes, which share the work of adjusting them for the covariates."""

    def __init__(self, genotypes: Genotypes, covariates: Any) -> None:
        n = len(genotypes)
        self.genotypes, self.fixed = genotypes, np.ones((n, 1))
        if covariates is not None:
            encoded = CovariateCoding.of(covariates, np.ones(n), True, None).encode(covariates, n)
            spreads = encoded.std(axis=0)
            encoded = (encoded - encoded.mean(axis=0)) / np.where(spreads > 0, spreads, np.inf)
            self.fixed = np.hstack([self.fixed, encoded])
        self.basis = _basis(self.fixed)
        self.norms = _norms(genotypes, self.basis)

    def log_factors(self, X: Genotypes, window: slice, y: np.ndarray) -> np.ndarray:
        """For each strength, the Bayes factor of one eQTL among X, the variants of the window."""
        basis, norms = self.basis, self.norms[window]
        if not (known := ~np.isnan(y)).all():
            X, y, basis = X[known], y[known], _basis(self.fixed[known])
            norms = _norms(X, basis)
        # Normal scores keep a wild value beside a rare allele from passing for an effect.
        scores = _normal_scores(y - basis @ (basis.T @ y))
        scores -= basis @ (basis.T @ scores)
        varies = norms > 0
        if not varies.any() or not scores.any():
            return np.zeros(len(_STRENGTHS))
        products = X.design().products(scores[:, None])[varies, 0]
        explained = np.minimum(products**2 / norms[varies] / (scores @ scores), 1 - 1e-12)
        # Bartlett's correction makes this very nearly a standard normal deviate.
        z = np.sqrt(-max(len(y) - basis.shape[1] - 1.5, 0) * np.log1p(-explained))
        shifts, top = _STRENGTHS[:, None] * z, _STRENGTHS * z.max()
        likelihoods = (np.exp(shifts - top[:, None]) + np.exp(-shifts - top[:, None])) / 2
        return np.log(likelihoods.mean(axis=1)) + top - _STRENGTHS**2 / 2


def _basis(columns: np.ndarray) -> np.ndarray:
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, lengths > _REDUNDANT * lengths[0]]


def _norms(genotypes: Genotypes, basis: np.ndarray) -> np.ndarray:
    """Each variant's sum of squares beside the basis; 0 if that explains it."""
    n, p = genotypes.shape
    norms, width = np.zeros(p), max(_BLOCK_ENTRIES // n, 1)
    for first in range(0, p, width):
        block = genotypes[:, first : first + width].to_numpy()
        total = np.einsum("ij,ij->j", block, block)
        rest = total - ((basis.T @ block) ** 2).sum(axis=0)
        norms[first : first + width] = np.where(rest > _REDUNDANT * total, rest, 0)
    return norms


def _normal_scores(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    ranks = ordered.searchsorted(values) + ordered.searchsorted(values, side="right")
    return special.ndtri(ranks / (2 * len(values)))


def gene_probabilities(log_factors: np.ndarray) -> np.ndarray:
    """From (genes, strengths), under the shares of no eQTL and of each strength that fit best.

    Two made-up genes, a null one and one of every strength alike, steady a small study.
    """
    likelihoods = special.softmax(np.insert(log_factors, 0, 0, axis=1), axis=1)
    made_up = np.append(1, np.full(log_factors.shape[1], 1 / log_factors.shape[1]))
    shares = made_up / 2
    for _ in range(_MAX_STEPS):
        counts = shares * ((1 / (likelihoods @ shares)) @ likelihoods) + made_up
        shares, before = counts / counts.sum(), shares
        if np.abs(shares - before).max() < 1e-8:
            break
    return 1 - shares[0] * likelihoods[:, 0] / (likelihoods @ shares)


def q_values(probabilities: np.ndarray) -> np.ndarray:
    """The expected share of false genes in the shortest list, best first, that holds each one."""
    errors = np.sort(1 - probabilities)
    rates = np.cumsum(errors) / np.arange(1, len(errors) + 1)
    return rates[np.searchsorted(errors, 1 - probabilities, side="right") - 1]
