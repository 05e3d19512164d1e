"""The score of a support that the user names."""

from typing import Any

import numpy as np

from .. import _core
from .._input.columns import column_indices
from .._input.features import as_features
from .._input.parameters import Parameters
from .._input.transforms import transformed
from .outliers import trimmed_problem

# The score of one support peaks at a λ below ½, so the rest of the automatic grid cannot win.
_LAMBDAS = [0.25, 0.5, 1.0]


def score_support(estimator: Parameters, X: Any, y: Any, support: Any, **data: Any) -> float:
    """The score of these columns (names or indices) at the best of the estimator's λ.

    It is the score without a background, and compares with `log_posterior_` of a fit with
    `calibrate=False`. It is −inf if a coefficient collapses or the columns are collinear.
    `data` goes to `fit`.
    """
    features = transformed(as_features(X), estimator, data.get("sample_weight"))
    problem = trimmed_problem(estimator, features, y, **data)
    if problem.settings.background is True or problem.task.is_joint:
        raise ValueError("score_support takes neither background=True nor several responses")
    columns = column_indices(support, features, "support").tolist()
    lambdas = problem.settings.lambdas or _LAMBDAS
    scores = _core.support_scores(features.design, problem.task, columns, lambdas)
    return float(np.max(scores)) + problem.log_constant
