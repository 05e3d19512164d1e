"""`run.json`: the settings, inputs and versions that repeat a run."""

import hashlib
import json
import platform
import shlex
from importlib import import_module
from pathlib import Path
from typing import Any

from .options import FIT, GENOTYPE_FORMATS, Request, flag_of

RECORD = "run.json"

_PACKAGES = ("bregsparse", "numpy", "scipy", "pandas")
_NO_EFFECT_ON_RESULTS = ("out", "overwrite", "quiet", "threads", "scheduler")
_PATHS = {
    *("x", "y", "covariates", "sample_ids", "feature_names", *GENOTYPE_FORMATS, "sample"),
    *("keep", "remove", "extract", "exclude", "grm", "phenotypes", "prior_weights"),
}
# Hashing a larger file would take as long as fitting it.
_LARGEST_HASHED = 1 << 28


def new_record(
    request: Request, inputs: list[Path], subcommand: str = "fit", options: list[Any] = FIT
) -> dict[str, Any]:
    """It holds no date or host, so the same run gives the same bytes."""
    settings = {}
    for name in (option.name for option in options if option.name not in _NO_EFFECT_ON_RESULTS):
        value = vars(request)[name]
        if value is not None and value is not False and value != ():
            settings[name] = json.loads(json.dumps(value, default=str))
    versions = {name: import_module(name).__version__ for name in _PACKAGES}
    return {
        "command": _command(subcommand, settings),
        "settings": settings,
        "inputs": [_describe(path) for path in inputs],
        "versions": versions | {"python": platform.python_version()},
    }


def _command(subcommand: str, settings: dict[Any, Any]) -> str:
    words = ["bregsparse", subcommand]
    for name, value in settings.items():
        for each in value if isinstance(value, list) else [value]:
            words += [flag_of(name)] if each is True else [flag_of(name), str(each)]
    return shlex.join([*words, "--out", "FOLDER"])


def _describe(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {"path": str(path)}  # a pipe
    status = path.stat()
    description = {"path": str(path), "bytes": status.st_size}
    if status.st_size > _LARGEST_HASHED:
        return description | {"modified_ns": status.st_mtime_ns}
    with path.open("rb") as handle:
        return description | {"sha256": hashlib.file_digest(handle, "sha256").hexdigest()}


def write_record(record: dict[str, Any], path: Path) -> None:
    path.write_bytes(json.dumps(record, indent=2).encode() + b"\n")


def read_record(folder: Path) -> dict[str, Any] | None:
    """None if the folder has none, or has another program's file of that name."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return record if "bregsparse" in record["versions"] else None
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def difference(earlier: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Why the two runs could give different results. Files may have moved."""
    for name in sorted(earlier["settings"].keys() | now["settings"].keys()):
        old, new = earlier["settings"].get(name), now["settings"].get(name)
        if (old is None) != (new is None) if name in _PATHS else old != new:
            return f"another {flag_of(name)}"
    if len(earlier["inputs"]) != len(now["inputs"]):
        return "other input files"
    for before, after in zip(earlier["inputs"], now["inputs"], strict=True):
        if before | {"path": ""} != after | {"path": ""} or "bytes" not in after:
            return f"other contents than {after['path']} has now"
    if earlier["versions"]["bregsparse"] != now["versions"]["bregsparse"]:
        return f"bregsparse {earlier['versions']['bregsparse']}"
    return None
