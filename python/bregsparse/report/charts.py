"""The report's charts. Each has a bounded number of marks, however many features there are."""

import numpy as np
import pandas as pd

from .._model.model import Model
from .._model.path import Path
from .canvas import Axis, Chart
from .drawing import Genome, shortened

_LEAST_DRAWN = 0.001
_MOST_POINTS = 600
_MOST_LABELS = 20
_MOST_INTERVALS = 40
_MOST_CANDIDATES = 10
_HALF_WIDTH = 450


def _genome(features: pd.DataFrame) -> tuple[np.ndarray, Axis, list[tuple[float, float]]]:
    """Each variant's place with the chromosomes end to end, the axis, and the bands to shade."""
    chromosomes, positions = features["chromosome"], features["position"].to_numpy(dtype=float)
    label = "Chromosome"
    if positions.max() <= 0:
        positions = features.groupby("chromosome", observed=True).cumcount().to_numpy(dtype=float)
        label += " (variants in file order)"
    if chromosomes.nunique() == 1:
        places = np.maximum(positions, 0)
        return places, Axis.over(places, f"Position on chromosome {chromosomes.iloc[0]}", 1), []
    genome = Genome.of(chromosomes, positions)
    ticks = [(place, name[:8]) for place, name in genome.ticks]
    return genome.places, Axis(0, genome.length, ticks, label), genome.bands


def inclusion(features: pd.DataFrame) -> Chart:
    """`features` has one row for each feature, numbered from 0."""
    is_genome = "chromosome" in features
    if is_genome:
        places, axis, bands = _genome(features)
    else:
        places, bands = np.arange(len(features)) + 1, []
        axis = Axis.over(places, "Feature, in the order of the matrix", 1)
    chart = Chart(axis, Axis.over([0, 1], "Inclusion probability"))
    for start, end in bands:
        chart.band(start, end)

    probable = features[(features["pip"] >= _LEAST_DRAWN) | (features["selected"] == 1)]
    drawn = probable.sort_values(["selected", "pip"], ascending=False).head(_MOST_POINTS)
    chart.n_hidden = len(probable) - len(drawn)
    totals = features.groupby("credible_set")["pip"].sum().clip(upper=1)
    leaders = drawn["credible_set"].dropna().drop_duplicates()
    for place, number in zip(places[leaders.index], leaders, strict=True):
        chart.line([place, place], [0, totals[number]], "member stem")
    rows = list(zip(places[drawn.index], drawn.to_dict("records"), strict=True))
    for place, row in reversed(rows):
        style = "other" if pd.isna(row["credible_set"]) else "member"
        site = f" ({row['chromosome']}:{row['position']})" if is_genome else ""
        hint = f"{row['feature'][:200]}{site}: {row['pip']:.3f}"
        chart.point(place, row["pip"], "selected" if row["selected"] else style, hint)
    for place, row in rows[:_MOST_LABELS]:
        if row["selected"] or row["pip"] >= 0.25:
            chart.label(place, row["pip"], shortened(row["feature"]))
    return chart


def intervals(summary: pd.DataFrame) -> Chart | None:
    """From the summary's rows: the effects given inclusion. None if no feature is notable."""
    rows = summary[summary["role"].isin(["selected", "candidate"])]
    rows = rows.dropna(subset=["lower_if_included", "upper_if_included"])
    if rows.empty:
        return None
    height = rows["response"].nunique() if "response" in rows else 1
    wanted = min(_MOST_INTERVALS, (rows["role"] == "selected").sum() + _MOST_CANDIDATES)
    shown = rows.head(wanted - wanted % height or wanted)  # whole features, if any fits
    names = shown["feature"].map(shortened)
    if "response" in shown:
        names += " · " + shown["response"].map(shortened)
    ends = shown[["lower_if_included", "upper_if_included"]].to_numpy()
    chart = Chart(
        Axis.over([0, *ends.ravel()], "Effect per unit of the feature, if it is included"),
        Axis(len(shown) - 0.4, -0.6, list(enumerate(names))),
        height=64 + 20 * len(shown),
        left=20 + 7 * max(map(len, names)),
        n_hidden=len(rows) - len(shown),
    )
    chart.line([0, 0], [-0.6, len(shown) - 0.4], "zero")
    for level, (row, (low, high)) in enumerate(zip(shown.to_dict("records"), ends, strict=True)):
        style = "selected" if row["role"] == "selected" else "other"
        if style == "other" and pd.notna(row["credible_set"]):
            style = "member"
        chart.line([low, high], [level, level], style)
        effect = row["coef_if_included"]
        chart.point(effect, level, style, f"{effect:.4g} [{low:.4g}, {high:.4g}]")
    return chart


def evidence(model: Model) -> Chart:
    path = Path(model)
    is_scored = np.isfinite(path.log_posterior)
    lam, sizes = path.lam[is_scored], path.size[is_scored]
    scores, evidences = path.log_posterior[is_scored], path.log_evidence[is_scored]
    places = np.log2(lam)
    span = Axis.over(places, "", least_step=1)
    ticks = [(place, f"{2.0**place:.4g}") for place, _ in span.ticks]
    axis = Axis(span.low, span.high, ticks or [(places[0], f"{lam[0]:.3g}")], "λ (log scale)")
    heights = Axis.over([scores, evidences], "Log evidence and score", least_step=1)
    chart = Chart(axis, heights, _HALF_WIDTH)
    chart.line(places, evidences, "member dashed")
    chart.line(places, scores, "other")
    for place, value, size, score, log_m in zip(places, lam, sizes, scores, evidences, strict=True):
        hint = f"λ = {value:.3g}: {size} selected, log evidence {log_m:.2f}, score {score:.2f}"
        chart.point(place, log_m, "member", hint)
        chart.point(place, score, "selected" if value == model.lam else "other", hint)
    return chart


def sizes(model: Model) -> Chart | None:
    n_selected = len(model.selected)
    by_size = sorted(Path(model).log_posterior_by_size.items())
    # Far larger models score so low that they would flatten the peak.
    found = [(k, score) for k, score in by_size if np.isfinite(score) and k <= 2 * n_selected + 10]
    if not found:
        return None
    counts, scores = zip(*found, strict=True)
    chart = Chart(
        Axis.over(counts, "Number of features", least_step=1),
        Axis.over(scores, "Best score found", least_step=1),
        _HALF_WIDTH,
    )
    chart.line(counts, scores, "other")
    for k, score in found:
        if k == n_selected or len(found) <= 60:
            chart.point(k, score, "selected" if k == n_selected else "other", f"{k}: {score:.2f}")
    return chart
