"""A list at a Bayesian false discovery rate (Newton et al., 2004)."""

import numpy as np


def discoveries(probabilities: np.ndarray, fdr: float) -> np.ndarray:
    """The most indices, best first, whose expected share of false ones is at most `fdr`."""
    order = np.argsort(-probabilities, kind="stable")[: np.count_nonzero(probabilities)]
    false = np.cumsum(1 - probabilities[order], dtype=np.float64)
    return order[: np.count_nonzero(false <= fdr * np.arange(1, len(order) + 1))]
