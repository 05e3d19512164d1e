"""The parameters that every kind of model shares, validated once."""

import os
import sys
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from .._checks import count, flag, number
from .parameters import GLMParameters, Parameters


def _lambdas(lam: Any) -> list[float] | None:
    if isinstance(lam, str):
        if lam != "auto":
            raise ValueError(f'lam must be "auto", a number or a sequence of them, not {lam!r}')
        return None
    values = [number(value, "lam") for value in np.ravel(np.asarray(lam, dtype=object))]
    if not values:
        raise ValueError("lam must not be empty")
    return sorted(set(values))


def _background(choice: Any) -> Literal["auto"] | bool:
    if isinstance(choice, bool | np.bool_):
        return bool(choice)
    if not (isinstance(choice, str) and choice == "auto"):
        raise ValueError(f'background must be "auto", True or False, not {choice!r}')
    return "auto"


def _default_jobs() -> int:
    """All cores; but in a worker of joblib its share, which joblib states as OpenMP's limit."""
    parallel = sys.modules.get("joblib.parallel")
    if parallel is None or not parallel.get_active_backend()[0].nesting_level:
        return -1
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(share), 1) if share.isdecimal() else 1


def thread_count(n_jobs: Any) -> int:
    """As in scikit-learn, −1 means all cores and −2 all but one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if n_jobs is None:
        n_jobs = _default_jobs()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    n_jobs = int(n_jobs)
    return min(n_jobs, 1024) if n_jobs > 0 else max(1, (cores or 1) + 1 + n_jobs)


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return 0 if random_state is None else count(random_state, "random_state", least=0) % 2**64


@dataclass(frozen=True)
class Settings:
    lambdas: list[float] | None
    tau: float
    size_penalty: float
    calibrate: bool
    max_features: int | None
    panel_size: int | None
    screen: int | None
    posterior: bool
    background: Literal["auto"] | bool
    effort: float
    has_intercept: bool
    threads: int
    seed: int
    verbose: bool

    @classmethod
    def of(cls, parameters: Parameters) -> "Settings":
        limit, screen = parameters.max_features, parameters.screen
        size = parameters.n_features_to_select
        glm = parameters if isinstance(parameters, GLMParameters) else None
        return cls(
            lambdas=_lambdas(parameters.lam),
            tau=number(parameters.tau, "tau"),
            size_penalty=number(parameters.size_penalty, "size_penalty", allow_zero=True),
            calibrate=flag(parameters.calibrate, "calibrate"),
            max_features=None if limit is None else count(limit, "max_features", least=0),
            panel_size=None if size is None else count(size, "n_features_to_select"),
            screen=None if screen is None else count(screen, "screen"),
            posterior=flag(parameters.posterior, "posterior") or size is not None,
            background=_background(parameters.background),
            effort=number(parameters.effort, "effort"),
            has_intercept=glm is not None and flag(glm.fit_intercept, "fit_intercept"),
            threads=thread_count(parameters.n_jobs),
            seed=seed_of(parameters.random_state),
            verbose=bool(parameters.verbose),
        )
