"""The baseline hazard, and Harrell's concordance."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Baseline:
    """The cumulative hazard, at each event time, of a sample whose linear predictor is zero."""

    times: np.ndarray
    log_hazards: np.ndarray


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
    return Baseline(distinct[counts > 0], np.log(hazards[counts > 0]) - eta.max())
