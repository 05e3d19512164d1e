"""A fitted model's features and covariates as rows of a table.

A row is known by its column of X; the encoded covariates are numbered on from the last of those.
"""

from typing import Any

import numpy as np
import pandas as pd

from .._checks import probability
from .._model.model import Model
from .._model.supports import Supports

# A feature this probable is notable even if it is neither selected nor in a credible set.
LEAST_NOTABLE = 0.1
ROLES = np.array(["selected", "candidate", "unpenalized", "covariate"], dtype=object)
_UNCERTAINTY = ("lower", "upper", "coef_if_included", "lower_if_included", "upper_if_included")


def output_names(model: Model) -> list[str]:
    """The responses or classes of a model with several outputs."""
    if model.classes is not None:
        return [str(label) for label in model.classes]
    return model.output_names or [f"y{k}" for k in range(model.solution.outputs.shape[1])]


def covariate_rows(model: Model) -> np.ndarray:
    return model.schema.n_features + np.arange(model.fixed.n_raw - len(model.fixed.unpenalized))


def _look_up(rows: np.ndarray, keys: np.ndarray, values: np.ndarray, fill: float) -> np.ndarray:
    """The value under each row's key, or `fill` where it has none."""
    padded = np.concatenate([values, np.full((1, *values.shape[1:]), fill)])
    return padded[pd.Index(keys).get_indexer(rows)]


class Table:
    """Builds the rows that are asked for, and no others."""

    def __init__(self, model: Model, level: float) -> None:
        self.model, self.level = model, probability(level, "level")
        self.selected = model.selected
        self.posterior = self.model.solution.posterior
        self.sets = [] if self.posterior is None else self.posterior.credible_sets(level)
        self.covariate_names = model.covariate_names
        self.fixed_rows = np.concatenate([self.model.fixed.unpenalized, covariate_rows(self.model)])

    def notable(self) -> np.ndarray:
        """The selected, unpenalised, credible-set and otherwise probable features, ascending."""
        rows = [self.selected, self.model.fixed.unpenalized, *self.sets, self.probable()]
        return np.unique(np.concatenate(rows))

    def probable(self) -> np.ndarray:
        if self.posterior is None:
            return self.selected[:0]
        return np.flatnonzero(self.posterior.probabilities >= LEAST_NOTABLE)

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        if self.posterior is None:
            return np.full(len(rows), np.nan)
        found = self.posterior.probabilities.take(rows, mode="clip").astype(np.float64)
        return np.where(np.isin(rows, self.fixed_rows), 1.0, found)

    def roles(self, rows: np.ndarray) -> np.ndarray:
        """Indices into `ROLES`."""
        is_selected, is_fixed = np.isin(rows, self.selected), np.isin(rows, self.fixed_rows)
        return np.select([is_selected, ~is_fixed, rows < self.model.schema.n_features], range(3), 3)

    def ranked(self, rows: np.ndarray) -> np.ndarray:
        """By role and then by probability, rounded so that near ties keep the order of X."""
        return rows[np.lexsort((-self.probabilities(rows).round(3), self.roles(rows)))]

    def _effects(
        self, rows: np.ndarray, values: np.ndarray, supports: Supports, fill: float
    ) -> np.ndarray:
        """From (outputs, terms) on standardised columns to each row's outputs in its own units."""
        fixed = self.model.fixed
        keys = np.concatenate([self.fixed_rows[fixed.kept], supports.features])
        in_units = (values / self.model.term_scales(supports)).T
        return _look_up(rows, keys, in_units[int(fixed.has_intercept) :], fill).ravel()

    def _uncertainty(self, rows: np.ndarray) -> dict[str, Any]:
        model, posterior = self.model, self.posterior
        if posterior is None or len(rows) == 0:
            return dict.fromkeys(_UNCERTAINTY, np.nan)
        averaged = model.intervals(self.level, conditional=False)
        given = model.intervals(self.level, conditional=True)
        parts = (*averaged, model.conditional_means(), *given)
        return {
            name: self._effects(rows, part, posterior.supports, np.nan if "_if_" in name else 0.0)
            for name, part in zip(_UNCERTAINTY, parts, strict=True)
        }

    def _names(self, rows: np.ndarray) -> np.ndarray:
        p = self.model.schema.n_features
        names = np.empty(len(rows), dtype=object)
        names[rows < p] = self.model.schema.names(rows[rows < p])
        names[rows >= p] = [self.covariate_names[row - p] for row in rows[rows >= p]]
        return names

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        """These rows in this order, each repeated for every output, with the rows as its index."""
        model, mode, schema = self.model, self.model.mode, self.model.schema
        n_outputs = model.solution.outputs.shape[1]
        set_numbers = np.zeros(len(rows), dtype=np.int64)
        if self.sets:
            numbers = np.repeat(np.arange(len(self.sets)) + 1, [len(s) for s in self.sets])
            set_numbers = _look_up(rows, np.concatenate(self.sets), numbers, 0)
        set_numbers, index = set_numbers.repeat(n_outputs), rows.repeat(n_outputs)

        columns: dict[str, Any] = {"feature": self._names(rows).repeat(n_outputs)}
        if n_outputs > 1:
            columns["response"] = np.tile(np.array(output_names(model), dtype=object), len(rows))
        columns |= {
            "selected": np.isin(index, self.selected).astype(np.int64),
            "coef": self._effects(rows, model.in_outputs(mode.coef), mode, 0.0),
            "pip": self.probabilities(rows).repeat(n_outputs),
            **self._uncertainty(rows),
            "credible_set": pd.arrays.IntegerArray(set_numbers, set_numbers == 0),
        }
        if schema.variants is not None:
            is_covariate = index >= schema.n_features
            at = np.where(is_covariate, 0, index)
            for name in ("chromosome", "position", "counted_allele", "other_allele"):
                values = getattr(schema.variants, name)[at]
                columns[name] = (
                    pd.arrays.IntegerArray(values, is_covariate)
                    if name == "position"
                    else np.where(is_covariate, np.array(None), values)
                )
        return pd.DataFrame(columns, index=index)


def feature_table(model: Model, level: float = 0.95, *, only_notable: bool = False) -> pd.DataFrame:
    """One row for each feature, in the order of X; with several outputs, one for each `response`.

    With two classes, `response` is the one that a positive effect favours.
    `coef` is the mode's; `lower` and `upper` average over supports; the `_if_included` columns are
    NaN for a feature too improbable to have been fitted. Credible sets are numbered from 1.
    Without a posterior, all but `selected` and `coef` are missing. `only_notable` keeps the
    selected, unpenalised, credible-set and otherwise probable features.
    """
    table = Table(model, level)
    rows = table.notable() if only_notable else np.arange(model.schema.n_features)
    frame = table.frame(rows).reset_index(drop=True)
    if table.model.classes is not None and "response" not in frame:
        frame.insert(1, "response", output_names(table.model)[1])
    return frame
