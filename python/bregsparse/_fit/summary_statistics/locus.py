"""One locus, from its z-scores to a fitted model."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np

from ..._checks import as_floats, number, require_all
from ..._input.features import Features, as_features
from ..._input.linkage import Linkage, as_linkage
from ..._input.parameters import RegressorParameters
from ..._input.priors import prior_weights
from ..._model.locus import Locus
from ..._model.model import Model
from ..._model.schema import Schema
from ..core import running, solve_task
from ..fitting import fit_problems
from ..problem import Problem
from .consistency import reconcile
from .pseudo_data import PseudoData, pseudo_data
from .tempering import explained, sharpened

# The dispersion and the mode are found in turn, until the first changes by less than this share.
_SETTLED, _MOST_ROUNDS = 0.05, 5
_LEAST_PANEL = 20
# A correlation's error has variance 1 / B between normal variables. Genotypes' have heavier tails,
# and a search picks out the largest.
_TAIL_FACTOR = 1.5


def fit_locus(
    z: Any, ld: Any, n: Any, panel_size: float | None, parameters: RegressorParameters
) -> Locus:
    """See `bregsparse.finemap`."""
    scores = _z_scores(z)
    linkage = as_linkage(ld, len(scores))
    labels = _labels(z, linkage)
    is_used = ~np.isnan(scores) & linkage.factor.any(axis=0)
    if not is_used.any():
        raise ValueError("no variant both has a z-score and varies in the LD")
    linkage.factor[:, ~is_used] = 0
    sizes = _sample_sizes(n, is_used)
    total = float(sizes.max())
    # z is Student's t, and it is the correlation with the trait that LD carries over linearly.
    scaled = np.where(is_used, scores * np.sqrt(total / (scores**2 + sizes - 2)), 0)

    stated = _panel_size(panel_size, linkage, total)
    reconciled = reconcile(scaled, linkage, sizes / total, stated)
    is_used[reconciled.contradicting] = False
    correlations = reconciled.z / np.sqrt(total)
    coordinates = reconciled.precision.coordinates(correlations)
    data = pseudo_data(reconciled.factor, is_used, reconciled.ridge, correlations, coordinates)
    size = reconciled.panel_size if data.has_total else min(reconciled.panel_size, total)
    if linkage.panel is not None and panel_size is None and np.isfinite(size):
        stated = linkage.panel.shape[0]
        size = min(size, stated)

    features = replace(as_features(data.X), labels=labels)
    model = _Fit(features, data, total, parameters).under_noise(size, np.max(correlations**2))
    if linkage.panel is not None:
        variants = Schema.of(linkage.panel, np.arange(0)).variants
        model = replace(model, schema=replace(model.schema, variants=variants))
    lead = int(np.abs(np.where(is_used, scores, 0)).argmax())
    return Locus(
        model=model,
        z=scores,
        flipped=reconciled.flipped,
        contradicting=reconciled.contradicting,
        is_used=is_used,
        lead=lead,
        lead_correlations=np.where(linkage.factor.any(axis=0), linkage.correlations(lead), np.nan),
        stated_panel_size=stated,
        panel_size=size,
    )


def _z_scores(z: Any) -> np.ndarray:
    try:
        scores = np.array(z, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"z must hold numbers ({error})") from error
    if scores.ndim != 1 or not len(scores):
        raise ValueError(f"z must have one score for each variant, not shape {scores.shape}")
    require_all(~np.isinf(scores), scores, "z must be finite, or NaN if it is missing")
    return scores


def _labels(z: Any, linkage: Linkage) -> np.ndarray | None:
    """The variants' names, which z and the LD must agree on if both have any."""
    index, theirs = getattr(z, "index", None), linkage.labels
    if getattr(index, "inferred_type", None) != "string":
        return theirs
    ours = np.asarray(index, dtype=object)
    if theirs is None or theirs.dtype != object:
        return ours
    if (differs := ours != theirs).any():
        fault = (
            "the same variants in another order" if set(ours) == set(theirs) else "other variants"
        )
        raise ValueError(
            f"z and ld name {fault}: {ours[differs][0]!r} is where ld has {theirs[differs][0]!r}"
        )
    return theirs


def _sample_sizes(n: Any, is_used: np.ndarray) -> np.ndarray:
    """One for each variant; the largest for those that are not used."""
    if np.ndim(n) and np.shape(n) != is_used.shape:
        raise ValueError(f"n must be a number or one for each z-score, not of shape {np.shape(n)}")
    used = as_floats(np.broadcast_to(n, is_used.shape)[is_used], "n")
    if used.min() <= 3:
        raise ValueError(f"n must be the study's number of samples, not {used.min():g}")
    sizes = np.full(len(is_used), used.max())
    sizes[is_used] = used
    return sizes


def _panel_size(given: float | None, linkage: Linkage, n_samples: float) -> float:
    """Infinite for the study's own LD, which genotypes of just its size are first taken to be."""
    if given is None:
        is_own = linkage.panel is None or linkage.panel.shape[0] == n_samples
        given = np.inf if is_own else cast(Features, linkage.panel).shape[0]
    if given != np.inf and number(given, "panel_size") < _LEAST_PANEL:
        raise ValueError(f"a panel needs {_LEAST_PANEL} samples to show any LD, not {given:g}")
    return given


@dataclass(frozen=True)
class _Fit:
    features: Features
    data: PseudoData
    n_samples: float
    parameters: RegressorParameters

    def _problem(self, **changes: Any) -> Problem:
        parameters = replace(self.parameters, calibrate=False, trim_outliers=False, **changes)
        weights = np.full(len(self.data.y), self.n_samples / len(self.data.y))
        return Problem.of(parameters, self.features, self.data.y, weights, weights_are_trials=True)

    def _model(self, **changes: Any) -> Model:
        (outcome,) = fit_problems(self.features, [self._problem(**changes)])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _mode(self, dispersion: float) -> np.ndarray:
        problem = self._problem(dispersion=dispersion, posterior=False, background=False)
        with running(problem.settings, self.features) as run:
            solution = solve_task(self.features, problem.task, run)
        return solution.modes.selected(solution.chosen)

    def under_noise(self, panel_size: float, largest_share: float) -> Model:
        """`largest_share` is the most of the trait's variance that one variant explains."""
        if panel_size == np.inf:
            return self._model()
        X, y, gain = self.data.X, self.data.y, _TAIL_FACTOR * self.n_samples / panel_size
        # A panel's errors can add to what a support explains, so the trait's residual variance is
        # taken from the lead alone.
        residual, share = 1 - largest_share, largest_share
        for _ in range(_MOST_ROUNDS):
            dispersion = residual + gain * share
            share = max(explained(X, y, self._mode(dispersion)), share)
            if residual + gain * share < (1 + _SETTLED) * dispersion:
                break
        dispersion = residual + gain * share
        model = self._model(dispersion=dispersion)
        posterior = model.posterior

        powers = []
        for start, end in pairwise(posterior.signals.starts.tolist()):
            members = posterior.signals.features[start:end]
            others = np.setdiff1d(model.selected, members)
            own = explained(X, y, model.selected) - explained(X, y, others)
            powers.append(dispersion / (residual + gain * max(share - own, 0)))
        given = self.parameters.prior_weights
        weights = np.ones(X.shape[1]) if given is None else prior_weights(given, self.features)
        posterior = sharpened(posterior, X, np.array(powers), weights)
        return replace(model, solution=replace(model.solution, posterior=posterior))
