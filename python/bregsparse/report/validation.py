"""A cross-validation for people to read."""

from functools import partial
from typing import Any

import numpy as np

from .._model.held_out import Validation
from . import validation_charts as charts
from .svg import FULL_WIDTH, as_svg

_MEASURES = {
    "auc": (
        "AUC",
        "How often a sample of a class is ranked above one of another: the area under the ROC "
        "curve. Chance gives 0.5.",
    ),
    "accuracy": ("Accuracy", "The share of samples whose most probable class is the true one."),
    "log_loss": ("Log loss", "How far the probabilities are from the truth. Less is better."),
    "concordance": (
        "Concordance",
        "Of two samples, how often the one with the higher risk had the event first. Chance "
        "gives 0.5.",
    ),
    "r2": ("R²", "The share of the variance that is predicted. Chance gives 0, or a little less."),
    "mean_squared_error": ("Mean squared error", "In the response's units, squared."),
}


def _number(value: float) -> str:
    return "no pair to compare" if np.isnan(value) else f"{value:.3g}"


def describe(validation: Validation) -> str:
    """One sentence, on the first measure."""
    name, (score, _, baseline) = validation.scores.index[0], validation.scores.iloc[0]
    label = _MEASURES[name][0]
    label = label if name in ("auc", "r2") else label.lower()
    return (
        f"The cross-validated {label} is {_number(score)}, "
        f"against {_number(baseline)} without the features."
    )


def section(validation: Validation) -> dict[str, Any]:
    """What the page shows."""
    outcomes = validation.outcomes
    if outcomes.is_survival:
        drawn = {charts.kaplan_meier: "Kaplan-Meier curves for thirds of the predicted risk."}
    elif outcomes.classes is None:
        drawn = {
            charts.calibration: "Each sample against its prediction; dotted, where they agree."
        }
    else:
        is_binary = len(outcomes.classes) == 2
        drawn = {
            charts.roc: "The ROC curve, averaged over the folds"
            + (
                "; dashed, without the features."
                if is_binary
                else ", of each class against the rest."
            ),
            charts.calibration: "Calibration, in fifths of the samples: on the dotted line, "
            "probabilities mean what they say.",
        }
    width = FULL_WIDTH * (0.49 if len(drawn) > 1 else 0.7)
    return {
        "headline": describe(validation),
        "n_folds": len(validation.scored_rows),
        "is_stratified": bool(outcomes.strata.any()),
        "rows": [
            {
                "Measure": _MEASURES[name][0],
                "Held out": _number(score),
                "Standard error": "" if np.isnan(error) else f"{error:.2g}",
                "Without the features": _number(baseline),
            }
            for name, score, error, baseline in validation.scores.itertuples()
        ],
        "terms": dict(_MEASURES[name] for name in validation.scores.index),
        "charts": [
            as_svg(partial(draw, validation), text, 3.6, width) for draw, text in drawn.items()
        ],
        "caption": " ".join(drawn.values()),
    }
