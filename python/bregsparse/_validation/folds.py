"""Deals samples into folds: related ones together, and each class evenly."""

from typing import Any

import numpy as np

from .._checks import count
from .._input.covariates import stratum_labels


def codes_of(labels: Any, n_rows: int, name: str) -> np.ndarray:
    return np.unique(stratum_labels(labels, n_rows, name), return_inverse=True)[1]


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest grouping that splits no group of either."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (size, size))
    components = connected_components(links, directed=False)[1][first]
    return np.unique(components, return_inverse=True)[1]


def deal(
    n_folds: int, units: np.ndarray, kinds: np.ndarray, weights: np.ndarray, seed: int
) -> np.ndarray:
    """Each sample's fold. A unit stays whole, and each kind of sample is spread evenly.

    The largest units go first, each to the fold that has least of what the unit holds.
    """
    shares = np.zeros((units.max() + 1, kinds.max() + 1))
    np.add.at(shares, (units, kinds), weights)
    n_units = int(shares.any(axis=1).sum())
    if count(n_folds, "folds", least=2) > n_units:
        raise ValueError(f"{n_units} samples or clusters are too few for {n_folds} folds")
    shares /= np.maximum(shares.sum(axis=0), 1e-300)
    order = np.random.default_rng(seed).permutation(len(shares))
    order = order[np.argsort(-shares[order].sum(axis=1), kind="stable")]
    loads, sizes = np.zeros((n_folds, shares.shape[1])), np.zeros(n_folds)
    folds = np.empty(len(shares), dtype=np.intp)
    for unit in order:
        folds[unit] = fold = np.lexsort((sizes, loads @ shares[unit]))[0]
        loads[fold] += shares[unit]
        sizes[fold] += 1
    return folds[units]


def require_whole(folds: np.ndarray, clusters: np.ndarray) -> None:
    firsts = np.unique(clusters, return_index=True)[1]
    if (is_apart := folds != folds[firsts][clusters]).any():
        raise ValueError(f"folds parts the sample at row {is_apart.argmax()} from its cluster")
