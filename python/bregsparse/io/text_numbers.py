"""Parsing the rows of a text matrix quickly, whatever its shape."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from .text import MISSING, WHITESPACE, Delimited, Line, is_number, split

_BLOCK_CHARACTERS = 1 << 20
_MOST_NARROW_COLUMNS = 1000  # beyond this, the parser's cost per column outweighs ours per row
_LEADING_QUOTED_FIELD = re.compile(r'"([^"]*)"')


def read_numbers(
    table: Delimited, path: Path, n_labels: int
) -> tuple[np.ndarray, list[list[str]], list[str]]:
    """The values, up to two of the `n_labels` leading text columns, and the values' headings."""
    columns = table.header[n_labels:]
    labels: list[list[str]] = [[] for _ in range(min(n_labels, 2))]
    values: np.ndarray = np.empty(0)
    for block in _blocks(table.body if columns else ()):
        numbers, texts = _parse_block(block, table, path, n_labels)
        for column, text in zip(labels, texts, strict=False):
            column += map(str.strip, text)
        # Growing in place, unlike joining blocks at the end, never holds the matrix twice.
        start = values.size
        values.resize(start + numbers.size, refcheck=False)
        values[start:] = numbers
    if not values.size:
        raise ValueError(f"{path}: it has a header but no values")
    values = values.reshape(-1, len(columns))

    if "" in columns:
        # A trailing delimiter makes a column of nothing; one with values only lacks its name.
        kept = (np.array(columns, dtype=object) != "") | ~np.isnan(values).all(axis=0)
        named = (name or f"column{number}" for number, name in enumerate(columns, n_labels + 1))
        columns = list(compress(named, kept))
        values = values if kept.all() else values[:, kept]
    return values, labels, columns


def _blocks(lines: Iterable[Line]) -> Iterator[dict[int, str]]:
    """Batches of lines, by their numbers."""
    block: dict[int, str] = {}
    size = quotes = 0
    for number, line in lines:
        block[number] = line
        size += len(line)
        quotes += line.count('"') if '"' in line else 0
        # A quoted name may span lines, but a stray quote must not swallow the file.
        if size > _BLOCK_CHARACTERS * (1 + quotes % 2):
            yield block
            block, size, quotes = {}, 0, 0
    if block:
        yield block


def _parse_block(
    block: dict[int, str], table: Delimited, path: Path, n_labels: int
) -> tuple[np.ndarray, Iterable[Iterable[str]]]:
    """The numbers, row after row, and the columns of text before them."""
    width = len(table.header)
    if width <= _MOST_NARROW_COLUMNS:
        # Going line by line, below, copes with more and can say where a fault is.
        with suppress(ValueError):
            numbers, texts = _parse(block.values(), table.decimal, table.delimiter, width, n_labels)
            # A quoted name may span lines, but must not swallow another row's fields.
            n_rows, counts = len(texts[0]), (line.count(table.delimiter) for line in block.values())
            if n_rows == len(block) or sum(counts) == n_rows * (width - 1):
                return numbers, texts
    labels, rows = [], {}
    for number, line in block.items():
        fields, rest = _split_labels(line, table.delimiter, n_labels)
        found = len(fields) + (0 if rest is None else rest.count("\n") + 1)
        if rest is not None and found == width:
            labels.append(fields)
            rows[number] = rest
        elif not line.startswith("#"):
            raise ValueError(f"{path}: line {number} has {found} fields, but {width} are expected")
    return _parse_rows(rows, table, table.header[n_labels:], path), zip(*labels, strict=True)


def _split_labels(line: str, delimiter: str, n_labels: int) -> tuple[list[str], str | None]:
    """A row's leading fields, and its others one to a line (None if there are no others).

    An ordinary row is never cut into one Python string per number, which would dominate the time.
    """
    quoted = _LEADING_QUOTED_FIELD.match(line)
    rest = line[quoted.end() :] if quoted else line
    uneven = delimiter == WHITESPACE and (
        "  " in rest or "\t" in rest or line[0] == " " or line[-1] == " "
    )
    if uneven or '"' in rest:
        fields = split(line, delimiter)
        return fields[:n_labels], "\n".join(fields[n_labels:]) if fields[n_labels:] else None
    fields = rest.split(delimiter, n_labels)
    numbers = fields.pop().replace(delimiter, "\n") if len(fields) > n_labels else None
    if quoted:
        fields[0] = quoted[1] + fields[0]
    return list(map(str.strip, fields)), numbers


def _parse_rows(
    block: dict[int, str], table: Delimited, columns: list[str], path: Path
) -> np.ndarray:
    # Given as one long column, a matrix of any width costs the parser nothing per column.
    try:
        return _parse(block.values(), table.decimal)[0] if block else np.empty(0)
    except ValueError:
        pass
    # Either a missing value is padded with spaces, or there is a fault to locate.
    rows = []
    for number, text in block.items():
        fields = [field.strip() for field in text.split("\n")]
        try:
            rows.append(_parse(fields, table.decimal)[0])
        except ValueError:
            wrong_mark = "," if table.decimal == "." else "."
            column, field = next(
                (column, field)
                for column, field in zip(columns, fields, strict=True)
                if field not in MISSING and (wrong_mark in field or not is_number(field))
            )
            raise ValueError(
                f"{path}: line {number}, column {column!r}: {field[:60]!r} is not a number "
                f"(the decimal mark is {table.decimal!r})"
            ) from None
    return np.concatenate(rows)


def _parse(
    lines: Iterable[str], decimal: str, delimiter: str = "|", width: int = 1, n_labels: int = 0
) -> tuple[np.ndarray, list[list[str]]]:
    """The numbers, row after row, and up to two of the leading text columns."""
    data = "\n".join([*lines, ""]).encode()
    names = list(map(str, range(width)))
    (batch,) = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
        # A single column has been unquoted already.
        csv.ParseOptions(
            delimiter=delimiter, quote_char=width > 1 and '"', ignore_empty_lines=False
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.float64())
            | dict.fromkeys(names[:n_labels], pa.string()),
            null_values=MISSING - {""} if delimiter == WHITESPACE else MISSING,
            decimal_point=decimal,
        ),
    ).to_batches()
    # Unlike pyarrow's other ways to NumPy, this does not import pandas.
    numbers = batch.select(names[n_labels:]).to_tensor(null_to_nan=True).to_numpy()
    return numbers.ravel(), [batch[k].to_pylist() for k in range(min(n_labels, 2))]
