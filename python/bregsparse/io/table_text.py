"""Tables of samples in delimited text: their header, their ids and which way they lie."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from .names import (
    TOTALS,
    check_sample_ids,
    heading_kind,
    is_annotation,
    name_column,
    plink_sample_names,
    preview,
)
from .notes import note
from .text import MISSING, QIIME_TYPES, Delimited, is_number, split_rows

Rows = list[list[str]]
_OXFORD_TYPES = set("0DCPB")
_ID_HEADING = re.compile(r"id\b|number|\bno\b", re.IGNORECASE)


@dataclass(frozen=True)
class Fields:
    """A table as text."""

    frame: pd.DataFrame
    categorical: list[str]  # the columns that the file declares to be so


def read_fields(text: Delimited, path: Path, known: set[str]) -> Fields:
    """A row for each sample, under the file's headings or made-up ones."""
    header, rows = text.header, _read_rows(text, path)
    header, rows, categorical = _apply_types(header, rows)
    if _lies_sideways(header, rows, known):
        header, rows = _transposed(header, rows, known)
    elif _is_data(header, rows, known):
        rows.insert(0, header)
        header = _made_up_header(rows, known)
    if rows and rows[-1][0].lower() in TOTALS and rows[-1][0] not in known:
        note(path, f"left out the row {rows.pop()[0]!r}")
    if not rows:
        raise ValueError(f"{path}: it has a header but no samples")
    header = [name.upper() if name.upper() in ("FID", "IID") else name for name in header]
    frame = pd.DataFrame(rows, columns=header, dtype=object)
    if "" in header:
        frame = frame.loc[:, (frame.columns != "") | (frame != "").any().to_numpy()]
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"{path}: column headings are repeated: {preview(repeated)}")
    return Fields(frame, categorical)


def _read_rows(text: Delimited, path: Path) -> Rows:
    width, rows = len(text.header), []
    # The added line end keeps a quoted field that spans lines apart; splitting strips it.
    for row in split_rows((line + "\n" for _, line in text.body), text.delimiter):
        if row[0].lower() == QIIME_TYPES:
            row += [""] * (width - len(row))
        elif row[0].startswith("#") and (len(row) != width or not any(row[1:])):
            continue
        if len(row) < width or any(row[width:]):
            raise ValueError(
                f"{path}: the row of {row[0][:60]!r} has {len(row)} fields, "
                f"but {width} are expected"
            )
        rows.append(row[:width])
    return rows


def _apply_types(header: list[str], rows: Rows) -> tuple[list[str], Rows, list[str]]:
    """Takes off the row in which QIIME 2's metadata or an Oxford `.sample` file gives types."""
    types = rows[0] if rows else [""]
    if types[0].lower() == QIIME_TYPES:
        typed = zip(header, types, strict=True)
        return header, rows[1:], [name for name, kind in typed if kind.lower() == "categorical"]
    has_two_ids = [name.upper() for name in header[:2]] == ["ID_1", "ID_2"]
    has_one_id = header[0].upper() in ("ID", "ID_1") and set(types) != {"0"}
    if not ((has_two_ids or has_one_id) and types[0] == "0" and set(types) <= _OXFORD_TYPES):
        return header, rows, []
    ids = ["FID", "IID"] if has_two_ids else ["IID"]
    kept = [at for at in range(len(header)) if at < len(ids) or types[at] != "0"]
    return (
        ids + [header[at] for at in kept[len(ids) :]],
        [[row[at] for at in kept] for row in rows[1:]],
        [header[at] for at in kept if types[at] == "D"],
    )


def _lies_sideways(header: list[str], rows: Rows, known: set[str]) -> bool:
    in_header = len(known.intersection(header[1:]))
    if in_header < 2 or not rows or header[0] in known:
        return False
    return all(len(known.intersection(column)) < in_header for column in zip(*rows, strict=True))


def _transposed(header: list[str], rows: Rows, known: set[str]) -> tuple[list[str], Rows]:
    columns, names_at = list(zip(*rows, strict=True)), name_column(header)
    return ["sample", *columns[names_at]], [
        [heading, *columns[at]]
        for at, heading in enumerate(header)
        if at > names_at and (heading in known or (heading and not is_annotation(heading)))
    ]


