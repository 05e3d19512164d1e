"""False features in default fits: on pure noise, and beside three strong signals."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from .. import models, real, synthetic, unlike
from ..problem import Problem
from ..report import Row, Settings, at_least, at_most, percent, skip_without_data, table

N, P = 100, 2000


def additive(draw: Callable, k: int, rng: Generator) -> Problem:
    X, coef = draw(rng, size=(N, P)), synthetic.signals(P, k, 1.5, rng)
    return Problem(X, X @ coef + draw(rng, size=N), coef=coef)


def outlier(k: int, rng: Generator) -> Problem:
    X = synthetic.standardise(real.features("leukemia"))
    coef = synthetic.signals(X.shape[1], k, 3, rng)
    problem = synthetic.with_response(X, X @ coef, coef, "gaussian", rng)
    problem.y[rng.integers(len(X))] += 10
    return problem


def planted(X: np.ndarray, y: np.ndarray, family: str, k: int, rng: Generator) -> Problem:
    """Replace k columns by noisy readings of y; the other columns stay independent of it."""
    X, coef = X.copy(), synthetic.signals(X.shape[1], k, 1, rng)
    reading = 2 * synthetic.standardise(np.log1p(y))
    X[:, coef != 0] = rng.normal(np.outer(reading, coef[coef != 0]), 2)
    return Problem(X, y, family, coef)


def tiny_binary(n: int, k: int, rng: Generator) -> Problem:
    y = rng.permutation(np.arange(n) % 2.0)
    return planted(rng.normal(size=(n, 5000)), y, "binomial", k, rng)


def permuted(name: str, k: int, rng: Generator) -> Problem:
    data = real.load(name)
    return planted(data.X, rng.permutation(data.y), data.family, k, rng)


def rare_variants(k: int, rng: Generator) -> Problem:
    n = 2000
    coef = np.abs(synthetic.signals(P, k, 3, rng))
    frequency = np.where(coef != 0, 0.01, np.geomspace(0.0005, 0.01, P))
    X = (rng.random((2, n, P), np.float32) < frequency).sum(axis=0, dtype=np.int8)
    y = rng.binomial(1, expit(logit(0.03) + X @ coef))
    return Problem(X, y, "binomial", coef)


def counts(level: float, theta: float | None, k: int, rng: Generator) -> Problem:
    X, coef = rng.normal(size=(3 * N, P)), synthetic.signals(P, k, 1, rng)
    mu = level * np.exp(X @ coef)
    y = synthetic.negative_binomial(mu, theta, rng) if theta else rng.poisson(mu)
    return Problem(X, y, "poisson", coef)


CASES: dict[str, Callable[[int, Generator], Problem]] = {
    "normal": partial(additive, Generator.normal),
    "t3": partial(additive, partial(Generator.standard_t, df=3)),
    "log-normal": partial(additive, Generator.lognormal),
    "leukemia-outlier": outlier,
    **{f"binary-n{n}": partial(tiny_binary, n) for n in (16, 20, 40)},
    "leukemia-permuted": partial(permuted, "leukemia"),
    "rare-variants": rare_variants,
    "poisson-mean0.1": partial(counts, 0.1, None),
    "negative-binomial-mean0.3": partial(counts, 0.3, 0.2),
    "negative-binomial-mean5": partial(counts, 5, 0.2),
    "oaks-permuted": partial(permuted, "oaks"),
    # Samples that are not exchangeable, and aggregated ones.
    "wild-row": unlike.wild_row,
    "spread-rows": unlike.spread_rows,
    "noisy-group": unlike.noisy_group,
    "hidden-batch": unlike.hidden_batch,
    **{f"replicates-{f}": partial(unlike.replicates, f) for f in ("gaussian", "binomial", "cox")},
    "twice": unlike.twice,
    "bootstrap": unlike.bootstrap,
    "log-normal-weights": unlike.log_normal_weights,
    "balanced-weights": unlike.balanced_weights,
    "pairs": partial(unlike.matched, 50, 2, False),
    "pairs-strata": partial(unlike.matched, 50, 2, True),
    "triples": partial(unlike.matched, 34, 3, False),
    "aggregated-proportions": unlike.proportions,
    "aggregated-tallies": unlike.tallies,
    "aggregated-factorial": unlike.factorial,
}
# Signals found by release 0.1.0, where the target is to keep its power.
POWER_TO_KEEP = {
    "binary-n16": 0.07,
    "binary-n20": 0.195,
    "binary-n40": 1.0,
    "leukemia-permuted": 1.43,
    "negative-binomial-mean0.3": 2.15,
    "oaks-permuted": 2.44,
    "aggregated-proportions": 2.59,
    "aggregated-tallies": 2.59,
    "aggregated-factorial": 2.99,
}


def _outcome(problem: Problem) -> tuple[bool, bool, int]:
    """Whether a false feature is selected, whether one is near certain, and the signals found."""
    model = models.fit(problem)
    false, missed = problem.wrong(model.selected_)
    confident, _ = problem.wrong(np.flatnonzero(model.inclusion_probabilities_ > 0.95))
    return false > 0, confident > 0, len(problem.support) - missed


def run(settings: Settings) -> None:
    rows: list[Row] = []
    count = settings.count(10)
    for case in settings.chosen(CASES):
        with skip_without_data(case):
            noise, strong = (
                np.array([_outcome(CASES[case](k, r)) for r in settings.rngs(f"{case}{k}", count)])
                for k in (0, 3)
            )
            found, target = strong[:, 2], 2.5
            if case in POWER_TO_KEEP:
                kept = POWER_TO_KEEP[case]
                target = max(0, kept - 2 * np.sqrt(kept * (1 - kept / 3) / count))
            rows.append(
                {
                    "case": case,
                    "noise: % with a false one": at_most(percent(noise[:, 0]), 10),
                    "signals: % with a false one": at_most(percent(strong[:, 0]), 10),
                    "% with one above 0.95": percent([*noise[:, 1], *strong[:, 1]]),
                    "signals found, of 3": at_least(found.mean(), target),
                }
            )
    note = (
        f"{count} data sets for each figure. Counts are fitted with family='poisson', and the "
        "negative binomial has θ = 0.2. Where y is permuted, the signals are planted columns. A "
        "target other than 2.5 signals is release 0.1.0's figure less two standard errors."
    )
    table("False features", rows, note)
