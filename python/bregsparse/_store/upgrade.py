"""Brings the header of an older file, with its arrays in place, up to the current version."""

from collections.abc import Callable
from typing import Any

Header = dict[str, Any]

# The first step turns version 1 into 2, in place, and so on. A released step never changes.
_STEPS: list[Callable[[Header], None]] = []
VERSION = len(_STEPS) + 1


def upgrade(header: Header) -> None:
    for step in _STEPS[header["version"] - 1 :]:
        step(header)