def _is_data(first: list[str], rows: Rows, known: set[str]) -> bool:
    """Whether the line taken for a header is really the first sample."""
    if not first[0] or any(map(heading_kind, first)):
        return False
    if known.intersection([*first[:2], "_".join(first[:2])]):
        return True
    if is_number(first[-1]):
        # With ids to go by, the line is no sample of ours, so nothing is lost if it is a header.
        return not (known and _could_head(first[-1], [row[-1] for row in rows]))
    if any(row[:2] == first[:2] for row in rows):
        return False  # TCGA's clinical files have the header twice
    return bool(first[-1]) and (first[-1] in MISSING or any(row[-1] == first[-1] for row in rows))


def _could_head(number: str, column: list[str]) -> bool:
    """Whether a number, such as a year, is unlike the fields below it."""
    if not number.isdecimal():
        return False
    whole = [int(field) for field in column if re.fullmatch(r"-?\d+", field)]
    return 2 * len(whole) <= len(column) or int(number) > 2 * max(*whole, 1)


def _made_up_header(rows: Rows, known: set[str]) -> list[str]:
    width = len(rows[0])
    if width == 2:
        return ["sample", "label"]
    first, second = ([row[side] for row in rows] for side in (0, 1))
    both = map("_".join, zip(first, second, strict=True))
    in_first, *in_others = (len(known.intersection(ids)) for ids in (first, second, both))
    if max(in_others) > in_first or first == second:
        return ["FID", "IID", *(f"PHENO{number}" for number in range(1, width - 1))]
    return ["sample", *(f"column{number}" for number in range(2, width + 1))]


def index_by_id(
    fields: pd.DataFrame, path: Path, known: set[str], id_column: str | None
) -> pd.DataFrame:
    if id_column is None and "IID" in fields:
        names = plink_sample_names(fields["IID"], fields.get("FID"))
    else:
        id_column = _find_id_column(fields, path, known) if id_column is None else id_column
        if id_column not in fields:
            raise ValueError(f"{path}: no column {id_column!r} among {preview(fields, limit=10)}")
        names = list(fields[id_column])
        fields = fields.drop(columns=[id_column, "FID", "IID"], errors="ignore")
    check_sample_ids(names, path)
    return fields.drop(columns="", errors="ignore").set_axis(names)


def possible_ids(fields: pd.DataFrame, path: Path, id_column: str | None) -> set[str]:
    """The fields of every column that `index_by_id` might choose."""
    ids: set[str] = set()
    with suppress(ValueError):
        ids.update(index_by_id(fields, path, set(), id_column).index)
    for name in _identifying_columns(fields) if id_column is None else ():
        ids.update(fields[name])
    return ids


def _identifying_columns(fields: pd.DataFrame) -> list[str]:
    # Ages or ranks could coincide with numbered samples, so numbers need a heading that says id.
    return [
        name
        for name, column in zip(fields.columns, fields.to_numpy().T, strict=True)
        if (_ID_HEADING.search(name) or not any(map(is_number, column)))
        and 2 * len(set(column)) > len(column)
    ]


def _find_id_column(fields: pd.DataFrame, path: Path, known: set[str]) -> str:
    def merit(name: str) -> tuple[int, bool]:
        return len(known.intersection(fields[name])), fields[name].is_unique

    first = fields.columns[0]
    headed = [name for name in fields.columns if heading_kind(name) in ("sample", "id")]
    # R and pandas write row numbers, with no heading, when the ids are in a column of their own.
    # Those could coincide with the ids of other samples.
    if first == "" and headed and fields[first].str.isdecimal().all():
        candidates = headed
    else:
        candidates = [first, *headed] if first == "" else [*headed, first]
    usual = max(candidates, key=merit)
    if not known or merit(usual)[0]:
        return usual
    other = max(_identifying_columns(fields), key=merit, default=usual)
    if not merit(other)[0]:
        return usual
    note(path, f"the sample ids are in column {other!r}")
    return other
