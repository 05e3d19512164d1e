"""Runs the core, chooses λ for it, and gathers what a fit found."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, TypeVar, cast

import numpy as np

from .. import _core
from .._input.features import Features
from .._input.settings import Settings
from .._model.background import Background, Share
from .._model.posterior import Posterior
from .._model.signals import Signals
from .._model.solution import Solution
from .._model.supports import Supports
from ..families._loss import LossName
from .task import Task

# Below this many entries, waking threads costs more than they save.
_LEAST_THREADED_SIZE = 1 << 20
# A classifier that leaves less than this share of the null loss has nearly separated its classes.
_NEARLY_SEPARATED = 0.15
_CLASS_LOSSES = (LossName.BERNOULLI, LossName.MULTINOMIAL, LossName.CONDITIONAL_LOGISTIC)
_LEAST_SHARE_PROBABILITY = 1e-9
_SHORTFALLS = {
    _core.Shortfall.Coefficients: "coefficients",
    _core.Shortfall.FailedFits: "failed_fits",
    _core.Shortfall.Search: "search",
    _core.Shortfall.Guard: "guard",
    _core.Shortfall.Background: "background",
    _core.Shortfall.Posterior: "posterior",
    _core.Shortfall.WorkingSet: "working_set",
}

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    threads: int
    # Called now and then with the passes over X so far.
    progress: Callable[[float], object] | None = None


@contextmanager
def running(settings: Settings, features: Features, n_tasks: int = 1) -> Iterator[Run]:
    features.persist()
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


def choose_lambda(scores: list[float], anchor: int, is_separated: list[bool]) -> int:
    """The highest score. `anchor`, the λ nearest ½, wins ties; and no separated mode below it
    can win, since its score rises without end as λ falls."""
    eligible = [at for at in range(len(scores)) if at >= anchor or not is_separated[at]]
    best = max(eligible, key=scores.__getitem__)
    return best if scores[best] > scores[anchor] + 1e-8 else anchor


def _copied(kind: type[T], source: object, **others: Any) -> T:
    """A dataclass with the attributes of the core's object of that name."""
    names = (field.name for field in fields(cast(Any, kind)) if field.name not in others)
    return kind(**{name: getattr(source, name) for name in names}, **others)


def _as_solution(task: Task, found: _core.Outcome) -> Solution:
    data, modes = task.observations, _copied(Supports, found.modes)
    is_classifier = task.loss.name in _CLASS_LOSSES and not (data.y % 1).any()
    # Below the second bound no sample is misclassified, as where the covariates alone separate.
    least_loss = max(_NEARLY_SEPARATED * found.null_loss, np.log(2) * data.weights.min())
    is_nearly_separated = found.is_separated or bool(is_classifier and found.loss < least_loss)
    posterior = None
    if found.posterior is not None:
        posterior = _copied(
            Posterior,
            found.posterior,
            supports=_copied(Supports, found.posterior.supports),
            signals=_copied(Signals, found.posterior.signals),
            draw_weights=found.posterior.weights,
            n_samples=float(data.weights.sum()) if task.dispersion is None else None,
            is_skewed=is_nearly_separated and task.start.shape[1] == 1,
        )
    is_possible = found.share_probabilities > _LEAST_SHARE_PROBABILITY
    return _copied(
        Solution,
        found,
        modes=modes,
        by_size=_copied(Supports, found.by_size),
        posterior=posterior,
        background=found.background and _copied(Background, found.background),
        share=Share(found.shares[is_possible], found.share_probabilities[is_possible]),
        outputs=np.eye(modes.coef.shape[1]),
        is_nearly_separated=is_nearly_separated,
        shortfalls=[_SHORTFALLS[shortfall] for shortfall in found.shortfalls],
    )


def solve_tasks(features: Features, tasks: list[Task], run: Run) -> list[Solution | Exception]:
    """The tasks share every pass over X. One that fails by itself gives its exception."""
    outcomes = _core.fit(features.design, tasks, choose_lambda, run)
    solutions: list[Solution | Exception] = []
    for task, outcome in zip(tasks, outcomes, strict=True):
        if isinstance(outcome, _core.Outcome):
            solutions.append(_as_solution(task, outcome))
        elif isinstance(outcome, Exception):
            solutions.append(outcome)
        else:
            raise outcome
    return solutions


def solve_task(features: Features, task: Task, run: Run) -> Solution:
    (solution,) = solve_tasks(features, [task], run)
    if isinstance(solution, Exception):
        raise solution
    return solution
