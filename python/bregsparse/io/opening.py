"""From a file's bytes to lines of text, whether it is plain, compressed or a workbook."""

import csv
import gzip
import io
import lzma
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TextIO

from .formats import COMPRESSIONS, format_suffix, refuse_unread_format
from .names import preview
from .notes import note

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# The encoding is that of a file's first bytes, so that a large file is never held whole.
_BYTES_EXAMINED = 1 << 24


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Errors in reading it name the file."""
    if format_suffix(path) in _WORKBOOKS:
        yield _sheet_as_text(path)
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


def _sheet_as_text(path: Path) -> TextIO:
    """The first visible sheet, with tabs between its cells."""
    import python_calamine as calamine

    try:
        with (
            path.open("rb") as handle,
            calamine.load_workbook(handle) as book,
        ):
            visible = calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            rows = book.get_sheet_by_name(names[0], load_merged_cells=False).to_python()
    except (calamine.CalamineError, IndexError) as error:
        raise ValueError(f"{path}: it cannot be read as a workbook ({error})") from None
    if len(names) > 1:
        note(path, f"read the sheet {names[0]!r}, and not {preview(names[1:])}")
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_cell_text, row) for row in rows)
    text.seek(0)
    return text


def _cell_text(cell: object) -> str:
    # A workbook keeps the id 12 as 12.0.
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
