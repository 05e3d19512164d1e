"""The background's coefficients and the error of its predictions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..._input.features import Features
from ..._model.background import Background
from ..._model.posterior import Posterior
from ..._model.solution import Solution
from ..task import Task
from . import _grid
from ._kinship import Kinship, standardized
from ._survey import Station, Survey
from ._tails import heavy_tailed_fit

# The heavy-tailed fit holds X whole, and each of its rounds costs n²p.
_MAX_HEDGED_WORK = 2.5e8
_MAX_HEDGED_ENTRIES = 1 << 22
_LEAST_HEDGED_FEATURES = 100


@dataclass(frozen=True)
class Weighed:
    """A station's part in the posterior."""

    station: Station
    solution: Solution
    weight: float
    typical_g: np.ndarray


def _residuals(features: Features, task: Task, solution: Solution) -> np.ndarray:
    supports = solution.modes.only(solution.chosen)
    coef = supports.coef
    if solution.posterior is not None:
        supports, coef = solution.posterior.supports, solution.posterior.mean()
    data = task.observations
    return (data.y - data.offset - task.terms(features, supports) @ coef)[:, 0]


def estimate(
    features: Features, task: Task, kinship: Kinship, fits: list[Weighed], share: float
) -> Background:
    """The average over the stations, and over the g that each stands for."""
    dual, variance = np.zeros(len(task.rows)), 0.0
    for fit in fits:
        spectrum, solution = fit.station.spectrum, fit.solution
        if spectrum is None:
            continue
        rotated = spectrum.rotate(_residuals(features, spectrum.task, solution)[:, None])[:, 0]
        dual += fit.weight * spectrum.dual(fit.typical_g, rotated)
        dispersions = np.full(len(fit.typical_g), solution.modes.dispersion[solution.chosen])
        if task.dispersion is None and rotated.any():
            # The more of the residual is background, the less is noise.
            left = rotated**2 @ (
                1 / (1 + np.outer(spectrum.values, [fit.station.g, *fit.typical_g]))
            )
            dispersions *= left[1:] / left[0]
        variance += fit.weight * np.mean(dispersions * spectrum.held_out_variances(fit.typical_g))
    coef = kinship.effects(features, task, dual)
    return Background(coef, -float(coef @ kinship.centres), share, float(np.sqrt(variance)))


def hedged(
    background: Background,
    features: Features,
    kinship: Kinship,
    survey: Survey,
    posterior: Posterior,
) -> Background:
    """Averages a small Gaussian study's predictions with those of a heavy-tailed background alone.

    There, several moderate effects are too weak to select and too strong for a normal prior, and
    the luckiest of them is taken for one large effect.
    """
    task, candidates = survey.stations[0].searched.task, np.flatnonzero(kinship.factors)
    data, p = task.observations, len(candidates)
    n = max(data.weights.sum(), len(task.rows))
    is_small = n * p <= _MAX_HEDGED_ENTRIES and n * n * p <= _MAX_HEDGED_WORK
    if not (survey.response.is_exact and is_small and p >= _LEAST_HEDGED_FEATURES):
        return background

    empty, supports, mean = survey.empty, posterior.supports, posterior.mean()[:, 0]
    logs = (empty.scores + _grid.LOG_PRIOR)[1:]
    g = float(_grid.ODDS[1 + logs.argmax()])
    spectrum = survey.response.linearized(g, empty.terms, empty.precisions)
    y = spectrum.roots * ((data.y - data.offset)[:, 0] - task.fixed @ mean[: supports.n_fixed])
    squares = max(
        (y @ spectrum.vectors) ** 2 @ (1 / (1 + g * spectrum.values)), 2 * task.loss_floor
    )
    noise = np.sqrt(task.dispersion or squares / (data.weights.sum() - supports.n_fixed))
    columns = spectrum.roots[:, None] * standardized(features, task, candidates)[0]
    effects, gain = heavy_tailed_fit(columns, y / noise, g)
    weight = special.expit(special.logsumexp(logs) + gain - posterior.log_mass)

    # Predictions add the sparse effects whole, so the background takes back its share of them.
    rival = np.zeros(features.shape[1])
    rival[candidates] = noise * effects
    rival[supports.features] -= mean[supports.n_fixed :]
    coef = (1 - weight) * background.coef + weight * rival * kinship.factors
    return replace(background, coef=coef, intercept=-float(coef @ kinship.centres))
