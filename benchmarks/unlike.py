"""Designs whose samples are not exchangeable, with k strong signals."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.utils.class_weight import compute_sample_weight

from . import real, synthetic
from .problem import Problem

N, P = 200, 1000
EFFECTS = {"gaussian": 1.0, "binomial": 2.5, "cox": 1.5, "proportion": 1.0}


def _independent(k: int, rng: Generator, n: int = N, family: str = "gaussian") -> Problem:
    return synthetic.dense(family, n, P, k, EFFECTS[family], rng, rho=0)


def _with_noise(X: np.ndarray, noise: np.ndarray, k: int, rng: Generator) -> Problem:
    coef = synthetic.signals(X.shape[1], k, EFFECTS["gaussian"], rng)
    return Problem(X, X @ coef + noise, coef=coef)


def wild_row(k: int, rng: Generator) -> Problem:
    X, noise = rng.normal(size=(N, P)), rng.normal(size=N)
    X[0], noise[0] = 5 * X[0], 10
    return _with_noise(X, noise, k, rng)


def spread_rows(k: int, rng: Generator) -> Problem:
    spread = np.where(np.arange(N) < N // 10, 3, 1)
    return _with_noise(rng.normal(0, spread[:, None], (N, P)), rng.normal(0, spread), k, rng)


def noisy_group(k: int, rng: Generator) -> Problem:
    group = (np.arange(N) < N // 10).astype(int)
    frequencies = np.array([np.geomspace(0.02, 0.5, P), rng.uniform(0.05, 0.95, P)])
    X = rng.binomial(2, frequencies[group])
    problem = _with_noise(synthetic.standardise(X), rng.normal(group, 1 + 2 * group), k, rng)
    return replace(problem, covariates=group[:, None])


def hidden_batch(k: int, rng: Generator) -> Problem:
    batch = np.arange(N) % 2
    X = rng.normal(np.outer(batch, rng.normal(size=P)))
    return _with_noise(X, rng.normal(2 * batch), k, rng)


def replicates(family: str, k: int, rng: Generator) -> Problem:
    """Each subject is measured twice. Only the regressor is not told so."""
    subjects = np.arange(N) // 2
    problem = _independent(k, rng, N // 2, family).rows(subjects)
    problem.X = rng.normal(problem.X, 0.2)
    if family == "gaussian":
        return replace(problem, y=rng.normal(problem.y, 0.2))
    return replace(problem, clusters=subjects)


def twice(k: int, rng: Generator) -> Problem:
    return _independent(k, rng, N // 2).rows(np.arange(N) // 2)


def bootstrap(k: int, rng: Generator) -> Problem:
    return _independent(k, rng).rows(rng.integers(N, size=N))


def log_normal_weights(k: int, rng: Generator) -> Problem:
    weights = rng.lognormal(0, 1.5, N)
    return replace(_independent(k, rng), sample_weight=weights / weights.mean())


def balanced_weights(k: int, rng: Generator) -> Problem:
    """With 15% cases."""
    problem = _independent(k, rng, family="binomial")
    liability = rng.logistic(problem.X @ problem.coef)
    y = 1.0 * (liability > np.quantile(liability, 0.85))
    return replace(problem, y=y, sample_weight=compute_sample_weight("balanced", y))


def matched(count: int, size: int, as_strata: bool, k: int, rng: Generator) -> Problem:
    """Sets of prostate samples with one case each. Independent columns carry the signals."""
    X = synthetic.standardise(rng.permutation(real.features("prostate"))[: count * size])
    coef = synthetic.signals(X.shape[1], k, 3, rng)
    X[:, coef != 0] = rng.normal(size=(len(X), k))
    liability = rng.gumbel(X @ coef).reshape(count, size)
    y = (liability == liability.max(axis=1, keepdims=True)).ravel()
    problem, labels = Problem(X, y.astype(float), "binomial", coef), np.arange(len(X)) // size
    if as_strata:
        return replace(problem, strata=labels)
    return replace(problem, covariates=pd.DataFrame({"set": pd.Categorical(labels)}))


def proportions(k: int, rng: Generator) -> Problem:
    """Forty distinct rows, with their trials as weights."""
    return _independent(k, rng, 40, "proportion")


def tallies(k: int, rng: Generator) -> Problem:
    """The same, as a row of failures and a row of successes, with their counts as weights."""
    problem = proportions(k, rng)
    counts = np.round(synthetic.TRIALS * np.column_stack([1 - problem.y, problem.y])).ravel()
    X, y = problem.X.repeat(2, axis=0), np.arange(len(counts)) % 2.0
    return Problem(X, y, "binomial", problem.coef, sample_weight=counts)


def factorial(k: int, rng: Generator) -> Problem:
    """Sixteen conditions of ten factors, each run twelve times with noise of its own."""
    X = rng.normal(size=(16, 10)).repeat(12, axis=0)
    return _with_noise(X, rng.normal(size=len(X)), k, rng)
