"""How far the training data reach, so that predictions beyond them are bounded or flagged."""

from dataclasses import dataclass

import numpy as np

from .._input.features import Features
from .._input.fixed_terms import column_ranges
from .._input.response import Response
from .posterior import Posterior

# Under the log or the inverse link a mean explodes with a skewed feature, and one improbable
# support can swamp the average. So none may pass this multiple of the largest rate in training,
# which leaves room for the largest of a much greater number of new samples.
RATE_CEILING = 5.0
# Less probable features are not checked, so that at most 100 are read for each signal.
_LEAST_CHECKED = 0.01


def linear_bounds(response: Response) -> np.ndarray | None:
    """The least and the largest linear predictor besides the offset; None if it needs no bound."""
    y, offset = response.y[:, 0], response.offset[:, 0]
    counted = (y > 0) & (response.weights > 0)
    if response.loss.link not in ("log", "inverse") or not counted.any():
        return None
    ceilings = RATE_CEILING * y[counted]
    if response.loss.link == "log":
        return np.array([-np.inf, (np.log(ceilings) - offset[counted]).max()])
    return np.array([(1 / ceilings - offset[counted]).min(), np.inf])


@dataclass(frozen=True)
class FeatureRanges:
    """Of the columns of X that matter to predictions."""

    features: np.ndarray
    # 1 for a selected feature, and else its inclusion probability.
    importances: np.ndarray
    # (2, features): the least and the largest value in training.
    ranges: np.ndarray

    @classmethod
    def of(
        cls, features: Features, rows: np.ndarray, selected: np.ndarray, posterior: Posterior | None
    ) -> "FeatureRanges":
        columns, importances = selected, np.ones(len(selected))
        if posterior is not None:
            columns = posterior.supports.features
            probabilities = posterior.term_probabilities()[posterior.supports.n_fixed :]
            importances = np.where(np.isin(columns, selected), 1.0, probabilities)
        matters = importances >= _LEAST_CHECKED
        ranges = column_ranges(features.columns(columns[matters])[rows])
        return cls(columns[matters], importances[matters], ranges)
