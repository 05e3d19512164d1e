"""The families whose ψ is compiled into the core."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from numpy.random import Generator
from scipy import special

from .._checks import number, require_all
from ._base import Family
from ._loss import Loss, LossName

_NON_NEGATIVE = (0.0, np.inf)


@dataclass(frozen=True)
class Gaussian(Family):
    """ψ(x) = x²/2: half the squared error."""

    generator = LossName.GAUSSIAN

    def log_normalizer(self, y: np.ndarray, weights: np.ndarray, dispersion: float | None) -> float:
        spread = math.e if dispersion is None else dispersion
        return -0.5 * float(weights.sum()) * math.log(2 * math.pi * spread)


@dataclass(frozen=True)
class Bernoulli(Family):
    """ψ(x) = x log x + (1 − x) log(1 − x). For proportions, give the trials as weights."""

    generator = LossName.BERNOULLI
    default_link = "logit"
    usual_dispersion = 1.0

    @property
    def bounds(self) -> tuple[float, float]:
        return (0.0, 1.0)

    def sample(
        self, mu: np.ndarray, dispersion: np.ndarray, shape: np.ndarray, rng: Generator
    ) -> np.ndarray:
        return (rng.random(mu.shape) < mu).astype(np.float64)


class _Counts(Family):
    default_link = "log"
    usual_dispersion = 1.0

    @property
    def bounds(self) -> tuple[float, float]:
        return _NON_NEGATIVE

    def log_normalizer(self, y: np.ndarray, weights: np.ndarray, dispersion: float | None) -> float:
        # log(y^y e^(−y) / y!), by Stirling's formula where its terms would cancel.
        small, large = np.minimum(y, 1e6), np.maximum(y / 1e6, 1)
        terms = special.xlogy(small, small) - small - special.gammaln(small + 1) - np.log(large) / 2
        return float(weights @ terms) if dispersion == 1 else 0.0

    def sample(
        self, mu: np.ndarray, dispersion: np.ndarray, shape: np.ndarray, rng: Generator
    ) -> np.ndarray:
        shape = np.maximum(shape * dispersion, 1e-12)
        rate = rng.gamma(1 / shape, shape * np.maximum(mu, 0)) / dispersion
        return dispersion * np.where(rate < 1e15, rng.poisson(np.minimum(rate, 1e15)), rate)


@dataclass(frozen=True)
class Poisson(_Counts):
    """ψ(x) = x log x: the Kullback-Leibler divergence.

    With `dispersion="auto"` an estimator fits the negative binomial around it, since real counts
    are overdispersed; that is Poisson again where they are not.
    """

    generator = LossName.POISSON

    def fitting_loss(self, link: str | None, is_dispersion_given: bool) -> Loss:
        loss = self.loss(link)
        return (
            loss if is_dispersion_given else replace(loss, name=LossName.PROFILED_NEGATIVE_BINOMIAL)
        )


@dataclass(frozen=True)
class NegativeBinomial(_Counts):
    """Counts with variance μ + μ²/θ. `theta=None` has an estimator fit it for each support."""

    theta: float | None = None

    generator = LossName.NEGATIVE_BINOMIAL

    def __post_init__(self) -> None:
        if self.theta is not None:
            number(self.theta, "theta")

    @property
    def parameter(self) -> float:
        return 1.0 if self.theta is None else float(self.theta)

    def fitting_loss(self, link: str | None, is_dispersion_given: bool) -> Loss:
        loss = self.loss(link)
        return (
            replace(loss, name=LossName.PROFILED_NEGATIVE_BINOMIAL) if self.theta is None else loss
        )

    def log_normalizer(self, y: np.ndarray, weights: np.ndarray, dispersion: float | None) -> float:
        if self.theta is None or dispersion != 1:
            return super().log_normalizer(y, weights, dispersion)
        theta = self.theta
        choices = -special.betaln(theta, y + 1) - np.log(y + theta)
        at_own_mean = special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)
        return float(weights @ (choices + at_own_mean))

    def sample(
        self, mu: np.ndarray, dispersion: np.ndarray, shape: np.ndarray, rng: Generator
    ) -> np.ndarray:
        given = shape if self.theta is None else np.full_like(shape, 1 / self.theta)
        return super().sample(mu, dispersion, given, rng)


class _Power(Family):
    """Variance φ μ^power."""

    default_link = "log"
    power: float

    @property
    def bounds(self) -> tuple[float, float]:
        return _NON_NEGATIVE if self.power else (-np.inf, np.inf)

    def check_response(self, y: np.ndarray) -> None:
        if self.power >= 2:
            require_all(y > 0, y, f"{self!r} needs positive y")
        super().check_response(y)

    def sample(
        self, mu: np.ndarray, dispersion: np.ndarray, shape: np.ndarray, rng: Generator
    ) -> np.ndarray:
        power = self.power
        if power == 0:
            return super().sample(mu, dispersion, shape, rng)
        mu = np.maximum(mu, 1e-100)
        scale = dispersion * mu ** (power - 1)
        if not 1 < power < 2:
            return rng.gamma(mu / scale, scale)
        # A Poisson number of gamma amounts, and so exactly zero if there are none.
        amounts = rng.poisson(np.minimum(mu / scale / (2 - power), 1e18))
        return rng.gamma(amounts * (2 - power) / (power - 1), (power - 1) * scale)


@dataclass(frozen=True)
class Gamma(_Power):
    """ψ(x) = −log x: the Itakura-Saito divergence, for positive y whose spread grows with it."""

    generator = LossName.GAMMA
    power = 2.0

    def log_normalizer(self, y: np.ndarray, weights: np.ndarray, dispersion: float | None) -> float:
        if dispersion is None:
            return 0.0
        shape = 1 / dispersion
        return float(weights @ (shape * (math.log(shape) - 1) - math.lgamma(shape) - np.log(y)))


@dataclass(frozen=True)
class Exponential(Gamma):
    """`Gamma` with a dispersion of one."""

    usual_dispersion = 1.0


@dataclass(frozen=True)
class Tweedie(_Power):
    """ψ″(x) = x^(−power). A power between 1 and 2 suits positive amounts with exact zeros."""

    power: float = 1.5

    generator = LossName.TWEEDIE

    def __post_init__(self) -> None:
        if 0 < number(self.power, "power", allow_zero=True) < 1:
            raise ValueError(f"power must be 0 or at least 1, not {self.power!r}")

    @property
    def parameter(self) -> float:
        return float(self.power)

    def loss(self, link: str | None = None) -> Loss:
        limits = {0.0: LossName.GAUSSIAN, 1.0: LossName.POISSON, 2.0: LossName.GAMMA}
        loss = super().loss(link or ("identity" if self.power == 0 else None))
        return replace(loss, name=limits.get(self.power, loss.name))


@dataclass(frozen=True)
class Linex(Family):
    """ψ(x) = exp(cx): the weighted Linex loss. For c > 0, too low a mean costs the more."""

    c: float = 1.0

    generator = LossName.LINEX

    def __post_init__(self) -> None:
        if not isinstance(self.c, Real) or not math.isfinite(self.c) or self.c == 0:
            raise ValueError(f"c must be a number other than 0, not {self.c!r}")

    @property
    def parameter(self) -> float:
        return float(self.c)

    def check_response(self, y: np.ndarray) -> None:
        requirement = f"{self!r} needs |c y| below 300, or exp(c y) overflows"
        require_all(np.abs(self.c * y) < 300, y, requirement)
