"""A fitted model as plain data, and its coefficients in the user's units."""

from dataclasses import dataclass

import numpy as np

from .._input.fixed_terms import FixedTerms
from .._input.parameters import Parameters, RegressorParameters
from ..families import Family, as_family
from .posterior import Posterior
from .schema import Schema
from .solution import Solution
from .supports import Supports
from .survival import Baseline


@dataclass(frozen=True)
class Model:
    parameters: Parameters
    schema: Schema
    fixed: FixedTerms
    solution: Solution
    link: str
    has_offset: bool
    # The sum of the weights.
    n_samples: float
    # Whether y had a second dimension, so that results keep theirs.
    is_multioutput: bool
    classes: np.ndarray | None = None
    # The names of the responses, if y had any.
    output_names: list[str] | None = None
    baseline: Baseline | None = None

    @property
    def mode(self) -> Supports:
        return self.solution.modes.only(self.solution.chosen)

    @property
    def posterior(self) -> Posterior:
        if self.solution.posterior is None:
            raise NoPosteriorError("this needs the posterior; fit again with posterior=True")
        return self.solution.posterior

    @property
    def selected(self) -> np.ndarray:
        return self.solution.modes.selected(self.solution.chosen)

    @property
    def lam(self) -> float:
        return float(self.solution.lambdas[self.solution.chosen])

    @property
    def family(self) -> Family | None:
        """None for classes and survival times."""
        parameters = self.parameters
        return as_family(parameters.family) if isinstance(parameters, RegressorParameters) else None

    @property
    def covariate_names(self) -> list[str]:
        return [] if self.fixed.coding is None else self.fixed.coding.encoded_names

    def term_scales(self, supports: Supports) -> np.ndarray:
        return np.concatenate(
            [np.ones(int(self.fixed.has_intercept)), self.fixed.scales, supports.scales]
        )

    def _on_raw_terms(self, values: np.ndarray, supports: Supports, fill: float) -> np.ndarray:
        """From (..., terms) on standardised columns to (..., raw fixed terms) in their units."""
        fixed, first = self.fixed, int(self.fixed.has_intercept)
        raw = np.full((*values.shape[:-1], fixed.n_raw), fill)
        raw[..., fixed.kept] = values[..., first : supports.n_fixed] / fixed.scales
        return raw

    def on_features(self, values: np.ndarray, supports: Supports, fill: float = 0.0) -> np.ndarray:
        """From (..., terms) on standardised columns to (..., p) in the units of X."""
        shape = (*values.shape[:-1], self.schema.n_features)
        result = np.zeros(shape) if fill == 0 else np.full(shape, fill)
        result[..., supports.features] = values[..., supports.n_fixed :] / supports.scales
        unpenalized = self.fixed.unpenalized
        result[..., unpenalized] = self._on_raw_terms(values, supports, fill)[
            ..., : len(unpenalized)
        ]
        return result

    def on_covariates(
        self, values: np.ndarray, supports: Supports, fill: float = 0.0
    ) -> np.ndarray:
        """From (..., terms) to (..., encoded covariates) in their own units."""
        return self._on_raw_terms(values, supports, fill)[..., len(self.fixed.unpenalized) :]

    def in_outputs(self, coef: np.ndarray) -> np.ndarray:
        """From (..., terms, linear predictors) to (..., outputs, terms)."""
        return np.swapaxes(coef @ self.solution.outputs, -1, -2)

    def intercepts(self, values: np.ndarray, supports: Supports) -> np.ndarray:
        """From (..., terms) to the linear predictor where every column is zero."""
        if not self.fixed.has_intercept:
            return np.zeros(values.shape[:-1])
        centres = np.concatenate([[-1.0], self.fixed.centres, supports.centres])
        return -values @ (centres / self.term_scales(supports))


class NoPosteriorError(ValueError, AttributeError):
    """An AttributeError too, so that `hasattr` tells whether a model has a posterior."""
