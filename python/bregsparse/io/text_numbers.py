"""Parsing the rows of a text matrix quickly, whatever its shape."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from .. import _core
from .names import is_annotation
from .text import MISSING, WHITESPACE, Delimited, Line, split

_BLOCK_CHARACTERS = 1 << 20
_LEADING_QUOTED_FIELD = re.compile(r'"([^"]*)"')
# Text that may be a badly written number, such as "5 mg", "<0.1" or "(3)".
_AMOUNT = re.compile(r"\W*\d")


def read_numbers(
    table: Delimited, path: Path, n_labels: int, known: Collection[str] = ()
) -> tuple[np.ndarray, list[list[str]], list[str], dict[str, str]]:
    """The values, the `n_labels` leading text columns, and the values' headings.

    Last come the other columns that were left out as annotation, each with its first fault.
    Those of the `known` samples never are.
    """
    columns = table.header[n_labels:]
    labels: list[list[str]] = [[] for _ in range(n_labels)]
    values: np.ndarray = np.empty(0)
    text_columns = _TextColumns(table, path, n_labels, known)
    for block in _blocks(table) if columns else ():
        numbers, texts = _parse_block(block, table, n_labels, text_columns)
        for column, text in zip(labels, texts, strict=False):
            column += map(str.strip, text)
        # Growing in place, unlike joining blocks at the end, never holds the matrix twice.
        start = values.size
        values.resize(start + numbers.size, refcheck=False)
        values[start:] = numbers
    if not values.size:
        raise ValueError(f"{path}: it has a header but no values")
    values = values.reshape(-1, len(columns))

    faults = text_columns.faults
    if "" in columns or faults:
        # A trailing delimiter makes a column of nothing; one with values only lacks its name.
        kept = (np.array(columns, dtype=object) != "") | ~np.isnan(values).all(axis=0)
        kept[[at - n_labels for at in faults]] = False
        if faults and not kept.any():
            raise ValueError(next(iter(faults.values())))
        named = (name or f"column{number}" for number, name in enumerate(columns, n_labels + 1))
        columns = list(compress(named, kept))
        values = values if kept.all() else values[:, kept]
    return values, labels, columns, {table.header[at]: fault for at, fault in faults.items()}


class _TextColumns:
    """The columns among the values that have turned out to be annotation."""

    def __init__(self, table: Delimited, path: Path, n_labels: int, known: Collection[str]) -> None:
        self._table, self._path, self._n_labels = table, path, n_labels
        self._samples = set(known).intersection(table.header)
        self.faults: dict[int, str] = {}

    def add_those_of(self, number: int, line: str) -> None:
        """Raises unless the fields that keep this line from parsing can all be annotation."""
        table, place = self._table, f"{self._path}: line {number}"
        fields = split(line, table.delimiter)
        if len(fields) != len(table.header):
            raise ValueError(
                f"{place} has {len(fields)} fields, but {len(table.header)} are expected"
            )
        n_before = len(self.faults)
        for at in range(self._n_labels, len(fields)):
            if at not in self.faults and _parse([fields[at]], 1, table)[1] is not None:
                self.faults[at] = (
                    f"{place}, column {table.header[at]!r}: {fields[at][:60]!r} is not a number "
                    f"(the decimal mark is {table.decimal!r})"
                )
                if not self._may_be_annotation(at):
                    raise ValueError(self.faults[at])
        if len(self.faults) == n_before:
            raise ValueError(f"{place} cannot be read as numbers")

    def _may_be_annotation(self, at: int) -> bool:
        heading = self._table.header[at]
        if self._samples:
            return heading not in self._samples
        top = [row[at] for row in self._top if len(row) > at]
        return is_annotation(heading) or (bool(top) and not any(map(_AMOUNT.match, top)))

    @cached_property
    def _top(self) -> list[list[str]]:
        return [split(line, self._table.delimiter) for line in self._table.top]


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
    block: list[Line], table: Delimited, n_labels: int, text_columns: _TextColumns
) -> tuple[np.ndarray, Iterable[Iterable[str]]]:
    """The numbers, row after row, and the columns of text before them."""
    while True:
        rows = [_split_labels(line, table, n_labels, text_columns.faults) for _, line in block]
        fault = next((at for at, fields in enumerate(rows) if len(fields) <= n_labels), None)
        if fault is None:
            *labels, rests = zip(*rows, strict=True)
            numbers, fault = _parse(rests, len(table.header) - n_labels, table)
        if fault is None:
            return numbers, labels
        text_columns.add_those_of(*block[fault])


def _separator(table: Delimited) -> str:
    return "\t" if table.delimiter == table.decimal else table.delimiter


def _split_labels(line: str, table: Delimited, n_labels: int, blank: Collection[int]) -> list[str]:
    """A row's leading fields, and then all its others as one text. Fewer if it has a fault.

    The fields at the positions `blank` are emptied.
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
    else:
        n_cuts = min(max(blank, default=n_labels - 1) + 1, len(table.header) - 1)
        fields = rest.split(delimiter, n_cuts)
        if len(fields) <= n_cuts or (n_cuts in blank and delimiter in fields[-1]):
            return []
        if quoted:
            fields[0] = quoted[1] + fields[0]
    for at in blank:
        fields[at] = ""
    return [*fields[:n_labels], _separator(table).join(fields[n_labels:])]


def _parse(rows: Sequence[str], width: int, table: Delimited) -> tuple[np.ndarray, int | None]:
    return _core.parse_rows(rows, width, _separator(table), table.decimal, list(MISSING))
