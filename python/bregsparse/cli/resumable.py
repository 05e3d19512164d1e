"""What runs of many fits share, so that they can go on after a kill.

The record is written first. Finished fits then leave their rows in a hidden folder. The tables are
assembled last, so a folder with the last of them is complete.
"""

from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd

from .console import Failure, warn
from .options import Request
from .outputs import (
    earlier_files,
    publish,
    remove_earlier_run,
    remove_unfinished,
    require_free,
    unfinished,
)
from .record import RECORD, difference, read_record, write_record
from .tsv import write_tsv

_SOME_FITS_FAILED = 3
_FAILURES_SHOWN = 20


def is_resumed(
    request: Request, record: dict[str, Any], outputs: Iterable[str], inputs: list[Path]
) -> bool:
    """Raises unless the folder is free for these outputs, or holds this very run."""
    folder = request.out
    earlier = None if request.overwrite else read_record(folder)
    if earlier is None:
        targets = [folder / name for name in (RECORD, *outputs)]
        require_free([*targets, *earlier_files(folder)], request.overwrite, inputs)
    elif cause := difference(earlier, record):
        raise ValueError(
            f"{folder} holds a run with {cause}, so it cannot be resumed; "
            "choose another --out, or add --overwrite"
        )
    return earlier is not None


def begin(folder: Path, record: dict[str, Any], outputs: Iterable[str]) -> None:
    remove_earlier_run(folder)
    remove_unfinished(folder)
    for name in outputs:
        (folder / name).unlink(missing_ok=True)
    unfinished(folder).mkdir(parents=True)
    write_record(record, unfinished(folder) / RECORD)
    publish(unfinished(folder) / RECORD, folder / RECORD)


def lines_of(table: pd.DataFrame) -> str:
    """Without the header."""
    text = StringIO()
    write_tsv(table, text, header=False)
    return text.getvalue()


def read_outcomes(path: Path) -> pd.DataFrame:
    """The table with a row for each fit, as text. Warns of the first that failed."""
    table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    failed = table[table["status"] == "failed"].head(_FAILURES_SHOWN)
    for name, message in zip(failed.iloc[:, 0], failed["message"], strict=True):
        warn(f"{name} was not fitted: {message}")
    return table


def require_none_failed(table: pd.DataFrame, path: Path) -> None:
    if n_failed := (table["status"] == "failed").sum():
        unit = table.columns[0]
        cause = f"{n_failed} of {len(table)} {unit}s were not fitted; {path} has the causes"
        raise Failure(cause, _SOME_FITS_FAILED)
