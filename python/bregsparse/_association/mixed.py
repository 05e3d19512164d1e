"""Tests beside a background that leaves out the feature's own chromosome (Yang et al., 2014).

The working response of the loss has covariance V = W⁻¹ + gK, which is factored once for each
chromosome. For least squares the test is exact given g. For other losses it is the score test of
penalised quasi-likelihood (Breslow and Clayton, 1993), and the effect is one step from zero.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
from scipy import linalg, special

from .. import _core
from .._fit.task import Task
from ..families._loss import LossName
from .regressions import centred, informative, t_tests
from .saddlepoint import score_p_values

MAX_SAMPLES = 20_000
_MAX_STEPS = 30

Blocks = Callable[[np.ndarray], Iterable[np.ndarray]]


def filled(block: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centred, with the mean in the gaps."""
    x, own = centred(block, weights)
    means = (own * x).sum(axis=1) / np.maximum(own.sum(axis=-1), 1e-300)
    return np.where(own > 0, x - means[:, None], 0)


def _relationships(blocks: Iterable[np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, int]:
    """The lower triangle of Σ xxᵀ over the standardised columns that vary, and their number."""
    total, count = np.zeros((len(weights),) * 2, np.float32, order="F"), 0
    for block in blocks:
        x = filled(block, weights)
        spreads = np.sqrt(x**2 @ weights / weights.sum())
        x = (x[spreads > 0] / spreads[spreads > 0, None]).astype(np.float32)
        if len(x):
            total = linalg.blas.ssyrk(1.0, x.T, 1.0, total, lower=True, overwrite_c=True)
            count += len(x)
    return total, count


class _Whitened:
    """The working response and the fixed columns under V = diag(`noise`) + `covariance`."""

    def __init__(
        self, covariance: np.ndarray, noise: np.ndarray, fixed: np.ndarray, response: np.ndarray
    ) -> None:
        covariance[np.diag_indices(len(noise))] += noise
        self.root = linalg.cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
        self.basis = np.linalg.qr(self._solve(fixed))[0]
        self.response = self.rest(response)

    def _solve(self, columns: np.ndarray, trans: str = "N") -> np.ndarray:
        return linalg.solve_triangular(self.root, columns, trans, lower=True, check_finite=False)

    def rest(self, columns: np.ndarray) -> np.ndarray:
        whitened = self._solve(columns)
        return whitened - self.basis @ (self.basis.T @ whitened)

    def scores(self) -> np.ndarray:
        """V⁻¹ times the residual of generalised least squares."""
        return self._solve(self.response, "T")


class MixedModel:
    """`share` is the background's, of the variance that the fixed columns leave."""

    def __init__(self, task: Task, blocks: Blocks, n_features: int, share: float) -> None:
        assert task.background is not None
        self.task, self.blocks, self.share = task, blocks, share
        data = task.observations
        self.kinship, self.count = _relationships(blocks(np.arange(n_features)), data.weights)
        self.eta = data.offset[:, 0] + task.fixed @ task.start[:, 0]
        self._expand()
        noise = task.background.latent_variance or data.weights.sum() / self.curvature.sum()
        self.strength = noise * share / (1 - share) / max(self.count, 1)
        for _ in range(0 if task.loss.is_least_squares else _MAX_STEPS):
            scores = self._whitened(self.kinship, self.strength).scores()
            step = (self.residual - scores) / self.curvature
            self.eta = self.eta + step / max(np.abs(step).max() / 2, 1)
            self._expand()
            if np.abs(step).max() < 1e-3:
                break

    def _expand(self) -> None:
        task = self.task
        expansion = _core.expand(task.observations, task.loss, self.eta[:, None])
        if expansion is None:
            raise ValueError("the mean left its domain under the background; try another link")
        self.residual = np.array(expansion[1][0])
        self.curvature = np.maximum(expansion[2], 1e-12 * max(expansion[2]))

    def _whitened(self, kinship: np.ndarray, strength: float) -> _Whitened:
        working = self.eta - self.task.observations.offset[:, 0] + self.residual / self.curvature
        covariance = np.multiply(kinship, strength, dtype=float)
        return _Whitened(covariance, 1 / self.curvature, self.task.fixed, working)

    def test(self, columns: np.ndarray, leave_out: bool) -> np.ndarray:
        """beta, se and p of these columns, which the background does without if `leave_out`."""
        weights, kinship, strength = self.task.observations.weights, self.kinship, self.strength
        if leave_out:
            own, count = _relationships(self.blocks(columns), weights)
            kinship = np.subtract(kinship, own, out=own)
            if self.task.dispersion is None:
                # Their part of the variance joins the noise, whose scale is estimated.
                strength /= 1 + self.share / (1 - self.share) * count / max(self.count, 1)
        whitened = self._whitened(kinship, strength)
        return np.hstack([self._test(whitened, block) for block in self.blocks(columns)])

    def _test(self, whitened: _Whitened, block: np.ndarray) -> np.ndarray:
        task, weights = self.task, self.task.observations.weights
        x = filled(block, weights)
        rest = whitened.rest(x.T)
        norms = informative((rest * rest).sum(axis=0), x, self.curvature)
        products = whitened.response @ rest
        if task.dispersion is None:
            freedom = weights.sum() - task.fixed.shape[1] - 1
            return t_tests(products, norms, whitened.response @ whitened.response, freedom)
        se = math.sqrt(task.dispersion) / np.sqrt(norms)
        z = products / norms / se
        p = 2 * special.ndtr(-np.abs(z))
        if (task.loss.name, task.loss.link) == (LossName.BERNOULLI, "logit"):
            # As in SAIGE (Zhou et al., 2018), the score has the shape that it has given the mode.
            fixed, weighted = task.fixed, task.fixed.T * self.curvature
            x = x - np.linalg.lstsq(weighted @ fixed, weighted @ x.T, rcond=None)[0].T @ fixed.T
            p = score_p_values(z, x, self.eta, weights)
        return np.array([z * se, se, p])
