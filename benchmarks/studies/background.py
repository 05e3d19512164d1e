"""The background: on polygenic traits, with each of its solvers, and its cost on clean data."""

import os
from typing import Any
from unittest import mock

import numpy as np

from .. import models, real, synthetic
from ..problem import Problem
from ..report import Row, Settings, at_most, below, mean, skip_without_data, table
from ..timing import DEFAULT, NO_BACKGROUND, NOTE, measure
from . import speed

SOLVERS = [f"solvers-mice-{trait}" for trait in ("bmi", "hdl", "alp")]
COST = [f"cost-{name}" for name, case in speed.CASES.items() if case.tier in ("medium", "large")]
CASES = ["polygenic", *SOLVERS, *COST]


def _polygenic(settings: Settings) -> Row:
    X = np.asfortranarray(synthetic.standardise(real.features("mice_hs")))
    fits = [
        models.fit(Problem(X, rng.normal(synthetic.standardise(X @ rng.normal(size=X.shape[1])))))
        for rng in settings.rngs("polygenic", settings.count(20))
    ]
    return {
        "traits": len(fits),
        "sets each": below(mean(len(fit.credible_sets()) for fit in fits), 0.3),
        "selected": mean(len(fit.selected_) for fit in fits),
        "background's share, of 0.5": mean(fit.background_share_ for fit in fits),
    }


def _fit_with(solver: str, problem: Problem) -> Any:
    with mock.patch.dict(os.environ, BREGSPARSE_SOLVER=solver):
        return models.fit(problem)


def _solvers(name: str) -> Row:
    problem = real.load(name)
    dense, free = fits = [_fit_with(solver, problem) for solver in ("dense", "matrix-free")]
    first, second = ({frozenset(s.tolist()) for s in fit.credible_sets()} for fit in fits)
    gap = np.abs(dense.inclusion_probabilities_ - free.inclusion_probabilities_).max()
    return {
        "trait": name,
        "sets": f"{len(first)} / {len(second)}",
        "sets without their equal": at_most(len(first ^ second), 0),
        "without even an overlap": sum(
            not any(a & b for b in others)
            for own, others in ((first, second), (second, first))
            for a in own
        ),
        "largest gap in a probability": at_most(gap, 0.05),
        "gap in the share": at_most(abs(dense.background_share_ - free.background_share_), 0.02),
    }


def _cost(settings: Settings, name: str) -> Row:
    case = speed.CASES[name]
    problems = [case.generate(rng) for rng in settings.rngs(name, settings.count(case.data_sets))]
    timings = measure([DEFAULT, NO_BACKGROUND], problems)
    default, plain = timings[DEFAULT].cpu_seconds, timings[NO_BACKGROUND].cpu_seconds
    return {
        "case": name,
        "default, CPU ms": 1000 * default,
        "background=False, CPU ms": 1000 * plain,
        "ratio": at_most(default / plain, 1.15),
    }


def run(settings: Settings) -> None:
    with skip_without_data("the mice"):
        if settings.wants("polygenic"):
            note = "Every variant has a tiny effect, and together they explain half the variance."
            table("Purely polygenic traits of the mice", [_polygenic(settings)], note)
        rows = [_solvers(case.removeprefix("solvers-")) for case in settings.chosen(SOLVERS)]
        table("The dense against the matrix-free solver", rows)
    rows = [_cost(settings, case.removeprefix("cost-")) for case in settings.chosen(COST)]
    table("The background's cost on clean data", rows, NOTE)
