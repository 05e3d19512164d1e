"""The charts of a fitted model, which `plot` and the report both draw."""

from typing import TYPE_CHECKING

import numpy as np

from .._model.model import Model
from .._model.path import Path
from .axes import BAND, GREY, MOST_NAMED, feature_axis, legend, literal, say
from .drawing import LONGEST_NAME
from .effects import Measure, standard_deviations
from .table import Table, output_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_DRAWN = 1e-3
# With more marks than this, a vector file holds them as one image.
_MOST_VECTOR_MARKS = 1000
_MOST_INTERVALS = 60


def _lambda_axis(ax: "Axes", model: Model) -> None:
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.axvline(model.lam, color=GREY, linestyle=":")
    ax.set_xlabel(f"λ (dotted: the chosen {model.lam:.3g})")


def path(model: Model, ax: "Axes") -> "Axes":
    modes, lambdas = model.solution.modes, model.solution.lambdas
    coef = model.in_outputs(modes.dense())[..., modes.n_fixed :]
    is_single = coef.shape[1] == 1
    curves = coef[:, 0] if is_single else np.linalg.norm(coef, axis=1)
    sizes = np.abs(curves)
    order = np.lexsort((-sizes.max(axis=0), -sizes[model.solution.chosen]))
    order = order[sizes.any(axis=0)[order]]
    named, others = order[:MOST_NAMED], order[MOST_NAMED:]

    ax.axhline(0, color="0.8", linewidth=0.8)
    if len(others):
        ax.plot(lambdas, curves[:, others], ".-", color="0.75", linewidth=0.7, markersize=2)
    lines = [ax.plot(lambdas, curves[:, term], ".-")[0] for term in named]
    legend(ax, lines, model.schema.names(modes.features[named]))
    if not lines:
        ax.plot(lambdas, np.zeros(len(lambdas)), ".", color=GREY)
        say(ax, "No feature is selected at any λ")
    _lambda_axis(ax, model)
    ax.set_ylabel(f"{'Coefficient' if is_single else 'Length of the coefficients'} per SD")
    return ax


def evidence(model: Model, ax: "Axes") -> "Axes":
    found = Path(model)
    lines = [
        ax.plot(found.lam, found.log_evidence, ".--", color=GREY)[0],
        ax.plot(found.lam, found.log_posterior, "o-", markersize=4)[0],
    ]
    for index in np.flatnonzero(np.diff(found.size, prepend=-1)):
        point = (found.lam[index], found.log_posterior[index])
        ax.annotate(str(found.size[index]), point, (3, 5), textcoords="offset points")
    legend(ax, lines, ["log evidence", "score, with the\nmodel's size"])
    _lambda_axis(ax, model)
    # Else the flat lines of an empty model would be magnified to their rounding errors.
    best = found.log_posterior.max()
    ax.update_datalim([(model.lam, best - 1), (model.lam, best + 1)])
    ax.margins(y=0.1)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_ylabel("Log probability")
    return ax


def inclusion(table: Table, ax: "Axes") -> "Axes":
    posterior, schema = table.model.posterior, table.model.schema
    visible = np.flatnonzero(posterior.probabilities >= _LEAST_DRAWN)
    columns = np.unique(np.concatenate([visible, table.selected, *table.sets]))
    x, y = feature_axis(ax, schema, columns), table.probabilities(columns)
    is_crowded = len(columns) > _MOST_VECTOR_MARKS
    ax.vlines(x, 0, y, color="0.8", linewidth=0.8, zorder=1, rasterized=is_crowded)
    ax.scatter(x, y, s=10, color=GREY, linewidths=0, rasterized=is_crowded)

    handles, names = [], []
    for number, members in enumerate(table.sets):
        at = np.searchsorted(columns, members)
        dots = ax.scatter(x[at], y[at], s=28, color=f"C{number}", linewidths=0)
        if number < MOST_NAMED:
            (lead,) = schema.names(members[[y[at].argmax()]])
            handles.append(dots)
            names.append(lead if len(at) == 1 else f"{lead[: LONGEST_NAME - 8]} +{len(at) - 1}")
    if len(table.selected):
        at = np.searchsorted(columns, table.selected)
        handles.append(ax.scatter(x[at], y[at], s=75, c="none", edgecolors="0.2", linewidths=0.8))
        names.append("selected")
    elif not table.sets:
        say(ax, "No feature is selected")
    legend(ax, handles, names)
    ax.set(ylim=(-0.02, 1.05), ylabel="Inclusion probability")
    return ax


