"""Runs the core's search, chooses λ, and gathers what a fit found."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._input.features import Features
from .._input.settings import Settings
from .._model.posterior import Posterior
from .._model.solution import Solution
from .._model.supports import Supports
from .task import Task

# Below this many entries, waking threads costs more than they save.
_LEAST_THREADED_SIZE = 1 << 20
# A classifier that leaves less than this share of the null loss has nearly separated its classes.
_NEARLY_SEPARATED = 0.15


@dataclass(frozen=True)
class Run:
    threads: int
    # Called now and then with the passes over X so far.
    progress: Callable[[float], object] | None = None


@contextmanager
def running(settings: Settings, features: Features, n_tasks: int = 1) -> Iterator[Run]:
    n, p = features.shape
    threads = settings.threads if n * p * n_tasks >= _LEAST_THREADED_SIZE else 1
    if not settings.verbose:
        yield Run(threads)
        return
    from tqdm.auto import tqdm

    layout = "bregsparse: {n:.1f} of about {total:.0f} passes over X |{bar}| {elapsed}"
    with tqdm(total=3, bar_format=layout) as bar:

        def advance(passes: float) -> None:
            bar.total = max(bar.total, np.ceil(passes - 1e-3))
            bar.n = min(max(bar.n, passes), bar.total)
            bar.refresh()

        yield Run(threads, advance)
        bar.n = bar.total


@dataclass(frozen=True)
class Searched:
    """A solution without its posterior, which can still be explored."""

    task: Task
    path: _core.Path
    solution: Solution


def choose_lambda(scores: np.ndarray, anchor: int, is_separated: np.ndarray) -> int:
    """The highest score. `anchor`, the λ nearest ½, wins ties; and no separated mode below it
    can win, since its score rises without end as λ falls."""
    eligible = scores.copy()
    eligible[:anchor][is_separated[:anchor]] = -np.inf
    best = int(eligible.argmax())
    return best if eligible[best] > scores[anchor] + 1e-8 else anchor


def _read(task: Task, path: _core.Path) -> Searched:
    found: dict[str, Any] = path.describe()
    modes = Supports(**found["modes"])
    chosen = choose_lambda(modes.score, found["anchor"], found["is_separated"])
    is_separated, loss = bool(found["is_separated"][chosen]), float(found["losses"][chosen])
    y = task.observations.y
    is_classifier = (
        task.loss.name in ("bernoulli", "multinomial", "conditional_logistic") and not (y % 1).any()
    )
    solution = Solution(
        lambdas=found["lambdas"],
        modes=modes,
        chosen=chosen,
        by_size=Supports(**found["by_size"]),
        posterior=None,
        outputs=np.eye(modes.coef.shape[1]),
        converged=bool(found["converged"][chosen]),
        is_separated=is_separated,
        loss=loss,
        null_loss=found["null_loss"],
        is_nearly_separated=is_separated
        or (is_classifier and loss < _NEARLY_SEPARATED * found["null_loss"]),
        n_candidates=found["n_candidates"],
        max_size=found["max_size"],
        guard_penalty=found["bar"],
        n_passes=found["n_passes"],
    )
    return Searched(task, path, solution)


def search_many(features: Features, tasks: list[Task], run: Run) -> list[Searched | BaseException]:
    """The tasks share every pass over X. One that fails gives its exception."""
    paths = _core.search(features.design, tasks, run)
    return [
        path if isinstance(path, BaseException) else _read(task, path)
        for task, path in zip(tasks, paths, strict=True)
    ]


def search(features: Features, task: Task, run: Run) -> Searched:
    (searched,) = search_many(features, [task], run)
    if isinstance(searched, BaseException):
        raise searched
    return searched


def conclude(searches: list[Searched], settings: Settings, run: Run) -> list[Solution]:
    """Adds the posterior at the chosen λ, if it is wanted."""
    if not settings.posterior:
        return [searched.solution for searched in searches]
    choices = [(searched.path, searched.solution.chosen) for searched in searches]
    explored = _core.explore(choices, settings.seed, run)
    solutions = []
    for searched, found in zip(searches, explored, strict=True):
        task = searched.task
        found["supports"] = Supports(**found["supports"])
        n_samples = float(task.observations.weights.sum()) if task.dispersion is None else None
        is_skewed = searched.solution.is_nearly_separated and task.start.shape[1] == 1
        posterior = Posterior(**found, n_samples=n_samples, is_skewed=is_skewed)
        solutions.append(replace(searched.solution, posterior=posterior))
    return solutions
