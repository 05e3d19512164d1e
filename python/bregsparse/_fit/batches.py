"""Many traits against one X, in batches that share their passes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._checks import require_rows
from .._input.features import as_features
from .._input.parameters import Parameters
from .._input.samples import frequency_weights
from .._input.transforms import transformed
from .._model.model import Model
from .fitting import fit_problems
from .outliers import trimmed_problem
from .problem import Problem

# The working sets and column moments of one batch of traits should fit in this many bytes.
_BATCH_BYTES = 1 << 31
MAX_BATCH = 48
# Past this, the core finds an n × n matrix dearer than passes over X.
_MOST_DENSE_ROWS = 5400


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
    parameters: list[Parameters], X: Any, traits: list[Any], sample_weight: Any = None, **data: Any
) -> Iterator[Model | Exception]:
    """Yields each trait's model, or its error. `data` is as in `fit`.

    The traits' parameters may differ in kind and family, but the first one's `n_jobs` and
    transform serve for all.
    """
    features = as_features(X)
    if parameters:
        features = transformed(features, parameters[0], sample_weight)
    n, p = features.shape
    weights = frequency_weights(sample_weight, n)

    def problem_of(index: int) -> Problem:
        y = traits[index]
        name = getattr(y, "name", None)
        trait = f"trait {index if name is None else name!r}"
        require_rows(y, n, "Y")
        y, own_weights = _without_missing(y, weights)
        given = sample_weight if own_weights is None else own_weights
        return trimmed_problem(parameters[index], features, y, given, trait=trait, **data)

    features.require_same_order(
        Y=traits[0] if traits else None, sample_weight=sample_weight, **data
    )
    has_kinship = n <= _MOST_DENSE_ROWS or data.get("kinship") is not None
    each = 8 * n * min(p, 400) + 128 * p + 24 * n * n * has_kinship
    size = int(np.clip(_BATCH_BYTES // each, 1, MAX_BATCH))
    for first in range(0, len(traits), size):
        batch = range(first, min(first + size, len(traits)))
        outcomes: dict[int, Model | Exception] = {}
        problems: dict[int, Problem] = {}
        for index in batch:
            try:
                problems[index] = problem_of(index)
            except ValueError as error:
                outcomes[index] = error
        if problems:
            models = fit_problems(features, list(problems.values()), quiet=True)
            outcomes |= zip(problems, models, strict=True)
        yield from (outcomes[index] for index in batch)
