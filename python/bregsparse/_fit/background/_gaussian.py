"""The background under a Gaussian response: one eigendecomposition serves every g."""

from collections.abc import Iterator

import numpy as np

from ..task import Task
from ._kinship import Kinship
from ._spectrum import Spectrum


class GaussianResponse:
    is_exact = True
    noise_variance = 1.0

    def __init__(self, kinship: Kinship, task: Task) -> None:
        self._spectrum = Spectrum.of(kinship, task, task.observations.weights)

    def linearized(self, g: float, terms: np.ndarray, precisions: np.ndarray) -> Spectrum:
        return self._spectrum

    def evidences(
        self, grid: np.ndarray, terms: np.ndarray, precisions: np.ndarray
    ) -> Iterator[float]:
        """The restricted likelihood: the prior of a selected effect is too wide to matter to g."""
        spectrum, task = self._spectrum, self._spectrum.task
        data, n_terms = task.observations, terms.shape[1]
        rotated = spectrum.rotate(np.hstack([terms, data.y - data.offset]))
        for g in grid:
            triangle = np.linalg.qr(rotated / np.sqrt(1 + g * spectrum.values)[:, None], "r")
            diagonal = np.abs(np.diag(triangle))
            loss = 0.5 * np.sum(diagonal[n_terms:] ** 2)
            if task.dispersion is None:
                misfit = 0.5 * (data.weights.sum() - n_terms) * np.log(max(loss, task.loss_floor))
            else:
                misfit = loss / task.dispersion
            yield -misfit - np.log(diagonal[:n_terms]).sum() - 0.5 * spectrum.log_determinant(g)
