"""Loci that were fine-mapped from summary statistics, as tables and as a page."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from .._model.locus import Locus
from .._model.solution import SHORTFALLS
from . import charts
from .axes import GREY, feature_axis, legend
from .page import Run, render
from .sets import set_columns, set_rows
from .signals import FOOTNOTE, Row, percent
from .svg import as_svg
from .table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SET_COLUMNS = ["locus", *set_columns(has_variants=True)]
_MOST_DRAWN, _MOST_MEMBERS_NAMED = 200, 6
# The least r² of each colour.
_LD_COLOURS = {0.8: "#d7301f", 0.6: "#fc8d59", 0.4: "#41ab5d", 0.2: "#74a9cf", 0.0: "#25345f"}


def neg_log10_p(z: Any) -> Any:
    return -(special.log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10)


def association(locus: Locus, ax: "Axes") -> "Axes":
    """Each variant's p-value, coloured by its LD with the lead."""
    schema = locus.model.schema
    x, y = feature_axis(ax, schema, np.arange(schema.n_features)), neg_log10_p(locus.z)
    squares, handles, names = locus.lead_correlations**2, [], []
    style: dict[str, Any] = {"s": 12, "linewidths": 0, "rasterized": True}
    ax.scatter(x[np.isnan(squares)], y[np.isnan(squares)], color=GREY, **style)
    for least, colour in _LD_COLOURS.items():
        at = squares >= least
        handles.append(ax.scatter(x[at], y[at], color=colour, zorder=1 + least, **style))
        names.append(f"r² ≥ {least}" if least else "r² < 0.2")
        squares = np.where(at, np.nan, squares)
    lead, suspects = locus.lead, locus.suspects
    handles.insert(0, ax.scatter(x[lead], y[lead], s=40, marker="D", color="#7a0177", zorder=3))
    names.insert(0, schema.names([lead])[0])
    if len(suspects):
        handles.append(ax.scatter(x[suspects], y[suspects], s=45, marker="x", color="k", zorder=4))
        names.append("suspect")
    legend(ax, handles, names)
    ax.set_ylabel("−log₁₀ p")
    return ax


def draw_locus(locus: Locus, level: float, ax: "Axes") -> tuple["Axes", "Axes"]:
    """In the place of these axes: the p-values, over the probabilities."""
    place = ax.get_subplotspec()
    assert place is not None
    ax.remove()
    above, below = place.subgridspec(2, 1, height_ratios=[3, 2]).subplots(sharex=True)  # type: ignore[misc, unused-ignore]
    association(locus, above).set_xlabel("")
    charts.inclusion(Table(locus.model, level), below).set_ylabel("Probability")
    return above, below


