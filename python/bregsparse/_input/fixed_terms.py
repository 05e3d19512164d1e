"""The terms under a flat prior: intercept, unpenalised columns of X, and covariates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import require_finite
from .covariates import CovariateCoding
from .features import Features

# Shares of a column's length that the earlier columns leave. The first is rounding error. Below
# the second, as for the cube of a year, the core's normal equations would lose too many digits.
_REDUNDANT = 1e-9
_ILL_CONDITIONED = 1e-2
# Each costs the first pass one more product with X.
_MOST_SPANNED_STRATA = 512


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
    # (2, kept): the least and the largest value in training.
    ranges: np.ndarray | None = None
    # The core fits the standardised terms times this matrix, if they are nearly collinear.
    preconditioner: np.ndarray | None = None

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
        strata: np.ndarray | None = None,
        is_conditional: bool = False,
    ) -> tuple["FixedTerms", np.ndarray, np.ndarray]:
        """The terms, the core's columns, and an orthonormal basis of all but the intercept.

        The strata are one more covariate, unless the loss `is_conditional` on them.
        """
        n_rows = len(weights)
        raw = np.empty((n_rows, 0))
        if len(unpenalized):
            raw = features.columns(unpenalized)
            require_finite(raw, "X", unpenalized)
        coding, labels = None, None if is_conditional else strata
        if covariates is not None or labels is not None:
            coding = CovariateCoding.of(covariates, weights, centred, labels)
            raw = np.hstack([raw, coding.encode(covariates, n_rows, weights == 0, labels)])
        if raw.shape[1] == 0:
            terms = cls(has_intercept, unpenalized, coding, unpenalized, np.empty(0), np.empty(0))
            return terms, np.ones((n_rows, int(has_intercept))), raw

        shares = weights / weights.sum()
        # About one of its own values, a constant column is exactly zero.
        reference = raw[np.argmax(weights > 0)]
        centres = reference + shares @ (raw - reference) if centred else np.zeros(raw.shape[1])
        scales = np.sqrt(shares @ (raw - centres) ** 2)
        standardized = (raw - centres) / np.where(scales > 0, scales, np.inf)
        if is_conditional and strata is not None:
            # What is constant within strata, as a matching variable is, has no effect to fit.
            varying = _gram_schmidt(_within(strata, standardized, shares), shares)[0]
            standardized *= np.isin(np.arange(len(scales)), varying)
        kept, basis, lengths = _gram_schmidt(standardized, shares)
        ranges = column_ranges(raw[np.ix_(weights > 0, kept)])
        terms = cls(has_intercept, unpenalized, coding, kept, centres[kept], scales[kept], ranges)
        columns, is_weak = terms.columns(raw), lengths < _ILL_CONDITIONED
        if is_weak.any():
            triangle = np.triu((basis.T * shares) @ standardized[:, kept])
            preconditioner = np.where(is_weak, np.linalg.inv(triangle), np.eye(len(kept)))
            terms = replace(terms, preconditioner=preconditioner)
            columns[:, int(has_intercept) + np.flatnonzero(is_weak)] = basis[:, is_weak]
        return terms, columns, basis

    @property
    def log_jacobian(self) -> float:
        """Of the change from the core's coefficients to those of the terms as given."""
        factors = 1.0 if self.preconditioner is None else np.diag(self.preconditioner)
        return float(-np.log(self.scales / factors).sum())

    def from_core(self, values: np.ndarray) -> np.ndarray:
        """(..., terms): from the core's coefficients to those of the standardised terms."""
        if self.preconditioner is None:
            return values
        own = slice(int(self.has_intercept), int(self.has_intercept) + len(self.kept))
        values = values.copy()
        values[..., own] = values[..., own] @ self.preconditioner.T
        return values

    @property
    def n_raw(self) -> int:
        return len(self.unpenalized) + (len(self.coding.encoded_names) if self.coding else 0)

    def columns(self, raw: np.ndarray) -> np.ndarray:
        intercept = np.ones((len(raw), int(self.has_intercept)))
        return np.hstack([intercept, (raw[:, self.kept] - self.centres) / self.scales])


def column_ranges(columns: np.ndarray) -> np.ndarray:
    return np.array([columns.min(axis=0), columns.max(axis=0)])


def _within(strata: np.ndarray, columns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The columns less their means in each stratum."""
    codes = np.unique(strata, return_inverse=True)[1]
    totals = np.bincount(codes, shares)
    sums = np.zeros((len(totals), columns.shape[1]))
    np.add.at(sums, codes, shares[:, None] * columns)
    return columns - (sums / np.where(totals > 0, totals, 1)[:, None])[codes]


def with_strata(basis: np.ndarray, strata: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The covariates' orthonormal basis, extended to span the differences between strata.

    The scan then ranks a feature by what it varies within strata, which may be a small part.
    """
    codes, shares = np.unique(strata, return_inverse=True)[1], weights / weights.sum()
    if codes.max() >= _MOST_SPANNED_STRATA:
        return basis
    # Helmert's contrasts: each stratum against all that come before it.
    totals = np.bincount(codes, shares)
    own, before, later = totals[1:], np.cumsum(totals)[:-1], np.arange(1, len(totals))
    contrasts = (codes[:, None] < later) / before - (codes[:, None] == later) / own
    contrasts /= np.sqrt(1 / before + 1 / own)
    return np.hstack([contrasts, _gram_schmidt(_within(strata, basis, shares), shares)[1]])


def _gram_schmidt(columns: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
    """The independent columns, their orthonormal basis, and each one's length given the earlier.

    Of collinear columns the first are kept.
    """
    basis = np.empty_like(columns, order="F")
    lengths = np.zeros(columns.shape[1])
    rank = 0
    for j, rest in enumerate(columns.T):
        earlier = basis[:, :rank]
        # Cancellation leaves a nearly collinear column short of orthogonal after one projection.
        for _ in range(2):
            rest = rest - earlier @ (earlier.T @ (shares * rest))
            lengths[j] = np.sqrt(shares @ rest**2)
            if lengths[j] > 0.5:
                break
        if lengths[j] > _REDUNDANT:
            basis[:, rank] = rest / lengths[j]
            rank += 1
    kept = np.flatnonzero(lengths > _REDUNDANT)
    return kept, basis[:, :rank], lengths[kept]
