"""From a file's bytes to lines of text, whether it is plain, compressed or a workbook."""

import csv
import gzip
import io
import lzma
import math
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TextIO

from .formats import COMPRESSIONS, format_suffix, refuse_unread_format
from .names import preview
from .notes import note

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# The encoding is that of a file's first bytes, so that a large file is never held whole.
_BYTES_EXAMINED = 1 << 24


@contextmanager
def open_text(path: Path, known: Collection[str] = ()) -> Iterator[TextIO]:
    """Errors in reading it name the file. The `known` sample ids choose a workbook's sheet."""
    if format_suffix(path) in WORKBOOKS:
        yield _sheet_as_text(path, set(known))
        return
    refuse_unread_format(path)
    opener = import_module(COMPRESSIONS.get(path.suffix.lower(), "io")).open
    try:
        with io.BufferedReader(opener(path, "rb"), _BYTES_EXAMINED) as stream:
            yield io.TextIOWrapper(stream, _encoding(stream.peek(), path))
    except UnicodeError:
        raise ValueError(f"{path}: it mixes encodings; save it as UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, csv.Error) as error:
        raise ValueError(f"{path}: it is damaged or truncated ({error})") from None


def _encoding(head: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    if head.startswith(b"##fileformat=VCF"):
        refuse_unread_format(path, ".vcf")
    if len(head) == _BYTES_EXAMINED:
        head = head[: head.rfind(b"\n")]  # not in the middle of a character
    # Tables do not look like prose, so the encodings that fit go in our order and not by score.
    matches = from_bytes(head, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise ValueError(
            f"{path}: it is damaged, or is not text in UTF-8, UTF-16 or Windows-1252, "
            "and its suffix names no other format that bregsparse reads"
        )
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def _sheet_as_text(path: Path, known: set[str]) -> TextIO:
    """The first of the sheets with the most known ids, as tab-separated text."""
    sheets = _visible_sheets(path)
    chosen = max(sheets, key=lambda name: len(known.intersection(chain(*sheets[name]))), default="")
    if others := [name for name in sheets if name != chosen]:
        note(path, f"read the sheet {chosen!r}, and not {preview(others)}")
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(sheets.get(chosen, []))
    text.seek(0)
    return text


def _visible_sheets(path: Path) -> dict[str, list[list[str]]]:
    import python_calamine as calamine

    try:
        with path.open("rb") as handle, calamine.load_workbook(handle) as book:
            sheets = {
                sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            }
    except calamine.CalamineError as error:
        raise ValueError(f"{path}: it cannot be read as a workbook ({error})") from None
    return {
        name: [list(map(_cell_text, row)) for row in rows] for name, rows in sheets.items() if rows
    }


def _cell_text(cell: object) -> str:
    # A workbook keeps the id 12 as 12.0.
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
