"""Panels of a given size on the real sets, beside glmnet's and abess's of that size."""

from dataclasses import replace

import numpy as np

from .. import real, validation
from ..problem import Problem
from ..report import Row, Settings, at_least, mean, skip_without_data, table
from ..validation import Split

# As in the prediction study, the raw counts of oaks would decide the mean.
CASES = [name for name in real.SETS if name != "oaks"]
SIZES = (5, 10, 20)
OURS = "bregsparse"
NOTE = (
    "Repeated five-fold cross-validation, the same folds for all; more is better. glmnet is the "
    "least penalised lasso of at most that size, and abess its best subset of that size. abess "
    "takes no offset, so it has no figure on oaks-depth, which its mean leaves out."
)


def _scores(
    settings: Settings, problem: Problem, splits: list[Split], size: int
) -> dict[str, float]:
    held_out = {OURS: validation.ours(problem, splits, n_features_to_select=size)}
    for peer in ("glmnet", "abess") if settings.peers else ():
        if peer == "glmnet" or problem.offset is None:
            sized = replace(problem, max_size=size)
            held_out[peer] = validation.peer(f"{peer}.of_size", sized, splits)
    return {name: validation.score(problem, splits, found) for name, found in held_out.items()}


def run(settings: Settings) -> None:
    scores: dict[int, dict[str, dict[str, float]]] = {size: {} for size in SIZES}
    for case in settings.chosen(CASES):
        with skip_without_data(case):
            problem = real.load(case)
            splits = list(real.folds(problem, settings.count(1), settings.seed))
            label = f"{case} ({validation.METRIC[problem.family]})"
            for size in SIZES:
                scores[size][label] = _scores(settings, problem, splits, size)
    for size, sets in scores.items():
        rows: list[Row] = [{"set": label, **each} for label, each in sets.items()]
        for peer in ("glmnet", "abess") if settings.peers and sets else ():
            shared = [each for each in sets.values() if peer in each]
            ours, theirs = (mean(each[name] for each in shared) for name in (OURS, peer))
            ahead = int(np.sum([each[OURS] >= each[peer] for each in shared]))
            label = f"mean beside {peer}; no worse on {ahead} of {len(shared)}"
            rows.append({"set": label, OURS: at_least(ours, theirs), peer: theirs})
        table(f"Panels of {size} features", rows, NOTE if size == SIZES[0] else "")
