"""A list of fitted supports, in the coordinates of the core."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Supports:
    """The terms are the fixed columns and then `features`, all standardised.

    Support c has the terms `members[starts[c]:starts[c + 1]]`, fixed ones first, and the same
    rows of `coef`, which has a column for each linear predictor.
    """

    n_fixed: int
    # Ascending columns of X, with what standardises them.
    features: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    starts: np.ndarray
    members: np.ndarray
    coef: np.ndarray
    evidence: np.ndarray
    score: np.ndarray
    dispersion: np.ndarray
    # 1/θ where the negative binomial's θ is estimated, and else 0.
    shape: np.ndarray

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def n_terms(self) -> int:
        return self.n_fixed + len(self.features)

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1] - self.n_fixed

    @property
    def owners(self) -> np.ndarray:
        """For each entry of `members`, its support."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def span(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index + 1])

    def selected(self, index: int) -> np.ndarray:
        """The ascending columns of X in one support."""
        return np.sort(self.features[self.members[self.span(index)][self.n_fixed :] - self.n_fixed])

    def dense(self) -> np.ndarray:
        """(supports, terms, linear predictors)"""
        coef = np.zeros((len(self), self.n_terms, self.coef.shape[1]))
        coef[self.owners, self.members] = self.coef
        return coef

    def only(self, index: int) -> "Supports":
        """One support, over its own features alone."""
        span, one = self.span(index), slice(index, index + 1)
        order = np.argsort(self.members[span])
        used = self.members[span][order][self.n_fixed :] - self.n_fixed
        return Supports(
            self.n_fixed,
            self.features[used],
            self.centres[used],
            self.scales[used],
            np.array([0, len(order)]),
            np.arange(len(order)),
            self.coef[span][order],
            self.evidence[one],
            self.score[one],
            self.dispersion[one],
            self.shape[one],
        )

    def shifted(self, constant: float) -> "Supports":
        return replace(self, evidence=self.evidence + constant, score=self.score + constant)
