"""Credible sets and probabilities against the truth, pooled over data sets."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .problem import Problem

Outcomes = dict[str, Sequence[float]]


def set_outcomes(support: np.ndarray, pip: np.ndarray, sets: Sequence[np.ndarray]) -> Outcomes:
    return {
        "confident": np.isin(np.flatnonzero(pip > 0.9), support).tolist(),
        "coverage": [np.isin(members, support).any() for members in sets],
        "power": [any(j in members for members in sets) for j in support],
        "size": [len(members) for members in sets],
    }


def fitted_outcomes(problem: Problem, model: Any) -> Outcomes:
    return set_outcomes(problem.support, model.inclusion_probabilities_, model.credible_sets())


def pooled(outcomes: Iterable[Outcomes]) -> dict[str, list]:
    pool: dict[str, list] = defaultdict(list)
    for outcome in outcomes:
        for name, values in outcome.items():
            pool[name] += values
    return pool
