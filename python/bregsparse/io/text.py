"""Delimited text: finding its delimiter and header."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TextIO

from .names import heading_kind, is_locus

PathLike = str | os.PathLike[str]
Line = tuple[int, str]  # its number in the file, and its text

MISSING = frozenset(["", ".", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"])
QIIME_TYPES = "#q2:types"
WHITESPACE = " "  # as a delimiter, any run of spaces and tabs

_HEAD_LINES = 40
_HEAD_CHARACTERS = 1 << 18
_HAS_CONTENT = re.compile(r'[^\s,;"]')
_QUOTED = re.compile(r'"[^"]*"')
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_PLINK_HEADER = re.compile(r"#?(FID\s+)?IID\s")


def content_lines(handle: TextIO) -> Iterator[Line]:
    """The lines that hold more than delimiters."""
    for number, line in enumerate(handle, start=1):
        if _HAS_CONTENT.search(line):
            yield number, line.rstrip("\n")


def peek(lines: Iterator[Line]) -> tuple[str, Iterator[Line]]:
    """The text of the first line, and all the lines."""
    first = next(lines, None)
    return ("", lines) if first is None else (first[1], chain([first], lines))


def split(line: str, delimiter: str) -> list[str]:
    """The fields of one line, without quotes or surrounding spaces."""
    if '"' in line:
        return next(split_rows([line], delimiter))
    if delimiter == WHITESPACE:
        return line.split()
    return list(map(str.strip, line.split(delimiter)))


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """As `split`, for lines whose quoted fields may run on to the next line."""
    if delimiter == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield list(map(str.strip, row))


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


@dataclass
class Delimited:
    """A table whose top has been read."""

    delimiter: str
    decimal: str
    header: list[str]  # as long as a row; it is the first row of data if the file has no header
    has_title: bool  # lines other than comments were skipped above the header
    body: Iterator[Line]
    top: list[str] = field(default_factory=list)  # the first lines of the body


def find_table(lines: Iterator[Line], path: Path) -> Delimited:
    """Work out the delimiter, header and decimal mark from the first lines."""
    comments, head = _read_head(lines)
    if not head:
        raise ValueError(f"{path}: it holds no data")
    texts = [text for _, text in head]
    delimiter, width = _find_delimiter(texts, comments[-1][1] if comments else "")
    if width < 2:
        raise ValueError(f"{path}: no columns separated by tabs, commas, semicolons or spaces")

    commented, directives = _commented_header(comments, texts[0], delimiter, width)
    if commented:
        header, start = commented, 0
    else:
        start = _find_header(texts, delimiter, width, path) + 1
        header = split(texts[start - 1], delimiter)

    ends_open = all(text.rstrip(" ").endswith(delimiter) for text in texts[start:])
    if len(header) == width - 1 and not ends_open:
        header.insert(0, "")  # R leaves out the heading of the row names
    header = (header + [""] * width)[:width]
    decimal = _find_decimal_mark(texts[start:], delimiter)
    body = chain(directives, head[start:], lines)
    return Delimited(delimiter, decimal, header, start > 1, body, texts[start:])


def _read_head(lines: Iterator[Line]) -> tuple[list[Line], list[Line]]:
    """The leading comments, and enough lines after them to show the layout."""
    comments: list[Line] = []
    head: list[Line] = []
    size = 0
    for number, text in lines:
        if not head and text.lstrip('" ').startswith("#"):
            comments.append((number, text))
            continue
        head.append((number, text))
        size += len(text)
        wide_lines = sum(len(text) > size // 10 for _, text in head)
        if len(head) == _HEAD_LINES or (size > _HEAD_CHARACTERS and wide_lines > len(head) / 2 > 1):
            break
    return comments, head


def _count_fields(line: str, delimiter: str) -> int:
    line = _QUOTED.sub("_", line) if '"' in line else line
    return len(line.split()) if delimiter == WHITESPACE else line.count(delimiter) + 1


def _find_delimiter(texts: list[str], comment: str) -> tuple[str, int]:
    """The delimiter that cuts the most lines into equally many fields, and that number."""

    def vote(delimiter: str) -> tuple[int, int]:
        widths = Counter(_count_fields(text, delimiter) for text in texts)
        return max(((lines, width) for width, lines in widths.items() if width > 1), default=(0, 1))

    votes = {delimiter: vote(delimiter) for delimiter in "\t;,"}
    # A commented header settles a tie, as between commas and the semicolons of a taxonomy.
    best = max(votes, key=lambda d: (votes[d][0], _count_fields(comment, d) == votes[d][1] > 1))
    # Spaces also occur within fields, so they come last; but PLINK's files mix them with tabs.
    header = next(filter(_PLINK_HEADER.match, [texts[0], comment]), None)
    is_mixed = header and vote(WHITESPACE) == (len(texts), _count_fields(header, WHITESPACE))
    if 2 * votes[best][0] >= len(texts) and not is_mixed:
        return best, votes[best][1]
    return WHITESPACE, vote(WHITESPACE)[1]


def _commented_header(
    comments: list[Line], first_line: str, delimiter: str, width: int
) -> tuple[list[str], list[Line]]:
    """The header, if it is a comment, and any line of types below it."""
    following = split(first_line, delimiter)
    directives = [line for line in comments if line[1].lower().startswith(QIIME_TYPES)]
    for line in reversed(comments):
        fields = split(re.sub(r'^ *("?)[# ]+', r"\1", line[1]), delimiter)
        is_padded = not fields[-1] and (following[-1] or not all(fields[1:-1]) or width == 2)
        if line in directives or len(fields) != width or is_padded:
            continue
        is_headed = heading_kind(fields[0]) or is_locus(fields[0])
        is_data = not heading_kind(following[0]) and not is_locus(following[0])
        if is_data and (is_headed or (line is comments[-1] and all(map(is_number, following[1:])))):
            return fields, directives
        break
    return [], []


def _find_header(texts: list[str], delimiter: str, width: int, path: Path) -> int:
    """The position of the header, below any title lines."""
    # Spreadsheets pad a title with empty cells, which do not count.
    filled = [_count_fields(text.rstrip(delimiter + " "), delimiter) for text in texts]
    full = max((count for count in filled if count <= width), default=width)
    candidates = [index for index, count in enumerate(filled) if full - 1 <= count <= width]
    if not candidates:
        raise ValueError(f"{path}: no line can be the header of its {width} columns")

    def has_numbers(index: int) -> bool:
        return any(map(is_number, split(texts[index], delimiter)[1:]))

    # In a narrow table a title can be as long as a row, so look for a surer header below it.
    for index in candidates:
        if filled[index] < full:
            continue
        corner = split(texts[index][:200], delimiter)[0]
        if heading_kind(corner) or (index == candidates[0] and not corner):
            return index
        if has_numbers(index):
            break
        below_short_lines = all(filled[above] < full for above in range(index))
        if below_short_lines and index + 1 < len(texts) and has_numbers(index + 1):
            return index
    return candidates[0]


def _find_decimal_mark(texts: list[str], delimiter: str) -> str:
    """A comma, if numbers have one that cannot well be a separator of thousands."""
    for text in texts:
        if "," not in text or (delimiter == "," and '"' not in text):
            continue
        for cell in split(text, delimiter)[1:]:
            sure = delimiter == ";" or not _COULD_BE_THOUSANDS.fullmatch(cell)
            if "," in cell and is_number(cell) and sure:
                return ","
    return "."
