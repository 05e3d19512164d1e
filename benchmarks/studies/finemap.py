"""Fine-mapping from summary statistics: the study's own LD, a small panel, and a flipped allele."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

import bregsparse

from .. import loci
from ..outcomes import Outcomes, pooled, set_outcomes
from ..problem import Problem
from ..report import Row, Settings, at_least, at_most, mean, percent, table
from ..runner import Worker, on_disk, peer_fits

SUSIE = "susieR.susie_rss"
# The study is smaller where its genotypes are fitted too.
OWN_N = 2000
POWER = {10: 85, 30: 65}


def _finemap(z: np.ndarray, ld: np.ndarray, n: int = loci.N, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return bregsparse.finemap(z, ld, n, n_jobs=1, **options)


def _correlations(genotypes: np.ndarray) -> np.ndarray:
    """A variant that does not vary is unrelated to the others."""
    with np.errstate(invalid="ignore"):
        matrix = np.nan_to_num(np.corrcoef(genotypes, rowvar=False))
    np.fill_diagonal(matrix, 1)
    return matrix


def _for_susie(z: np.ndarray, correlations: np.ndarray) -> Problem:
    return Problem(correlations, z, sample_weight=np.full(len(z), float(loci.N)))


def _outcomes(causal: np.ndarray, found: Any) -> Outcomes:
    return set_outcomes(causal, found.inclusion_probabilities_, found.credible_sets())


def _row(method: str, outcomes: list[Outcomes], coverage: float, power: float) -> Row:
    pool = pooled(outcomes)
    return {
        "method": method,
        "loci": len(outcomes),
        "sets": len(pool["size"]),
        "coverage %": at_least(percent(pool["coverage"]), coverage),
        "power %": at_least(percent(pool["power"]), power),
        "mean set size": mean(pool["size"]),
    }


def _own(rngs: list[Generator], settings: Settings) -> list[Row]:
    gaps, reseeded = [], []
    for index, rng in enumerate(rngs):
        locus = loci.locus(index, 10, rng, n=OWN_N)
        model = bregsparse.BregmanRegressor(n_jobs=1).fit(locus.study, locus.y)
        found = _finemap(locus.z, _correlations(locus.study), OWN_N)
        again = bregsparse.BregmanRegressor(n_jobs=1, random_state=1).fit(locus.study, locus.y)
        for fit, column in (found, gaps), (again, reseeded):
            column.append(abs(fit.inclusion_probabilities_ - model.inclusion_probabilities_).max())
    return [
        {
            "largest gap in a probability, median": np.median(gaps),
            "worst": at_most(max(gaps), 0.02),
            "% of loci within 0.02": percent(gap <= 0.02 for gap in gaps),
            "worst between two seeds of the fit to genotypes": max(reseeded),
        }
    ]


def _panel(lead_z: int, flips: bool, rngs: list[Generator], settings: Settings) -> list[Row]:
    ours, named, wrongly_named, problems, truths = [], [], [], [], []
    for index, rng in enumerate(rngs):
        locus = loci.locus(index, lead_z, rng)
        z, correlations, flipped = locus.z.copy(), _correlations(locus.panel), -1
        if flips:
            flipped = loci.neighbour(correlations, locus.causal[0], rng)
            z[flipped] *= -1
        found = _finemap(z, locus.panel)
        ours.append(_outcomes(locus.causal, found))
        named.append(flipped in found.suspects_)
        wrongly_named.append((found.suspects_ != flipped).any())
        if index < settings.peer_count(30):
            problems.append(_for_susie(z, correlations))
            truths.append(locus.causal)
    row = _row("bregsparse", ours, 90, POWER[lead_z])
    if flips:
        row["% naming it"] = at_least(percent(named), 90)
    susie = [
        set_outcomes(causal, fit.details["pip"], fit.sets)
        for causal, fit in zip(truths, peer_fits(SUSIE, problems), strict=True)
    ]
    rows = [row | {"% naming a sound variant": percent(wrongly_named)}]
    return rows + [_row(SUSIE, susie, np.nan, np.nan)] * bool(susie)


def _speed(p: int, rngs: list[Generator], settings: Settings) -> list[Row]:
    seconds: dict[str, list[float]] = {"genotypes": [], "matrix": [], SUSIE: []}
    with Worker(SUSIE) as worker:
        for index, rng in enumerate(rngs):
            locus = loci.locus(index, 10, rng, p)
            correlations = _correlations(locus.panel)
            for form, ld in {"genotypes": locus.panel, "matrix": correlations}.items():
                _finemap(locus.z[:50], locus.panel[:, :50])  # the imports
                start = time.perf_counter()
                _finemap(locus.z, ld, panel_size=loci.PANEL)
                seconds[form].append(time.perf_counter() - start)
            if settings.peers:
                with on_disk(_for_susie(locus.z, correlations)) as folder:
                    worker.load(folder)
                    seconds[SUSIE].append(worker.run().seconds)
    susie = mean(seconds.pop(SUSIE))
    return [
        {
            "LD as": form,
            "seconds": mean(times),
            SUSIE: susie,
            "times as fast": at_least(susie / mean(times), 25),
        }
        for form, times in seconds.items()
    ]


# name: title, loci, study
CASES = {
    "own": (f"The LD of the study itself ({OWN_N:,} samples), against its genotypes", 40, _own),
    "panel-10": ("A panel of 500, lead z of 10", 100, partial(_panel, 10, False)),
    "panel-30": ("A panel of 500, lead z of 30", 100, partial(_panel, 30, False)),
    "flip-10": ("One allele flipped near a lead z of 10", 60, partial(_panel, 10, True)),
    "flip-30": ("One allele flipped near a lead z of 30", 60, partial(_panel, 30, True)),
    "speed-1000": ("Speed on 1,000 variants", 5, partial(_speed, 1000)),
    "speed-5000": ("Speed on 5,000 variants", 1, partial(_speed, 5000)),
}


def run(settings: Settings) -> None:
    for case in settings.chosen(CASES):
        title, count, study = CASES[case]
        rngs = settings.rngs(case, settings.count(count))
        note = f"{len(rngs)} coalescent loci with one to three signals; 95% sets."
        table(title, study(rngs, settings), note)
