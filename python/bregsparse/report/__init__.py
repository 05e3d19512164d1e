"""`report.html`: one file with no script and no outside resource."""

from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from . import charts

if TYPE_CHECKING:
    from .._estimator import BregmanEstimator
    from ..summary import Summary


def render_report(
    estimator: "BregmanEstimator",
    summary: "Summary",
    features: pd.DataFrame,
    title: str,
    lines: list[str],
    record: dict[str, Any],
) -> str:
    """`features` is the `feature_table`, `lines` describe the data, and `record` is `run.json`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    n_outputs = len(features) // estimator.n_features_in_
    return environment.get_template("report.html.jinja").render(
        title=title,
        lines=lines,
        summary=summary,
        record=record,
        parameters=estimator._parameters(),
        inclusion=charts.inclusion(features.iloc[::n_outputs].reset_index(drop=True)),
        intervals=charts.intervals(summary.to_frame()),
        evidence=charts.evidence(estimator),
        sizes=charts.sizes(estimator),
    )
