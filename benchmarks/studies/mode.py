"""Whether the search finds the best support among related columns, and finds it stably."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

import bregsparse

from .. import models, real, synthetic
from ..problem import Problem
from ..report import Row, Settings, at_most, percent, skip_without_data, table
from .calibration import FAMILIES

P, SIZES, SIGNALS = 2000, (100, 200, 400, 1000, 2000), 4
DESIGNS = ("factors", "skewed", "opposed", "prostate", "chr22")
SEARCHES = [f"{design}-{family}" for design in DESIGNS for family in FAMILIES]
CASES = [*SEARCHES, "nudged-weights"]
NOTE = (
    f"background=False and calibrate=False; {SIGNALS} signals with z of 5 to 10. Simulated designs "
    f"have {P:,} columns, 100 to 2,000 rows in turn, and 2 to 10 factors that explain 80% of the "
    "variance. Two of the signals of `opposed` are the closest columns, with opposite effects."
)


def _columns(design: str, n: int, rng: Generator) -> np.ndarray:
    if design in ("prostate", "chr22"):
        return real.features(design) if design == "prostate" else real.window(1000, rng)
    loadings = rng.normal(size=(rng.integers(2, 11), P))
    shared = rng.normal(size=(n, len(loadings))) @ (loadings / np.linalg.norm(loadings, axis=0))
    X = rng.normal(0.8**0.5 * shared, 0.2**0.5)
    return np.exp(X / 2) if design == "skewed" else X


def generate(design: str, family: str, n: int, rng: Generator) -> Problem:
    X = np.asfortranarray(synthetic.standardise(_columns(design, n, rng)))
    effects = rng.uniform(5, 10, SIGNALS) / np.sqrt(len(X) * FAMILIES[family][1])
    coef = synthetic.signals(X.shape[1], SIGNALS, effects, rng)
    if design == "opposed":
        first, replaced = np.flatnonzero(coef)[:2]
        correlations = np.where(coef == 0, X[:, first] @ X / len(X), 0)
        coef[first] /= np.sqrt(1 - correlations.max() ** 2)
        coef[correlations.argmax()], coef[replaced] = -coef[first], 0
    return synthetic.with_response(X, X @ coef, coef, family, rng)


def _lead_of_truth(problem: Problem) -> float:
    model = models.fit(problem, **models.PLAIN)
    truth = bregsparse.score_support(model, problem.X, problem.y, problem.support)
    return truth - model.log_posterior_


def _row(case: str, leads: list[float]) -> Row:
    return {
        "case": case,
        "data sets": len(leads),
        "% where the truth leads by over 2": at_most(percent(lead > 2 for lead in leads), 2),
        "largest lead": max(*leads, 0.0),
    }


def _nudged_weights(settings: Settings) -> Row:
    changed, gaps = [], []
    for rng in settings.rngs("nudged-weights", settings.count(12)):
        problem = generate("opposed", "gaussian", 400, rng)
        one, nudged = (
            models.fit(replace(problem, sample_weight=np.full(400, w))) for w in (1, 1 - 1e-9)
        )
        changed.append(not np.array_equal(one.selected_, nudged.selected_))
        gap = np.abs(one.inclusion_probabilities_ - nudged.inclusion_probabilities_)
        gaps.append(np.max(gap - 3 * np.hypot(one.inclusion_errors_, nudged.inclusion_errors_)))
    return {
        "data sets": len(changed),
        "selections changed": at_most(sum(changed), 0),
        "worst gap in a probability, past three errors": at_most(max(*gaps, 0.0), 0.001),
    }


def run(settings: Settings) -> None:
    leads: dict[str, list[float]] = {}
    for case in settings.chosen(SEARCHES):
        design, family = case.split("-")
        with skip_without_data(case):
            leads[case] = [
                _lead_of_truth(generate(design, family, SIZES[i % len(SIZES)], rng))
                for i, rng in enumerate(settings.rngs(case, settings.count(25)))
            ]
    if leads:
        leads["all"] = [lead for each in leads.values() for lead in each]
    table("The truth against the mode", [_row(*item) for item in leads.items()], NOTE)
    if settings.wants("nudged-weights"):
        table("Weights of 1 − 10⁻⁹ in place of 1, on 400 rows", [_nudged_weights(settings)])
