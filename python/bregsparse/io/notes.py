"""How a reader tells what it left out or filled in."""

import warnings
from pathlib import Path


class ReadingNote(UserWarning):
    """Part of a file was left out, filled in or taken as missing."""


def note(path: Path, text: str) -> None:
    warnings.warn(f"{path.name}: {text}", ReadingNote, stacklevel=2)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
