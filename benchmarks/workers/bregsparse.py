"""Our own calls, served like the peers' so that time and memory are measured alike."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import bregsparse

from .. import models
from ..problem import Problem
from .common import Call, Result, features


def default(problem: Problem, **options: Any) -> Call:
    """For genotypes the clock starts before the files are opened."""
    X, model = features(problem), models.estimator(problem, **options)
    arguments = problem.per_sample()

    def call() -> Result:
        model.fit(models.opened(X), **arguments)
        return {"coef": model.coef_.T, "passes": model.n_passes_}

    return call


mode = partial(default, posterior=False)
two_threads = partial(default, n_jobs=2)
background = partial(default, background=True)
no_background = partial(default, background=False)


def opened(problem: Problem, **options: Any) -> Call:
    """Genotypes whose files were opened off the clock."""
    return default(replace(problem, X=models.opened(problem.X)), **options)


opened_two_threads = partial(opened, n_jobs=2)


def predict(problem: Problem) -> Call:
    model = models.fit(problem)
    return lambda: {"prediction": model.predict(problem.X)}


def screen(problem: Problem) -> Call:
    return lambda: {"top": bregsparse.sis(problem.X, problem.y, len(problem.y))}


def one_pass(problem: Problem) -> Call:
    """The unit of time: NumPy's X.T @ r, or for genotypes our own pass over the file."""
    residual = np.random.default_rng(0).normal(size=len(problem.y))
    if isinstance(problem.X, str):
        design = models.opened(problem.X).design()
        return lambda: {"products": design.products(np.asfortranarray(residual[:, None]))}
    residual = residual.astype(problem.X.dtype)
    return lambda: {"products": problem.X.T @ residual}


def pass_on_two_threads(problem: Problem) -> Call:
    """How much a second thread can gain where memory is the limit."""
    threadpool_limits(2)
    return one_pass(problem)
