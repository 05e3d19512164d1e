"""The report's tables as text: one row for each signal, other candidate and covariate."""

from typing import Any

import numpy as np
import pandas as pd

from .effects import Measure, standard_deviations
from .notes import NOTHING_SELECTED, notes_on
from .table import Table

# From a column's heading to its text.
Row = dict[str, str]
# The key of a line that runs under its row.
FOOTNOTE = ""

_MOST_RIVALS_NAMED = 5


def percent(probability: float) -> str:
    """It never rounds to certainty."""
    if probability >= 0.995:
        return ">99%"
    return "<1%" if probability < 0.005 else f"{probability:.0%}"


def rivals(names: list[str]) -> str:
    """The footnote of a signal, from its members besides the lead."""
    named, unnamed = ", ".join(names[:_MOST_RIVALS_NAMED]), len(names[_MOST_RIVALS_NAMED:])
    return named and f"Or else {named}" + (f" and {unnamed:,} more" if unnamed else "")


def _site(row: dict[Any, Any]) -> Row:
    if "position" not in row or pd.isna(row["position"]):
        return {}
    return {"Site": f"{row['chromosome']}:{row['position']:,}\nallele {row['counted_allele']}"}


def _output(table: Table, row: dict[Any, Any]) -> Row:
    heading = "Response" if table.model.classes is None else "Class"
    return {heading: row["response"]} if "response" in row else {}


def _effect_rows(table: Table, terms: np.ndarray, headings: list[Row]) -> list[Row]:
    """Each term's heading cells and its effects given inclusion, a row for each output."""
    frame, measure = table.frame(terms), Measure.of(table.model)
    effects = frame[["coef_if_included", "lower_if_included", "upper_if_included"]].to_numpy()
    spreads = standard_deviations(table, frame.index.to_numpy())
    n_outputs, rows = table.model.solution.outputs.shape[1], []
    for index, row in enumerate(frame.to_dict("records")):
        cells = headings[index // n_outputs] | _site(row)
        footnote = cells.pop(FOOTNOTE, "")
        if index % n_outputs:
            cells = dict.fromkeys(cells, "")
        if footnote and index % n_outputs == n_outputs - 1:
            cells[FOOTNOTE] = footnote
        cells |= _output(table, row)
        cells[f"{measure.name} per SD"] = measure.with_interval(*effects[index] * spreads[index])
        cells[f"{measure.name} per unit"] = measure.with_interval(*effects[index])
        rows.append(cells)
    return rows


class Findings:
    """A fit's signals, which are its credible sets, and its other probable features."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._sets = [self._most_probable_first(members) for members in table.sets]
        self.leads = np.array([members[0] for members in self._sets], dtype=np.intp)
        taken = np.concatenate([table.fixed_rows, *table.sets])
        self.others = self._most_probable_first(np.setdiff1d(table.probable(), taken))

    def _most_probable_first(self, features: np.ndarray) -> np.ndarray:
        return features[np.argsort(-self._table.probabilities(features), kind="stable")]

    def _named(self, features: np.ndarray) -> list[tuple[str, str]]:
        names, table = self._table.model.schema.names(features), self._table
        return list(zip(names, map(percent, table.probabilities(features)), strict=True))

    def cautions(self) -> list[str]:
        """The notes on the fit that a page shows as warnings."""
        table, leads = self._table, np.concatenate([self.leads, self.others])
        notes = [note for note in notes_on(table.model) if note != NOTHING_SELECTED]
        frame = table.frame(leads)
        per_sd = frame["coef_if_included"] * standard_deviations(table, frame.index.to_numpy())
        is_boundless = Measure.of(table.model).is_boundless(per_sd.to_numpy())
        if is_boundless and not table.model.solution.is_nearly_separated:
            notes.append(
                "Some ratios are beyond a million, because a few features together tell the "
                "outcomes apart almost perfectly. Trust their direction, and not their size."
            )
        return notes

    def signal_rows(self) -> list[Row]:
        headings: list[Row] = []
        for number, members in enumerate(self._sets, start=1):
            (lead, probability), *others = self._named(members)
            cells = {"Signal": str(number), "Lead": lead, "Probability": probability}
            headings.append(cells | {FOOTNOTE: rivals([f"{name} ({p})" for name, p in others])})
        return _effect_rows(self._table, self.leads, headings)

    def feature_rows(self, features: np.ndarray) -> list[Row]:
        headings = [{"Feature": name, "Probability": p} for name, p in self._named(features)]
        return _effect_rows(self._table, features, headings)

    def panel_rows(self) -> list[Row]:
        """What an assay needs: each member's weight in the prediction, the strongest first."""
        model = self._table.model
        if model.panel is None:
            return []
        panel = model.panel.supports
        order = np.argsort(-np.linalg.norm(panel.coef[panel.n_fixed :], axis=1), kind="stable")
        frame = self._table.frame(panel.features[order])
        scales = panel.scales[order].repeat(len(frame) // len(order))
        return [
            {"Feature": row["feature"], "Probability": percent(row["pip"])}
            | _site(row)
            | _output(self._table, row)
            | {
                "Weight per SD": f"{row['coef'] * scale:.3g}",
                "Weight per unit": f"{row['coef']:.4g}",
            }
            for row, scale in zip(frame.to_dict("records"), scales, strict=True)
        ]

    def covariate_rows(self) -> list[Row]:
        model = self._table.model
        coding, references = model.fixed.coding, model.reference_levels
        against = {
            f"{name}={level}": f" (against {references[name]})"
            for name, levels in (zip(coding.names, coding.levels, strict=True) if coding else ())
            if levels and name in references
            for level in levels
        }
        names = np.array(model.fixed_names, dtype=object)[model.fixed.kept]
        headings = [{"Term": name + against.get(name, "")} for name in names]
        return _effect_rows(self._table, self._table.fixed_rows[model.fixed.kept], headings)
