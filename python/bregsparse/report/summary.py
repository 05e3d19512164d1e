"""A fitted model for people to read: header lines, a table of what matters, and notes."""

import textwrap
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from .._input.parameters import estimator_name
from .._model.model import Model
from .notes import notes_on
from .table import ROLES, Table, covariate_rows

# One credible set of linked variants could otherwise fill the screen.
_MOST_CANDIDATES_SHOWN = 15
_MOST_ROWS_SHOWN = 150
_WIDTH = 100


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Prints as text, renders in a notebook, and converts with `to_frame`.

    Attributes
    ----------
    title : the estimator's name
    facts : the header lines, from label to text
    notes : sentences on anything to beware of
    level : of the intervals and credible sets
    """

    title: str
    facts: dict[str, str]
    notes: list[str]
    level: float
    _rows: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Every row, with the columns of `feature_table` and a `role`.

        The roles, in their order: "selected"; "candidate" (in a credible set, or with an inclusion
        probability of 0.1 or more); "unpenalized"; "covariate".
        """
        return self._rows.reset_index(drop=True)

    def _shown(self) -> pd.DataFrame:
        """The rows and columns that fit on a screen, as text."""
        rows = self._rows
        candidates = rows.index[rows["role"] == "candidate"].unique()
        rows = rows.drop(candidates[_MOST_CANDIDATES_SHOWN:]).head(_MOST_ROWS_SHOWN)
        rows = rows.reset_index(drop=True)
        shown = rows.filter(["feature", "response", "role"])
        if "chromosome" in rows:
            sites = zip(rows["chromosome"], rows["position"], rows["counted_allele"], strict=True)
            shown["site, allele"] = [
                "" if pd.isna(position) else f"{chromosome}:{position} {allele}"
                for chromosome, position, allele in sites
            ]
        shown["coef"] = [f"{value:.4g}" for value in rows["coef"]]
        if rows["pip"].notna().any():
            shown["pip"] = [f"{value:.3f}" for value in rows["pip"]]
            shown["set"] = ["" if pd.isna(n) else str(n) for n in rows["credible_set"].tolist()]
            given = rows[["coef_if_included", "lower_if_included", "upper_if_included"]]
            shown[f"if included [{100 * self.level:g}% interval]"] = [
                "" if np.isnan(mean) else f"{mean:.4g} [{lower:.4g}, {upper:.4g}]"
                for mean, lower, upper in given.to_numpy()
            ]
        return shown

    def _closing(self, n_shown: int) -> list[str]:
        hidden = len(self._rows) - n_shown
        return [f"{hidden:,} more rows are not shown."] * (hidden > 0) + self.notes

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        facts = [f"{label:<{width}}  {_printable(text)}" for label, text in self.facts.items()]
        shown = self._shown()
        blocks = ["\n".join([self.title, *facts]), _aligned(shown) if len(shown) else ""]
        blocks += [textwrap.fill(_printable(note), _WIDTH) for note in self._closing(len(shown))]
        return "\n\n".join(filter(None, blocks))

    def _repr_html_(self) -> str:
        shown = self._shown()
        facts = "".join(
            f'<tr><th>{escape(label)}</th><td style="text-align: left">{escape(text)}</td></tr>'
            for label, text in self.facts.items()
        )
        table = shown.to_html(index=False, border=0) if len(shown) else ""
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._closing(len(shown)))
        # The classes stop a notebook from typesetting a name such as $x$.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(self.title)}</strong>'
            f"<table>{facts}</table>{table}{notes}</div>"
        )


def _printable(text: str) -> str:
    """With line breaks and terminal codes spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _aligned(table: pd.DataFrame) -> str:
    columns = []
    for name in table.columns:
        cells = [name, *map(_printable, table[name])]
        pad, width = (
            str.rjust if name in ("coef", "pip", "set") else str.ljust,
            max(map(len, cells)),
        )
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _response(model: Model) -> str:
    within = " within strata" if model.is_stratified else ""
    if model.baseline is not None:
        return f"survival{within}; coefficients are log hazard ratios"
    if model.classes is not None and len(model.classes) == 2:
        return f"{model.classes[1]} against {model.classes[0]}{within}, {model.link} link"
    if model.classes is not None:
        return f"{len(model.classes)} classes, multinomial"
    n_outputs = model.solution.outputs.shape[1]
    several = f", {n_outputs} responses" if n_outputs > 1 else ""
    return f"{vars(model.parameters)['family']}, {model.link} link{several}"


def describe_transform(name: str | None, imputes: bool) -> str:
    scales = {
        "log1p": "features are log(1 + x)",
        "log-cpm": "features are log2(1 + counts per million)",
        "rank": "features are the normal scores of their ranks",
    }
    parts = [scales[name]] if name else []
    return "; ".join(parts + ["missing values take the training mean"] * imputes)


def _facts(table: Table) -> dict[str, str]:
    model, solution = table.model, table.model.solution
    mode = model.mode
    facts = {
        "Response": _response(model),
        "Samples": f"{model.n_samples:,.10g}",
        "Features": f"{model.schema.n_features:,}",
        "Selected": f"{len(table.selected):,}",
    }
    if solution.posterior is not None:
        facts["Expected number"] = f"{solution.posterior.probabilities.sum():.2f}"
        facts["Any feature"] = f"probability {solution.posterior.any_feature_probability:.3f}"
        facts["Credible sets"] = f"{len(table.sets):,} at {100 * table.level:g}%"
    if transform := model.schema.transform:
        facts["Transform"] = describe_transform(transform.name, transform.means is not None)
    if references := model.reference_levels:
        facts["Reference levels"] = ", ".join(f"{name}={v}" for name, v in references.items())
    if solution.share.probability > 0.5:
        share = solution.share.mean
        facts["Background"] = f"{share:.0%} of the variance that the selected features leave"
    if solution.outputs.shape[1] == 1:
        if model.fixed.has_intercept:
            facts["Intercept"] = f"{model.intercepts(model.in_outputs(mode.coef), mode)[0]:.4g}"
        if mode.dispersion[0] != 1:
            facts["Dispersion"] = f"{mode.dispersion[0]:.4g}"
    return facts | {
        "Lambda": f"{model.lam:.3g}",
        "Log evidence": f"{mode.evidence[0]:.2f}",
    }


def summarize(model: Model, level: float = 0.95) -> Summary:
    """The selected and probable features and the covariates, with notes on what to beware of."""
    table = Table(model, level)
    frame = table.frame(
        table.ranked(np.concatenate([table.notable(), covariate_rows(table.model)]))
    )
    frame["role"] = ROLES[table.roles(frame.index.to_numpy())]
    facts = _facts(table)
    return Summary(estimator_name(model.parameters), facts, notes_on(model), table.level, frame)
