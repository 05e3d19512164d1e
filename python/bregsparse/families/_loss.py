"""A divergence with its link, as the core takes it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

TermsFunction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class LossName(StrEnum):
    """The core reads each as its name in lower case."""

    GAUSSIAN = auto()
    BERNOULLI = auto()
    POISSON = auto()
    GAMMA = auto()
    TWEEDIE = auto()
    LINEX = auto()
    NEGATIVE_BINOMIAL = auto()
    PROFILED_NEGATIVE_BINOMIAL = auto()
    MULTINOMIAL = auto()
    CONDITIONAL_LOGISTIC = auto()
    COX = auto()
    CALLBACK = auto()


@dataclass(frozen=True)
class Loss:
    name: LossName
    link: str = "identity"
    parameter: float = 0.0
    # For a ψ written in Python: from y and the mean to each divergence and ψ″(mean).
    callback: TermsFunction | None = None

    @property
    def is_least_squares(self) -> bool:
        return (self.name, self.link) == (LossName.GAUSSIAN, "identity")
