"""From each gene's own fit to its probability of an eQTL, given the share of genes with one."""

import numpy as np
from scipy import optimize

# A fit's prior makes its number of effects nearly Poisson with mean 1.
_OWN_PRIOR_ODDS = np.e - 1


def shared_probabilities(own: np.ndarray) -> tuple[np.ndarray, float]:
    """With the share as every gene's prior, and that share: its mode under a Beta(2, 2) prior."""
    own = own.clip(0, 1)

    def given(share: float) -> np.ndarray:
        some = share * own / _OWN_PRIOR_ODDS
        return some / (some + (1 - share) * (1 - own))

    def excess(share: float) -> float:
        return float(given(share).sum() + 1 - share * (len(own) + 2))

    share = float(optimize.brentq(excess, 1e-12, 1 - 1e-12))
    return given(share), share


def q_values(probabilities: np.ndarray) -> np.ndarray:
    """The expected share of false genes in the shortest list, best first, that holds each one."""
    errors = np.sort(1 - probabilities)
    rates = np.cumsum(errors) / np.arange(1, len(errors) + 1)
    return rates[np.searchsorted(errors, 1 - probabilities, side="right") - 1]
