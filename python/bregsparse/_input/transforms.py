"""Transforms of X and mean imputation: learned in the fit, and applied again to new samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from .._checks import flag, require_small_result
from .arrays import local_design
from .features import Features
from .parameters import Parameters
from .samples import frequency_weights

NAMES = ("log1p", "log-cpm", "rank")
# A model keeps this many of a feature's values with their normal scores, and interpolates.
_MOST_KNOTS = 128
_BLOCK_ENTRIES = 1 << 20


@dataclass(frozen=True)
class Transform:
    """What a model keeps, for the columns that its predictions read."""

    name: str | None
    # Ascending.
    columns: np.ndarray
    # On the transformed scale; None if a missing value is an error.
    means: np.ndarray | None
    # For ranks, (2, columns, knots): ascending values, and their normal scores.
    knots: np.ndarray | None

    def apply(
        self, values: np.ndarray, columns: np.ndarray, totals: np.ndarray | None
    ) -> np.ndarray:
        """`values` holds these columns of the fitted X, and `totals` the `library_sizes`."""
        at = self.columns.searchsorted(columns)
        if self.knots is not None:
            scores = np.empty_like(values)
            for j, knots in enumerate(self.knots[:, at].swapaxes(0, 1)):
                scores[:, j] = np.interp(values[:, j], *knots)
            values = np.where(np.isfinite(values), scores, values)
        elif self.name is not None:
            values = _logged(values, None if totals is None else totals[:, None])
        return values if self.means is None else np.where(np.isnan(values), self.means[at], values)


@dataclass(frozen=True)
class Transformed(Features):
    """X as the fit sees it."""

    raw: Any = None
    name: str | None = None
    weights: Any = None
    means: np.ndarray | None = None

    def kept(self, columns: np.ndarray) -> Transform:
        knots = None
        if self.name == "rank":
            counted = self.weights > 0
            pairs = zip(*(x.columns(columns)[counted].T for x in (self.raw, self)), strict=True)
            size = min(_MOST_KNOTS, int(counted.sum()))
            knots = np.empty((2, len(columns), size))
            for j, (values, scores) in enumerate(pairs):
                knots[:, j] = _knots(values, scores, size)
        means = None if self.means is None else self.means[columns]
        return Transform(self.name, columns, means, knots)


def _knots(values: np.ndarray, scores: np.ndarray, size: int) -> np.ndarray:
    """Every distinct value if there is room, and else those evenly spaced in their scores."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        return np.zeros((2, size))
    values, firsts = np.unique(values[is_known], return_index=True)
    scores = scores[is_known][firsts]
    picked = np.arange(size)
    if len(values) > size:
        picked = scores.searchsorted(np.linspace(scores[0], scores[-1], size))
    return np.array([values, scores])[:, np.minimum(picked, len(values) - 1)]


