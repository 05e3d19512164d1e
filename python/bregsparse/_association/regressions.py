"""Least squares and logistic regression on each of many columns, beside the same fixed ones.

A block is (features, n). NaN in it leaves that sample out for that feature, as PLINK does.
"""

import numpy as np
from scipy import special

from .._fit.task import Task
from .saddlepoint import score_p_values

# A column is redundant if the fixed ones leave less than this share of its variance.
REDUNDANT = 1e-10
_MAX_STEPS = 25
_TOLERANCE = 1e-6


def t_tests(
    products: np.ndarray, norms: np.ndarray, total: float | np.ndarray, freedom: float | np.ndarray
) -> np.ndarray:
    """beta, se and p, from xᵀy, xᵀx and yᵀy once the fixed columns are projected out."""
    beta = products / norms
    se = np.sqrt(np.maximum(total - beta * products, 0) / freedom / norms)
    return np.array([beta, se, 2 * special.stdtr(freedom, -np.abs(beta / se))])


def informative(norms: np.ndarray, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The norms, with NaN for a column that the fixed ones explain."""
    return np.where(norms > REDUNDANT * (weights * x * x).sum(axis=1), norms, np.nan)


def centred(block: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With zeros in the gaps; and the weights, (n,) unless there are gaps."""
    if (gaps := np.isnan(block)).any():
        # About one of its own values, a constant column is exactly zero.
        reference = np.take_along_axis(block, gaps.argmin(axis=1)[:, None], axis=1)
        return np.where(gaps, 0, block - reference), np.where(gaps, 0, weights)
    return block - block[:, :1], weights


class _Projection:
    """Onto the fixed columns, under weights that are (n,) or each feature's own."""

    def __init__(self, fixed: np.ndarray, weights: np.ndarray) -> None:
        self.fixed, self.weights = fixed, weights
        if weights.ndim == 1:
            gram = (fixed.T * weights) @ fixed
        else:
            gram = np.stack([weights @ (fixed * column[:, None]) for column in fixed.T], axis=1)
        # A covariate may vanish with the samples left out, or separate the classes.
        size = np.trace(gram, axis1=-2, axis2=-1)[..., None, None]
        self.inverse = np.linalg.inv(gram + (1e-14 * size + 1e-200) * np.eye(fixed.shape[1]))

    def solve(self, weighted: np.ndarray) -> np.ndarray:
        """The fitted values of a response, given as that times the weights."""
        return (self.inverse @ (weighted @ self.fixed)[..., None])[..., 0] @ self.fixed.T

    def rest(self, values: np.ndarray) -> np.ndarray:
        return values - self.solve(self.weights * values)


def least_squares(task: Task, block: np.ndarray) -> np.ndarray:
    data = task.observations
    x, weights = centred(block, data.weights)
    projection = _Projection(task.fixed, weights)
    y = (data.y - data.offset)[:, 0]
    rest, y = projection.rest(x), projection.rest(y - y.mean())
    weighted = weights * rest
    norms = informative((weighted * rest).sum(axis=1), x, weights)
    freedom = weights.sum(axis=-1) - task.fixed.shape[1] - 1
    return t_tests((weighted * y).sum(axis=1), norms, (weights * y * y).sum(axis=-1), freedom)


class Logistic:
    """Effects by maximum likelihood, or Firth's where that is infinite; p-values by the score."""

    def __init__(self, task: Task) -> None:
        data = task.observations
        self.fixed, self.y, self.weights = task.fixed, data.y[:, 0], data.weights
        self.eta = data.offset[:, 0] + task.fixed @ task.start[:, 0]
        for _ in range(_MAX_STEPS):
            residual, projection = self._expand(self.eta, self.weights)
            step = projection.solve(residual)
            self.eta = self.eta + step / max(np.abs(step).max() / 5, 1)
            if step @ residual < _TOLERANCE**2:
                break

    def _expand(self, eta: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, _Projection]:
        mean = special.expit(eta)
        return weights * (self.y - mean), _Projection(self.fixed, weights * mean * (1 - mean))

    def __call__(self, block: np.ndarray) -> np.ndarray:
        x, weights = centred(block, self.weights)
        residual, projection = self._expand(self.eta, weights)
        rest = projection.rest(x)
        norms = informative((projection.weights * rest * rest).sum(axis=1), x, projection.weights)
        z = (rest * residual).sum(axis=1) / np.sqrt(norms)
        p = score_p_values(z, rest, self.eta, weights)

        weights, usable = np.broadcast_to(weights, x.shape), np.flatnonzero(~np.isnan(z))
        estimates = np.full((2, len(x)), np.nan)
        estimates[:, usable] = self._maximise(rest[usable], weights[usable])
        for at in usable[np.isnan(estimates[0, usable])]:
            estimates[:, at] = self._firth(rest[at], weights[at])
        return np.vstack([estimates, p])

    def _maximise(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """beta and se by Newton's method; NaN where it does not settle."""
        found, left = np.full((2, len(x)), np.nan), np.arange(len(x))
        beta, eta = np.zeros(len(x)), np.tile(self.eta, (len(x), 1))
        for _ in range(_MAX_STEPS):
            if not len(left):
                break
            residual, projection = self._expand(eta, weights)
            rest = projection.rest(x)
            norms = (projection.weights * rest * rest).sum(axis=1)
            step = (rest * residual).sum(axis=1) / norms
            change = projection.solve(residual) + step[:, None] * rest
            damping = np.maximum(np.abs(change).max(axis=1) / 5, 1)
            beta, eta = beta + step / damping, eta + change / damping[:, None]
            is_done = np.abs(step) * np.ptp(x, axis=1) < 100 * _TOLERANCE
            is_done &= (change * residual).sum(axis=1) < _TOLERANCE
            found[:, left[is_done]] = beta[is_done], norms[is_done] ** -0.5
            left, beta, eta, x, weights = (a[~is_done] for a in (left, beta, eta, x, weights))
        return found

    def _firth(self, x: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """Firth (1993): Jeffreys' prior adds half of each sample's leverage to both classes."""
        terms, eta, beta = np.column_stack([self.fixed, x]), self.eta, 0.0
        for _ in range(10 * _MAX_STEPS):
            mean = special.expit(eta)
            curvature = weights * mean * (1 - mean)
            inverse = np.linalg.pinv((terms.T * curvature) @ terms, hermitian=True)
            leverage = curvature * ((terms @ inverse) * terms).sum(axis=1)
            gradient = terms.T @ (weights * (self.y - mean) + leverage * (0.5 - mean))
            # Those added samples have curvature too, without which the steps overshoot.
            added = (terms.T * (curvature + leverage * mean * (1 - mean))) @ terms
            step = np.linalg.lstsq(added, gradient, rcond=None)[0]
            step /= max(np.abs(terms @ step).max() / 2, 1)
            eta, beta = eta + terms @ step, beta + step[-1]
            if step @ gradient < _TOLERANCE**2:
                break
        return beta, float(np.sqrt(inverse[-1, -1]))
