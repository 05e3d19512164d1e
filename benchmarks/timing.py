"""Timings, each in a fresh process on one thread, and the tables made of them."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import click
import numpy as np

from .problem import Fit, Problem
from .report import Row, mean, text
from .runner import MethodFailed, Worker, on_disk

T = TypeVar("T")
_MOST_SHARED_BYTES = 2e8

DEFAULT, MODE, PASS = "bregsparse.default", "bregsparse.mode", "bregsparse.one_pass"
TWO_THREADS, NO_BACKGROUND = "bregsparse.two_threads", "bregsparse.no_background"
NOTE = (
    "One thread unless stated. A time is the best of up to 5 runs (fewer past 3 s), averaged over "
    "the data sets. Memory is the peak growth of resident memory besides mapped files."
)


@dataclass(frozen=True)
class Timing:
    """NaN stands for what was not measured."""

    seconds: float = np.nan
    cpu_seconds: float = np.nan
    extra_bytes: float = np.nan
    peak_bytes: float = np.nan
    false: float = np.nan
    missed: float = np.nan
    passes: float = np.nan

    @property
    def wrong(self) -> float:
        return self.false + self.missed


class Timings(dict[str, Timing]):
    """By method. One that failed or was left out has no figures."""

    def __missing__(self, method: str) -> Timing:
        return Timing()

    def peers(self) -> list[Timing]:
        ran = [(name, t) for name, t in self.items() if not np.isnan(t.seconds)]
        return [timing for name, timing in ran if not name.startswith("bregsparse.")]

    def speedup(self, method: str, over: str | None = None) -> float:
        """How many times as fast as the given method, or as the fastest peer."""
        fastest = min((peer.seconds for peer in self.peers()), default=np.nan)
        return (self[over].seconds if over else fastest) / self[method].seconds

    def rows(self, case: str) -> list[Row]:
        return [
            {
                "case": case,
                "method": method,
                "ms": "failed" if np.isnan(t.seconds) else 1000 * t.seconds,
                "time in passes": t.seconds / self[PASS].seconds,
                "passes made": t.passes,
                "extra MB": round(t.extra_bytes / 1e6, 1),
                "false / missed": f"{text(t.false)} / {text(t.missed)}",
            }
            for method, t in self.items()
        ]


def timed(call: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(seconds_of_a_run: Callable[[], float], *earlier: float) -> float:
    times = list(earlier)
    while len(times) < 5 and sum(times) < 3:
        times.append(seconds_of_a_run())
    return min(times)


def measure(methods: Sequence[str], problems: Sequence[Problem]) -> Timings:
    """The machine's speed drifts, so where memory allows, the methods take turns on each set."""
    is_small = getattr(problems[0].X, "nbytes", np.inf) < _MOST_SHARED_BYTES
    timings = Timings()
    with ExitStack() as stack:
        folders = [stack.enter_context(on_disk(problem)) for problem in problems]
        for group in [methods] if is_small else [[method] for method in methods]:
            fits = _in_turns(group, problems[0], folders)
            for method in group:
                timings[method] = _averaged(fits[method], problems) if method in fits else Timing()
    return timings


def _in_turns(methods: Sequence[str], first: Problem, folders: list[Path]) -> dict[str, list[Fit]]:
    """Each method's fits, with their best times. One that fails is left out."""
    fits: dict[str, list[Fit]] = {method: [] for method in methods}
    with ExitStack() as stack:
        workers = {method: stack.enter_context(Worker(method)) for method in methods}
        for folder in [None, *folders]:
            for method in list(fits):
                try:
                    if folder is None:
                        _warm_up(workers[method], first)
                    else:
                        fits[method].append(_best_fit(workers[method], folder))
                except MethodFailed as failure:
                    click.echo(failure, err=True)
                    del fits[method]
    return fits


def _best_fit(worker: Worker, folder: Path) -> Fit:
    worker.load(folder)
    fits = [worker.run(watch_memory=True)]

    def run_again() -> float:
        fits.append(worker.run())
        return fits[-1].seconds

    seconds = best_time(run_again, fits[0].seconds)
    return replace(fits[0], seconds=seconds, cpu_seconds=min(fit.cpu_seconds for fit in fits))


def _warm_up(worker: Worker, problem: Problem) -> None:
    """Imports and just-in-time compilation happen on a corner of the data, off the clock."""
    if isinstance(problem.X, str):
        return
    corner = replace(problem, X=problem.X[:, :100], max_size=5).rows(np.s_[:300])
    if isinstance(corner.X, np.ndarray):
        corner.X = corner.X.copy(order="K")
    with on_disk(corner) as folder:
        worker.load(folder)
        worker.run()


def _averaged(fits: list[Fit], problems: Sequence[Problem]) -> Timing:
    wrong = [
        problem.wrong(fit.selected)
        for fit, problem in zip(fits, problems, strict=True)
        if fit.coef is not None and problem.coef is not None
    ]
    return Timing(
        seconds=mean(fit.seconds for fit in fits),
        cpu_seconds=mean(fit.cpu_seconds for fit in fits),
        extra_bytes=max(fit.extra_bytes for fit in fits),
        peak_bytes=max(fit.peak_bytes for fit in fits),
        false=mean(false for false, _ in wrong),
        missed=mean(missed for _, missed in wrong),
        passes=mean(float(fit.details.get("passes", np.nan)) for fit in fits),
    )