def _blocks(n_rows: int, columns: np.ndarray) -> list[np.ndarray]:
    return np.array_split(columns, 1 + n_rows * len(columns) // _BLOCK_ENTRIES)


def require_counts(values: np.ndarray, columns: np.ndarray, name: str) -> None:
    if (is_negative := values < 0).any():
        row, j = np.argwhere(is_negative)[0]
        raise ValueError(
            f"X is negative at row {row}, column {columns[j]}, but {name} takes counts; "
            "if X is already on a log scale, leave the transform out"
        )


def library_sizes(features: Features, columns: np.ndarray) -> np.ndarray:
    """Each sample's total over these columns, without its missing values."""
    totals = np.zeros(features.shape[0])
    if hasattr(features.values, "tocsc"):
        entries = features.values[:, columns].tocoo()
        totals += np.bincount(entries.row, np.nan_to_num(entries.data), len(totals))
    else:
        for block in _blocks(len(totals), columns):
            totals += np.nansum(features.columns(block), axis=1)
    if not totals.all():
        raise ValueError(f"X has no counts at row {np.abs(totals).argmin()}, so it has no log-cpm")
    return totals


def _logged(counts: np.ndarray, totals: np.ndarray | None) -> np.ndarray:
    """Both keep zeros at zero, so a sparse X stays sparse."""
    return np.log1p(counts) if totals is None else np.log1p(counts * (1e6 / totals)) / np.log(2)


def _normal_scores(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Φ⁻¹((rank − ½) / n) in each column, where ties share their mean rank."""
    order = np.argsort(values, axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    shares = np.where(np.isnan(ordered), 0.0, weights[order])
    through = shares.cumsum(axis=0)
    is_first = np.ones(values.shape, dtype=bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    below = np.maximum.accumulate(np.where(is_first, through - shares, 0), axis=0)
    ends = np.where(np.roll(is_first, -1, axis=0), through, np.inf)
    middles = (below + np.minimum.accumulate(ends[::-1], axis=0)[::-1]) / 2
    # Only a row without weight can lie at either end, and the fit does not read it.
    levels = np.clip(middles / np.maximum(through[-1], 1e-300), 1e-12, 1 - 1e-12)
    scores = np.empty_like(values)
    np.put_along_axis(scores, order, special.ndtri(levels), axis=0)
    return np.where(np.isfinite(values), scores, values)


def _means(sums: np.ndarray, weights: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Zero for a column that is always missing."""
    known = weights.sum() - missing
    return np.divide(sums, known, out=np.zeros(len(sums)), where=known > 1e-9 * weights.sum())


def _dense(
    features: Features, name: str | None, totals: Any, weights: np.ndarray, imputes: bool
) -> tuple[np.ndarray, np.ndarray]:
    n, p = features.shape
    result, means = np.empty((n, p), order="F"), np.zeros(p)
    for block in _blocks(n, np.arange(p)):
        values = features.columns(block)
        if name == "rank":
            values = _normal_scores(values, weights)
        elif name is not None:
            require_counts(values, block, name)
            values = _logged(values, None if totals is None else totals[:, None])
        if imputes:
            is_missing = np.isnan(values)
            sums = weights @ np.where(is_missing, 0, values)
            means[block] = _means(sums, weights, weights @ is_missing)
            values = np.where(is_missing, means[block], values)
        result[:, block] = values
    return result, means


def _sparse(
    features: Features, name: str | None, totals: Any, weights: np.ndarray, imputes: bool
) -> tuple[Any, np.ndarray]:
    result, p = features.values.astype(np.float64).tocsc(), features.shape[1]
    rows, columns = result.indices, np.repeat(np.arange(p), np.diff(result.indptr))
    if name is not None:
        negative = columns[result.data < 0][:1]
        require_counts(features.columns(negative), negative, name)
        result.data = _logged(result.data, None if totals is None else totals[rows])
    is_missing = np.isnan(result.data)
    sums = np.bincount(columns, weights[rows] * np.where(is_missing, 0, result.data), p)
    means = _means(sums, weights, np.bincount(columns, weights[rows] * is_missing, p))
    if imputes:
        result.data[is_missing] = means[columns[is_missing]]
    return result, means


def transformed(features: Features, parameters: Parameters, sample_weight: Any) -> Features:
    """Rows of weight zero have no say in the ranks or the means."""
    name, imputes = parameters.feature_transform, flag(parameters.impute, "impute")
    if name is not None and not (isinstance(name, str) and name in NAMES):
        raise ValueError(f"feature_transform must be None or one of {NAMES}, not {name!r}")
    is_sparse = hasattr(features.values, "tocsc")
    is_genotypes = hasattr(getattr(features.values, "genotypes", features.values), "take_variants")
    if name is None and (is_genotypes or not imputes):
        return features  # a missing call takes the mean in any case
    if is_genotypes:
        raise ValueError(f"{name} is a transform for measurements, and X holds genotypes")
    if not is_sparse and not isinstance(features.values, np.ndarray):
        raise ValueError("X on a cluster can be neither transformed nor imputed; do that first")

    n, p = features.shape
    weights = frequency_weights(sample_weight, n)
    totals = library_sizes(features, np.arange(p)) if name == "log-cpm" else None
    if is_sparse and name == "rank":
        require_small_result((n, p), "the ranks of a sparse X", "use log1p or log-cpm")
    convert = _sparse if is_sparse and name != "rank" else _dense
    values, means = convert(features, name, totals, weights, imputes)
    design, values = local_design(values)
    plain = vars(replace(features, design=design, values=values))
    return Transformed(
        **plain, raw=features, name=name, weights=weights, means=means if imputes else None
    )
