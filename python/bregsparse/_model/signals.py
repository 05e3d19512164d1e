"""Groups of features that stand in for each other, from which credible sets are read."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Signals:
    """Signal s has the entries `starts[s]:starts[s + 1]`, in the order that a set takes them."""

    starts: np.ndarray
    # Columns of X.
    features: np.ndarray
    # The probability that the feature is in the model while none before it in its signal is.
    gains: np.ndarray
    # The feature's least absolute correlation with those before it in its signal.
    purities: np.ndarray

    def credible_entries(self, level: float, min_correlation: float) -> list[np.ndarray]:
        """For each signal that reaches the level, the entries of its credible set."""
        sets = []
        for start, end in pairwise(self.starts.tolist()):
            entries = start + np.flatnonzero(self.purities[start:end] >= min_correlation - 1e-6)
            count = np.searchsorted(np.cumsum(self.gains[entries]), level - 1e-9) + 1
            if count <= len(entries):
                sets.append(entries[:count])
        return sorted(sets, key=lambda entries: self.features[entries].min())

    def credible_sets(self, level: float, min_correlation: float) -> list[np.ndarray]:
        return [np.sort(self.features[e]) for e in self.credible_entries(level, min_correlation)]
