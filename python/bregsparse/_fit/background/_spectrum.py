"""Least squares whose errors have the covariance diag(1/precision) + gK, for any g."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..task import Task, whitened
from ._kinship import Kinship


@dataclass(frozen=True)
class Spectrum:
    """A Gaussian task, with the eigenvectors of K scaled by the roots of its rows' precisions."""

    task: Task
    roots: np.ndarray
    values: np.ndarray
    vectors: np.ndarray
    dtype: type

    @classmethod
    def of(cls, kinship: Kinship, task: Task, precisions: np.ndarray) -> "Spectrum":
        roots = np.sqrt(precisions)
        scaled = np.multiply(kinship.matrix, roots, dtype=kinship.dtype)
        scaled *= roots[:, None]
        values, vectors = linalg.eigh(scaled.T, overwrite_a=True, check_finite=False, driver="evd")
        values, vectors = np.maximum(values, 0, dtype=float), vectors.astype(float, copy=False)
        return cls(task, roots, values, vectors, kinship.dtype)

    def rotate(self, columns: np.ndarray) -> np.ndarray:
        """Into the basis where the errors are independent, with variances 1 + g·values."""
        return self.vectors.T @ (self.roots[:, None] * columns)

    def log_determinant(self, g: float) -> float:
        return float(np.log1p(g * self.values).sum())

    def distortions(self, g: float, others: np.ndarray) -> np.ndarray:
        """From g to each other g: the root mean square change in the errors' log variance, in the
        directions of X's columns, beyond the change that all directions share."""
        changes = np.log1p(np.outer(others, self.values)) - np.log1p(g * self.values)
        changes -= changes.mean(axis=1, keepdims=True)
        return np.sqrt(changes**2 @ self.values / (self.values.sum() or 1))

    def whitened_task(self, g: float) -> Task:
        """By the symmetric root, under which each row stays nearest to its own sample: the guard
        permutes rows, and neither their order nor weights in place of repeats may matter."""
        half = np.multiply(self.vectors, (1 + g * self.values) ** -0.25, dtype=self.dtype)
        whitener = (half @ half.T).astype(float, copy=False)
        whitener *= self.roots
        whitener /= np.sqrt(self.task.observations.weights)[:, None]
        return whitened(self.task, whitener)

    def dual(self, gs: np.ndarray, rotated: np.ndarray) -> np.ndarray:
        """K times this is the background's posterior mean, averaged over `gs`, given the rotated
        residuals of the other terms."""
        shrinkage = np.mean(gs / (1 + np.outer(self.values, gs)), axis=1)
        return self.roots * (self.vectors @ (rotated * shrinkage))

    def held_out_variances(self, gs: np.ndarray) -> np.ndarray:
        """At each g, the background's mean variance at a sample given the others, at unit
        dispersion."""
        weights, kept = self.task.observations.weights, 1 / (1 + np.outer(gs, self.values))
        leverages = (1 - kept) @ np.square(self.vectors).T
        if self.task.centred:
            # Centring ties each sample to the others, unless the intercept is refitted as well.
            ones = self.roots @ self.vectors
            leverages += ((kept * ones) @ self.vectors.T) ** 2 / (kept @ ones**2)[:, None]
        variances = leverages / self.roots**2 / (1 - leverages / np.maximum(weights, 1))
        return np.average(variances, axis=1, weights=weights)
