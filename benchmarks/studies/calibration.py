"""Whether probabilities, credible sets and intervals mean what they say; beside susieR."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from .. import models, real, synthetic
from ..outcomes import Outcomes, fitted_outcomes, pooled, set_outcomes
from ..problem import Problem
from ..report import Row, Settings, at_least, at_most, mean, percent, skip_without_data, table
from ..runner import peer_fits
from ..timing import DEFAULT, measure

SUSIE = "susieR.susie"
SIGNALS, HELD_OUT, TIMED_DATA_SETS = 5, 100, 2
# design: data sets, and those given to susieR too
DESIGNS = {"rho0.5": (200, 50), "rho0.95": (200, 50), "mice": (40, 10)}
# family: mean function, and roughly the information in one sample
FAMILIES = {"gaussian": (lambda eta: eta, 1), "binomial": (expit, 0.15), "poisson": (np.exp, 1.5)}
CASES = [f"{design}-{family}" for design in DESIGNS for family in FAMILIES]
NOTE = (
    f"{SIGNALS} signals with z between about 3 and 10; AR(1) designs are 300 × 2,000, and the mice "
    f"1,714 × 10,346. Predictions are for {HELD_OUT} further samples. Sets and intervals are 95%."
)


def problems(settings: Settings, case: str, count: int) -> Iterator[tuple[Problem, Problem]]:
    """The training and the held-out part of each data set."""
    design, family = case.split("-")
    mice = synthetic.standardise(real.features("mice_hs")) if design == "mice" else None
    for rng in settings.rngs(case, count):
        X = mice
        if X is None:
            X = synthetic.ar1_features(300 + HELD_OUT, 2000, float(design[3:]), rng)
        n = len(X) - HELD_OUT
        effects = rng.uniform(3, 10, SIGNALS) / np.sqrt(n * FAMILIES[family][1])
        coef = synthetic.signals(X.shape[1], SIGNALS, effects, rng)
        problem = synthetic.with_response(X, X @ coef, coef, family, rng)
        yield replace(problem, X=np.asfortranarray(X[:n]), y=problem.y[:n]), problem.rows(np.s_[n:])


def _our_outcomes(train: Problem, test: Problem) -> Outcomes:
    model = models.fit(train)
    true_mean = FAMILIES[train.family][0](test.X @ test.coef)
    return fitted_outcomes(train, model) | {
        "coefficient": models.interval_hits(model, train).tolist(),
        "mean": models.within(true_mean, model.predict_interval(test.X)).tolist(),
        "new": models.within(test.y, model.predict_interval(test.X, kind="observation")).tolist(),
    }


def susie_outcomes(settings: Settings, case: str) -> list[Outcomes]:
    count = settings.peer_count(DESIGNS[case.split("-")[0]][1])
    fits = peer_fits(SUSIE, (train for train, _ in problems(settings, case, count)))
    return [
        set_outcomes(train.support, fit.details["pip"], fit.sets)
        for fit, (train, _) in zip(fits, problems(settings, case, count), strict=True)
    ]


def _beside_susie(settings: Settings, case: str, outcomes: list[Outcomes]) -> list[Row]:
    theirs = susie_outcomes(settings, case)
    susie, ours = pooled(theirs), pooled(outcomes[: len(theirs)])
    first = [train for train, _ in problems(settings, case, settings.peer_count(TIMED_DATA_SETS))]
    timings = measure([DEFAULT, SUSIE], first)
    susie_row, our_row = (
        {
            "case": case,
            "method": method,
            "data sets": len(theirs),
            "coverage %": percent(pool["coverage"]),
            "power %": percent(pool["power"]),
            "mean set size": mean(pool["size"]),
            "ms": 1000 * timings[method].seconds,
        }
        for method, pool in ((SUSIE, susie), (DEFAULT, ours))
    )
    targets = {
        "power %": at_least(percent(ours["power"]), percent(susie["power"]) - 2),
        "mean set size": at_most(mean(ours["size"]), 1.1 * mean(susie["size"])),
        "times as fast": at_least(timings.speedup(DEFAULT), 50),
    }
    return [susie_row, our_row | targets]


def run(settings: Settings) -> None:
    rows: list[Row] = []
    comparison: list[Row] = []
    for case in settings.chosen(CASES):
        design, family = case.split("-")
        with skip_without_data(case):
            count = settings.count(DESIGNS[design][0])
            outcomes = [_our_outcomes(*parts) for parts in problems(settings, case, count)]
            pool = pooled(outcomes)
            rows.append(
                {
                    "case": case,
                    "data sets": count,
                    "% true at probability > 0.9": at_least(percent(pool["confident"]), 90),
                    "% of sets with a true feature": at_least(percent(pool["coverage"]), 92),
                    "% of coefficients covered": at_least(percent(pool["coefficient"]), 92),
                    "% of means covered": at_least(percent(pool["mean"]), 92),
                    "% of observations covered": at_least(percent(pool["new"]), 92),
                    "power %": percent(pool["power"]),
                    "mean set size": mean(pool["size"]),
                }
            )
            if family == "gaussian" and settings.peers:
                comparison += _beside_susie(settings, case, outcomes)
    table("Calibration", rows, NOTE)
    table(
        "Beside susieR, on the same data sets",
        comparison,
        "Power is the share of signals in a credible set. To match is to be within 2 points of "
        f"susieR's power and 10% of its set size. The first {TIMED_DATA_SETS} data sets are timed.",
    )
