"""The baseline hazard, survival curves, and Harrell's concordance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import as_floats
from .._input.response.survival import Survival
from .._warn import warn


@dataclass(frozen=True)
class HazardStrata:
    # Ascending.
    labels: np.ndarray
    follow_ups: np.ndarray
    # For each log hazard, ascending: its stratum × the number of event times + its time's index.
    cells: np.ndarray

    def find(self, labels: np.ndarray) -> np.ndarray:
        found = np.minimum(self.labels.searchsorted(labels), len(self.labels) - 1)
        if (is_unseen := self.labels[found] != labels).any():
            label = str(labels[is_unseen.argmax()])
            raise ValueError(f"the stratum {label!r} was unseen in the fit, so it has no baseline")
        return found


def _warn_if_beyond(times: np.ndarray, follow_up: float | None, where: str) -> None:
    if follow_up is not None and times.max(initial=0) > follow_up:
        warn(
            f"time {times.max():g} is beyond the last follow-up in {where}, "
            f"{follow_up:g}; the curves stay flat from there, and so overstate survival"
        )


@dataclass(frozen=True)
class Baseline:
    """The cumulative hazard, at each event time, of a sample whose linear predictor is zero."""

    times: np.ndarray
    # One for each time, or with strata one for each event time of each stratum.
    log_hazards: np.ndarray
    # The last time at which any sample was seen, if that is known.
    follow_up: float | None
    strata: HazardStrata | None = None

    def steps_at(self, times: np.ndarray) -> np.ndarray:
        """How many event times each of these has reached."""
        _warn_if_beyond(times, self.follow_up, "training")
        return np.searchsorted(self.times, times, side="right")

    def log_hazards_at(self, times: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        """(times,), or with the samples' strata (samples, times)."""
        padded = np.concatenate([[-np.inf], self.log_hazards])
        if self.strata is None or labels is None:
            return padded[self.steps_at(times)]
        present, of_samples = np.unique(self.strata.find(labels), return_inverse=True)
        shortest = present[self.strata.follow_ups[present].argmin()]
        where = f"stratum {str(self.strata.labels[shortest])!r}"
        _warn_if_beyond(times, self.strata.follow_ups[shortest], where)
        firsts, cells = present[:, None] * len(self.times), self.strata.cells
        reached = cells.searchsorted(firsts + self.times.searchsorted(times, side="right"))
        return padded[np.where(reached > cells.searchsorted(firsts), reached, 0)][of_samples]


class SurvivalCurves(np.ndarray):
    """(n, event times). Iterating gives step functions of time, as scikit-survival expects."""

    baseline: Baseline | None = None

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        if self.ndim == 2 and isinstance(key, int | np.integer):
            part = part.view(SurvivalCurves)
            part.baseline = self.baseline
        return part

    def __array_wrap__(self, array: np.ndarray, *_: Any, **__: Any) -> Any:
        """What is computed from the curves is a plain array or number."""
        return np.asarray(array)[()]

    def __call__(self, times: Any) -> Any:
        if self.baseline is None:
            raise TypeError("only the curves as they were predicted are functions of time")
        values = np.insert(np.asarray(self), 0, 1.0, axis=-1)
        return values.take(self.baseline.steps_at(as_floats(times, "times")), axis=-1)


def concordance(survival: Survival, risks: np.ndarray, weights: np.ndarray) -> float:
    """Of the pairs where one fails and the other is at risk, the share where its risk is higher.

    Tied risks count half. A sample censored at an event's time outlived that event.
    """
    # A copy of negative weight, censored at a row's start, cancels the events before its entry.
    late = np.flatnonzero(np.isfinite(survival.starts))
    rows = np.concatenate([np.arange(len(risks)), late])
    times, risks = np.concatenate([survival.times, survival.starts[late]]), risks[rows]
    events = np.concatenate([survival.events, np.zeros(len(late))])
    weights = np.concatenate([weights, -weights[late]])
    # Stage 2t holds the events at the t-th time, and stage 2t + 1 those censored then.
    stages = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
    n_bits = int(stages.max()).bit_length()
    stages += survival.strata[rows] << n_bits
    ranks = np.unique(risks, return_inverse=True)[1]
    span = ranks.max() + 1
    agreeing = comparable = 0.0
    # Each pair is counted at the highest bit in which its stages differ.
    for bit in range(n_bits):
        is_later = (stages >> bit) & 1 == 1
        is_earlier = ~is_later & (events == 1)
        groups = (stages >> (bit + 1)) * span
        keys = (groups + ranks)[is_later]
        order = np.argsort(keys)
        totals = np.concatenate([[0], np.cumsum(weights[is_later][order])])
        steps = np.array([0 * ranks, ranks, ranks + 1, 0 * ranks + span])
        first, below, through, end = totals[
            np.searchsorted(keys[order], (groups + steps)[:, is_earlier])
        ]
        agreeing += weights[is_earlier] @ ((below + through) / 2 - first)
        comparable += weights[is_earlier] @ (end - first)
    if comparable <= 1e-9 * weights.max() ** 2:
        raise ValueError("concordance needs an event that some other sample outlived")
    return float(agreeing / comparable)


def _cumsum_within(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Within each run of a group. By doubling, since differences of one long sum lose digits."""
    sums, step = values.copy(), 1
    while (is_same := groups[step:] == groups[:-step]).any():
        sums[step:] += is_same * sums[:-step]
        step *= 2
    return sums


def breslow_baseline(
    survival: Survival, weights: np.ndarray, eta: np.ndarray, labels: np.ndarray | None
) -> Baseline:
    numbers, strata = np.unique(survival.strata, return_inverse=True)
    tops, follow_ups = np.full((2, len(numbers)), -np.inf)
    np.maximum.at(tops, strata, eta)
    np.maximum.at(follow_ups, strata, survival.times)
    risks = weights * np.exp(np.maximum(eta - tops[strata], -600))
    is_event = survival.events == 1
    ties, of_events = np.unique(survival.keys(survival.times)[is_event], return_inverse=True)
    owners = numbers.searchsorted(ties.real)

    def risk_until(ends: np.ndarray) -> np.ndarray:
        """At each tie, of the rows of its stratum whose end is no earlier."""
        last = ties.searchsorted(survival.keys(ends), side="right") - 1
        reaches = (last >= 0) & (owners[last] == strata)
        by_last = np.bincount(last[reaches], risks[reaches], len(ties))
        return _cumsum_within(owners[::-1], by_last[::-1])[::-1]

    at_risk = risk_until(survival.times) - risk_until(survival.starts)
    # The events' own risk is a floor, should the difference be lost in rounding.
    at_risk = np.maximum(at_risk, np.bincount(of_events, risks[is_event]))
    hazards = _cumsum_within(owners, np.bincount(of_events, weights[is_event]) / at_risk)
    times, steps = np.unique(ties.imag, return_inverse=True)
    baseline = Baseline(times, np.log(hazards) - tops[owners], float(follow_ups.max()))
    if labels is None:
        return baseline
    cells = owners * len(times) + steps
    return replace(
        baseline, strata=HazardStrata(np.unique(labels).astype(object), follow_ups, cells)
    )
