"""Plots of a fitted model, on matplotlib (the `plot` extra). Each returns the axes it drew on."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._extras import require
from ._model.model import Model
from ._model.schema import Variants
from .report.drawing import LONGEST_NAME, Genome, shortened
from .report.table import Table, output_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .estimators.base import BregmanEstimator

__all__ = ["evidence", "inclusion", "intervals", "path"]

_GREY = "0.55"
_BAND: dict[str, Any] = {"color": "0.95", "linewidth": 0, "zorder": 0}
# As many as matplotlib has colours.
_MOST_NAMED = 10
_MOST_INTERVALS = 60


def _axes(ax: "Axes | None", height: float = 4.0) -> "Axes":
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=(7.5, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def _literal(name: object) -> str:
    """A name that fits beside a plot, and that matplotlib will not read as a formula."""
    return shortened(str(name)).replace("$", r"\$")


def _legend(ax: "Axes", handles: list[Any], names: Any) -> None:
    labels = [_literal(name) for name in names]
    # matplotlib before 3.10 drops a label that starts with an underscore.
    labels = [f" {label}" if label.startswith("_") else label for label in labels]
    if handles:
        ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _say(ax: "Axes", text: str) -> None:
    ax.text(0.5, 0.65, text, transform=ax.transAxes, ha="center", color="0.35", backgroundcolor="w")


def _lambda_axis(ax: "Axes", model: "BregmanEstimator") -> None:
    ticker = require("matplotlib.ticker", "plot")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.axvline(model.lam_, color=_GREY, linestyle=":")
    ax.set_xlabel(f"λ (dotted: the chosen {model.lam_:.3g})")


def path(model: "BregmanEstimator", ax: "Axes | None" = None) -> "Axes":
    """Each feature's coefficient in the mode against λ, per standard deviation of the feature.

    With several outputs it is the length of the feature's row of coefficients.
    """
    fitted, ax = model._model, _axes(ax)
    modes, lambdas = fitted.solution.modes, fitted.solution.lambdas
    coef = fitted.in_outputs(modes.dense())[..., modes.n_fixed :]
    is_single = coef.shape[1] == 1
    curves = coef[:, 0] if is_single else np.linalg.norm(coef, axis=1)
    sizes = np.abs(curves)
    order = np.lexsort((-sizes.max(axis=0), -sizes[fitted.solution.chosen]))
    order = order[sizes.any(axis=0)[order]]
    named, others = order[:_MOST_NAMED], order[_MOST_NAMED:]

    ax.axhline(0, color="0.8", linewidth=0.8)
    if len(others):
        ax.plot(lambdas, curves[:, others], ".-", color="0.75", linewidth=0.7, markersize=2)
    lines = [ax.plot(lambdas, curves[:, term], ".-")[0] for term in named]
    _legend(ax, lines, fitted.schema.names(modes.features[named]))
    if not lines:
        ax.plot(lambdas, np.zeros(len(lambdas)), ".", color=_GREY)
        _say(ax, "No feature is selected at any λ")
    _lambda_axis(ax, model)
    ax.set_ylabel(f"{'Coefficient' if is_single else 'Length of the coefficients'} per SD")
    return ax


def evidence(model: "BregmanEstimator", ax: "Axes | None" = None) -> "Axes":
    """The log evidence and the score against λ, marked with the number of features in the mode."""
    found, ax = model.path_, _axes(ax)
    lines = [
        ax.plot(found.lam, found.log_evidence, ".--", color=_GREY)[0],
        ax.plot(found.lam, found.log_posterior, "o-", markersize=4)[0],
    ]
    for index in np.flatnonzero(np.diff(found.size, prepend=-1)):
        point = (found.lam[index], found.log_posterior[index])
        ax.annotate(str(found.size[index]), point, (3, 5), textcoords="offset points")
    _legend(ax, lines, ["log evidence", "score, with the\nmodel's size"])
    _lambda_axis(ax, model)
    # Else the flat lines of an empty model would be magnified to their rounding errors.
    best = found.log_posterior.max()
    ax.update_datalim([(model.lam_, best - 1), (model.lam_, best + 1)])
    ax.margins(y=0.1)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_ylabel("Log probability")
    return ax


def _genome_axis(ax: "Axes", variants: Variants, columns: np.ndarray) -> np.ndarray:
    """Lays the chromosomes end to end, and returns where these columns fall."""
    chromosomes, positions = variants.chromosome, variants.position / 1e6
    if (chromosomes == chromosomes[0]).all():
        ax.update_datalim([(positions.min(), 0), (positions.max(), 0)])
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.set_xlabel(f"Position on chromosome {_literal(chromosomes[0])} (Mb)")
        return positions[columns]
    genome = Genome.of(chromosomes, positions)
    for start, end in genome.bands:
        ax.axvspan(start, end, **_BAND)
    labels = [_literal(name) for _, name in genome.ticks]
    rotation = 90 if max(map(len, labels), default=0) > 2 else 0
    ax.set_xticks([place for place, _ in genome.ticks], labels, fontsize="small", rotation=rotation)
    ax.set(xlim=(0, genome.length), xlabel="Chromosome")
    return genome.places[columns]


def _feature_axis(ax: "Axes", model: Model, columns: np.ndarray) -> np.ndarray:
    variants = model.schema.variants
    if variants is not None and variants.position.max() > 0:
        return _genome_axis(ax, variants, columns)
    ax.update_datalim([(-0.5, 0), (model.schema.n_features - 0.5, 0)])
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlabel("Column of X")
    return columns


def inclusion(model: "BregmanEstimator", ax: "Axes | None" = None) -> "Axes":
    """Inclusion probabilities by column, or along the genome for genotypes.

    The members of a 95% credible set share a colour, and the legend names the selected or most
    probable one. Rings mark the selected features. Probabilities below 0.001 are not drawn.
    """
    posterior, table, ax = model._model.posterior, Table(model._model, 0.95), _axes(ax)
    visible = posterior.features[posterior.probabilities >= 1e-3]
    columns = np.unique(np.concatenate([visible, table.selected, *table.sets]))
    x, y = _feature_axis(ax, table.model, columns), table.probabilities(columns)
    ax.vlines(x, 0, y, color="0.8", linewidth=0.8, zorder=1)
    ax.scatter(x, y, s=10, color=_GREY, linewidths=0)

    handles, names = [], []
    for number, members in enumerate(table.sets):
        at = np.searchsorted(columns, members)
        dots = ax.scatter(x[at], y[at], s=28, color=f"C{number}", linewidths=0)
        if number < _MOST_NAMED:
            (lead,) = table.model.schema.names(table.ranked(members)[:1])
            handles.append(dots)
            names.append(lead if len(at) == 1 else f"{lead[: LONGEST_NAME - 8]} +{len(at) - 1}")
    if len(table.selected):
        at = np.searchsorted(columns, table.selected)
        handles.append(ax.scatter(x[at], y[at], s=75, c="none", edgecolors="0.2", linewidths=0.8))
        names.append("selected")
    else:
        _say(ax, "No feature is selected")
    _legend(ax, handles, names)
    ax.set(ylim=(-0.02, 1.05), ylabel="Inclusion probability")
    return ax


def intervals(model: "BregmanEstimator", ax: "Axes | None" = None, level: float = 0.95) -> "Axes":
    """The effect and its interval, given inclusion, of the selected and probable features.

    Selected features come first and have filled markers. With several outputs each has a colour,
    and the first ten are drawn.
    """
    posterior, table = model._model.posterior, Table(model._model, level)
    n_outputs = table.model.solution.outputs.shape[1]
    n_drawn = min(n_outputs, _MOST_NAMED)
    notable = np.intersect1d(table.notable(), posterior.supports.features)
    columns = table.ranked(notable)[: _MOST_INTERVALS // max(n_drawn, 2)]
    ax = _axes(ax, max(3.0, 1.2 + len(columns) * (0.15 + 0.1 * n_drawn)))
    ax.set_xlabel(f"Effect if included, with {100 * level:g}% interval")
    if not len(columns):
        ax.set(xticks=[], yticks=[])
        _say(ax, "No feature is selected or probable")
        return ax

    rows, handles = table.frame(columns), []
    ax.axvline(0, color=_GREY, linewidth=0.8)
    for output in range(n_drawn):
        part, colour = rows.iloc[output::n_outputs], f"C{output}"
        y = np.arange(len(columns)) + 0.7 * ((output + 0.5) / n_drawn - 0.5)
        ends = part["lower_if_included"], part["upper_if_included"]
        handles.append(ax.hlines(y, *ends, color=colour))
        faces = np.where(part["selected"], colour, "white").tolist()
        ax.scatter(part["coef_if_included"], y, s=24, c=faces, edgecolors=colour, zorder=3)
    firsts = rows.iloc[::n_outputs]
    pairs = zip(firsts["feature"], firsts["pip"], strict=True)
    ax.set_yticks(range(len(columns)), [f"{_literal(name)} ({pip:.2f})" for name, pip in pairs])
    ax.set(ylim=(len(columns) - 0.5, -0.5), ylabel="Feature (inclusion probability)")
    if n_outputs > 1:
        for row in range(1, len(columns), 2):
            ax.axhspan(row - 0.5, row + 0.5, **_BAND)
        _legend(ax, handles, output_names(table.model)[:n_drawn])
    counts = [(len(columns), len(notable), "features"), (n_drawn, n_outputs, "outputs")]
    cuts = [f"{drawn} of {total} {unit}" for drawn, total, unit in counts if drawn < total]
    if cuts:
        ax.set_title(f"The first {' and '.join(cuts)}", fontsize="medium")
    return ax
