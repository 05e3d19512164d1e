"""Correlated samples."""

from typing import Any

import numpy as np

from .._checks import as_floats
from ._builtin import Gaussian
from ._loss import Loss


class Mahalanobis(Gaussian):
    """ψ(x) = xᵀWx / 2, where W is the inverse of the samples' covariance up to scale.

    W is (n, n), in the order of the rows given to `fit`; the identity gives `Gaussian`. A model
    keeps W only as this parameter, and predicts new samples as independent ones.
    """

    W: np.ndarray

    def __init__(self, W: Any) -> None:
        W = as_floats(W.toarray() if hasattr(W, "toarray") else W, "W")
        if W.ndim != 2 or W.shape[0] != W.shape[1]:
            raise ValueError(f"W must be a square matrix, not of shape {W.shape}")
        if np.abs(W - W.T).max(initial=0) > 1e-6 * np.abs(W).max(initial=0):
            raise ValueError("W must be symmetric")
        try:
            root = np.linalg.cholesky(W)
        except np.linalg.LinAlgError as error:
            raise ValueError("W must be positive definite") from error
        self.W = W
        self._log_determinant = 2 * float(np.log(np.diag(root)).sum())

    def __repr__(self) -> str:
        return f"Mahalanobis(<{len(self.W)} × {len(self.W)}>)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mahalanobis) and np.array_equal(self.W, other.W)

    def __hash__(self) -> int:
        return hash(self.W.shape)

    def loss(self, link: str | None = None) -> Loss:
        if link not in (None, "identity"):
            raise ValueError(f"Mahalanobis takes only the identity link, not {link!r}")
        return super().loss(link)

    def check_response(self, y: np.ndarray) -> None:
        if len(y) != len(self.W):
            raise ValueError(f"W is for {len(self.W)} samples, but y has {len(y)}")

    def divergence(self, y: Any, mu: Any) -> float:
        errors = np.asarray(y, np.float64) - np.asarray(mu, np.float64)
        self.check_response(errors)
        return float(np.sum(errors * (self.W @ errors))) / 2

    def _precision(self, rows: np.ndarray) -> np.ndarray:
        """Of these samples alone, with the others integrated out."""
        W, others = self.W, np.setdiff1d(np.arange(len(self.W)), rows)
        links = W[np.ix_(others, rows)]
        return W[np.ix_(rows, rows)] - links.T @ np.linalg.solve(W[np.ix_(others, others)], links)

    def whitener(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:  # type: ignore[override]
        """With the weights w applied after it, the loss has the precision √w W √w."""
        roots = np.sqrt(weights)
        return np.linalg.cholesky(self._precision(rows)).T * roots / roots[:, None]

    def log_normalizer(self, y: np.ndarray, weights: np.ndarray, dispersion: float | None) -> float:
        others = np.flatnonzero(weights == 0)
        log_determinant = (
            self._log_determinant - np.linalg.slogdet(self.W[np.ix_(others, others)])[1]
        )
        return super().log_normalizer(y, weights, dispersion) + float(log_determinant) / 2
