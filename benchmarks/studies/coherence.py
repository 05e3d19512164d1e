"""Whether the mode, probabilities, draws, intervals and predictions tell one story."""

from collections import Counter
from typing import Any

import numpy as np

import bregsparse

from .. import models, real
from ..problem import Problem
from ..report import Row, Settings, at_least, at_most, skip_without_data, table

SETS = ["riboflavin", "wheat-1", "mice-hdl", "leukemia", "colon", "prostate", "oaks", "nki70"]
CASES = [*SETS, "rare-variant"]
DRAWS, SCORED = 4000, 20
NOTE = (
    f"The worst gap from {DRAWS:,} draws: for probabilities and the tails of 95% intervals as a "
    "share of the draws, and for means in the draws' standard deviations. Each target is four "
    "standard errors at most. Predictions, and the lead of the best-scoring among the "
    f"{SCORED} most drawn supports over `selected_`, are with background=False and calibrate=False."
)


def _mean_gap(draws: np.ndarray, means: np.ndarray) -> str:
    spread = draws.std(axis=0)
    gaps = np.abs(draws.mean(axis=0) - means)[spread > 0] / spread[spread > 0]
    return at_most(gaps.max(initial=0.0), 4 / np.sqrt(DRAWS))


def _draws_agree(model: Any) -> Row:
    draws, pip = model.sample_posterior(DRAWS, random_state=0), model.inclusion_probabilities_
    lower, upper = model.credible_intervals().T
    # The atom at zero may straddle an end of the interval.
    tails = [
        np.maximum(
            (side * draws > side * end).mean(0) - 0.025,
            0.025 - (side * draws >= side * end).mean(0),
        )
        for side, end in ((-1, lower), (1, upper))
    ]
    often = pip > 0.05
    return {
        "probabilities": at_most(np.abs((draws != 0).mean(axis=0) - pip).max(), 2 / np.sqrt(DRAWS)),
        "intervals": at_most(max(np.max(tails), 0.0), 4 * np.sqrt(0.025 * 0.975 / DRAWS)),
        "effects": _mean_gap(draws[:, often], (pip * model.conditional_effects())[often]),
    }


def _plain_agrees(problem: Problem) -> Row:
    model = models.fit(problem, **models.PLAIN)
    draws = model.sample_posterior(DRAWS, random_state=0)
    drawn = Counter(tuple(np.flatnonzero(draw).tolist()) for draw in draws)
    best = max(
        bregsparse.score_support(model, problem.X, problem.y, list(support))
        for support, _ in drawn.most_common(SCORED)
    )
    row: Row = {"lead over selected_": at_most(max(best - model.log_posterior_, 0.0), 0.01)}
    if problem.family == "gaussian":  # the draws have no intercept, so take differences
        X = problem.X[:50]
        row["predictions"] = _mean_gap(draws @ np.diff(X, axis=0).T, np.diff(model.predict(X)))
    return row


def _rare_variant(rng: np.random.Generator) -> Row:
    n, p, cases = 50_000, 2000, 500
    X = np.zeros((n, p), np.int8, order="F")
    X[rng.integers(n, size=(100, p - 1)), np.arange(1, p)] = 1
    X[cases - 30 : cases + 70, 0] = 1
    model = models.fit(Problem(X, 1.0 * (np.arange(n) < cases), "binomial"))
    return {
        "probability": at_least(model.inclusion_probabilities_[0], 0.999),
        "sets that hold it": at_least(sum(0 in members for members in model.credible_sets()), 1),
    }


def run(settings: Settings) -> None:
    rows: list[Row] = []
    for case in settings.chosen(SETS):
        with skip_without_data(case):
            problem = real.load(case)
            rows.append({"set": case} | _draws_agree(models.fit(problem)) | _plain_agrees(problem))
    table("One posterior", rows, NOTE)
    if settings.wants("rare-variant"):
        rows = [_rare_variant(rng) for rng in settings.rngs("rare-variant", settings.count(3))]
        table("30 cases among 100 carriers, with 1% cases in 50,000", rows)
