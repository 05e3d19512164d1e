"""What the user knows beforehand: the features' weights, and the samples' relationships."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._checks import as_floats, require_all
from .._extras import is_instance
from .columns import column_positions, find_labels
from .features import Features

# Rounding in a saved matrix leaves eigenvalues a little below zero, as a share of their mean.
_NEGATIVE_EIGENVALUE = 1e-3


def prior_weights(given: Any, features: Features) -> np.ndarray:
    """One for each feature. Those that a mapping does not name have weight 1."""
    p, labels = features.shape[1], features.labels
    if is_instance(given, "pandas", "Series") or isinstance(given, Mapping):
        keys, values = zip(*given.items(), strict=True) if len(given) else ((), ())
        if labels is not None and (labels.dtype != object or all(isinstance(k, str) for k in keys)):
            columns = find_labels(labels, list(keys))
        else:
            columns = column_positions(list(keys), p, labels, "prior_weights")
        if len(np.unique(columns)) < len(columns):
            raise ValueError("prior_weights names a feature twice")
        weights = np.ones(p)
        weights[columns] = as_floats(values, "prior_weights")
    else:
        weights = as_floats(given, "prior_weights")
    if weights.shape != (p,):
        raise ValueError(f"prior_weights must have one for each of {p} features: {weights.shape}")
    require_all(weights >= 0, weights, "prior_weights must not be negative")
    if not weights.any():
        raise ValueError("prior_weights are all 0, which excludes every feature")
    return weights


def kinship_matrix(given: Any, n_rows: int) -> np.ndarray:
    """Scaled so that the samples' mean variance about their mean is one, as X's own K is."""
    if is_instance(given, "pandas", "DataFrame") and set(given.columns) == set(given.index):
        given = given.loc[:, given.index]
    matrix = as_floats(given.toarray() if hasattr(given, "toarray") else given, "kinship")
    if matrix.shape != (n_rows, n_rows):
        raise ValueError(f"kinship must be {n_rows} × {n_rows}, not of shape {matrix.shape}")
    if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        raise ValueError("kinship must be symmetric")
    variance = matrix.trace() / n_rows - matrix.mean()
    if not variance > 1e-12 * np.abs(matrix).max():
        raise ValueError("kinship must be a covariance of the samples, and tell them apart")
    matrix = (matrix + matrix.T) / (2 * variance)
    # On the diagonal this is part of the noise, and it makes up for that rounding.
    matrix[np.diag_indices(n_rows)] += _NEGATIVE_EIGENVALUE
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("kinship must be positive semidefinite, as a covariance is") from None
    return matrix
