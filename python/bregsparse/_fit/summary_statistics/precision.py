"""The inverse of the LD, with a ridge, by Woodbury's identity: nothing of size p × p is formed."""

from functools import cached_property

import numpy as np
from scipy import linalg

from ..._input.linkage import column_blocks


class Precision:
    """Ω = (FᵀF + diag(variances))⁻¹. A z, less what the others predict, is (Ωz)ⱼ / Ωⱼⱼ."""

    def __init__(self, factor: np.ndarray, variances: np.ndarray) -> None:
        self._factor, self._variances = factor, variances
        inner = np.eye(len(factor))
        for block in column_blocks(*factor.shape):
            scaled = factor[:, block] / np.sqrt(variances[block])
            inner += scaled @ scaled.T
        self.inner_inverse = linalg.inv(inner, overwrite_a=True, check_finite=False)
        # The effective number of the LD's dimensions that the predictions use.
        self.freedom = float(len(factor) - self.inner_inverse.trace())

    @cached_property
    def _diagonals(self) -> tuple[np.ndarray, np.ndarray]:
        """Of Ω, and of ΩFᵀFΩ."""
        explained, seen = np.empty((2, len(self._variances)))
        for block in column_blocks(*self._factor.shape):
            solved = self.inner_inverse @ self._factor[:, block]
            explained[block] = np.einsum("ij,ij->j", solved, self._factor[:, block])
            seen[block] = np.einsum("ij,ij->j", solved, solved)
        return (1 - explained / self._variances) / self._variances, seen / self._variances**2

    @property
    def diagonal(self) -> np.ndarray:
        return self._diagonals[0]

    def overfit(self, n_samples: float) -> np.ndarray:
        """How many times greater each residual's variance is in new samples than Ω says, by
        generalised cross-validation over the samples behind the LD."""
        diagonal, seen = self._diagonals
        left = max(1 - (self.freedom + 1) / n_samples, 1e-3)
        return 1 + seen / diagonal * (left**-2 - 1)

    def coordinates(self, vector: np.ndarray) -> np.ndarray:
        """The ridge solution u of Fᵀu = vector."""
        return self.inner_inverse @ (self._factor @ (vector / self._variances))

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        return (vector - self.coordinates(vector) @ self._factor) / self._variances
