"""Deciding whether a table's samples are its rows or its columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .names import heading_kind, preview

Axis = Literal["rows", "columns"]

_FEATURE_NAME = re.compile(
    r"ENS[A-Z]*[GTP]\d{6,}(\.\d+)?|.+_at|ILMN_\d+|cg\d{8}|rs\d{3,}"
    r"|(?i:gene|feature|probe|snp|otu)[-_. ]?\d+"
)
_SAMPLE_NAME = re.compile(
    r"GSM\d+|[SED]RR\d+|TCGA[-.].+|GTEX[-.].+|.+\.(?i:bam|cel)"
    r"|(?i:sample|patient|subject|cell)[-_. ]?\d+"
)
# Gene symbols follow no pattern, but nearly every expression table holds some of these.
_COMMON_GENES = {"ACTB", "B2M", "GAPDH", "HPRT1", "PGK1", "PPIA", "RPLP0", "TBP", "TP53", "UBC"}
_COMMON_GENES |= {gene.capitalize() for gene in _COMMON_GENES}  # as mouse genes are written
_NAMES_EXAMINED = 200
_AXIS_BY_CORNER: dict[str, Axis] = {"sample": "rows", "feature": "columns"}


@dataclass
class Grid:
    """Values as they lie in a file."""

    values: Any
    row_names: list[str] | None
    column_names: list[str] | None
    corner: str = ""  # the heading of the row names
    samples_in: Axis | None = None  # set if the format says
    row_ids: list[str] | None = None  # a second name for each row
    # The columns left out for holding text, each with the error that it is if they are features.
    text_columns: dict[str, str] = field(default_factory=dict)
    holds_calls: bool = False  # the values are genotypes


def find_samples(
    grid: Grid,
    path: Path,
    samples_in: Axis | None,
    sample_ids: Iterable[str] | None,
    feature_names: Iterable[str] | None,
) -> Axis:
    """Where the samples are, going by the strongest evidence there is."""
    rows, columns = grid.row_names or [], grid.column_names or []
    axis = (
        samples_in
        or grid.samples_in
        or _axis_holding(sample_ids, rows, columns)
        or _axis_holding(feature_names, columns, rows)
        # Names outrank the corner cell: UCSC Xena heads its column of genes "sample".
        or _axis_by_names(rows, columns)
        or _AXIS_BY_CORNER.get(heading_kind(grid.corner) or "")
    )
    if axis is None:
        raise ValueError(
            f"{path}: cannot tell whether the samples are the rows ({preview(rows)}) or the "
            f"columns ({preview(columns)})"
            + ("" if sample_ids is None else ", even from the given sample ids")
            + '; set samples_in (--samples-in) to "rows" or "columns"'
        )
    return axis


def _one_of(in_rows: bool, in_columns: bool) -> Axis | None:
    if in_rows == in_columns:
        return None
    return "rows" if in_rows else "columns"


def _axis_holding(names: Iterable[str] | None, rows: list[str], columns: list[str]) -> Axis | None:
    if names is None:
        return None
    known = set(map(str, names))
    # Numbered samples can coincide with numbered genes, so each side must account for most of
    # the known names or be mostly made of them.
    in_rows, in_columns = (
        len(known.intersection(side)) / max(min(len(known), len(side)), 1)
        for side in (rows, columns)
    )
    if min(in_rows, in_columns) == 0:
        return _one_of(in_rows > 0, in_columns > 0)
    return _one_of(in_rows > 0.5, in_columns > 0.5)


def _axis_by_names(rows: list[str], columns: list[str]) -> Axis | None:
    return _one_of(
        _mostly(_SAMPLE_NAME, rows) or _are_features(columns),
        _mostly(_SAMPLE_NAME, columns) or _are_features(rows),
    )


def _are_features(names: list[str]) -> bool:
    if _mostly(_FEATURE_NAME, names):
        return True
    return len(_COMMON_GENES.intersection(names)) >= 3


def _mostly(pattern: re.Pattern[str], names: list[str]) -> bool:
    examined = names[:_NAMES_EXAMINED]
    return 2 * sum(pattern.fullmatch(name) is not None for name in examined) > len(examined)
