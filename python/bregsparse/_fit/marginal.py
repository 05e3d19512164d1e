"""Ranks features by the likelihood of each one's own fit (Fan and Song, 2010)."""

from dataclasses import replace

import numpy as np

from .. import _core
from .._input.features import Features
from .core import Run
from .task import Task


def best_marginal_features(features: Features, task: Task, count: int, run: Run) -> np.ndarray:
    """The best `count` columns, best first, each fitted beside the task's fixed columns.

    One pass shortlists by the score statistic, which for least squares is the final order. Other
    shortlists are refitted, and lengthened until their second half holds no winner.
    """
    data = task.observations
    if task.is_joint:
        # Each response has an equal say, whatever its units.
        spreads = np.sqrt(
            np.diag(np.cov(data.y - data.offset, rowvar=False, aweights=data.weights, ddof=0))
        )
        spreads[spreads == 0] = 1.0
        data = replace(data, y=data.y / spreads, offset=data.offset / spreads)
        task = replace(task, observations=data, start=task.start / spreads, loss_floor=1e-12)
    p = features.shape[1]
    is_exact = task.loss.is_least_squares and task.whitener is None
    length = min(count + 16 if is_exact else 3 * count + 100, p)
    while True:
        columns, losses = _core.marginal_losses(features.design, task, length, run)
        winners = np.argsort(losses, kind="stable")[:count]
        if is_exact or length == p or len(columns) < length or winners.max() < length // 2:
            return np.array(columns, dtype=np.intp)[winners]
        length = min(3 * length, p)
