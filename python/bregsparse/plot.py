"""Plots of a fitted model, on matplotlib. Each returns the axes it drew on."""

from typing import TYPE_CHECKING

from .report import association_charts, charts, validation_charts
from .report.loci import draw_locus
from .report.table import Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from ._model.held_out import Validation
    from .estimators.base import BregmanEstimator
    from .estimators.finemap import FineMapping

__all__ = [
    "calibration",
    "evidence",
    "inclusion",
    "intervals",
    "kaplan_meier",
    "locus",
    "manhattan",
    "path",
    "qq",
    "roc",
]


def _axes(ax: "Axes | None", height: float = 4.0) -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(7.5, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def _with_posterior(model: "BregmanEstimator", level: float) -> Table:
    model._model.posterior  # noqa: B018, raises before a figure is opened
    return Table(model._model, level)


def path(model: "BregmanEstimator", ax: "Axes | None" = None) -> "Axes":
    """Each feature's coefficient in the mode against λ, per standard deviation of the feature.

    With several outputs it is the length of the feature's row of coefficients.
    """
    return charts.path(model._model, _axes(ax))


def evidence(model: "BregmanEstimator", ax: "Axes | None" = None) -> "Axes":
    """The log evidence and the score against λ, marked with the number of features in the mode."""
    return charts.evidence(model._model, _axes(ax))


def inclusion(model: "BregmanEstimator", ax: "Axes | None" = None) -> "Axes":
    """Inclusion probabilities by column, or along the genome for genotypes.

    The members of a 95% credible set share a colour, and the legend names the most probable one.
    Rings mark the selected features. Probabilities below 0.001 are not drawn.
    """
    return charts.inclusion(_with_posterior(model, 0.95), _axes(ax))


def locus(
    result: "FineMapping", ax: "Axes | None" = None, level: float = 0.95
) -> tuple["Axes", "Axes"]:
    """What `finemap` found: p-values coloured by LD with the lead, over the probabilities.

    Two axes take the place of `ax`.
    """
    return draw_locus(result._locus, level, _axes(ax, 5.0))


def intervals(
    model: "BregmanEstimator", ax: "Axes | None" = None, level: float = 0.95, per_sd: bool = False
) -> "Axes":
    """The effect and its interval, given inclusion, of the selected and probable features.

    Selected features come first and have filled markers. With several outputs each has a colour,
    and the first ten are drawn. `per_sd` gives effects per standard deviation of the feature, as
    odds, hazard or rate ratios where the link makes them so.
    """
    table = _with_posterior(model, level)
    forest = charts.Forest(table, table.ranked(table.notable()), per_sd)
    return forest.draw(_axes(ax, forest.height))


def roc(validation: "Validation", ax: "Axes | None" = None) -> "Axes":
    """The ROC curve of `cross_validate`, averaged over folds; of more classes, one for each.

    With two classes, a dashed curve is that of the model without features.
    """
    return validation_charts.roc(validation, _axes(ax))


def calibration(validation: "Validation", ax: "Axes | None" = None) -> "Axes":
    """Observed against predicted: a class's share in each fifth of the samples, or each y."""
    return validation_charts.calibration(validation, _axes(ax))


def kaplan_meier(validation: "Validation", ax: "Axes | None" = None) -> "Axes":
    """Survival in thirds of the risk that `cross_validate` predicted, cut within each fold."""
    return validation_charts.kaplan_meier(validation, _axes(ax))


def manhattan(tests: "pd.DataFrame", ax: "Axes | None" = None) -> "Axes":
    """The p-values of `associations` by column, or along the genome for genotypes.

    The dotted line is at 5e-8 for genotypes, and else at 0.05 over the number of features.
    """
    return association_charts.manhattan(tests, [], _axes(ax))


def qq(tests: "pd.DataFrame", ax: "Axes | None" = None) -> "Axes":
    """The p-values of `associations` against those of chance, with their inflation λ."""
    return association_charts.qq(tests, _axes(ax))
