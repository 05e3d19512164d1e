"""Searches for supports at the few g that matter, and weighs those searches against each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from ..._input.features import Features
from ..._model.supports import Supports
from ..search import Run, Searched, search
from ..task import Task
from . import _grid
from ._spectrum import Spectrum

_MAX_SEARCHES = 6
_MAX_LINEARIZATIONS = 3
# A search stands for the g within this distance in log g, if its own score is near the best there.
_REACH = 1.0
_NEAR = 1.0
# One at the peak also stands for the g that distort the errors less than this: among unrelated
# samples K is nearly I, so g is vague but hardly changes the search.
_ALIKE = 0.15
# The searches go on until less of the posterior than this is out of their reach.
_UNREACHED = 0.15


class Response(Protocol):
    """`terms` are the columns of a support, and `precisions` those of their priors."""

    # Whether the least-squares task is the model itself, whatever the support.
    is_exact: bool
    noise_variance: float

    def linearized(self, g: float, terms: np.ndarray, precisions: np.ndarray) -> Spectrum: ...

    def evidences(
        self, grid: np.ndarray, terms: np.ndarray, precisions: np.ndarray
    ) -> Iterator[float]:
        """The log evidence at each g; if `is_exact`, only up to a constant."""


@dataclass(frozen=True)
class Profile:
    """One support, with its score at every point of the grid."""

    features: tuple[int, ...]
    terms: np.ndarray
    precisions: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Station:
    """A search at one point of the grid, with the profile of its mode."""

    index: int
    g: float
    searched: Searched
    profile: Profile
    # None where g = 0.
    spectrum: Spectrum | None

    @property
    def score(self) -> float:
        return float(self.profile.scores[self.index])


def mode_of(searched: Searched) -> Supports:
    return searched.solution.modes.only(searched.solution.chosen)


def _distances(index: int) -> np.ndarray:
    """In log g, to each point of the grid. Zero is out of reach of every other."""
    return np.concatenate([[np.inf], np.abs(np.log(_grid.ODDS[1:] / _grid.ODDS[index]))])


class Survey:
    """Alternates between the best g for the supports found so far and the best support at that g.

    It starts from the empty support and from the one found without a background: either a dense
    background or many strong signals can pass for the other.
    """

    def __init__(
        self, features: Features, task: Task, response: Response, plain: Searched, run: Run
    ) -> None:
        self._features, self._task, self.response, self._run = features, task, response, run
        self._evidences: dict[tuple[int, ...], np.ndarray] = {}
        self.n_passes = plain.solution.n_passes
        self.stations = [Station(0, 0.0, plain, self._profile(mode_of(plain), plain), None)]
        self.empty = self._profile(plain.solution.by_size.only(0), plain)
        self._profiles = [self.stations[0].profile, self.empty]
        for _ in range(_MAX_SEARCHES):
            index = self._next_index()
            if index is None:
                break
            station = self._visit(index)
            distances = _distances(index)
            self.stations = [old for old in self.stations if distances[old.index] > _REACH]
            self.stations.append(station)

    def _profile(
        self, support: Supports, searched: Searched, index: int = 0, volume: float = 0.0
    ) -> Profile:
        """`volume` is what whitening at that point of the grid took out of the support's score."""
        task, lam = self._task, searched.solution.lambdas[searched.solution.chosen]
        features, terms = tuple(support.features.tolist()), task.terms(self._features, support)
        precisions = 2 * lam / (task.tau**2 + support.coef[:, 0] ** 2)
        precisions[: support.n_fixed] = 0.0
        if features not in self._evidences:
            grid = self.response.noise_variance * _grid.KNOT_ODDS
            at_knots = self.response.evidences(grid, terms, precisions)
            self._evidences[features] = _grid.interpolated(at_knots)
        evidences = self._evidences[features]
        # A binary trait's working response has an evidence of its own, which is not the trait's.
        own = (
            evidences[index] + volume
            if self.response.is_exact or index == 0
            else support.evidence[0]
        )
        return Profile(features, terms, precisions, evidences + support.score[0] - own)

    def _next_index(self) -> int | None:
        best = np.max([profile.scores for profile in self._profiles], axis=0)
        unreached, posterior = _grid.probabilities(best), best + _grid.LOG_PRIOR
        unreached[0] = 0.0
        for station in self.stations[1:]:
            is_close = _distances(station.index) <= _REACH
            if posterior[station.index] > posterior[is_close].max() - _NEAR:
                unreached[is_close] = 0.0
            is_peak = posterior[station.index] == posterior[1:].max()
            if is_peak and self.response.is_exact and station.spectrum is not None:
                unreached[station.spectrum.distortions(station.g, _grid.ODDS) < _ALIKE] = 0.0
        return int(unreached.argmax()) if unreached.sum() > _UNREACHED else None

    def _visit(self, index: int) -> Station:
        """Linearises about the best support known at this g, and again about each new mode."""
        g = self.response.noise_variance * float(_grid.ODDS[index])
        about = max(self._profiles, key=lambda profile: profile.scores[index])
        best: Station | None = None
        tried = set()
        for _ in range(1 if self.response.is_exact else _MAX_LINEARIZATIONS):
            tried.add(about.features)
            spectrum = self.response.linearized(g, about.terms, about.precisions)
            searched = search(self._features, spectrum.whitened_task(g), self._run)
            self.n_passes += searched.solution.n_passes
            volume = 0.5 * spectrum.log_determinant(g)
            about = self._profile(mode_of(searched), searched, index, volume)
            self._profiles.append(about)
            station = Station(index, g, searched, about, spectrum)
            if (
                best is None
                or about.features == best.profile.features
                or station.score > best.score
            ):
                best = station
            if about.features in tried:
                break
        assert best is not None
        return best

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """For each station, over the g nearest to it: its mode's log mass, and its spread over the
        grid."""
        owners = np.zeros(len(_grid.ODDS), dtype=int)
        if len(self.stations) > 1:
            distances = [_distances(station.index)[1:] for station in self.stations[1:]]
            owners[1:] = 1 + np.argmin(distances, axis=0)
        logs = np.array([station.profile.scores + _grid.LOG_PRIOR for station in self.stations])
        logs[owners != np.arange(len(logs))[:, None]] = -np.inf
        return special.logsumexp(logs, axis=1), special.softmax(logs, axis=1)

    def typical_g(self, station: Station, spread: np.ndarray) -> np.ndarray:
        """Equally likely values over a station's cell; a linearisation holds at its own alone."""
        if not self.response.is_exact:
            return np.array([station.g])
        return _grid.ODDS[np.searchsorted(np.cumsum(spread), np.linspace(0.05, 0.95, 10))]
