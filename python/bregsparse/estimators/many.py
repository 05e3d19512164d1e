"""An estimator for each of many traits."""

import copy
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone
from tqdm.auto import tqdm

from .._checks import require_rows
from .._extras import is_instance
from .._fit.batches import fit_each
from .._input.features import as_features
from .._input.parameters import snapshot
from .._input.settings import Settings
from .._warn import warn
from .base import BregmanEstimator

Estimator = TypeVar("Estimator", bound=BregmanEstimator)


def _traits(Y: Any) -> list[Any]:
    if is_instance(Y, "pandas", "DataFrame"):
        return [column for _, column in Y.items()]
    if is_instance(Y, "polars", "DataFrame"):
        return [column.to_numpy() for column in Y]
    Y = np.asanyarray(Y)
    if Y.ndim < 2:
        raise ValueError(f"Y must have a column for each trait, but its shape is {Y.shape}")
    return list(np.moveaxis(Y, 1, 0))


def fit_many(
    estimator: Estimator,
    X: Any,
    Y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    covariates: Any = None,
    strata: Any = None,
    clusters: Any = None,
    kinship: Any = None,
) -> list[Estimator | None]:
    """One fitted copy of `estimator` for each column of Y, sharing the passes over X.

    Each model is the one that a separate fit gives. A sample whose trait is NaN is left out for
    that trait alone. A trait that cannot be fitted gives None, and a warning with the cause; a
    cause that stops them all is raised. For `BregmanCox`, Y has shape (n, traits, 2 or 3).
    """
    settings, features, traits = Settings.of(estimator), as_features(X), _traits(Y)
    require_rows(Y, features.shape[0], "Y")
    names = list(getattr(Y, "columns", range(len(traits))))
    template = clone(estimator)
    parameters = [snapshot(template)] * len(traits)
    outcomes = fit_each(
        parameters,
        features,
        traits,
        sample_weight,
        offset=offset,
        covariates=covariates,
        strata=strata,
        clusters=clusters,
        kinship=kinship,
    )
    results = list(tqdm(outcomes, total=len(names), unit="trait", disable=not settings.verbose))
    errors = [result for result in results if isinstance(result, Exception)]
    if len(errors) == len(results) > 1 and len(set(map(str, errors))) == 1:
        raise errors[0]
    for name, result in zip(names, results, strict=True):
        if isinstance(result, Exception):
            warn(f"trait {name!r} was not fitted: {result}")
    return [
        None if isinstance(result, Exception) else copy.copy(template)._adopt(result)
        for result in results
    ]
