"""The background under a binary response, integrated out by Laplace's method."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ... import _core
from ...families._loss import Loss
from ..task import Observations, Task
from ._kinship import Kinship
from ._spectrum import Spectrum

# The variance of the latent noise that each link implies.
LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
_MAX_STEPS = 50
_MAX_HALVINGS = 30
# Newton's method stops when its next step promises less than this, in log likelihood.
_TOLERANCE = 1e-3
# Keeps the working response finite where a probability is all but 0 or 1.
_LEAST_CURVATURE = 1e-9


@dataclass(frozen=True)
class _Point:
    """The linear predictor is offset + terms @ coef + gK @ dual."""

    coef: np.ndarray
    dual: np.ndarray
    # The loss plus both priors' penalties, and the weighted least squares that matches it here.
    objective: float
    working: np.ndarray
    curvatures: np.ndarray


@dataclass(frozen=True)
class _Laplace:
    kinship: np.ndarray
    task: Task
    terms: np.ndarray
    precisions: np.ndarray

    def point(self, g: float, coef: np.ndarray, dual: np.ndarray) -> _Point:
        data, background = self.task.observations, g * (self.kinship @ dual)
        linear = self.terms @ coef + background
        expansion = _core.expand(data, self.task.loss, data.offset + linear[:, None])
        if expansion is None:
            return _Point(coef, dual, np.inf, linear, data.weights)
        loss, (gradient,), curvature = expansion
        curvatures = np.maximum(curvature, _LEAST_CURVATURE * data.weights)
        objective = loss + 0.5 * (dual @ background + self.precisions @ coef**2)
        return _Point(coef, dual, objective, linear + np.array(gradient) / curvatures, curvatures)

    def start(self) -> _Point:
        coef = np.zeros(self.terms.shape[1])
        coef[: len(self.task.start)] = self.task.start[:, 0]
        return self.point(0.0, coef, np.zeros(len(self.terms)))

    def _newton(self, g: float, point: _Point) -> tuple[np.ndarray, np.ndarray, float]:
        """The minimum of the local quadratic, and half the log determinant of its curvature."""
        roots = np.sqrt(point.curvatures)
        covariance = self.kinship * (g * roots)
        covariance *= roots[:, None]
        covariance.flat[:: len(roots) + 1] += 1
        factor, _ = linalg.cho_factor(covariance.T, True, overwrite_a=True, check_finite=False)
        columns = roots[:, None] * np.column_stack([self.terms, point.working])
        solved = linalg.cho_solve((factor, True), columns, check_finite=False)
        products = columns[:, :-1].T @ solved
        hessian = products[:, :-1] + np.diag(self.precisions)
        coef = np.linalg.solve(hessian, products[:, -1])
        volume = np.log(np.diag(factor)).sum() + 0.5 * np.linalg.slogdet(hessian)[1]
        return coef, roots * (solved[:, -1] - solved[:, :-1] @ coef), volume

    def mode(self, g: float, point: _Point) -> tuple[_Point, float]:
        """The mode reached from `point`, and the log evidence."""
        for _ in range(_MAX_STEPS):
            coef, dual, volume = self._newton(g, point)
            previous = point
            for _ in range(_MAX_HALVINGS):
                trial = self.point(g, coef, dual)
                if trial.objective < previous.objective + _TOLERANCE:
                    point = trial
                    break
                coef, dual = (coef + previous.coef) / 2, (dual + previous.dual) / 2
            if previous.objective - point.objective < _TOLERANCE:
                break
        prior = 0.5 * np.log(self.precisions[self.precisions > 0]).sum()
        return point, float(prior - point.objective - volume)


class BinaryResponse:
    is_exact = False

    def __init__(self, kinship: Kinship, task: Task) -> None:
        self._kinship, self._task = kinship, task
        self.noise_variance = LATENT_VARIANCES[task.loss.link]

    def linearized(self, g: float, terms: np.ndarray, precisions: np.ndarray) -> Spectrum:
        laplace, data = (
            _Laplace(self._kinship.matrix, self._task, terms, precisions),
            self._task.observations,
        )
        point, _ = laplace.mode(g, laplace.start())
        working = Observations(point.working[:, None], data.weights, np.zeros_like(data.offset))
        task = replace(self._task, loss=Loss("gaussian"), observations=working)
        return Spectrum.of(self._kinship, task, point.curvatures)

    def evidences(
        self, grid: np.ndarray, terms: np.ndarray, precisions: np.ndarray
    ) -> Iterator[float]:
        laplace = _Laplace(self._kinship.matrix, self._task, terms, precisions)
        point, previous = laplace.start(), 0.0
        for g in grid:
            # Each g starts from the linear predictor at which the one before ended.
            point = laplace.point(g, point.coef, point.dual * (previous / g if g else 0.0))
            point, evidence = laplace.mode(g, point)
            previous = g
            yield evidence
