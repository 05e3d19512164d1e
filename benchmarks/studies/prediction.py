"""Held-out prediction by default fits on every real set, beside the lasso and its kin."""

import numpy as np

from .. import real, validation
from ..problem import Problem
from ..report import Row, Settings, at_least, at_most, percent, skip_without_data, table
from ..validation import Split

# On the raw counts of oaks the peers extrapolate to an R² of −10⁵, which would decide the mean.
CASES = [*(name for name in real.SETS if name != "oaks"), "srbct-test"]
OURS, MARGIN = "bregsparse", 0.02
NOTE = (
    "Repeated five-fold cross-validation, the same folds for all, without covariates; more is "
    "better. oaks-depth has log(1 + X), and log depth as an offset. The peers tune by an inner "
    "one: ten-fold; five-fold on 30 λ past 500 samples; leave-one-out for linear ridge."
)


def peer_methods(problem: Problem) -> dict[str, str]:
    cv = "cv5" if len(problem.y) > 500 else "cv"
    ridge = "sklearn.ridge_cv" if problem.family == "gaussian" else "glmnet.ridge_cv"
    return {"lasso": f"glmnet.lasso_{cv}", "elastic net": f"glmnet.enet_{cv}", "ridge": ridge}


def split_set(settings: Settings, case: str) -> tuple[Problem, list[Split]]:
    problem = real.load(case.removesuffix("-test"))
    if case == "srbct-test":
        training = real.responses("srbct")["split"].to_numpy() == "train"
        return problem, [(np.flatnonzero(training), np.flatnonzero(~training))]
    repeats = settings.count(1 if len(problem.y) > 500 else 2)
    return problem, list(real.folds(problem, repeats, settings.seed))


def _best_peer(scores: dict[str, float]) -> float:
    return max((score for name, score in scores.items() if name != OURS), default=np.nan)


def _judged(label: str, scores: dict[str, float], margin: float) -> Row:
    return {"set": label, **scores, OURS: at_least(scores[OURS], _best_peer(scores) - margin)}


def run(settings: Settings) -> None:
    scores: dict[str, dict[str, float]] = {}
    errors: list[Row] = []
    for case in settings.chosen(CASES):
        with skip_without_data(case):
            problem, splits = split_set(settings, case)
            held_out = {OURS: validation.ours(problem, splits)}
            for name, method in peer_methods(problem).items() if settings.peers else ():
                held_out[name] = validation.peer(method, problem, splits)
            if case in real.SETS:
                label = f"{case} ({validation.METRIC[problem.family]}, {len(splits)} folds)"
                scores[label] = {
                    k: validation.score(problem, splits, v) for k, v in held_out.items()
                }
            if case in ("srbct-test", "lymphoma"):
                unit, total, limit = ("%", percent, 2) if case == "lymphoma" else ("count", sum, 1)
                wrong = {
                    k: total(validation.errors(problem, splits, v)) for k, v in held_out.items()
                }
                errors.append(
                    {"set": f"{case} ({unit})", **wrong, OURS: at_most(wrong[OURS], limit)}
                )
    rows = [_judged(label, each, MARGIN) for label, each in scores.items()]
    if sets := list(scores.values()):
        rows.append(_judged("mean", {k: np.mean([each[k] for each in sets]) for k in sets[0]}, 0))
    if sets and settings.peers:
        behind = sum(each[OURS] < _best_peer(each) - MARGIN for each in sets)
        rows.append({"set": f"sets over {MARGIN} behind the best", OURS: at_most(behind, 2)})
    table("Prediction on real data", rows, NOTE)
    table("Misclassified samples", errors, "srbct has its own test set of 20.")
