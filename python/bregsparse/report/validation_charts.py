"""The curves of a cross-validation, which `plot` and the report both draw."""

from typing import TYPE_CHECKING

import numpy as np

from .._input.response.survival import Survival
from .._model.held_out import Validation
from .axes import GREY, MOST_NAMED, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID = np.linspace(0, 1, 501)
_N_BINS = 5
_RISK_GROUPS = ("low", "middle", "high")


def _classes(validation: Validation) -> dict[int, str]:
    """Those to draw: of two, the second alone."""
    classes = validation.outcomes.classes
    if classes is None:
        raise ValueError("this chart is for classes")
    return {k: str(classes[k]) for k in range(len(classes) == 2, min(len(classes), MOST_NAMED))}


def _groups(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Numbers from 0 that rise with the values, in equal shares but with ties together."""
    ranks = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(ranks, weights)
    return (count * (totals.cumsum() - totals / 2) / totals.sum()).astype(np.intp)[ranks]


def sensitivities(validation: Validation, k: int, predictions: np.ndarray) -> np.ndarray:
    """At each false positive rate of the grid, the mean over the folds for class k."""
    outcomes, curves, sizes = validation.outcomes, [], []
    for rows in validation.scored_rows.values():
        is_case, weights = outcomes.y[rows, 0] == k, outcomes.weights[rows]
        ranks = np.unique(-predictions[rows, k], return_inverse=True)[1]
        false, true = (
            np.r_[0, np.bincount(ranks, weights * m).cumsum()] for m in (~is_case, is_case)
        )
        if false[-1] and true[-1]:
            curves.append(np.interp(_GRID, false / false[-1], true / true[-1]))
            sizes.append(weights.sum())
    return np.average(curves, axis=0, weights=sizes) if curves else np.full(len(_GRID), np.nan)


def roc(validation: Validation, ax: "Axes") -> "Axes":
    classes = _classes(validation)
    curves = {
        name: sensitivities(validation, k, validation.predictions) for k, name in classes.items()
    }
    lines = [ax.plot(np.r_[0, _GRID], np.r_[0, curve])[0] for curve in curves.values()]
    if len(classes) > 1:
        legend(ax, lines, list(curves))
    else:
        baseline = sensitivities(validation, 1, validation.baseline_predictions)
        ax.plot(np.r_[0, _GRID], np.r_[0, baseline], "--", color=GREY, linewidth=1)
    ax.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.8)
    ax.set(xlabel="1 − specificity", ylabel="Sensitivity")
    return ax


def calibration(validation: Validation, ax: "Axes") -> "Axes":
    outcomes = validation.outcomes
    if outcomes.is_survival:
        raise ValueError("this chart is not for survival times")
    rows = np.flatnonzero(outcomes.weights)
    y, weights, predicted = outcomes.y[rows], outcomes.weights[rows], validation.predictions[rows]
    if outcomes.classes is None:
        for k in range(min(y.shape[1], MOST_NAMED)):
            ax.plot(predicted[:, k], y[:, k], ".", alpha=0.6, rasterized=y.size > 1000)
        ax.axline((y.mean(), y.mean()), slope=1, linestyle=":", color=GREY, linewidth=0.8)
        ax.set(xlabel="Predicted", ylabel="Observed")
        return ax

    classes, lines = _classes(validation), []
    for k in classes:
        bins = _groups(predicted[:, k], weights, _N_BINS)
        totals, *sums = (np.bincount(bins, weights * v) for v in (1, predicted[:, k], y[:, 0] == k))
        lines += ax.plot(*(part[totals > 0] / totals[totals > 0] for part in sums), "o-")
    if len(classes) > 1:
        legend(ax, lines, list(classes.values()))
    ax.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.8)
    ax.set(xlabel="Predicted probability", ylabel="Observed share")
    return ax


def _product_limit(survival: Survival, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of Kaplan and Meier's curve, from time 0 to the last follow-up."""
    times, ranks = np.unique(survival.times, return_inverse=True)
    ended = np.bincount(ranks, weights)
    entries = times.searchsorted(survival.starts, side="right")
    at_risk = np.bincount(entries, weights, len(times)).cumsum() - ended.cumsum() + ended
    hazards = np.bincount(ranks, weights * survival.events) / at_risk
    return np.r_[0, times], np.r_[1, np.cumprod(1 - hazards)]


def kaplan_meier(validation: Validation, ax: "Axes") -> "Axes":
    outcomes = validation.outcomes
    if not outcomes.is_survival:
        raise ValueError("this chart is for survival times")
    groups = np.full(len(outcomes.y), -1)
    # Each fold's risks are relative to its own training samples.
    for rows in validation.scored_rows.values():
        risks = validation.predictions[rows, 0]
        groups[rows] = _groups(risks, outcomes.weights[rows], len(_RISK_GROUPS))
    lines, names = [], []
    for group in np.unique(groups[groups >= 0]):
        survival = Survival.of_columns(outcomes.y[groups == group])
        weights = outcomes.weights[groups == group]
        lines += ax.step(*_product_limit(survival, weights), where="post", color=f"C{group}")
        counts = f"{weights @ survival.events:g} events of {weights.sum():g}"
        names.append(f"{_RISK_GROUPS[group]}: {counts}")
    legend(ax, lines, names)
    ax.set(xlabel="Time", ylabel="Share without the event", ylim=(0, 1.03))
    return ax
