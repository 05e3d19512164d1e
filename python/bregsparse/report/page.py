"""`report.html`: one file with no script and no outside resource."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from .._input.parameters import as_dict
from .._model.discoveries import discoveries
from .._model.held_out import Validation
from .._model.model import Model
from . import association_charts, charts
from .effects import Measure
from .signals import Findings, Row, percent
from .summary import Summary
from .svg import as_svg
from .table import Table
from .validation import section

_FDR = 0.05
_MOST_WARNINGS = 30


@dataclass(frozen=True)
class Run:
    """What a page says of the run behind it."""

    title: str
    # On the samples and features that were used.
    lines: list[str]
    warnings: list[str]
    # The contents of `run.json`.
    record: dict[str, Any]


def render(template: str, run: Run, notes: Sequence[str] = (), **parts: Any) -> str:
    """The template extends `base.html.jinja`. Notes are shown as warnings too."""
    said = " ".join(notes).lower()
    fresh = [f"Warning: {text}." for text in run.warnings if text.lower() not in said]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    return environment.get_template(f"{template}.html.jinja").render(
        run=run, warnings=[*fresh, *notes], most_warnings=_MOST_WARNINGS, **parts
    )


def _background_sentence(model: Model, level: float) -> str:
    share = model.solution.share
    if model.parameters.background is False:
        return ""
    chance = f"A background of many tiny effects has a probability of {percent(share.probability)}"
    if share.probability < 0.5:
        return f"{chance}."
    low, high = share.interval(level)
    return (
        f"{chance}, and explains {share.mean:.0%} ({low:.0%} to {high:.0%}) of the variance that "
        "the signals and covariates leave."
    )


def _tests_section(tests: pd.DataFrame, table: Table) -> dict[str, Any]:
    manhattan = partial(association_charts.manhattan, tests, table.sets)
    return {
        "manhattan": as_svg(manhattan, "Manhattan plot", 3.2),
        "qq": as_svg(partial(association_charts.qq, tests), "QQ plot", 3.4, 3.8),
        "is_mixed": bool(tests.attrs["background_share"]),
        "threshold": association_charts.threshold(tests),
    }


def render_report(
    model: Model,
    summary: Summary,
    run: Run,
    validation: Validation | None = None,
    tests: pd.DataFrame | None = None,
) -> str:
    """`tests` are the features' `associations`."""
    table = Table(model, summary.level)
    findings, variants = Findings(table), model.schema.variants
    shown = np.concatenate([findings.leads, findings.others])
    forest = charts.Forest(table, shown, per_sd=True)
    return render(
        "fit",
        run,
        notes=findings.cautions(),
        level=summary.level,
        facts=summary.facts,
        parameters=as_dict(model.parameters),
        measure=Measure.of(model),
        background=_background_sentence(model, summary.level),
        validation=validation and section(validation),
        any_feature=model.posterior.any_feature_probability,
        fdr=_FDR,
        discoveries=model.schema.names(discoveries(model.posterior.probabilities, _FDR)).tolist(),
        tests=None if tests is None else _tests_section(tests, table),
        has_unplaced=variants is not None
        and variants.position.min() <= 0 < variants.position.max(),
        n_signals=len(findings.leads),
        signals=findings.signal_rows(),
        others=findings.feature_rows(findings.others),
        panel=findings.panel_rows(),
        covariates=findings.covariate_rows(),
        selected=model.schema.names(model.selected).tolist(),
        forest=len(shown) and as_svg(forest.draw, "Effects with their intervals", forest.height),
        inclusion=as_svg(partial(charts.inclusion, table), "Each feature's probability", 3.2),
    )


def render_overview(
    run: Run,
    level: float,
    notes: list[str],
    traits: list[Row],
    signals: list[Row],
    measures: dict[str, str],
) -> str:
    """Of many fits, one for each trait. The rows begin with the trait's name.

    `measures` gives the meaning of each kind of effect in `signals`.
    """
    return render(
        "overview",
        run,
        notes,
        level=level,
        traits=traits,
        signals=signals,
        measures=measures,
    )
