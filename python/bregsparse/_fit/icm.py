"""Goh and Dey's loop by itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._checks import as_floats, number, require_rows
from ..families import Family, as_family
from .task import Observations


@dataclass(frozen=True)
class ICMResult:
    """`objective` is loss + λ Σ log(τ² + β²), at the start and after each sweep."""

    coef: np.ndarray
    objective: np.ndarray
    converged: bool

    @property
    def n_iter(self) -> int:
        return len(self.objective) - 1


def icm(
    X: Any,
    y: Any,
    lam: float,
    *,
    init: Any,
    family: str | Family = "gaussian",
    link: str | None = None,
    tau: float = 1e-5,
) -> ICMResult:
    """Component-wise iterated conditional modes from `init`, with a dispersion of one.

    There is no intercept, scaling or search, and a coefficient at zero stays there, so `init`
    decides which mode is reached. A ridge fit is the usual start.
    """
    X, y, init = as_floats(X, "X"), as_floats(y, "y"), as_floats(init, "init")
    if X.ndim != 2 or y.ndim != 1 or init.shape != X.shape[1:] or X.size == 0:
        raise ValueError(
            f"X, y and init must have shapes (n, p), (n,) and (p,), "
            f"not {X.shape}, {y.shape} and {init.shape}"
        )
    require_rows(y, len(X), "y")
    family = as_family(family)
    family.check_response(y)
    weights = np.ones(len(y))
    if family.whitener is not None:
        whitener = family.whitener(np.arange(len(y)), weights)
        X, y = whitener @ X, whitener @ y
    data = Observations(y[:, None], weights, np.zeros((len(y), 1)))
    prior = (number(lam, "lam"), number(tau, "tau"))
    coef, objective, converged = _core.icm(X, data, family.loss(link), init.tolist(), prior)
    return ICMResult(np.array(coef), np.array(objective), converged)
