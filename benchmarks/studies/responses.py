"""Several responses, several classes and survival times. Their timings are in `speed`."""

from dataclasses import replace

import numpy as np

from .. import models, synthetic
from ..problem import Problem
from ..report import Row, Settings, at_least, percent, table

N, P, SIGNALS = 200, 5000, 5
EFFECTS = {"mgaussian": 0.5, "multinomial": 1.5, "cox": 0.9}
CASES = [*EFFECTS, "shared-signals"]


def _recovery(settings: Settings, family: str) -> Row:
    exact, empty, covered = [], [], []
    for rng in settings.rngs(family, settings.count(100)):
        problem = synthetic.dense(family, N, P, SIGNALS, EFFECTS[family], rng)
        model = models.fit(problem)
        exact.append(not any(problem.wrong(model.selected_)))
        covered += models.interval_hits(model, problem).tolist()
        noise = synthetic.RESPONSES[family](0 * (problem.X @ problem.coef), rng)
        empty.append(len(models.fit(replace(problem, y=noise)).selected_) == 0)
    return {
        "family": family,
        "data sets": len(exact),
        "% exact support": at_least(percent(exact), 90),
        "% empty on noise": at_least(percent(empty), 90),
        "% of coefficients covered": at_least(percent(covered), 92),
    }


def _shared_signals(settings: Settings) -> Row:
    wrong = []
    for rng in settings.rngs("shared-signals", settings.count(50)):
        X = synthetic.ar1_features(N, P, 0.5, rng)
        coef = synthetic.signals(P, SIGNALS, 2.5 / np.sqrt(N), rng)[:, None]
        coef = coef * rng.choice([-1, 1], (P, 10))
        problem = Problem(X, rng.normal(X @ coef), "mgaussian", coef)
        separate = np.concatenate([models.fit(Problem(X, y)).selected_ for y in problem.y.T])
        wrong.append([problem.wrong(models.fit(problem).selected_), problem.wrong(separate)])
    (joint_false, joint_missed), (false, missed) = np.mean(wrong, axis=0)
    return {
        "data sets": len(wrong),
        "found jointly": at_least(SIGNALS - joint_missed, 1.5 * (SIGNALS - missed)),
        "found by any separate fit": SIGNALS - missed,
        "false jointly": joint_false,
        "false in any separate fit": false,
    }


def run(settings: Settings) -> None:
    size = f"n = {N}, p = {P}, {SIGNALS} signals"
    rows = [_recovery(settings, family) for family in settings.chosen(EFFECTS)]
    table("Simulations", rows, f"{size}; five correlated responses, three classes, or survival.")
    if settings.wants("shared-signals"):
        note = f"{size}, each with z = 2.5 in every response. The target is half as many again."
        table("Ten responses that share weak signals", [_shared_signals(settings)], note)
