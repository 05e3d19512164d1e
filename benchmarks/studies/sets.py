"""Credible sets among related columns: real genes, real linkage, and thousands of copies."""

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from .. import models, real, synthetic
from ..outcomes import fitted_outcomes, pooled, set_outcomes
from ..problem import Problem
from ..report import Row, Settings, at_least, at_most, mean, percent, skip_without_data, table
from ..runner import peer_fits
from .calibration import SUSIE

N, OTHERS = 500, 1000


def prostate(rng: Generator) -> Problem:
    X = synthetic.standardise(real.features("prostate"))
    coef = synthetic.signals(X.shape[1], 3, 0.55, rng)
    return synthetic.with_response(X, X @ coef, coef, "gaussian", rng)


def chr22(rng: Generator) -> Problem:
    X, k = synthetic.standardise(real.window(1000, rng)), rng.integers(1, 4)
    coef = synthetic.signals(1000, k, rng.uniform(4, 10, k) / np.sqrt(len(X)), rng)
    return synthetic.with_response(X, X @ coef, coef, "gaussian", rng)


def copies(blocks: int, width: int, correlation: float, rng: Generator) -> Problem:
    """Blocks of copies, with an effect of z = 10 in each, and then independent columns."""
    X = rng.normal(size=(N, blocks * width + OTHERS))
    originals = rng.normal(size=(N, blocks)).repeat(width, axis=1)
    X[:, :-OTHERS] = correlation**0.5 * originals + (1 - correlation) ** 0.5 * X[:, :-OTHERS]
    coef = np.zeros(X.shape[1])
    coef[width * np.arange(blocks) + rng.integers(width, size=blocks)] = 10 / np.sqrt(N)
    return synthetic.with_response(X, X @ coef, coef, "gaussian", rng)


def _summary(pool: dict[str, list], coverage: float = np.nan, power: float = np.nan) -> Row:
    return {
        "sets": len(pool["coverage"]),
        "coverage %": at_least(percent(pool["coverage"]), coverage),
        "power %": at_least(percent(pool["power"]), power),
        "mean set size": mean(pool["size"]),
    }


def _ours(problems: list[Problem]) -> dict[str, list]:
    return pooled(fitted_outcomes(problem, models.fit(problem)) for problem in problems)


def _prostate(rngs: list[Generator], settings: Settings) -> list[Row]:
    return [_summary(_ours([prostate(rng) for rng in rngs]), coverage=90)]


def _chr22(rngs: list[Generator], settings: Settings) -> list[Row]:
    problems = [chr22(rng) for rng in rngs]
    fits = peer_fits(SUSIE, problems if settings.peers else [])
    susie = pooled(
        set_outcomes(problem.support, fit.details["pip"], fit.sets)
        for problem, fit in zip(problems, fits, strict=False)
    )
    ours = _summary(_ours(problems), power=percent(susie["power"]) - 5)
    return [{"method": "bregsparse", **ours}, {"method": SUSIE, **_summary(susie)}]


def _near_copies(rngs: list[Generator], settings: Settings) -> list[Row]:
    outcomes, distances, zeros = [], [], 0
    for rng in rngs:
        problem = copies(1, 3000, 0.99, rng)
        model = models.fit(problem)
        outcomes.append(fitted_outcomes(problem, model))
        block = model.inclusion_probabilities_[:-OTHERS]
        r = synthetic.standardise(problem.y) @ synthetic.standardise(problem.X[:, :-OTHERS]) / N
        closed_form = softmax(-(N - 2) / 2 * np.log1p(-(r**2)) - np.log(np.abs(r)))
        distances.append(np.abs(block / block.sum() - closed_form).sum() / 2)
        zeros += np.sum(block == 0)
    return [
        _summary(pooled(outcomes), coverage=92)
        | {
            "total variation from the closed form, worst": at_most(np.max(distances), 0.05),
            "probabilities of zero": at_most(zeros, 0),
        }
    ]


def _exact_copies(rngs: list[Generator], settings: Settings) -> list[Row]:
    fits = [models.fit(copies(1, 5000, 1, rng)) for rng in rngs]
    gaps = [np.abs(5000 * fit.inclusion_probabilities_[:-OTHERS] - 1).max() for fit in fits]
    sets = [[s for s in fit.credible_sets() if s.min() < 5000] for fit in fits]
    return [
        {
            "relative gap from 1/5,000, worst": at_most(np.max(gaps), 0.01),
            "% with one set": at_least(percent(len(each) == 1 for each in sets), 100),
            "mean set size": at_least(mean(len(s) for each in sets for s in each), 4750),
        }
    ]


def _ten_blocks(rngs: list[Generator], settings: Settings) -> list[Row]:
    pool = _ours([copies(10, 400, 0.99, rng) for rng in rngs])
    return [
        _summary(pool, coverage=92) | {"sets each": at_least(len(pool["size"]) / len(rngs), 9.5)}
    ]


# name: title, data sets, study
CASES = {
    "prostate": (
        "Three random genes of prostate, with effects of 0.55 times the noise",
        150,
        _prostate,
    ),
    "chr22": ("One to three effects, z of 4 to 10, in 1,000 SNPs of chr22", 200, _chr22),
    "near-copies": ("One effect among 3,000 columns of correlation 0.99", 60, _near_copies),
    "exact-copies": ("One effect among 5,000 equal columns", 3, _exact_copies),
    "ten-blocks": ("Ten effects, each among 400 columns of correlation 0.99", 10, _ten_blocks),
}


def run(settings: Settings) -> None:
    for case in settings.chosen(CASES):
        title, count, study = CASES[case]
        with skip_without_data(case):
            rngs = settings.rngs(case, settings.count(count))
            table(title, study(rngs, settings), f"Default fits to {len(rngs)} data sets; 95% sets.")
