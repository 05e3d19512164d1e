"""Covariates as numbers: a categorical column becomes indicators of all levels but its first."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import as_floats, require_rows
from .._extras import is_instance

MAX_LEVELS = 2000
_STRATA = "strata"


def _from_polars(column: Any) -> Any:
    if not is_instance(column.dtype, "polars", "Enum"):
        return column.to_numpy()
    import pandas as pd

    return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)


def _as_table(covariates: Any) -> tuple[list[Any], list[str] | None]:
    """The columns, and their names if they have any."""
    if is_instance(covariates, "pandas", "Series") or is_instance(covariates, "polars", "Series"):
        covariates = covariates.to_frame()
    if is_instance(covariates, "polars", "DataFrame"):
        return [_from_polars(column) for column in covariates], list(covariates.columns)
    if is_instance(covariates, "pandas", "DataFrame"):
        names = [str(name) for name in covariates.columns]
        if len(set(names)) < len(names):
            raise ValueError("the covariates have repeated column names")
        return [column for _, column in covariates.items()], names
    if hasattr(covariates, "toarray"):
        covariates = covariates.toarray()
    # NumPy would turn the numbers of a list into text if it holds any text.
    array = np.asanyarray(covariates, object if isinstance(covariates, list | tuple) else None)
    if array.ndim not in (1, 2):
        raise ValueError(f"covariates must have one or two dimensions, not shape {array.shape}")
    return list(array.T) if array.ndim == 2 else [array], None


def _is_categorical(column: Any) -> bool:
    if column.dtype.kind not in "OUS":
        return False
    return column.dtype.name == "category" or any(isinstance(v, str | bytes) for v in column)


def _as_levels(column: Any, what: str) -> np.ndarray:
    import pandas as pd

    values = np.asarray(column, dtype=object)
    if (is_missing := pd.isna(values) | np.ma.getmask(column)).any():
        raise ValueError(f"{what} is missing at row {is_missing.argmax()}")
    # Whole numbers name the same level however they are stored.
    return np.array([str(int(v) if isinstance(v, float) and v % 1 == 0 else v) for v in values])


def _levels_in(column: Any, name: str, rows: np.ndarray) -> list[str]:
    """In the column's own order if it declares one, and else sorted."""
    found = np.unique(_as_levels(column, f"covariate {name!r}")[rows])
    if getattr(column.dtype, "ordered", False):
        declared = _as_levels(column.dtype.categories, name)
        found = declared[np.isin(declared, found)]
    return found.tolist()


def stratum_labels(strata: Any, n_rows: int, name: str = "strata") -> np.ndarray:
    """Each sample's stratum or cluster, as text."""
    require_rows(strata, n_rows, name)
    if np.ndim(strata) > 2 or np.shape(strata)[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one label for each sample, not shape {np.shape(strata)}")
    return _as_levels(_as_table(strata)[0][0], name)


def _columns_of(covariates: Any, n_rows: int) -> tuple[list[Any], list[str] | None]:
    if covariates is None:
        return [], None
    require_rows(covariates, n_rows, "covariates")
    return _as_table(covariates)


@dataclass(frozen=True)
class CovariateCoding:
    names: list[str]
    is_named: bool
    # For each covariate its reference level and then those with indicators; None if it is numeric.
    levels: list[list[str] | None]
    # Whether the last covariate is the strata, which come as an argument of their own.
    has_strata: bool = False

    @classmethod
    def of(
        cls, covariates: Any, weights: np.ndarray, centred: bool, strata: np.ndarray | None = None
    ) -> "CovariateCoding":
        """The levels are those of the rows with weight."""
        columns, given_names = _columns_of(covariates, len(weights))
        names = given_names or [f"covariate{j}" for j in range(len(columns))]
        if strata is not None:
            if _STRATA in names:
                raise ValueError(f"beside strata, no covariate may be named {_STRATA!r}")
            columns, names = [*columns, strata], [*names, _STRATA]
        used = np.flatnonzero(weights)
        levels = [
            _levels_in(column, name, used) if _is_categorical(column) else None
            for name, column in zip(names, columns, strict=True)
        ]
        for name, found in zip(names, levels, strict=True):
            if found is not None and len(found) > min(max(weights.sum() / 2, 2), MAX_LEVELS):
                if strata is not None and name == _STRATA:
                    raise ValueError(
                        f"{len(found)} strata are too many to fit an intercept for each; only "
                        "two classes and survival times take any number"
                    )
                raise ValueError(
                    f"covariate {name!r} is text with {len(found)} distinct values, such as "
                    f"{found[-1]!r}: too many to adjust for. If it is numeric, convert it"
                )
        first = next(filter(None, levels), None)
        if first and not centred:
            # With no intercept to stand for it, one reference level needs an indicator too.
            first.insert(0, first[0])
        return cls(names, given_names is not None, levels, strata is not None)

    @property
    def given_names(self) -> list[str]:
        """Of the columns of `covariates`."""
        return self.names[:-1] if self.has_strata else self.names

    @property
    def encoded_names(self) -> list[str]:
        return [
            encoded
            for name, levels in zip(self.names, self.levels, strict=True)
            for encoded in ([name] if levels is None else [f"{name}={v}" for v in levels[1:]])
        ]

    @property
    def references(self) -> dict[str, str]:
        """The level that each categorical covariate's effects are measured against, if any."""
        pairs = zip(self.names, self.levels, strict=True)
        return {name: levels[0] for name, levels in pairs if levels and levels[0] not in levels[1:]}

    def _columns(self, covariates: Any, n_rows: int, strata: Any) -> list[Any]:
        """One for each of `names`."""
        columns, names = _columns_of(covariates, n_rows)
        if self.is_named and names is not None:
            absent = [name for name in self.given_names if name not in names]
            if absent:
                raise ValueError(f"the covariates lack {absent[0]!r}, which the fit had")
            columns = [columns[names.index(name)] for name in self.given_names]
        if len(columns) != len(self.given_names):
            raise ValueError(f"the fit had {len(self.given_names)} covariates, not {len(columns)}")
        if self.has_strata:
            columns = [*columns, stratum_labels(strata, n_rows)]
        return columns

    def has_known_levels(self, covariates: Any, n_rows: int, strata: Any) -> np.ndarray:
        """The mask of the rows that `encode` takes."""
        is_known, columns = np.ones(n_rows, dtype=bool), self._columns(covariates, n_rows, strata)
        for name, levels, column in zip(self.names, self.levels, columns, strict=True):
            if levels is not None:
                is_known &= np.isin(_as_levels(column, f"covariate {name!r}"), levels)
        return is_known

    def encode(
        self, covariates: Any, n_rows: int, is_ignored: Any = False, strata: Any = None
    ) -> np.ndarray:
        """Rows that `is_ignored` marks may hold levels that the coding lacks."""
        columns = self._columns(covariates, n_rows, strata)
        parts = [np.empty((n_rows, 0))]
        for name, levels, column in zip(self.names, self.levels, columns, strict=True):
            if levels is None:
                parts.append(as_floats(column, f"covariate {name!r}")[:, None])
                continue
            values = _as_levels(column, f"covariate {name!r}")
            indicators = values[:, None] == np.array(levels)
            is_coded = indicators.any(axis=1) | is_ignored
            if not is_coded.all():
                unseen = str(values[is_coded.argmin()])
                raise ValueError(f"covariate {name!r} has the level {unseen!r}, unseen in the fit")
            parts.append(indicators[:, 1:])
        return np.hstack(parts)
