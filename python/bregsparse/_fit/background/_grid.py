"""The grid of the background's share of variance, g / (g + noise), and the prior on it."""

from collections.abc import Iterable

import numpy as np
from scipy import special

_PRIOR_OF_NONE = 0.1
# In the log odds of the share. The evidence is computed at the knots, and a spline does the rest.
_KNOTS = np.arange(-6.0, 7.0)
_LOG_ODDS = np.linspace(_KNOTS[0], _KNOTS[-1], 16 * (len(_KNOTS) - 1) + 1)
# Once the evidence has fallen this far below its peak, larger g are not tried.
_HOPELESS = 12.0

# Each begins with the model that has no background.
KNOT_ODDS = np.concatenate([[0.0], np.exp(_KNOTS)])
ODDS = np.concatenate([[0.0], np.exp(_LOG_ODDS)])
SHARES = ODDS / (1 + ODDS)
# Apart from its mass at zero, the share is uniform.
_DENSITY = (SHARES * (1 - SHARES))[1:]
LOG_PRIOR = np.log([_PRIOR_OF_NONE, *(1 - _PRIOR_OF_NONE) * _DENSITY / _DENSITY.sum()])


def interpolated(at_knots: Iterable[float]) -> np.ndarray:
    """From the evidence at each of `KNOT_ODDS`, taken only as far as needed, to that at `ODDS`."""
    from scipy.interpolate import CubicSpline  # slow to import, and no use to a loaded model

    values: list[float] = []
    for value in at_knots:
        values.append(value)
        if len(values) > 4 and value < max(values) - _HOPELESS:
            break
    knots = _KNOTS[: len(values) - 1]
    inside = CubicSpline(knots, values[1:])(np.minimum(_LOG_ODDS, knots[-1]))
    beyond = np.maximum(_LOG_ODDS - knots[-1], 0) * (values[-1] - values[-2])
    return np.concatenate([values[:1], inside + beyond])


def probabilities(scores: np.ndarray) -> np.ndarray:
    return special.softmax(scores + LOG_PRIOR)
