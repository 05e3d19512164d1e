"""Several Gaussian responses: whitened by their residual covariance, they share one solver."""

from dataclasses import replace

import numpy as np

from .._input.features import Features
from .._model.solution import Solution
from .._model.supports import Supports
from .core import Run, solve_task
from .task import Task

_MAX_ROUNDS = 8
# A feature that adds less than this to the score.
_DOUBTFUL = 4.0


def shrunken_correlation(standardized: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Pulled toward the identity by the share of it that is noise (Schäfer and Strimmer, 2005)."""
    total = weights.sum()
    correlation = (standardized.T * weights) @ standardized / total
    noise = ((standardized.T**2 * weights) @ standardized**2 / total - correlation**2) / total
    is_off_diagonal = ~np.eye(len(correlation), dtype=bool)
    strength = max((correlation[is_off_diagonal] ** 2).sum(), 1e-300)
    shrinkage = np.clip(noise[is_off_diagonal].sum() / strength, 1e-3, 1.0)
    return np.where(is_off_diagonal, (1 - shrinkage) * correlation, 1.0)


def _trusted(solution: Solution) -> Supports:
    """The smallest support that is nearly the best.

    A covariance fitted with a feature in flatters that feature, so doubtful ones stay out of it.
    """
    scores = solution.by_size.score
    return solution.by_size.only(int(np.argmax(scores > scores.max() - _DOUBTFUL)))


def solve_jointly(features: Features, task: Task, tau: float, run: Run) -> Solution:
    """Alternates between the support and the covariance, until the support repeats.

    The first round takes the responses as uncorrelated: their covariance before any feature is
    in would count a signal that they share as noise.
    """
    data = task.observations
    shares, root = data.weights / data.weights.sum(), np.sqrt(data.weights)[:, None]
    start = np.linalg.lstsq(root * task.fixed, root * (data.y - data.offset), rcond=None)[0]
    residuals = data.y - data.offset - task.fixed @ start
    # An exactly fitted response must not drown the others in rounding error.
    floor = 1e-5 * np.sqrt(shares @ residuals**2) + 1e-9 * np.abs(data.y).max(axis=0)
    floor[floor == 0] = 1.0

    supports: list[list[int]] = []
    n_passes = 0
    for _ in range(_MAX_ROUNDS):
        spreads = np.maximum(np.sqrt(shares @ residuals**2), floor)
        correlation = shrunken_correlation(residuals / spreads, data.weights)
        factor, stage = np.linalg.cholesky(correlation), task
        if not supports:
            # Correlated noise then gains up to its largest eigenvalue times what the score expects.
            penalty = task.size_penalty * np.linalg.eigvalsh(correlation)[-1]
            stage = replace(
                task, size_penalty=penalty, is_guarded=False, wants_posterior=False, background=None
            )
            factor = np.eye(len(spreads))
        outputs = factor.T * spreads
        whitener = np.linalg.inv(factor.T) / spreads[:, None]
        stage = replace(
            stage,
            observations=replace(data, y=data.y @ whitener, offset=data.offset @ whitener),
            start=start @ whitener,
            dispersion=None,
            loss_floor=1e-12 * data.weights.sum(),
            tau=tau,
        )
        solution = solve_task(features, stage, run)
        n_passes += solution.n_passes
        trusted = _trusted(solution)
        if trusted.features.tolist() in supports:
            break
        supports.append(trusted.features.tolist())
        residuals = data.y - data.offset - stage.terms(features, trusted) @ trusted.coef @ outputs
    else:
        solution = replace(solution, shortfalls=[*solution.shortfalls, "covariance"])

    jacobian = -(data.weights.sum() - task.fixed.shape[1]) * np.log(np.diag(outputs)).sum()
    return replace(solution.shifted(jacobian), outputs=outputs, n_passes=n_passes)
