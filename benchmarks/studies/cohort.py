"""A realistic cohort beside BOLT-LMM, and the same kind of trait at 50,000 × 100,000."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import r2_score

from .. import bed, bolt, cache, cohort, models
from ..outcomes import fitted_outcomes, pooled
from ..problem import Problem
from ..report import Row, Settings, at_least, at_most, below, mean, percent, table
from ..timing import DEFAULT, Timing, measure

LARGE_CASES = ["large-gaussian", "large-binomial"]
CASES = ["accuracy", "speed", *LARGE_CASES]
TRAITS, BOLT_TRAITS = 4, 1  # its mixture takes twelve minutes a trait
LARGE_N, LARGE_P, PREVALENCE = 50_000, 100_000, 0.2


def traits(settings: Settings, count: int) -> list[list[Problem]]:
    files = cohort.files(settings.seed)
    return [cohort.trait(files, cohort.P, rng) for rng in settings.rngs("cohort", count)]


def _accuracy(settings: Settings) -> None:
    rows: list[Row] = []
    outcomes, ours, theirs = [], [], []
    for i, (train, test) in enumerate(traits(settings, settings.count(TRAITS))):
        model = models.fit(train)
        outcomes.append(fitted_outcomes(train, model))
        ours.append(r2_score(test.y, model.predict(models.opened(test.X))))
        coverage, power = outcomes[-1]["coverage"], outcomes[-1]["power"]
        row = {"sets": len(coverage), "% true": percent(coverage), "% found": percent(power)}
        rows.append({"trait": i + 1, **row, "R²": ours[-1]})
        if i < settings.peer_count(BOLT_TRAITS):
            fit = bolt.fit(train, bolt.MIXTURE)
            assert fit.coef is not None
            theirs.append(r2_score(test.y, bed.product(test.X, fit.coef[:, 0]) + fit.intercept))
            rows[-1]["BOLT-LMM's R²"] = theirs[-1]
    pool = pooled(outcomes)
    rows.append(
        {
            "trait": "all",
            "sets": len(pool["coverage"]),
            "% true": at_least(percent(pool["coverage"]), 90),
            "% found": at_least(percent(pool["power"]), 45),
            "R²": at_least(mean(ours[: len(theirs) or None]), mean(theirs) - 0.01),
            "BOLT-LMM's R²": mean(theirs),
        }
    )
    note = (
        "Twenty equal effects explain 12% of the variance, and 2,000 tiny ones 35%. A set is true "
        "if it holds a large effect, which is then found. R² is on 4,000 more samples, and its "
        "mean is over the traits that BOLT-LMM's mixture also fitted."
    )
    table("The cohort: 10,000 × 20,000", rows, note)


def _large(settings: Settings, family: str) -> Problem:
    rng = settings.rng("large-variants")
    folder = cache.built(
        f"large/{settings.seed}", lambda new: bed.write_random(new / "all", LARGE_N, LARGE_P, rng)
    )
    (problem,) = cohort.trait([folder / "all"], LARGE_P, settings.rng("large"))
    if family == "gaussian":
        return problem
    return replace(
        problem, y=1.0 * (problem.y > np.quantile(problem.y, 1 - PREVALENCE)), family=family
    )


def _row(case: str, timing: Timing) -> Row:
    wrong = f"{timing.false:g} / {timing.missed:g}"
    return {"case": case, "CPU seconds": timing.cpu_seconds, "false / missed": wrong}


def _speed(settings: Settings) -> None:
    ((problem, _),) = traits(settings, 1)
    base = measure([DEFAULT], [problem])[DEFAULT]
    theirs = bolt.fit(problem, bolt.INFINITESIMAL).seconds if settings.peers else np.nan
    targets = {
        "times as fast as BOLT-LMM": at_least(theirs / base.cpu_seconds, 5),
        "peak MB": below(base.peak_bytes / 1e6, 1000),
    }
    rows = [{"case": "bolt --lmmInfOnly", "CPU seconds": theirs}, _row("cohort", base) | targets]
    for case in settings.chosen(LARGE_CASES):
        timing = measure([DEFAULT], [_large(settings, case.removeprefix("large-"))])[DEFAULT]
        ratio = timing.cpu_seconds / base.cpu_seconds * cohort.N * cohort.P / (LARGE_N * LARGE_P)
        targets = {
            "time per genotype, to the cohort's": at_most(ratio, 2),
            "MB besides the file": below(timing.extra_bytes / 1e6, 2000),
        }
        rows.append(_row(case, timing) | targets)
    note = (
        "One thread, from the files on. The cohort's peak is the whole process's. The large cases "
        "have independent variants and the cohort's kind of trait, whose top fifth are the cases."
    )
    table("Time and memory", rows, note)


def run(settings: Settings) -> None:
    if settings.wants("accuracy"):
        _accuracy(settings)
    if any(map(settings.wants, ["speed", *LARGE_CASES])):
        _speed(settings)
