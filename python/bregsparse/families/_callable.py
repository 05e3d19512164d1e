"""Families written in Python, as vectorised functions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._checks import require_all
from ..families._loss import LossName
from ._base import Family

Function = Callable[[np.ndarray], np.ndarray]

# The tanh-sinh rule on (0, 1), which copes with a variance that vanishes at either end.
_STEPS = np.arange(-24, 25) / 6
_NODES = 1 / (1 + np.exp(-np.pi * np.sinh(_STEPS)))
_NODE_WEIGHTS = np.pi / 6 * np.cosh(_STEPS) * _NODES * _NODES[::-1]


def _call(function: Function, name: str, x: np.ndarray) -> np.ndarray:
    values = np.asarray(function(x), dtype=np.float64)
    if values.shape not in ((), x.shape):
        raise ValueError(f"{name} must give one value for each of its {x.size} inputs")
    return values if values.ndim else np.full(x.shape, values)


class _Callable(Family):
    generator = LossName.CALLBACK

    def check_response(self, y: np.ndarray) -> None:
        low, high = np.quantile(y, [0.02, 0.98])
        if low == high:
            low, high = y.min(), y.max()
        middle = np.full_like(y, np.clip(y.mean(), low, high))
        if low < high:
            divergences = self.terms(y, middle)[0]
            domain = f"y must lie where the divergence of this {type(self).__name__} is finite"
            # With no finite value at all, the functions are to blame and not one row.
            if np.isfinite(divergences).any():
                require_all(np.isfinite(divergences), y, domain)
            with np.errstate(all="ignore"):
                self._check_functions(low + (high - low) * np.linspace(0.03, 0.97, 17))

    def _check_functions(self, points: np.ndarray) -> None:
        raise NotImplementedError


def _require_positive(values: np.ndarray, points: np.ndarray, requirement: str) -> None:
    is_positive = np.isfinite(values) & (values > 0)
    if not is_positive.all():
        at = is_positive.argmin()
        raise ValueError(f"{requirement}, but it is {values[at]:g} at {points[at]:g}")


@dataclass(frozen=True)
class Custom(_Callable):
    """The divergence of your own convex ψ, given with its first two derivatives.

    The fit checks, over the range of y, that ψ is convex and that the three agree. Outside ψ's
    domain they should give NaN. The usual link is the identity.
    """

    psi: Function
    dpsi: Function
    d2psi: Function

    def __post_init__(self) -> None:
        if not all(map(callable, (self.psi, self.dpsi, self.d2psi))):
            raise ValueError("psi, dpsi and d2psi must be callable")

    def callback(self, y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        with np.errstate(all="ignore"):
            at_y = _call(self.psi, "psi", y)
            if np.isnan(at_y).any():
                # On the edge of the domain, as for 0 log 0, take the limit from inside.
                inside = np.nextafter(y, mean)
                at_y = np.where(np.isnan(at_y), _call(self.psi, "psi", inside), at_y)
            tangent = _call(self.psi, "psi", mean) + (y - mean) * _call(self.dpsi, "dpsi", mean)
            return at_y - tangent, _call(self.d2psi, "d2psi", mean)

    def _check_functions(self, points: np.ndarray) -> None:
        curvatures = _call(self.d2psi, "d2psi", points)
        _require_positive(curvatures, points, "psi must be strictly convex, so d2psi positive")
        step = 1e-4 * (points[-1] - points[0])
        for name, derivative in (("psi", "dpsi"), ("dpsi", "d2psi")):
            above, below = (_call(getattr(self, name), name, points + s) for s in (step, -step))
            slopes = (above - below) / (2 * step)
            given = _call(getattr(self, derivative), derivative, points)
            tolerance = (
                1e-3 * (np.abs(given) + np.median(np.abs(given))) + 1e-14 * np.abs(above) / step
            )
            agrees = np.abs(slopes - given) <= tolerance
            if not agrees.all():
                at = agrees.argmin()
                raise ValueError(
                    f"{derivative} is not the derivative of {name}: at {points[at]:g} it gives "
                    f"{given[at]:g}, but the slope of {name} is {slopes[at]:g}"
                )


class Quasi(_Callable):
    """The quasi-likelihood of a positive variance function V: ψ″ = 1/V.

    The divergence is the integral of (y − s) / V(s) from μ to y. The usual link is the identity.
    """

    def __init__(self, variance: Function) -> None:
        if not callable(variance):
            raise ValueError("variance must be callable")
        self.function = variance

    def __repr__(self) -> str:
        return f"Quasi({self.function!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quasi) and self.function == other.function

    def __hash__(self) -> int:
        return hash(self.function)

    def callback(self, y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        gaps = mean - y
        with np.errstate(all="ignore"):
            # Rounding must not put a node on y itself, where V may be zero.
            points = y[:, None] + gaps[:, None] * _NODES
            points = np.where(points == y[:, None], np.nextafter(y, mean)[:, None], points)
            variances = _call(self.function, "variance", points.ravel()).reshape(points.shape)
            terms = np.where(variances > 0, _NODES * _NODE_WEIGHTS / variances, np.nan)
            integrals = terms.sum(axis=1)
            integrals[terms[:, 0] > 1e-3 * integrals] = np.inf
            return gaps**2 * integrals, 1 / _call(self.function, "variance", mean)

    def _check_functions(self, points: np.ndarray) -> None:
        variances = _call(self.function, "variance", points)
        _require_positive(variances, points, "the variance must be positive over the range of y")
