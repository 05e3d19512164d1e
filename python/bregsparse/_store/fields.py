"""The vocabulary in which `record` declares the file's contents."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .consistency import require


@dataclass(frozen=True)
class Nullable:
    kind: Any


@dataclass(frozen=True)
class ListOf:
    kind: Any


@dataclass(frozen=True)
class From:
    """A field whose key in the file is not the name of its attribute."""

    attribute: str
    kind: Any


class Record:
    """Keys with their kinds: a type, `Nullable`, `ListOf` or another `Record`."""

    def __init__(self, build: Callable[..., Any], /, **kinds: Any) -> None:
        self._build = build
        self._fields = {
            key: kind if isinstance(kind, From) else From(key, kind) for key, kind in kinds.items()
        }

    def write(self, value: Any) -> dict[str, Any]:
        return {
            key: _write(getattr(value, field.attribute), field.kind)
            for key, field in self._fields.items()
        }

    def read(self, stored: Any, name: str, **others: Any) -> Any:
        """`name` is the record's place in the file, and `others` are attributes held elsewhere."""
        require(isinstance(stored, dict), f"{name} has a wrong type")
        odd = sorted(self._fields.keys() ^ stored.keys())
        require(not odd, f"{name} has missing or unknown parts: {', '.join(odd)}")
        attributes = {
            field.attribute: _read(stored[key], field.kind, f"{name}/{key}")
            for key, field in self._fields.items()
        }
        return self._build(**attributes, **others)


def _write(value: Any, kind: Any) -> Any:
    if isinstance(kind, Nullable):
        return None if value is None else _write(value, kind.kind)
    if isinstance(kind, ListOf):
        return [_write(item, kind.kind) for item in value]
    return kind.write(value) if isinstance(kind, Record) else value


def _read(stored: Any, kind: Any, name: str) -> Any:
    if isinstance(kind, Nullable):
        return None if stored is None else _read(stored, kind.kind, name)
    if isinstance(kind, ListOf) and isinstance(stored, list):
        return [_read(item, kind.kind, name) for item in stored]
    if isinstance(kind, Record):
        return kind.read(stored, name)
    if (type(stored), kind) == (int, float):
        return float(stored)
    require(type(stored) is kind, f"{name} has a wrong type")
    return stored
