"""Our estimator for each kind of problem, on one thread."""

from typing import Any

import numpy as np
from scipy import linalg

import bregsparse

from .problem import Problem
from .synthetic import LINEX_C, SAMPLE_CORRELATION

# The model whose score `score_support` and the reference sampler compute.
PLAIN = {"background": False, "calibrate": False}


def _regressor_options(family: str, n: int) -> dict[str, Any]:
    from bregsparse import families

    match family:
        case "gaussian" | "mgaussian":
            return {}
        case "poisson" | "gamma":
            return {"family": family}
        case "exponential":
            return {"family": families.Exponential()}
        case "negative-binomial":
            return {"family": families.NegativeBinomial()}
        case "tweedie":
            return {"family": families.Tweedie(1.5)}
        case "quasi":
            return {"family": families.Quasi(lambda mu: mu), "link": "log"}
        case "custom":
            poisson = families.Custom(_z_log_z, lambda z: np.log(z) + 1, np.reciprocal)
            return {"family": poisson, "link": "log"}
        case "linex":
            return {"family": families.Linex(LINEX_C), "link": "identity"}
        case "mahalanobis":
            covariance = linalg.toeplitz(SAMPLE_CORRELATION ** np.arange(n))
            return {"family": families.Mahalanobis(linalg.inv(covariance))}
        case "proportion":
            return {"family": families.Bernoulli()}
    raise ValueError(f"no estimator for the family {family!r}")


def _z_log_z(z: np.ndarray) -> np.ndarray:
    return z * np.log(np.where(z > 0, z, 1))


def estimator(problem: Problem, **options: Any) -> Any:
    options = {"n_jobs": 1} | options
    if problem.family == "cox":
        return bregsparse.BregmanCox(**options)
    options["fit_intercept"] = problem.intercept
    if problem.family in ("binomial", "multinomial"):
        return bregsparse.BregmanClassifier(**options)
    options |= _regressor_options(problem.family, len(problem.y))
    return bregsparse.BregmanRegressor(**options)


def opened(X: Any) -> Any:
    """Genotypes, if X is the prefix of their files."""
    if not isinstance(X, str):
        return X
    from bregsparse.io import read_plink

    return read_plink(X)


def fit(problem: Problem, **options: Any) -> Any:
    return estimator(problem, **options).fit(opened(problem.X), **problem.per_sample())


def interval_hits(model: Any, problem: Problem) -> np.ndarray:
    """Whether the 95% interval of each selected feature holds its true coefficient."""
    assert problem.coef is not None
    p, selected = len(problem.coef), model.selected_
    intervals = model.credible_intervals().reshape(-1, p, 2)[:, selected]
    return within(problem.coef.reshape(p, -1)[selected].T, intervals).ravel()


def within(values: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    return (intervals[..., 0] <= values) & (values <= intervals[..., 1])
