"""A divergence with its link, as the core takes it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

TermsFunction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Loss:
    name: str
    link: str = "identity"
    parameter: float = 0.0
    # For a ψ written in Python: from y and the mean to each divergence and ψ″(mean).
    callback: TermsFunction | None = None

    @property
    def is_least_squares(self) -> bool:
        return (self.name, self.link) == ("gaussian", "identity")
