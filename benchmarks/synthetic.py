"""Simulated problems."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.special import expit

from bregsparse.datasets import _autoregressive_features as ar1_features
from bregsparse.datasets import simulate

from . import bed
from .problem import Problem

TALK_FAMILY = {"M1": "gaussian", "M2": "binomial", "M3": "poisson"}
LINEX_C = 0.5
SAMPLE_CORRELATION = 0.7
TRIALS = 10


def negative_binomial(mean: np.ndarray, theta: float, rng: Generator) -> np.ndarray:
    return rng.negative_binomial(theta, theta / (theta + mean))


def _survival(eta: np.ndarray, rng: Generator) -> np.ndarray:
    death, censoring = rng.exponential(np.exp(-eta)), rng.exponential(4, len(eta))
    return np.column_stack([np.minimum(death, censoring), death <= censoring])


def _tweedie(eta: np.ndarray, rng: Generator) -> np.ndarray:
    """A Poisson sum of exponentials, with mean μ and variance μ^1.5."""
    root = np.exp((1 + eta) / 2)
    return rng.gamma(rng.poisson(2 * root), root / 2)


RESPONSES: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = {
    "gaussian": lambda eta, rng: rng.normal(eta),
    "binomial": lambda eta, rng: rng.binomial(1, expit(eta)),
    "poisson": lambda eta, rng: rng.poisson(np.exp(eta)),
    "gamma": lambda eta, rng: rng.gamma(3, np.exp(eta) / 3),
    "exponential": lambda eta, rng: rng.exponential(np.exp(eta)),
    "negative-binomial": lambda eta, rng: negative_binomial(np.exp(1 + eta), 2, rng),
    "tweedie": _tweedie,
    "quasi": lambda eta, rng: 2 * rng.poisson(np.exp(1 + eta) / 2),
    "custom": lambda eta, rng: rng.poisson(np.exp(eta)),
    "linex": lambda eta, rng: rng.normal(eta, np.exp(-LINEX_C * eta / 2)),
    "mahalanobis": lambda eta, rng: eta + ar1_features(1, len(eta), SAMPLE_CORRELATION, rng)[0],
    "proportion": lambda eta, rng: rng.binomial(TRIALS, expit(eta)) / TRIALS,
    "mgaussian": lambda eta, rng: rng.normal(eta + rng.normal(size=(len(eta), 1))),
    "multinomial": lambda eta, rng: np.argmax(rng.gumbel(eta), axis=1),
    "cox": _survival,
}


def talk(design: str, p: int, rng: Generator, intercept: bool = False) -> Problem:
    X, y, coef = simulate(design, n=100, p=p, random_state=rng)
    return Problem(X, y, TALK_FAMILY[design], coef, intercept, _size_range(len(coef[coef != 0])))


def _size_range(k: int) -> int:
    return 2 * k + 10


def signals(p: int, k: int, effect: Any, rng: Generator, family: str = "gaussian") -> np.ndarray:
    """Coefficients of ±effect for k features chosen at random."""
    if family == "multinomial":  # each signal raises one of three classes and lowers another
        values = rng.permuted(np.tile([1.0, 0, -1], (k, 1)), axis=1)
    else:
        values = rng.choice([-1.0, 1], (k, 5) if family == "mgaussian" else k)
    coef = np.zeros((p, *values.shape[1:]))
    coef[rng.choice(p, k, replace=False)] = effect * values
    return coef


def with_response(
    X: Any, eta: np.ndarray, coef: np.ndarray, family: str, rng: Generator
) -> Problem:
    problem = Problem(X, RESPONSES[family](eta, rng).astype(float), family, coef)
    problem.max_size = _size_range(len(problem.support))
    problem.sample_weight = np.full(len(eta), TRIALS) if family == "proportion" else None
    return problem


def dense(
    family: str, n: int, p: int, k: int, effect: float, rng: Generator, rho: float = 0.5
) -> Problem:
    X = ar1_features(n, p, rho, rng)
    coef = signals(p, k, effect, rng, family)
    return with_response(X, X @ coef, coef, family, rng)


def on_factors(n: int, p: int, n_factors: int, k: int, effect: float, rng: Generator) -> Problem:
    """Like expression data: hidden factors give every column a third of its variance."""
    shared = rng.normal(size=(p, n_factors)) @ rng.normal(size=(n_factors, n))
    X = (shared / np.sqrt(2 * n_factors) + rng.normal(size=(p, n))).T
    coef = signals(p, k, effect, rng)
    return with_response(X, X @ coef, coef, "gaussian", rng)


def sparse_counts(n: int, p: int, density: float, k: int, effect: float, rng: Generator) -> Problem:
    filled = round(n * density)
    rows = [np.sort(rng.choice(n, filled, replace=False)).astype(np.int32) for _ in range(p)]
    values = rng.integers(1, 4, p * filled).astype(float)
    X = sparse.csc_matrix((values, np.concatenate(rows), filled * np.arange(p + 1)), (n, p))
    coef = signals(p, k, effect, rng)
    return with_response(X, X @ coef, coef, "gaussian", rng)


def trait_on_genotypes(
    prefix: Path, p: int, family: str, k: int, effect: float, rng: Generator, covariates: int = 0
) -> Problem:
    """The effects are per standard deviation of a variant."""
    coef = signals(p, k, effect, rng)
    support = np.flatnonzero(coef)
    causal = standardise(bed.dosages(prefix, support))
    Z = rng.normal(size=(len(causal), covariates))
    eta = causal @ coef[support] + 0.2 * Z.sum(axis=1)
    problem = with_response(str(prefix), eta, coef, family, rng)
    problem.covariates = Z if covariates else None
    return problem


def standardise(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0)) / X.std(axis=0)
