"""Links. The core holds each one's inverse, from the linear predictor to the mean."""

from collections.abc import Callable

import numpy as np
from scipy import special

from .. import _core

LINKS: dict[str, Callable[[float], float]] = {
    "identity": lambda mean: mean,
    "log": np.log,
    "logit": special.logit,
    "probit": special.ndtri,
    "cloglog": lambda mean: np.log(-np.log1p(-mean)),
    "inverse": np.reciprocal,
    "sqrt": np.sqrt,
}


def inverse_link(link: str, eta: np.ndarray) -> np.ndarray:
    if link == "identity":
        return eta
    if link in ("inverse", "sqrt"):
        # New samples may fall outside the link's domain; they get its edge.
        eta = np.maximum(eta, 1e-150)
    if link == "log":
        eta = np.minimum(eta, 700)
    return _core.inverse_link(link, np.ravel(eta)).reshape(eta.shape)


def class_probabilities(link: str, eta: np.ndarray) -> np.ndarray:
    """From (..., 1) to (..., 2). Unlike the core's means, they are exact far into the tails."""
    if link == "cloglog":
        hazard = inverse_link("log", eta)
        return np.concatenate([np.exp(-hazard), -np.expm1(-hazard)], axis=-1)
    return (special.expit if link == "logit" else special.ndtr)(eta * [-1.0, 1.0])


def null_intercept(link: str, mean: float, offset: np.ndarray, weights: np.ndarray) -> float:
    """An intercept that puts the means near `mean`, and all of them inside the link's domain."""
    if link in ("logit", "probit", "cloglog") and 0 <= mean <= 1:
        mean = min(max(mean, 1e-10), 1 - 1e-10)
    elif link != "identity" and mean == 0:
        mean = 1e-10
    with np.errstate(invalid="ignore"):
        eta = float(LINKS[link](mean))
    if not np.isfinite(eta) or (link == "inverse" and eta < 0):
        raise ValueError(f"the mean of y, {mean:g}, is outside the range of the {link} link")
    if not offset.any():
        return eta
    if link == "log":
        return eta - float(special.logsumexp(offset, b=weights / weights.sum()))
    if link in ("identity", "inverse", "sqrt"):
        return eta - float(offset[weights > 0].min())
    return eta - float(np.average(offset, weights=weights))
