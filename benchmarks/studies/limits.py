"""Time and memory of default fits with thousands of effects, and with fifty classes."""

import numpy as np
from numpy.random import Generator

from .. import synthetic
from ..problem import Problem
from ..report import Row, Settings, below, table
from ..timing import DEFAULT, NOTE, measure


def many_effects(rng: Generator) -> Problem:
    """2,000 equal effects explain 80% of the variance; X is 200 MB of genotypes."""
    X = rng.integers(3, size=(10_000, 20_000), dtype=np.int8).T
    coef = synthetic.signals(X.shape[1], 2000, 1, rng)
    eta = 2 * synthetic.standardise(X[:, coef != 0] @ coef[coef != 0])
    return synthetic.with_response(X, eta, coef, "gaussian", rng)


def many_classes(rng: Generator) -> Problem:
    """Fifty classes of fifty samples, each with a marker raised by three standard deviations."""
    y, coef = rng.permutation(2500) % 50, 3 * np.eye(1000, 50)
    return Problem(np.asfortranarray(rng.normal(coef.T[y])), y, "multinomial", coef)


# name: generator, and the limits in seconds and MB
CASES = {"2000-effects": (many_effects, 60, 2000), "50-classes": (many_classes, 30, np.nan)}


def run(settings: Settings) -> None:
    rows: list[Row] = []
    for case in settings.chosen(CASES):
        generate, seconds, megabytes = CASES[case]
        timings = measure([DEFAULT], [generate(r) for r in settings.rngs(case, settings.count(1))])
        timing = timings[DEFAULT]
        targets = {
            "CPU seconds": below(timing.cpu_seconds, seconds),
            "peak MB of the process": below(timing.peak_bytes / 1e6, megabytes),
        }
        rows += [row | targets for row in timings.rows(case)]
    table("Limits", rows, NOTE)
