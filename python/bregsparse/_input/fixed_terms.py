"""The terms under a flat prior: intercept, unpenalised columns of X, and covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import require_finite
from .covariates import CovariateCoding
from .features import Features

# A column with less than this share of its length left, given the earlier ones, adds nothing.
_REDUNDANT = 1e-4


@dataclass(frozen=True)
class FixedTerms:
    """The raw terms are the unpenalised columns and then the encoded covariates.

    The model's fixed columns are the intercept and then the raw terms `kept`, standardised.
    """

    has_intercept: bool
    unpenalized: np.ndarray
    coding: CovariateCoding | None
    kept: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def learn(
        cls,
        features: Features,
        unpenalized: np.ndarray,
        covariates: Any,
        weights: np.ndarray,
        *,
        has_intercept: bool,
        centred: bool,
    ) -> tuple["FixedTerms", np.ndarray, np.ndarray]:
        """The terms, their columns, and an orthonormal basis of those besides the intercept."""
        n_rows = len(weights)
        raw = np.empty((n_rows, 0))
        if len(unpenalized):
            raw = features.columns(unpenalized)
            require_finite(raw, "X", unpenalized)
        coding = None if covariates is None else CovariateCoding.of(covariates, weights, centred)
        if coding is not None:
            raw = np.hstack([raw, coding.encode(covariates, n_rows, weights == 0)])
        if raw.shape[1] == 0:
            terms = cls(has_intercept, unpenalized, coding, unpenalized, np.empty(0), np.empty(0))
            return terms, np.ones((n_rows, int(has_intercept))), raw

        shares = weights / weights.sum()
        # About one of its own values, a constant column is exactly zero.
        reference = raw[np.argmax(weights > 0)]
        centres = reference + shares @ (raw - reference) if centred else np.zeros(raw.shape[1])
        scales = np.sqrt(shares @ (raw - centres) ** 2)
        standardized = (raw - centres) / np.where(scales > 0, scales, np.inf)
        kept, basis = _independent_columns(standardized, shares)
        terms = cls(has_intercept, unpenalized, coding, kept, centres[kept], scales[kept])
        return terms, terms.columns(raw), basis

    @property
    def n_raw(self) -> int:
        return len(self.unpenalized) + (len(self.coding.encoded_names) if self.coding else 0)

    def columns(self, raw: np.ndarray) -> np.ndarray:
        intercept = np.ones((len(raw), int(self.has_intercept)))
        return np.hstack([intercept, (raw[:, self.kept] - self.centres) / self.scales])


def _independent_columns(columns: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gram-Schmidt in the given order, so that of collinear columns the first are kept."""
    basis = np.empty_like(columns, order="F")
    kept: list[int] = []
    for j, column in enumerate(columns.T):
        earlier = basis[:, : len(kept)]
        rest = column - earlier @ (earlier.T @ (shares * column))
        length = np.sqrt(shares @ rest**2)
        if length > _REDUNDANT:
            basis[:, len(kept)] = rest / length
            kept.append(j)
    return np.array(kept, dtype=np.intp), basis[:, : len(kept)]
