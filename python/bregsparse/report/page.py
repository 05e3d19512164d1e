"""`report.html`: one file with no script and no outside resource."""

from typing import Any

import jinja2
import pandas as pd

from .._input.parameters import as_dict
from .._model.model import Model
from . import charts
from .summary import Summary


def render_report(
    model: Model,
    summary: Summary,
    features: pd.DataFrame,
    title: str,
    lines: list[str],
    record: dict[str, Any],
) -> str:
    """`features` is the `feature_table`, `lines` describe the data, and `record` is `run.json`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    n_outputs = len(features) // model.schema.n_features
    return environment.get_template("report.html.jinja").render(
        title=title,
        lines=lines,
        summary=summary,
        record=record,
        parameters=as_dict(model.parameters),
        inclusion=charts.inclusion(features.iloc[::n_outputs].reset_index(drop=True)),
        intervals=charts.intervals(summary.to_frame()),
        evidence=charts.evidence(model),
        sizes=charts.sizes(model),
    )
