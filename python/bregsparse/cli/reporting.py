"""What the reports need beyond the models: the run's warnings, and counts of the outcomes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from .._model.model import Model
from ..io.names import preview
from ..report.effects import Measure
from ..report.page import Run, render_overview
from ..report.signals import Findings
from ..report.summary import describe_transform
from ..report.table import Table
from .console import one_line
from .options import Request
from .response import Response


@contextmanager
def recording() -> Iterator[list[str]]:
    """The distinct warnings so far, which are shown all the same."""
    texts: list[str] = []
    show = warnings.showwarning

    def record(message: Any, *details: Any) -> None:
        if (text := one_line(message).removesuffix(".")) not in texts:
            texts.append(text)
        show(message, *details)

    warnings.showwarning = record  # type: ignore[assignment]
    try:
        yield texts
    finally:
        warnings.showwarning = show


def class_counts(response: Response) -> list[str]:
    """A line if the trait has classes. The family's description counts events."""
    if not response.is_labels:
        return []
    counts = response.y.value_counts().sort_index()
    labels = counts.index if response.classes is None else response.classes
    pairs = zip(labels, counts, strict=True)
    return ["Classes: " + ", ".join(f"{label} ({n:,} samples)" for label, n in pairs)]


def transform_lines(request: Request) -> list[str]:
    text = describe_transform(request.transform, request.impute)
    return [f"Transform: {text}"] if text else []


def trait_findings(response: Response, model: Model, level: float) -> dict[str, Any]:
    """What the report of many traits says of one, as plain data that a resumed run reads back."""
    findings, measure = Findings(Table(model, level)), Measure.of(model)
    signals = [
        # The traits' measures differ, so a cell names them and not the headings.
        {key.replace(f"{measure.name} per", "Per"): text for key, text in row.items()}
        | {"Measure": measure.name}
        for row in findings.signal_rows()
    ]
    return {
        "signals": signals,
        "cells": {
            "Family": response.family,
            "Samples": f"{response.y.notna().sum():,}",
            "Signals": str(len(findings.leads)),
            "Other candidates": str(len(findings.others)),
            "Notes": "; ".join(class_counts(response) + _direction(model)),
        },
        "warnings": findings.cautions(),
        "measure": {measure.name: measure.meaning},
    }


def _direction(model: Model) -> list[str]:
    if model.classes is None or model.is_multioutput:
        return []
    return [f"the outcome is {model.classes[1]}"]


def traits_report(found: dict[str, dict[str, Any] | str], run: Run, level: float) -> str:
    """`found` has each trait's `trait_findings`, or the cause of its failure."""
    rows, signals, failures, cautions = [], [], [], []
    measures: dict[str, str] = {}
    for trait, outcome in found.items():
        if isinstance(outcome, str):
            rows.append({"Trait": trait, "Family": "not fitted"})
            failures.append(f"{trait} was not fitted: {outcome}")
            continue
        rows.append({"Trait": trait} | outcome["cells"])
        signals += [{"Trait": trait if row["Signal"] else ""} | row for row in outcome["signals"]]
        cautions += [(text, trait) for text in outcome["warnings"]]
        measures |= outcome["measure"]
    by_text = pd.DataFrame(cautions, columns=["text", "trait"]).groupby("text", sort=False)["trait"]
    notes = failures + [f"{preview(traits, limit=8)}: {text}" for text, traits in by_text]
    return render_overview(run, level, notes, rows, signals, measures)
