"""What every family provides."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .. import _core
from .._checks import require_all
from ._links import LINKS
from ._loss import Loss, LossName, TermsFunction


class Family:
    """A Bregman divergence ψ(y) − ψ(μ) − (y − μ) ψ′(μ), and how to model a response with it."""

    # The name of ψ in the core.
    generator: ClassVar[LossName]
    default_link: ClassVar[str] = "identity"
    # What `dispersion="auto"` means: this value, or None to estimate it.
    usual_dispersion: ClassVar[float | None] = None
    # From the rows in use and their weights to a matrix that decorrelates them.
    whitener: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    # For a ψ written in Python: from y and the mean to each divergence and ψ″(mean).
    callback: TermsFunction | None = None

    @property
    def parameter(self) -> float:
        return 0.0

    @property
    def bounds(self) -> tuple[float, float]:
        """The closure of the mean's domain."""
        return (-np.inf, np.inf)

    def loss(self, link: str | None = None) -> Loss:
        if link is not None and (not isinstance(link, str) or link not in LINKS):
            raise ValueError(f"link must be None or one of {', '.join(LINKS)}, not {link!r}")
        return Loss(self.generator, link or self.default_link, self.parameter, self.callback)

    def fitting_loss(self, link: str | None, is_dispersion_given: bool) -> Loss:
        """The loss that an estimator minimises, which may have a parameter of its own to fit."""
        return self.loss(link)

    def terms(self, y: Any, mu: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's divergence, and ψ″(μ)."""
        y, mu = np.broadcast_arrays(np.asarray(y, np.float64), np.asarray(mu, np.float64))
        divergences, curvatures = _core.divergence_terms(self.loss(), y.flatten(), mu.flatten())
        return divergences.reshape(y.shape), curvatures.reshape(y.shape)

    def divergence(self, y: Any, mu: Any) -> float:
        """The divergence of `y` from the mean `mu`, summed over samples."""
        divergences, _ = self.terms(y, mu)
        return float(np.where(np.asarray(y) == np.asarray(mu), 0.0, divergences).sum())

    def variance(self, mu: Any) -> np.ndarray:
        """The variance at a dispersion of one: 1 / ψ″(μ)."""
        return 1 / self.terms(mu, mu)[1]

    def check_response(self, y: np.ndarray) -> None:
        low, high = self.bounds
        if low > -np.inf:
            domain = "non-negative y" if high == np.inf else f"y between {low:g} and {high:g}"
            require_all((low <= y) & (y <= high), y, f"{self!r} needs {domain}")

    def log_normalizer(self, y: np.ndarray, weights: np.ndarray, dispersion: float | None) -> float:
        """The log of the likelihood's constant, or 0 where the family has no closed form."""
        return 0.0

    def sample(
        self, mu: np.ndarray, dispersion: np.ndarray, shape: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Observations with these means; normal ones unless the family knows better."""
        spread = np.sqrt(dispersion * self.variance(mu))
        return np.clip(mu + spread * rng.standard_normal(mu.shape), *self.bounds)
