"""Inputs that change during a run: nothing is published from them, and the message names them.

Reading a memory map past the end of a file that was shortened kills the process with SIGBUS,
which Python cannot catch. So a run that maps files works in a child process, and its parent
explains such a death.
"""

import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NoReturn

import click

from .._stamps import stamp
from .console import Failure

# Where a child tells its parent what to check and to clear away.
_journal: IO[bytes] | None = None


class Watch:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._stamps = {path: stamp(path) for path in paths if path.is_file()}  # not pipes

    def require_unchanged(self) -> None:
        for path, before in self._stamps.items():
            if stamp(path) != before:
                raise Failure(f"{path} changed during the run; nothing was written from it since")


@contextmanager
def watching(paths: Iterable[Path]) -> Iterator[Watch]:
    """Entered before the files are read. A change is the likely cause of any error inside."""
    watch = Watch(paths)
    tell_parent(watch)
    try:
        yield watch
    except (ValueError, OSError):
        watch.require_unchanged()
        raise


def tell_parent(entry: Watch | Path) -> None:
    """A path is that of a lock or a folder that should not outlive the run if it is empty."""
    if _journal is not None:
        pickle.dump(entry, _journal)
        _journal.flush()


def supervise() -> None:
    """Returns in a new child, where the system can fork. Call it before any thread starts."""
    global _journal
    if not hasattr(os, "fork"):
        return  # Windows does not let a mapped file be shortened
    journal = tempfile.TemporaryFile()  # noqa: SIM115, open until the process ends
    lifeline, parent_end = os.pipe()
    if child := os.fork():
        _wait_for(child, journal)
    _journal = journal
    os.close(parent_end)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _interrupt_once)
    threading.Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()


def _interrupt_once(*_: Any) -> NoReturn:
    # Ctrl-C comes from the terminal and again from the parent, and must not break the clearing up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGKILL)


def _wait_for(child: int, journal: IO[bytes]) -> NoReturn:
    for forwarded in signal.SIGINT, signal.SIGTERM:
        signal.signal(forwarded, lambda number, _: os.kill(child, number))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == -signal.SIGBUS:
        _explain(journal)
    if code < 0:
        click.echo(f"Error: the run was ended by {signal.Signals(-code).name}", err=True)
    sys.exit(code if code >= 0 else 128 - code)


def _explain(journal: IO[bytes]) -> None:
    journal.seek(0)
    entries = []
    with suppress(EOFError):
        while True:
            entries.append(pickle.load(journal))
    for path in (entry for entry in reversed(entries) if isinstance(entry, Path)):
        with suppress(OSError):
            path.rmdir() if path.is_dir() else path.unlink()
    for watch in (entry for entry in entries if isinstance(entry, Watch)):
        watch.require_unchanged()
