"""Inclusion probabilities on real data against a reference, and whether their errors are honest."""

import warnings
from typing import Any

import numpy as np

import bregsparse

from .. import cache, models, real, sampler
from ..problem import Problem
from ..report import Row, Settings, at_least, at_most, percent, skip_without_data, table

# set: steps of each of the sampler's chains
STEPS = {
    "riboflavin": 40_000,
    **{f"wheat-{i}": 5000 for i in (1, 2, 4, 5)},
    **{f"mice-{trait}": 5000 for trait in ("bmi", "hdl", "alp")},
}
CASES = [*(f"sampler-{name}" for name in STEPS), *(f"effort-{name}" for name in real.SETS)]
TOLERANCE, PROBABLE, RESOLUTION = 0.05, 0.05, 0.001
NOTE = (
    "`sampler`: background=False and calibrate=False, beside a plain sampler, whose error comes "
    "from its chains' spread. `effort`: the default fit, beside runs at 100 times the effort. A "
    f"probable feature has over {PROBABLE} in either; it agrees within two errors of the "
    f"difference, plus {RESOLUTION}. A silent miss is a gap that the reference's error does not "
    "explain, without both converged_=False and a warning. --reps multiplies the sampler's "
    "steps, and is the number of runs at 100 times the effort."
)


def chains(settings: Settings, name: str, problem: Problem, lam: float) -> np.ndarray:
    steps = settings.count(1) * STEPS[name]

    def compute() -> dict[str, np.ndarray]:
        posterior = sampler.Posterior(problem.X, problem.y, lam)
        return {"chains": posterior.chains(steps, settings.rng(name))}

    return cache.arrays(f"sampler/{name}-{lam:g}-{steps}-{settings.seed}", compute)["chains"]


def _score_gap(problem: Problem, model: Any) -> float:
    """Between the two definitions of the mode's score, each relative to the empty support's."""
    reference = sampler.Posterior(problem.X, problem.y, model.lam_)
    empty = bregsparse.score_support(model, problem.X, problem.y, []) - reference.score(())
    return abs(model.log_posterior_ - empty - reference.score(tuple(model.selected_)))


def _compare(settings: Settings, case: str) -> tuple[Row, np.ndarray]:
    kind, name = case.split("-", 1)
    problem, extra = real.load(name), {}
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        model = models.fit(problem, **(models.PLAIN if kind == "sampler" else {}))
    if kind == "sampler":
        runs, stated = chains(settings, name, problem, model.lam_), 0.0
        extra = {"gap in the score": at_most(_score_gap(problem, model), 0.01)}
    else:
        seeds = range(1, 1 + max(2, settings.count(2)))
        fits = [models.fit(problem, effort=100, random_state=seed) for seed in seeds]
        runs = np.array([fit.inclusion_probabilities_ for fit in fits])
        stated = np.mean([fit.inclusion_errors_**2 for fit in fits], axis=0)
    reference = runs.mean(axis=0)
    error = np.sqrt(np.maximum(runs.var(axis=0, ddof=1), stated) / len(runs))
    gap = np.abs(model.inclusion_probabilities_ - reference)
    probable = np.maximum(model.inclusion_probabilities_, reference) > PROBABLE
    agrees = (gap <= 2 * np.hypot(model.inclusion_errors_, error) + RESOLUTION)[probable]
    unexplained = np.max(gap - 2 * error)
    is_silent = unexplained > TOLERANCE and (model.converged_ or not warned)
    return {
        "case": case,
        "worst gap": at_most(gap.max(), TOLERANCE),
        "less two of the reference's errors": max(unexplained, 0.0),
        "reference's worst error": error.max(),
        "our worst error": model.inclusion_errors_.max(),
        "probable": len(agrees),
        "% that agree": percent(agrees),
        "converged_": model.converged_,
        "silent miss": at_most(int(is_silent), 0),
        **extra,
    }, agrees


def run(settings: Settings) -> None:
    rows: list[Row] = []
    agree: list[bool] = []
    for case in settings.chosen(CASES):
        with skip_without_data(case):
            row, agrees = _compare(settings, case)
            rows.append(row)
            agree += agrees.tolist()
    rows.append(
        {"case": "all", "probable": len(agree), "% that agree": at_least(percent(agree), 92)}
    )
    table("Inclusion probabilities against a reference", rows, NOTE)
