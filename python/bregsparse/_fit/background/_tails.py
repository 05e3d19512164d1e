"""Regression under a heavy-tailed prior, by expectation propagation.

Half the prior's variance falls to about ten features, and the other half to all the rest.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

_N_MODERATE = 10
_ROUNDS = 12
_STEP = 0.4


@dataclass(frozen=True)
class _NormalFit:
    """The posterior when each effect has a normal prior of its own."""

    coef: np.ndarray
    evidence: float
    # The evidence's slope and curvature in each prior mean.
    slopes: np.ndarray
    curvatures: np.ndarray

    @classmethod
    def of(
        cls, columns: np.ndarray, y: np.ndarray, means: np.ndarray, variances: np.ndarray
    ) -> "_NormalFit":
        scaled = columns * np.sqrt(variances)
        whitener = linalg.inv(np.linalg.cholesky(scaled @ scaled.T + np.eye(len(y))))
        whitened, errors = whitener @ columns, whitener @ (y - columns @ means)
        slopes, curvatures = errors @ whitened, np.einsum("ij,ij->j", whitened, whitened)
        evidence = np.log(np.diag(whitener)).sum() - 0.5 * errors @ errors
        return cls(means + variances * slopes, float(evidence), slopes, curvatures)


def heavy_tailed_fit(
    columns: np.ndarray, y: np.ndarray, variance: float
) -> tuple[np.ndarray, float]:
    """The effects' posterior mean, and the log Bayes factor over a normal prior of the same total
    `variance`. The noise in y is standard normal."""
    p = columns.shape[1]
    sizes = np.array([[_N_MODERATE], [p - _N_MODERATE]])
    group_variances = variance / (2 * sizes)
    means, variances = np.zeros(p), np.full(p, variance / p)
    fit = normal = _NormalFit.of(columns, y, means, variances)
    for remaining in reversed(range(_ROUNDS)):
        # What the data say of each effect, without its own prior.
        estimates = means + fit.slopes / fit.curvatures
        errors = 1 / fit.curvatures - variances
        totals = errors + group_variances
        logs = np.log(sizes / p) - 0.5 * (np.log(totals) + estimates**2 / totals)
        if not remaining:
            break
        memberships, shrinkages = special.softmax(logs, axis=0), group_variances / totals
        shrinkage = (memberships * shrinkages).sum(axis=0)
        doubt = (memberships * (shrinkages - shrinkage) ** 2).sum(axis=0)
        # The normal prior with the same posterior mean and, within a cap, the same variance.
        matched = np.minimum(shrinkage + doubt * estimates**2 / errors, np.maximum(shrinkage, 0.5))
        means += _STEP * (estimates * (shrinkage - matched) / (1 - matched) - means)
        variances += _STEP * (errors * matched / (1 - matched) - variances)
        fit = _NormalFit.of(columns, y, means, variances)
    stand_ins = 0.5 * (np.log(fit.curvatures) - fit.slopes**2 / fit.curvatures)
    evidence = fit.evidence + (np.logaddexp(*logs) - stand_ins).sum()
    return fit.coef, float(evidence - normal.evidence)
