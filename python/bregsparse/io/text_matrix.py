"""Matrices in delimited text: which columns hold names, and which hold values."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from .names import (
    PEDIGREE_COLUMNS,
    TOTALS,
    heading_kind,
    is_annotation,
    name_column,
    plink_sample_names,
    preview,
)
from .notes import note
from .orientation import Grid
from .text import MISSING, Delimited, is_number, split
from .text_numbers import read_numbers

_FEATURE_COUNTS_COLUMNS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
_SAMPLE_HEADINGS = {"sample", "sample_id", "sampleid", "sample id", "id", "iid"}
_NAME_HEADING = re.compile(
    r"description|(gene[_. ]?)?(name|symbol)|(entrez[_. ]?)?gene[_. ]?id", re.IGNORECASE
)
# MaxQuant has a column for each sample and quantity. The first of these that it has is read.
_QUANTITIES = ("lfq intensity ", "reporter intensity corrected ", "intensity ")


def read_grid(table: Delimited, path: Path, known: set[str]) -> Grid:
    """Read a plain matrix, or one in the layout of featureCounts, PLINK, MaxQuant or BED.

    The `known` sample ids, if the header has any, say which columns must hold numbers.
    """
    header = table.header
    if header[:6] == _FEATURE_COUNTS_COLUMNS:
        grid = read_named_rows(table, path, n_labels=6)
        grid.samples_in = "columns"
        return grid
    if header[:2] == ["FID", "IID"]:
        # plink --recode A adds the other four columns of the .fam file.
        pedigree = (*PEDIGREE_COLUMNS, "SEX", "PHENOTYPE") if header[2:3] == ["PAT"] else ()
        n_labels = 2 + sum(name in pedigree for name in header[2:6])
        values, labels, columns, _ = read_numbers(table, path, n_labels)
        names = plink_sample_names(labels[1], labels[0])
        return Grid(values, names, columns, samples_in="rows", holds_calls=bool(pedigree))
    if header[0].lower() == "protein ids":
        for quantity in _QUANTITIES:
            if wanted := [name for name in header if name.lower().startswith(quantity)]:
                return _without_totals(_read_intensities(table, path, wanted, len(quantity), known))
    if name_column(header):
        return _without_totals(_read_located_rows(table, path, known))

    # R and pandas put row numbers before the names.
    names_at = 1 if not header[0] and heading_kind(header[1]) else 0
    kind, n_labels = heading_kind(header[names_at]), names_at + 1
    while kind != "sample" and n_labels < len(header) - 1 and header[n_labels] not in known:
        heading = header[n_labels]
        if not (kind and _NAME_HEADING.fullmatch(heading)) and not (
            kind == "feature" and is_annotation(heading)
        ):
            break
        n_labels += 1
    unlabelled = header[0] and kind is None
    # Where names are numbers, a column of them further right would pass for a feature.
    misplaced = [name for name in header[1:] if name.lower() in _SAMPLE_HEADINGS]
    if kind is None and misplaced and known.isdisjoint(header):
        raise ValueError(f"{path}: the ids in column {misplaced[0]!r} must be the first column")
    if unlabelled and _are_measurements(header[1:], table.has_title):
        raise ValueError(
            f"{path}: no header of {len(header)} fields was found above the row that starts "
            f"{preview(header)}; add one that starts with 'sample' or 'gene'"
        )
    grid = read_named_rows(table, path, n_labels, names_at, known)
    if unlabelled and _are_measurements(grid.row_names or []):
        raise ValueError(
            f"{path}: the first column, {header[0]!r}, holds measurements and not names; "
            "add a first column of ids, headed 'sample' or 'gene'"
        )
    return _without_totals(grid)


def read_named_rows(
    table: Delimited, path: Path, n_labels: int, names_at: int = 0, known: Collection[str] = ()
) -> Grid:
    """Read rows that start with `n_labels` fields of annotation, one of which is the name."""
    values, labels, columns, text = read_numbers(table, path, n_labels, known)
    others = (at for at in range(names_at + 1, n_labels) if heading_kind(table.header[at]))
    ids = next((labels[at] for at in others), None)
    corner = table.header[names_at]
    if not labels[names_at][-1] and labels[0][-1].lower() in TOTALS:
        labels[names_at][-1] = labels[0][-1]
    return Grid(values, labels[names_at], columns, corner, row_ids=ids, text_columns=text)


def _read_located_rows(table: Delimited, path: Path, known: set[str]) -> Grid:
    """Rows that start with a place in the genome, which is their name if no other follows."""
    at = name_column(table.header)
    first_row = split(table.top[0], table.delimiter) if table.top else []
    is_text = any(field not in MISSING and not is_number(field) for field in first_row[at : at + 1])
    if is_text or is_annotation(table.header[at]):
        grid = read_named_rows(table, path, at + 1, at, known)
    else:
        values, labels, columns, text = read_numbers(table, path, at, known)
        names = [":".join(place) for place in zip(*labels, strict=True)]
        grid = Grid(values, names, columns, text_columns=text)
    grid.samples_in = "columns"
    return grid


def _read_intensities(
    table: Delimited, path: Path, wanted: list[str], n_prefixed: int, known: set[str]
) -> Grid:
    """MaxQuant's columns of one quantity, whose name comes before each sample's."""
    values, labels, columns, _ = read_numbers(table, path, 1, wanted)
    values = values[:, [columns.index(name) for name in wanted]]
    note(path, f"read the {len(wanted)} columns of {wanted[0][: n_prefixed - 1]!r}")
    names = [name[n_prefixed:] for name in wanted] if known.isdisjoint(wanted) else wanted
    return Grid(values, labels[0], names, samples_in="columns")


def _without_totals(grid: Grid) -> Grid:
    """Leave out a spreadsheet's last row or column, if it is called a total and is one."""
    for names, axis in (grid.row_names, 0), (grid.column_names, 1):
        if names and len(names) > 2 and names[-1].lower() in TOTALS:
            parts, total = np.split(grid.values, [-1], axis=axis)
            if np.allclose(np.nansum(parts, axis=axis, keepdims=True), total, rtol=1e-3):
                grid.values = np.ascontiguousarray(parts)
                names.pop()
                if grid.row_ids and axis == 0:
                    grid.row_ids.pop()
    return grid


def _are_measurements(fields: list[str], suspect: bool = False) -> bool:
    """Whether these are all numbers, other than the distinct whole ones that can serve as ids."""
    if not all(field in MISSING or is_number(field) for field in fields):
        return False
    return suspect or len(set(fields)) < len(fields) or not all(map(str.isdigit, fields))
