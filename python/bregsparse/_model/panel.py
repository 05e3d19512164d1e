"""An assay: the few features from which a model predicts, if their number was given."""

from dataclasses import dataclass

import numpy as np

from .supports import Supports


@dataclass(frozen=True)
class Panel:
    # One support, whose evidence and score are those of the unrestricted mode.
    supports: Supports
    # (factors, terms, linear predictors): their outer products sum to the coefficients' covariance.
    deviations: np.ndarray
    # For each linear predictor, the standard deviation of what the other features would add.
    spreads: np.ndarray

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """As `Posterior.draw`."""
        supports, mixtures = self.supports, rng.standard_normal((count, len(self.deviations)))
        coef = supports.coef + np.tensordot(mixtures, self.deviations, 1)
        return coef, supports.dispersion.repeat(count), supports.shape.repeat(count)

    def noise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(draws, linear predictors)"""
        return self.spreads * rng.standard_normal((count, len(self.spreads)))
