"""Parsing the rows of a text matrix quickly, whatever its shape."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from .. import _core
from .text import MISSING, WHITESPACE, Delimited, Line, split

_BLOCK_CHARACTERS = 1 << 20
_LEADING_QUOTED_FIELD = re.compile(r'"([^"]*)"')


def read_numbers(
    table: Delimited, path: Path, n_labels: int
) -> tuple[np.ndarray, list[list[str]], list[str]]:
    """The values, up to two of the `n_labels` leading text columns, and the values' headings."""
    columns = table.header[n_labels:]
    labels: list[list[str]] = [[] for _ in range(min(n_labels, 2))]
    values: np.ndarray = np.empty(0)
    for block in _blocks(table) if columns else ():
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


def _blocks(table: Delimited) -> Iterator[list[Line]]:
    """Batches of rows, without comments."""
    block: list[Line] = []
    size, width = 0, len(table.header)
    for number, line in table.body:
        if line[0] == "#" and len(split(line, table.delimiter)) != width:
            continue
        block.append((number, _whole_row(line, table) if '"' in line else line))
        size += len(line)
        if size > _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block


def _whole_row(line: str, table: Delimited) -> str:
    """A quoted name may span lines, but a stray quote must not swallow another row's fields."""
    parts, quotes = [line], line.count('"')
    if quotes % 2 == 0 or table.delimiter == WHITESPACE:
        return line
    lacking = len(table.header) - 1 - line.count(table.delimiter)
    while quotes % 2 and lacking > 0 and (following := next(table.body, None)):
        parts.append(following[1])
        quotes += parts[-1].count('"')
        lacking -= parts[-1].count(table.delimiter)
    # A line that lacks fields is refused later, so those taken here are not lost in silence.
    return line if quotes % 2 or lacking else "\n".join(parts)


def _parse_block(
    block: list[Line], table: Delimited, path: Path, n_labels: int
) -> tuple[np.ndarray, Iterable[Iterable[str]]]:
    """The numbers, row after row, and the columns of text before them."""
    rows = [_split_labels(line, table, n_labels) for _, line in block]
    fault = next((at for at, fields in enumerate(rows) if len(fields) <= n_labels), None)
    if fault is None:
        *labels, rests = zip(*rows, strict=True)
        numbers, fault = _parse(rests, len(table.header) - n_labels, table)
    if fault is not None:
        raise ValueError(f"{path}: {_describe_fault(*block[fault], table, n_labels)}")
    return numbers, labels


def _separator(table: Delimited) -> str:
    return "\t" if table.delimiter == table.decimal else table.delimiter


def _split_labels(line: str, table: Delimited, n_labels: int) -> list[str]:
    """A row's leading fields, and then all its others as one text. Fewer if it has a fault.

    An ordinary row is never cut into one Python string per number, which would dominate the time.
    """
    delimiter = table.delimiter
    quoted = _LEADING_QUOTED_FIELD.match(line) if line[0] == '"' else None
    rest = line[quoted.end() :] if quoted else line
    uneven = delimiter == WHITESPACE and (
        "  " in rest or "\t" in rest or line[0] == " " or line[-1] == " "
    )
    if uneven or '"' in rest or delimiter == table.decimal:
        fields = split(line, delimiter)
        if len(fields) != len(table.header):
            return []
        return [*fields[:n_labels], _separator(table).join(fields[n_labels:])]
    fields = rest.split(delimiter, n_labels)
    if quoted:
        fields[0] = quoted[1] + fields[0]
    return fields


def _parse(rows: Sequence[str], width: int, table: Delimited) -> tuple[np.ndarray, int | None]:
    return _core.parse_rows(rows, width, _separator(table), table.decimal, list(MISSING))


def _describe_fault(number: int, line: str, table: Delimited, n_labels: int) -> str:
    fields = split(line, table.delimiter)
    if len(fields) != len(table.header):
        return f"line {number} has {len(fields)} fields, but {len(table.header)} are expected"
    at = n_labels + (_parse(fields[n_labels:], 1, table)[1] or 0)
    return (
        f"line {number}, column {table.header[at]!r}: {fields[at][:60]!r} is not a number "
        f"(the decimal mark is {table.decimal!r})"
    )
