"""The prior on the dense background, as the core takes it."""

import math
import os
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._input.priors import kinship_matrix
from .._input.response import Response
from ..families._loss import LossName

# Of there being a background. Less leaves sets too confident where a factor drives many columns,
# and more lets the background absorb a single effect in a long block of correlated ones.
_PROBABILITY = {"auto": 1 / 3, True: 0.9}
# The variance of the noise on the link's scale, where the outcome thresholds a latent variable.
_LATENT_VARIANCE = {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6}
_SOLVERS = {None: None, "dense": False, "matrix-free": True}


@dataclass(frozen=True)
class BackgroundPrior:
    probability: float
    # If so it is always fitted, and its effects may be large enough to detect one by one.
    is_expected: bool
    # None takes the reciprocal of the loss's mean curvature.
    latent_variance: float | None
    # (n, n) over the rows of X; None for the one that X gives.
    kinship: np.ndarray | None
    # None chooses the solver by cost.
    is_matrix_free: bool | None

    @classmethod
    def of(
        cls, choice: Literal["auto"] | bool, response: Response, kinship: Any
    ) -> "BackgroundPrior | None":
        if choice is False:
            if kinship is not None:
                raise ValueError("kinship is the background's, so it needs background not False")
            return None
        solver = os.environ.get("BREGSPARSE_SOLVER") or None
        if solver not in _SOLVERS:
            raise ValueError(f'BREGSPARSE_SOLVER must be "dense" or "matrix-free", not {solver!r}')
        loss = response.loss
        return cls(
            probability=_PROBABILITY[choice],
            is_expected=choice is True,
            latent_variance=_LATENT_VARIANCE.get(
                "cloglog" if loss.name == LossName.COX else loss.link
            ),
            kinship=None if kinship is None else kinship_matrix(kinship, len(response.weights)),
            is_matrix_free=_SOLVERS[solver],
        )
