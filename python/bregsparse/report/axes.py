"""What the charts share: legends, names that stay text, and the axis of features."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._model.schema import Schema, Variants
from .drawing import Genome, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GREY = "0.55"
BAND: dict[str, Any] = {"color": "0.95", "linewidth": 0, "zorder": 0}
# As many as matplotlib has colours.
MOST_NAMED = 10


def literal(name: object) -> str:
    """A name that fits beside a plot, and that matplotlib will not read as a formula."""
    return shortened(str(name)).replace("$", r"\$")


def legend(ax: "Axes", handles: list[Any], names: Any) -> None:
    labels = [literal(name) for name in names]
    # matplotlib before 3.10 drops a label that starts with an underscore.
    labels = [f" {label}" if label.startswith("_") else label for label in labels]
    if handles:
        ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def say(ax: "Axes", text: str) -> None:
    ax.text(0.5, 0.65, text, transform=ax.transAxes, ha="center", color="0.35", backgroundcolor="w")


def _genome_axis(ax: "Axes", variants: Variants, columns: np.ndarray) -> np.ndarray:
    """Lays the chromosomes end to end, and returns where these columns fall."""
    chromosomes, positions = variants.chromosome, variants.position / 1e6
    if (chromosomes == chromosomes[0]).all():
        ax.update_datalim([(positions.min(), 0), (positions.max(), 0)])
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.set_xlabel(f"Position on chromosome {literal(chromosomes[0])} (Mb)")
        return positions[columns]
    genome = Genome.of(chromosomes, positions)
    for start, end in genome.bands:
        ax.axvspan(start, end, **BAND)
    labels = [literal(name) for _, name in genome.ticks]
    rotation = 90 if max(map(len, labels), default=0) > 2 else 0
    ax.set_xticks([place for place, _ in genome.ticks], labels, fontsize="small", rotation=rotation)
    ax.set(xlim=(0, genome.length), xlabel="Chromosome")
    return genome.places[columns]


def feature_axis(ax: "Axes", schema: Schema, columns: np.ndarray) -> np.ndarray:
    variants = schema.variants
    if variants is not None and variants.position.max() > 0:
        return _genome_axis(ax, variants, columns)
    ax.update_datalim([(-0.5, 0), (schema.n_features - 0.5, 0)])
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlabel("Column of X")
    return columns
