"""Manhattan and QQ plots of each feature's own p-value, which `plot` and the report both draw."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from .._model.schema import Schema, Variants
from .axes import GREY, feature_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GENOME_WIDE = 5e-8
# Finer than a printed dot, so that one point for each cell looks the same as millions.
_CELLS = (2000, 500)


def _heights(p: np.ndarray) -> np.ndarray:
    """−log₁₀ p, where a p-value that underflowed is the least positive number."""
    return -np.log10(np.maximum(p, np.finfo(float).smallest_subnormal))


def _dots(ax: "Axes", x: np.ndarray, y: np.ndarray) -> None:
    if not len(x):
        return
    across, up = (
        (count * (values - values.min()) / (np.ptp(values) or 1)).astype(np.int64)
        for values, count in zip((x, y), _CELLS, strict=True)
    )
    kept = np.unique(across * (_CELLS[1] + 1) + up, return_index=True)[1]
    ax.plot(x[kept], y[kept], ".", color="0.4", markersize=3, rasterized=True)


def inflation(p: np.ndarray) -> float:
    """λ: the median χ² over its median where no feature has an effect."""
    return float(special.chdtri(1, np.nanmedian(p)) / special.chdtri(1, 0.5))


def threshold(table: pd.DataFrame) -> float:
    """Of significance: the genome-wide one for variants, and else Bonferroni's."""
    return _GENOME_WIDE if "position" in table else 0.05 / len(table)


def manhattan(table: pd.DataFrame, sets: list[np.ndarray], ax: "Axes") -> "Axes":
    """`table` has a row for each feature, and `sets` lists some of those rows."""
    sites = None
    if "position" in table:
        names = ("chromosome", "position", "counted_allele", "other_allele")
        none = np.empty(0)
        sites = Variants(
            **{name: table[name].to_numpy() for name in names}, imputed=none, means=none
        )
    x = feature_axis(ax, Schema(len(table), None, sites), np.arange(len(table)))
    y = _heights(table["p"].to_numpy())
    _dots(ax, x[~np.isnan(y)], y[~np.isnan(y)])
    for number, members in enumerate(sets):
        ax.plot(x[members], y[members], "o", color=f"C{number}", markersize=4)
    ax.axhline(-np.log10(threshold(table)), color=GREY, linestyle=":", linewidth=0.8)
    ax.set_ylim(bottom=0)
    ax.set_ylabel("−log₁₀ p")
    return ax


def qq(table: pd.DataFrame, ax: "Axes") -> "Axes":
    p = np.sort(table["p"].dropna().to_numpy())
    _dots(ax, _heights((np.arange(len(p)) + 0.5) / len(p)), _heights(p))
    ax.axline((0, 0), slope=1, color=GREY, linestyle=":", linewidth=0.8)
    if len(p):
        ax.text(0.05, 0.92, f"λ = {inflation(p):.2f}", transform=ax.transAxes)
    ax.set(xlabel="Expected −log₁₀ p", ylabel="Observed −log₁₀ p")
    return ax
