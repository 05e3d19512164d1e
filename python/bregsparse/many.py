"""Many responses against one X."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ._checks import frequency_weights, require_rows
from ._engine import running
from ._estimator import BregmanEstimator
from ._features import Features, as_features, is_instance
from ._job import Job
from ._settings import Settings
from ._solve import solve

Estimator = TypeVar("Estimator", bound=BregmanEstimator)

# The working sets and column moments of one batch of traits should fit in this many bytes.
_BATCH_BYTES = 1 << 31
MAX_BATCH = 48


def _traits(Y: Any) -> list[Any]:
    if is_instance(Y, "pandas", "DataFrame"):
        return [column for _, column in Y.items()]
    if is_instance(Y, "polars", "DataFrame"):
        return [column.to_numpy() for column in Y]
    Y = np.asanyarray(Y)
    if Y.ndim < 2:
        raise ValueError(f"Y must have a column for each trait, but its shape is {Y.shape}")
    return list(np.moveaxis(Y, 1, 0))


def _without_missing(y: Any, weights: np.ndarray) -> tuple[Any, np.ndarray | None]:
    """Missing samples get weight zero and another sample's value. None if none is missing."""
    import pandas as pd

    values = np.asarray(y)
    parts = [y[name] for name in values.dtype.names] if values.dtype.names else [y]
    gaps = [pd.isna(np.asarray(part)) | np.ma.getmask(part) for part in parts]
    is_missing = np.column_stack(gaps).any(axis=1)
    if not is_missing.any():
        return values, None
    if not weights[~is_missing].any():
        raise ValueError("the trait is missing for every sample")
    donors = np.where(is_missing, is_missing.argmin(), np.arange(len(values)))
    return values[donors], np.where(is_missing, 0.0, weights)


def fit_each(
    estimators: list[Estimator],
    X: Any,
    traits: list[Any],
    sample_weight: Any = None,
    *,
    offset: Any = None,
    covariates: Any = None,
) -> Iterator[Estimator | Exception]:
    """Fits each estimator to its trait, a batch at a time, and yields it or its trait's error.

    The estimators may differ in kind and family, but share the first one's `n_jobs`, `posterior`
    and `random_state`.
    """
    features = as_features(X)
    n, p = features.shape
    weights = frequency_weights(sample_weight, n)

    def job_of(estimator: Estimator, y: Any) -> Job:
        require_rows(y, n, "Y")
        y, own_weights = _without_missing(y, weights)
        given = sample_weight if own_weights is None else own_weights
        return estimator._job(features, y, given, offset=offset, covariates=covariates)

    features.require_same_order(
        Y=traits[0] if traits else None,
        sample_weight=sample_weight,
        offset=offset,
        covariates=covariates,
    )
    size = int(np.clip(_BATCH_BYTES // (8 * n * min(p, 400) + 24 * p), 1, MAX_BATCH))
    for first in range(0, len(traits), size):
        batch = range(first, min(first + size, len(traits)))
        outcomes: dict[int, Estimator | Exception] = {}
        jobs: dict[int, Job] = {}
        for index in batch:
            try:
                jobs[index] = job_of(estimators[index], traits[index])
            except ValueError as error:
                outcomes[index] = error
        outcomes |= _fit_batch(estimators, features, jobs)
        yield from (outcomes[index] for index in batch)


def _fit_batch(
    estimators: list[Estimator], features: Features, jobs: dict[int, Job]
) -> dict[int, Estimator | Exception]:
    if not jobs:
        return {}
    settings = replace(next(iter(jobs.values())).settings, verbose=False)
    with running(settings, features, len(jobs)) as run:
        solutions = solve(features, list(jobs.values()), run)
    return {
        index: solution
        if isinstance(solution, Exception)
        else estimators[index]._adopt(features, job, solution, None)
        for (index, job), solution in zip(jobs.items(), solutions, strict=True)
    }


def fit_many(
    estimator: Estimator,
    X: Any,
    Y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    covariates: Any = None,
) -> list[Estimator | None]:
    """One fitted copy of `estimator` for each column of Y, sharing the passes over X.

    Each model is the one that a separate fit gives. A sample whose trait is NaN is left out for
    that trait alone. A trait that cannot be fitted gives None, and a warning with the cause; a
    cause that stops them all is raised. For `BregmanCox`, Y has shape (n, traits, 2).
    """
    from sklearn.base import clone
    from tqdm.auto import tqdm

    settings, features, traits = Settings.of(estimator), as_features(X), _traits(Y)
    require_rows(Y, features.shape[0], "Y")
    names = list(getattr(Y, "columns", range(len(traits))))
    template = clone(estimator)
    estimators = [copy.copy(template) for _ in traits]
    outcomes = fit_each(
        estimators, features, traits, sample_weight, offset=offset, covariates=covariates
    )
    results = list(tqdm(outcomes, total=len(names), unit="trait", disable=not settings.verbose))
    errors = [result for result in results if isinstance(result, Exception)]
    if len(errors) == len(results) > 1 and len(set(map(str, errors))) == 1:
        raise errors[0]
    for name, result in zip(names, results, strict=True):
        if isinstance(result, Exception):
            warnings.warn(f"trait {name!r} was not fitted: {result}", stacklevel=2)
    return [None if isinstance(result, Exception) else result for result in results]
