"""The baseline hazard, survival curves, and Harrell's concordance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import as_floats
from .._warn import warn


@dataclass(frozen=True)
class Baseline:
    """The cumulative hazard, at each event time, of a sample whose linear predictor is zero."""

    times: np.ndarray
    log_hazards: np.ndarray
    # The last time at which any sample was seen, if that is known.
    follow_up: float | None

    def steps_at(self, times: np.ndarray) -> np.ndarray:
        """How many event times each of these has reached."""
        if self.follow_up is not None and times.max(initial=0) > self.follow_up:
            warn(
                f"time {times.max():g} is beyond the last follow-up in training, "
                f"{self.follow_up:g}; the curves stay flat from there, and so overstate survival"
            )
        return np.searchsorted(self.times, times, side="right")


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


def concordance(
    times: np.ndarray, events: np.ndarray, risks: np.ndarray, weights: np.ndarray
) -> float:
    """Of the pairs where one sample is known to fail first, the share where its risk is higher.

    Tied risks count half. A sample censored at an event's time outlived that event.
    """
    # Stage 2t holds the events at the t-th time, and stage 2t + 1 those censored then.
    stages = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
    ranks = np.unique(risks, return_inverse=True)[1]
    span = ranks.max() + 1
    agreeing = comparable = 0.0
    # Each pair is counted at the highest bit in which its stages differ.
    for bit in range(int(stages.max()).bit_length()):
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
    if comparable == 0:
        raise ValueError("concordance needs an event that some other sample outlived")
    return float(agreeing / comparable)


def breslow_baseline(
    times: np.ndarray, events: np.ndarray, weights: np.ndarray, eta: np.ndarray
) -> Baseline:
    distinct, group = np.unique(times, return_inverse=True)
    risks = np.bincount(group, weights * np.exp(np.maximum(eta - eta.max(), -600)))
    counts = np.bincount(group, weights * events)
    hazards = np.cumsum(counts / np.cumsum(risks[::-1])[::-1])
    log_hazards = np.log(hazards[counts > 0]) - eta.max()
    return Baseline(distinct[counts > 0], log_hazards, float(distinct[-1]))