@dataclass(frozen=True)
class LocusReport:
    name: str
    variants: pd.DataFrame
    sets: list[dict[str, Any]]
    notes: list[str]
    # The fit, or else why there is none.
    locus: Locus | None
    failure: str | None

    @classmethod
    def of(
        cls, name: str, given: pd.DataFrame, fitted: pd.Index, level: float, outcome: Locus | str
    ) -> "LocusReport":
        """`given` has all the locus's rows of the GWAS table, and `fitted` those of the fit."""
        variants = given[["id", "chromosome", "position", "effect_allele", "other_allele", "z"]]
        variants = variants.rename(columns={"id": "feature"})
        variants.insert(0, "locus", name)
        variants = variants.assign(
            pip=np.nan, pip_error=np.nan, credible_set=np.nan, lead_r2=np.nan
        )
        variants = variants.astype({"credible_set": "Int64"})
        variants["note"] = given["absence"].where(given["column"] < 0).astype(object)
        if isinstance(outcome, str):
            notes = [f"not fitted, as {outcome}"]
            return cls(name, variants, [], notes, None, outcome)

        model, posterior = outcome.model, outcome.model.posterior
        variants.loc[fitted, "feature"] = model.schema.labels
        variants.loc[fitted, "lead_r2"] = (outcome.lead_correlations**2).round(4)
        unknown = np.where(outcome.is_used, 0.0, np.nan)
        variants["pip"] = pd.Series(unknown + posterior.probabilities, fitted)
        if posterior.errors is not None:
            variants["pip_error"] = pd.Series(unknown + posterior.errors, fitted)
        for number, members in enumerate(posterior.credible_sets(level), start=1):
            variants.loc[fitted[members], "credible_set"] = number
        variants.loc[fitted[~outcome.is_used], "note"] = "does not vary in the LD"
        variants.loc[fitted[outcome.flipped], "note"] = "suspect: sign reversed"
        variants.loc[fitted[outcome.contradicting], "note"] = "suspect: left out"

        sets = [{"locus": name} | row for row in set_rows(model, level)]
        notes = [] if sets else [_why_no_set(outcome, level)]
        lead = given.iloc[int(given["z"].abs().argmax())]
        if lead["column"] < 0 and lead["absence"] != "repeated":
            notes.append(f"the strongest variant, {lead['id']}, is in no set: {lead['absence']}")
        notes += outcome.cautions() + [SHORTFALLS[key] for key in model.solution.shortfalls]
        return cls(name, variants, sets, notes, outcome, None)

    @property
    def largest_z(self) -> float:
        return float(np.abs(self.variants["z"].to_numpy()).max(initial=0))

    def summary(self) -> dict[str, Any]:
        variants, locus = self.variants, self.locus
        is_panel = locus is not None and np.isfinite(locus.panel_size)
        return {
            "locus": self.name,
            "lead": variants["feature"].iloc[int(variants["z"].abs().argmax())]
            if len(variants)
            else None,
            "neg_log10_p": round(float(neg_log10_p(self.largest_z)), 2),
            "variants": len(variants),
            "fitted": int(variants["pip"].count()),
            "sets": len(self.sets),
            "suspects": len(locus.suspects) if locus else 0,
            "panel_size": round(locus.panel_size) if locus and is_panel else None,
            "notes": "; ".join(self.notes) or None,
        }

    def set_cells(self) -> list[Row]:
        rows = []
        for row in self.sets:
            rivals = row["members"].split(",")[1:]
            listed = ", ".join(rivals[:_MOST_MEMBERS_NAMED])
            if unnamed := len(rivals[_MOST_MEMBERS_NAMED:]):
                listed += f" and {unnamed:,} more"
            cells = {
                "Signal": str(row["credible_set"]),
                "Lead": row["lead"],
                "Probability": percent(row["lead_pip"]),
                "Variants": f"{row['size']:,}",
                "Least correlation": f"{row['purity']:.2f}",
            }
            rows.append(cells | {FOOTNOTE: listed and f"Or else {listed}"})
        return rows


def _why_no_set(locus: Locus, level: float) -> str:
    solution, posterior = locus.model.solution, locus.model.posterior
    expected = float(posterior.probabilities.sum())
    if expected >= level:
        return (
            f"no set, as no group of correlated variants reaches {level:.0%}, though "
            f"{expected:.1f} signals are expected"
        )
    if solution.share.probability > 0.5:
        return (
            "no set, as many tiny effects explain it as well as one large one does "
            f"(probability {solution.share.probability:.2f})"
        )
    return f"no set, as the variants that were fitted hold a signal with probability {expected:.2f}"


def render_loci(reports: list[LocusReport], run: Run, level: float) -> str:
    by_strength = sorted(reports, key=lambda report: -report.largest_z)
    drawn = {report.name for report in by_strength[:_MOST_DRAWN]}
    overview, sections = [], []
    for report in reports:
        row = report.summary()
        overview.append(
            {
                "Locus": report.name,
                "Strongest variant": row["lead"] or "",
                "−log₁₀ p": f"{row['neg_log10_p']:.1f}",
                "Variants fitted": f"{row['fitted']:,} of {row['variants']:,}",
                "Signals": str(row["sets"]),
                FOOTNOTE: row["notes"] or "",
            }
        )
        if report.locus and report.name in drawn:
            draw = partial(draw_locus, report.locus, level)
            chart = as_svg(draw, f"P-values and probabilities at {report.name}", 4.6)
            sections.append({"name": report.name, "sets": report.set_cells(), "chart": chart})
    return render(
        "loci",
        run,
        level=level,
        measures={},
        overview=overview,
        sections=sections,
        n_signals=sum(len(report.sets) for report in reports),
        n_found=sum(len(report.sets) > 0 for report in reports),
    )