class Forest:
    """The effects of these features in this order, given inclusion, with their intervals."""

    def __init__(self, table: Table, features: np.ndarray, per_sd: bool) -> None:
        self._table, self._per_sd = table, per_sd
        self._fitted = features[np.isin(features, table.model.posterior.supports.features)]
        self._n_outputs = table.model.solution.outputs.shape[1]
        self._n_drawn = min(self._n_outputs, MOST_NAMED)
        self._columns = self._fitted[: _MOST_INTERVALS // max(self._n_drawn, 2)]

    @property
    def height(self) -> float:
        """In inches."""
        return max(1.8, 1.2 + len(self._columns) * (0.15 + 0.1 * self._n_drawn))

    def draw(self, ax: "Axes") -> "Axes":
        table, columns, n_outputs = self._table, self._columns, self._n_outputs
        measure = Measure.of(table.model)
        what = f"{measure.name} per SD" if self._per_sd else "Effect"
        ax.set_xlabel(f"{what} if included, with {100 * table.level:g}% interval")
        if not len(columns):
            ax.set(xticks=[], yticks=[])
            say(ax, "No feature is selected or probable")
            return ax

        rows, handles = table.frame(columns), []
        effects = rows[["coef_if_included", "lower_if_included", "upper_if_included"]].to_numpy()
        if self._per_sd:
            effects = effects * standard_deviations(table, rows.index.to_numpy())[:, None]
        if self._per_sd and measure.is_ratio:
            _ratio_axis(ax, min(effects.min(), 0), max(effects.max(), 0))
        ax.axvline(0, color=GREY, linewidth=0.8)
        firsts = rows.iloc[::n_outputs]
        for output in range(self._n_drawn):
            (means, *ends), colour = effects[output::n_outputs].T, f"C{output}"
            y = np.arange(len(columns)) + 0.7 * ((output + 0.5) / self._n_drawn - 0.5)
            handles.append(ax.hlines(y, ends[0], ends[1], color=colour))
            faces = np.where(firsts["selected"], colour, "white").tolist()
            ax.scatter(means, y, s=24, c=faces, edgecolors=colour, zorder=3)
        pairs = zip(firsts["feature"], firsts["pip"], strict=True)
        ax.set_yticks(range(len(columns)), [f"{literal(name)} ({pip:.2f})" for name, pip in pairs])
        ax.set(ylim=(len(columns) - 0.5, -0.5), ylabel="Feature (probability)")
        if n_outputs > 1:
            for row in range(1, len(columns), 2):
                ax.axhspan(row - 0.5, row + 0.5, **BAND)
            legend(ax, handles, output_names(table.model)[: self._n_drawn])
        counts = [(len(columns), len(self._fitted), "features")]
        counts.append((self._n_drawn, n_outputs, "outputs"))
        cuts = [f"{drawn} of {total} {unit}" for drawn, total, unit in counts if drawn < total]
        if cuts:
            ax.set_title(f"The first {' and '.join(cuts)}", fontsize="medium")
        return ax


def _ratio_axis(ax: "Axes", low: float, high: float) -> None:
    """Labels an axis of log ratios with round ratios. The ratios themselves may overflow."""
    from matplotlib.ticker import MaxNLocator

    if high - low < np.log(5):
        ratios = np.array(MaxNLocator(6).tick_values(np.exp(low), np.exp(high)))
        places = np.log(ratios[ratios > 0])
        labels = [f"{ratio:g}" for ratio in ratios[ratios > 0]]
    else:
        base = 2.0 if high - low < np.log(300) else 10.0
        locator = MaxNLocator(7, integer=True)
        powers = np.array(locator.tick_values(low / np.log(base), high / np.log(base)))
        places = powers * np.log(base)
        labels = [f"{base**k:g}" if base == 2 or abs(k) < 5 else f"1e{k:.0f}" for k in powers]
    margin = 0.05 * (high - low)
    ax.set_xticks(places, labels)
    ax.set_xlim(low - margin, high + margin)
