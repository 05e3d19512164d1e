"""Outputs that appear whole or not at all, and replace nothing unasked."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

import pandas as pd

from .._store.model_file import FILE_NAME as MODEL
from .record import RECORD, read_record
from .tsv import write_tsv
from .watch import tell_parent

FEATURES, REPORT = "features.tsv", "report.html"
SETS, SCORE = "sets.tsv", "score.tsv"
TRAITS, MODELS = "traits.tsv", "models"
HELD_OUT = "cv.tsv"
_LOCK = ".bregsparse-lock"


def create_text(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", newline="")


def require_free(paths: Iterable[Path], overwrite: bool, inputs: list[Path]) -> None:
    """Called before the work, so that a refusal wastes none."""
    for path in paths:
        if not path.exists():
            continue
        if any(path.samefile(source) for source in inputs):
            raise ValueError(f"{path} is an input of this run; choose another --out")
        if not path.is_file():
            raise ValueError(f"{path} is in the way and is not a file; choose another --out")
        if not overwrite:
            raise ValueError(f"{path} exists; choose another --out, or add --overwrite")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other runs out of the folder, which is made, and removed again if it stays empty."""
    from filelock import FileLock, Timeout

    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(
            f"{folder} is in use by another bregsparse command; wait, or choose another --out"
        ) from None
    for path in [*reversed(made), folder / _LOCK]:
        tell_parent(path)
    try:
        yield
    finally:
        # Removed while it is held, so that no one can hold a lock on a file that is gone.
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


@contextmanager
def scratch(near: Path) -> Iterator[Path]:
    """A hidden folder on the file system of `near`, so that a rename can move files there."""
    home = next(folder for folder in (near, *near.absolute().parents) if folder.is_dir())
    with tempfile.TemporaryDirectory(prefix=".bregsparse-", dir=home) as name:
        yield Path(name)


def publish(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def write_table(table: pd.DataFrame, path: Path | None, overwrite: bool) -> None:
    if path is None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as in a file, whatever the locale
        write_tsv(table, sys.stdout)
        return
    with scratch(path.parent) as folder:
        with create_text(folder / "table") as handle:
            write_tsv(table, handle)
        require_free([path], overwrite, [])
        publish(folder / "table", path.resolve())


def earlier_files(folder: Path) -> list[Path]:
    """What the run recorded in this folder wrote. Nothing else there is ever deleted."""
    record = read_record(folder)
    if record is None:
        return []
    tables = [folder / Path(name).name for name in record.get("tables", [])]
    if str(record.get("command")).startswith(("bregsparse cis", "bregsparse finemap")):
        return [*tables, folder / RECORD]
    if "models" not in record:
        settings = record.get("settings", ())
        optional = [HELD_OUT] * ("cv" in settings) + [REPORT] * ("no_report" not in settings)
        return tables + [folder / name for name in (*optional, MODEL, FEATURES, RECORD)]
    models = [folder / MODELS / Path(name).name for name in record["models"].values()]
    return [folder / TRAITS, folder / FEATURES, folder / REPORT, *tables, *models, folder / RECORD]


def remove_earlier_run(folder: Path) -> None:
    paths = earlier_files(folder)
    for path in paths:
        path.unlink(missing_ok=True)
    if paths:
        remove_unfinished(folder)
    if folder / TRAITS in paths:
        with suppress(OSError):
            (folder / MODELS).rmdir()  # only if it is empty


def unfinished(folder: Path) -> Path:
    """Where a run of many fits keeps its rows until the last is done."""
    return folder / ".bregsparse-unfinished"


def remove_unfinished(folder: Path) -> None:
    shutil.rmtree(unfinished(folder), ignore_errors=True)


@contextmanager
def new_run(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A place to write. If the block succeeds, its files become those of the locked `folder`."""
    with scratch(folder) as staged:
        yield staged
        # The record comes last: a folder that has one is complete.
        names = sorted(os.listdir(staged), key=lambda name: name == RECORD)
        require_free([folder / name for name in names], overwrite, [])
        remove_earlier_run(folder)
        for name in names:
            publish(staged / name, folder / name)
