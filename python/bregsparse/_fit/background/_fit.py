"""The fit with a background: what it takes, and the average over g that it returns."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import special
from threadpoolctl import ThreadpoolController

from ..._input.features import Features
from ..._model.solution import Solution
from ..problem import Problem
from ..search import Run, conclude, search
from ..task import Task
from . import _grid
from ._binary import LATENT_VARIANCES, BinaryResponse
from ._estimate import Weighed, estimate, hedged
from ._gaussian import GaussianResponse
from ._kinship import Kinship, standardized
from ._merge import merged
from ._survey import Station, Survey, mode_of

# Time grows with the cube of the rows, and memory with their square.
MAX_GAUSSIAN_ROWS = 10_000
MAX_BINARY_ROWS = 5_000
# A station this far behind in its mode's score is not worth a posterior.
_HOPELESS = 30.0
_LEAST_WEIGHT = 1e-3

_thread_pools = cache(ThreadpoolController)


def require_supported(task: Task) -> None:
    loss = task.loss
    is_gaussian = loss.is_least_squares and task.whitener is None
    is_binary = loss.name == "bernoulli" and loss.link in LATENT_VARIANCES and task.dispersion == 1
    if task.start.shape[1] > 1:
        what = "more than two classes" if loss.name == "multinomial" else "several responses"
        raise ValueError(f"background=True does not take {what}; fit them one at a time")
    if not (is_gaussian or is_binary):
        raise ValueError(
            "background=True needs the Gaussian family with the identity link, or a binary "
            "response with the logit, probit or cloglog link and a dispersion of 1"
        )
    limit, kind = (MAX_GAUSSIAN_ROWS, "Gaussian") if is_gaussian else (MAX_BINARY_ROWS, "binary")
    if len(task.rows) > limit:
        raise ValueError(
            f"background=True takes at most {limit:,} samples with a {kind} response, not "
            f"{len(task.rows):,}; to adjust for structure, pass principal components as covariates"
        )


def _correlations(features: Features, task: Task, columns: np.ndarray) -> np.ndarray:
    values, _, _ = standardized(features, replace(task, centred=True), columns)
    weights = task.observations.weights
    values *= np.sqrt(weights / weights.sum())[:, None]
    return values.T @ values


def _on_common_scale(station: Station, solution: Solution) -> Solution:
    """With the scores of the response itself, and not of its whitened stand-in."""
    shift, posterior = station.score - mode_of(station.searched).score[0], solution.posterior
    if posterior is not None:
        supports = posterior.supports.shifted(shift)
        posterior = replace(posterior, supports=supports, log_mass=posterior.log_mass + shift)
    return replace(solution.shifted(shift), posterior=posterior)


def _average(
    features: Features, problem: Problem, kinship: Kinship, survey: Survey, run: Run
) -> Solution:
    masses, spreads = survey.cells()
    hopeful = np.flatnonzero(masses > masses.max() - _HOPELESS)
    stations = [survey.stations[index] for index in hopeful]
    masses, spreads = masses[hopeful], spreads[hopeful]
    concluded = conclude([station.searched for station in stations], problem.settings, run)
    solutions = list(map(_on_common_scale, stations, concluded))
    best = solutions[masses.argmax()]
    for index, (station, solution) in enumerate(zip(stations, solutions, strict=True)):
        if solution.posterior is not None:
            masses[index] += solution.posterior.log_mass - station.score

    weights = np.where(special.softmax(masses) > _LEAST_WEIGHT, special.softmax(masses), 0.0)
    weights /= weights.sum()
    fits = [
        Weighed(station, solution, weight, survey.typical_g(station, spread))
        for station, solution, weight, spread in zip(
            stations, solutions, weights.tolist(), spreads, strict=True
        )
        if weight
    ]
    share = float(weights @ spreads @ _grid.SHARES) if best.n_candidates else 0.0
    background = estimate(features, problem.task, kinship, fits, share)
    parts = [(part, fit.weight) for fit in fits if (part := fit.solution.posterior) is not None]
    posterior = None
    if parts:
        correlate = partial(_correlations, features, problem.task)
        posterior = merged(parts, float(special.logsumexp(masses)), correlate)
        background = hedged(background, features, kinship, survey, posterior)
    # K took one pass, and the background's coefficients another.
    return replace(best, posterior=posterior, background=background, n_passes=survey.n_passes + 2)


def solve_with_background(features: Features, problem: Problem, run: Run) -> Solution:
    """The problem must have passed `require_supported`."""
    task = problem.task
    response_type = GaussianResponse if task.loss.name == "gaussian" else BinaryResponse
    # This comes first because it also checks X.
    plain = search(features, task, run)
    # The last digits of a threaded BLAS depend on its number of threads.
    with _thread_pools().limit(limits=1, user_api="blas"):
        kinship = Kinship.of(features, task, run.threads)
        survey = Survey(features, task, response_type(kinship, task), plain, run)
        return _average(features, problem, kinship, survey, run)
