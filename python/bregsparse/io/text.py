"""Delimited text: opening it, and finding its delimiter and header."""

import csv
import gzip
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

from .names import heading_kind

PathLike = str | os.PathLike[str]
Line = tuple[int, str]  # its number in the file, and its text

MISSING = frozenset(["", ".", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"])
WHITESPACE = " "  # as a delimiter, any run of spaces and tabs

_HEAD_LINES = 40
_HEAD_CHARACTERS = 1 << 18
_HAS_CONTENT = re.compile(r'[^\s,;"]')
_QUOTED = re.compile(r'"[^"]*"')
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_PLINK_HEADER = re.compile(r"#?FID +IID|#IID ")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 text, gzipped if its name says so. Errors in reading it name the file."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as handle:
            yield handle
    except UnicodeDecodeError:
        raise ValueError(f"{path}: it is not UTF-8 text; save it as UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, csv.Error) as error:
        raise ValueError(f"{path}: it is damaged or truncated ({error})") from None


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


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


@dataclass
class Delimited:
    """A table whose top has been read."""

    delimiter: str
    decimal: str
    header: list[str]  # as long as a row; it is the first row of data if the file has no header
    has_title: bool  # lines other than comments were skipped above the header
    body: Iterator[Line]


def find_table(lines: Iterator[Line], path: Path) -> Delimited:
    """Work out the delimiter, header and decimal mark from the first lines."""
    comment, head = _read_head(lines)
    if not head:
        raise ValueError(f"{path}: it holds no data")
    texts = [text for _, text in head]
    delimiter, width = _find_delimiter(texts)
    if width < 2:
        raise ValueError(f"{path}: no columns separated by tabs, commas, semicolons or spaces")

    commented = split(comment.lstrip("# "), delimiter)
    if _is_commented_header(commented, split(texts[0], delimiter), width):
        header, start = commented, 0
    else:
        start = _find_header(texts, delimiter, width, path) + 1
        header = split(texts[start - 1], delimiter)

    ends_open = all(text.rstrip(" ").endswith(delimiter) for text in texts[start:])
    if len(header) == width - 1 and not ends_open:
        header.insert(0, "")  # R leaves out the heading of the row names
    header = (header + [""] * width)[:width]
    decimal = _find_decimal_mark(texts[start:], delimiter)
    return Delimited(delimiter, decimal, header, start > 1, chain(head[start:], lines))


def _read_head(lines: Iterator[Line]) -> tuple[str, list[Line]]:
    """The last of the leading comments, and enough lines after it to show the layout."""
    comment, size = "", 0
    head: list[Line] = []
    for number, text in lines:
        if not head and text.lstrip('" ').startswith("#"):
            comment = text
            continue
        head.append((number, text))
        size += len(text)
        wide_lines = sum(len(text) > size // 10 for _, text in head)
        if len(head) == _HEAD_LINES or (size > _HEAD_CHARACTERS and wide_lines > len(head) / 2 > 1):
            break
    return comment, head


def _count_fields(line: str, delimiter: str) -> int:
    line = _QUOTED.sub("_", line) if '"' in line else line
    return len(line.split()) if delimiter == WHITESPACE else line.count(delimiter) + 1


def _find_delimiter(texts: list[str]) -> tuple[str, int]:
    """The delimiter that cuts the most lines into equally many fields, and that number."""

    def vote(delimiter: str) -> tuple[int, int]:
        widths = Counter(_count_fields(text, delimiter) for text in texts)
        return max(((lines, width) for width, lines in widths.items() if width > 1), default=(0, 1))

    votes = {delimiter: vote(delimiter) for delimiter in "\t;,"}
    best = max(votes, key=lambda delimiter: votes[delimiter][0])
    # Spaces also occur within fields, so they come last; but PLINK's files mix them with tabs.
    if 2 * votes[best][0] >= len(texts) and not _PLINK_HEADER.match(texts[0]):
        return best, votes[best][1]
    return WHITESPACE, vote(WHITESPACE)[1]


def _is_commented_header(comment: list[str], following: list[str], width: int) -> bool:
    if len(comment) != width or not comment[-1] or heading_kind(following[0]):
        return False
    return heading_kind(comment[0]) is not None or all(map(is_number, following[1:]))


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
        for field in split(text, delimiter)[1:]:
            sure = delimiter == ";" or not _COULD_BE_THOUSANDS.fullmatch(field)
            if "," in field and is_number(field) and sure:
                return ","
    return "."
