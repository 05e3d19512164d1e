"""Runs a method in a subprocess, which times itself once the data are in its memory."""

import re
import select
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import cache, peers
from .problem import Fit, Problem, load_arrays, save_arrays

TIME_LIMIT = 900


class MethodFailed(Exception):
    """The subprocess raised an error, crashed or ran out of time."""


class Worker(AbstractContextManager["Worker"]):
    """A subprocess that is started on first use, and again after a crash."""

    def __init__(self, method: str) -> None:
        self.method = method
        self._process: subprocess.Popen[bytes] | None = None

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._log.close()
            self._process = None

    def load(self, folder: Path) -> None:
        if not self._process:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                peers.command(self.method),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                cwd=peers.HERE.parent,
                bufsize=0,
            )
        self._ask(f"load\t{folder}")

    def run(self, watch_memory: bool = False) -> Fit:
        with tempfile.TemporaryDirectory() as folder:
            growth = self._ask(f"run\t{folder}", watch_memory)
            fit = Fit.from_arrays(load_arrays(Path(folder)))
        assert self._process
        fit.extra_bytes, fit.peak_bytes = growth, _resident_bytes(self._process.pid, "VmHWM")
        return fit

    def _ask(self, request: str, watch_memory: bool = False) -> float:
        """Wait for the reply; return the peak growth of anonymous memory meanwhile."""
        process = self._process
        assert process and process.stdin and process.stdout
        before = peak = _resident_bytes(process.pid) if watch_memory else np.nan
        deadline = time.monotonic() + TIME_LIMIT
        process.stdin.write(f"{request}\n".encode())
        while not select.select([process.stdout], [], [], 0.001 if watch_memory else 1)[0]:
            if watch_memory:
                peak = max(peak, _resident_bytes(process.pid))
            if time.monotonic() > deadline:
                raise self._failure(f"took over {TIME_LIMIT} s")
        if process.stdout.readline() != b"done\n":
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").splitlines()[-6:]
            raise self._failure("\n".join(["stopped", *last_words]))
        return peak - before

    def _failure(self, cause: str) -> MethodFailed:
        self.__exit__()
        return MethodFailed(f"{self.method} {cause}")


def _resident_bytes(pid: int, field: str = "RssAnon") -> float:
    """As Linux reports it: RssAnon leaves out mapped files, and VmHWM is the peak of the whole."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024.0 * int(found[1]) if found else 0.0


@contextmanager
def on_disk(problem: Problem) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        save_arrays(Path(folder), problem.arrays())
        yield Path(folder)


def peer_fits(method: str, problems: Iterable[Problem]) -> list[Fit]:
    """A peer's fits, for studies of accuracy: cached by a hash of the data, and so untimed."""

    def solve(problem: Problem) -> dict[str, Any]:
        with on_disk(problem) as folder:
            worker.load(folder)
            fit = worker.run()
        return {"seconds": np.nan, "coef": fit.coef, "intercept": fit.intercept, **fit.details}

    with Worker(method) as worker:
        return [
            Fit.from_arrays(cache.arrays(f"{method}/{each.fingerprint()}", partial(solve, each)))
            for each in problems
        ]
