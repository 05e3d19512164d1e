"""What a fitted model remembers of X's columns, to find them again in new data."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import require_finite
from .._input.columns import find_labels, require_same_namesakes
from .._input.features import Features
from .._input.transforms import Transform, Transformed, library_sizes, require_counts
from .._warn import warn
from ..io.genotypes import Genotypes
from ..io.notes import ReadingNote

# Prediction reads only the columns it needs; a matrix this small is checked whole all the same.
_CHECKED_WHOLE = 1 << 16


@dataclass(frozen=True)
class Variants:
    """One entry for each column of X; the means are those of the columns `imputed` alone."""

    chromosome: np.ndarray
    position: np.ndarray
    counted_allele: np.ndarray
    other_allele: np.ndarray
    imputed: np.ndarray
    means: np.ndarray

    def table(self, ids: np.ndarray) -> Any:
        """As `match_cohort` takes them."""
        import pandas as pd

        frequency = np.full(len(ids), np.nan)
        frequency[self.imputed] = self.means / 2
        names = ("chromosome", "position", "counted_allele", "other_allele")
        columns = {name: getattr(self, name) for name in names}
        return pd.DataFrame(columns | {"id": ids, "frequency": frequency})


@dataclass(frozen=True)
class Schema:
    n_features: int
    labels: np.ndarray | None
    variants: Variants | None
    transform: Transform | None = None

    @classmethod
    def of(cls, features: Features, used: np.ndarray) -> "Schema":
        """`used` holds the columns that predictions will read."""
        genotypes = getattr(features.values, "genotypes", features.values)
        if isinstance(features, Transformed):
            return cls(features.shape[1], features.labels, None, features.kept(np.unique(used)))
        if not isinstance(genotypes, Genotypes):
            return cls(features.shape[1], features.labels, None)
        used = np.unique(used)
        sums, counts = genotypes.take_variants(used).dosage_sums()
        names = ("chromosome", "position", "counted_allele", "other_allele")
        variants = Variants(
            **{name: genotypes.variant_column(name) for name in names},
            imputed=used,
            means=sums / np.maximum(counts, 1),
        )
        return cls(features.shape[1], features.labels, variants)

    def names(self, columns: Any) -> np.ndarray:
        """The names of these columns as text: x0, x1 and so on if X had none."""
        if self.labels is None:
            return np.array([f"x{column}" for column in columns], dtype=object)
        return np.array([str(label) for label in self.labels[columns]], dtype=object)

    def locate(self, features: Features, columns: np.ndarray, owner: str) -> np.ndarray:
        """Where these columns of the fitted X are in a new one: by name if both have names."""
        if self.labels is None or features.labels is None:
            if features.shape[1] != self.n_features:
                raise ValueError(
                    f"X has {features.shape[1]} features, but {owner} is expecting "
                    f"{self.n_features} features as input"
                )
            if self.labels is not None and not np.array_equal(self.labels, range(self.n_features)):
                warn(
                    f"X does not have valid feature names, but {owner} was fitted with feature "
                    "names; its columns are taken to be in the order of the fit"
                )
            return columns
        if np.array_equal(self.labels, features.labels):
            return columns
        require_same_namesakes(self.labels, features.labels, self.labels[columns])
        return find_labels(features.labels, self.labels[columns], among=self.labels)

    def reader(self, features: Features, columns: np.ndarray, owner: str) -> "ColumnReader":
        if self.transform is not None:
            return self._transforming_reader(features, columns, owner)
        genotypes = getattr(features.values, "genotypes", features.values)
        if self.variants is None or self.labels is None or not isinstance(genotypes, Genotypes):
            if isinstance(features.values, np.ndarray) and features.values.size <= _CHECKED_WHOLE:
                require_finite(features.values, "X")
            return ColumnReader(features, self.locate(features, columns, owner))

        from ..io.matching import match_cohort  # it imports pandas

        variants = self.variants
        matching = match_cohort(variants.table(self.labels), genotypes, columns)
        found, swapped = matching.columns, matching.swapped
        absent = self.labels[columns[found < 0]]
        if len(absent) == len(columns) > 0:
            raise ValueError(
                f"the genotypes hold none of the model's {len(columns)} variants, such as "
                f"{absent[0]}, with matching alleles and id or position ({matching.describe()})"
            )
        if len(absent):
            warn(
                f"{len(absent)} of the model's {len(columns)} variants are absent, have other "
                f"alleles or an unknown strand, and take their training means: "
                f"{', '.join(absent[:5])}{', ...' * (len(absent) > 5)} ({matching.describe()})"
            )
        elif matching.by_position.any() or matching.on_other_strand.any():
            warnings.warn(matching.describe(), ReadingNote, stacklevel=2)
        means = variants.means[np.searchsorted(variants.imputed, columns)]
        return ColumnReader(replace(features, values=genotypes), found, swapped, means)

    def _transforming_reader(
        self, features: Features, columns: np.ndarray, owner: str
    ) -> "ColumnReader":
        assert self.transform is not None
        positions, totals = self.locate(features, columns, owner), None
        if self.transform.name == "log-cpm":
            try:
                counted = self.locate(features, np.arange(self.n_features), owner)
            except ValueError as error:
                raise ValueError(f"{error}; log-cpm needs all for a sample's total") from error
            totals = library_sizes(features, counted)
        return TransformingReader(
            features, positions, transform=self.transform, columns=columns, totals=totals
        )


@dataclass(frozen=True)
class ColumnReader:
    """Reads a model's columns from new data, coded as they were in the fit."""

    features: Features
    positions: np.ndarray
    swapped: np.ndarray | None = None
    means: np.ndarray | None = None

    def read(self, part: Any = slice(None)) -> np.ndarray:
        positions = self.positions[part]
        if self.swapped is None or self.means is None:
            values = self.features.columns(positions)
            require_finite(values, "X", positions)
            return values
        values = self.features.values.take_variants(np.maximum(positions, 0)).to_numpy(impute=False)
        values = np.where(self.swapped[part], 2 - values, values)
        return np.where(np.isnan(values) | (positions < 0), self.means[part], values)


@dataclass(frozen=True, kw_only=True)
class TransformingReader(ColumnReader):
    transform: Transform
    # Where the same features were in the fitted X.
    columns: np.ndarray
    totals: np.ndarray | None

    def read(self, part: Any = slice(None)) -> np.ndarray:
        positions, name = self.positions[part], self.transform.name
        values = self.features.columns(positions)
        if name is not None and name != "rank":
            require_counts(values, positions, name)
        values = self.transform.apply(values, self.columns[part], self.totals)
        require_finite(values, "X", positions)
        return values
