"""A fitted model as plain data, and its coefficients in the user's units."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._input.fixed_terms import FixedTerms
from .._input.parameters import Parameters, RegressorParameters
from ..families import Family, as_family
from .extrapolation import FeatureRanges
from .panel import Panel
from .posterior import Posterior
from .rows import NO_ROWS, Rows
from .schema import Schema
from .solution import Solution
from .supports import Supports
from .survival import Baseline

_N_DRAWS = 4000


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
    # The rows set aside as gross errors in y.
    outliers: Rows = NO_ROWS
    feature_ranges: FeatureRanges | None = None
    # The least and the largest linear predictor, besides the offset, that a prediction may have.
    linear_bounds: np.ndarray | None = None
    # Of conditional logistic regression: one intercept for all strata, fitted after the effects.
    pooled_intercept: float | None = None
    panel: Panel | None = None

    @property
    def mode(self) -> Supports:
        """The single model behind `coef_`: the best support, or else the panel."""
        if self.panel is not None:
            return self.panel.supports
        return self.solution.modes.only(self.solution.chosen)

    @property
    def posterior(self) -> Posterior:
        if self.solution.posterior is None:
            raise NoPosteriorError("this needs the posterior; fit again with posterior=True")
        return self.solution.posterior

    @property
    def selected(self) -> np.ndarray:
        return self.mode.features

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

    @property
    def fixed_names(self) -> list[str]:
        """Of the unpenalised columns and the encoded covariates, redundant ones included."""
        return [*self.schema.names(self.fixed.unpenalized), *self.covariate_names]

    @property
    def reference_levels(self) -> dict[str, str]:
        return {} if self.fixed.coding is None else self.fixed.coding.references

    @property
    def is_stratified(self) -> bool:
        """Whether the loss compared samples within their strata alone."""
        has_hazards = self.baseline is not None and self.baseline.strata is not None
        return has_hazards or self.pooled_intercept is not None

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

    def on_features(
        self,
        values: np.ndarray,
        supports: Supports,
        fill: float = 0.0,
        columns: np.ndarray | None = None,
    ) -> np.ndarray:
        """From (..., terms), standardised, to (..., p) or (..., columns) in the units of X."""
        unpenalized = self.fixed.unpenalized
        known = np.concatenate([supports.features, unpenalized])
        in_units = [
            values[..., supports.n_fixed :] / supports.scales,
            self._on_raw_terms(values, supports, fill)[..., : len(unpenalized)],
            np.full((*values.shape[:-1], 1), fill),
        ]
        places = np.full(self.schema.n_features, -1)
        places[known] = np.arange(len(known))
        wanted = places if columns is None else places[columns]
        return np.concatenate(in_units, axis=-1).take(wanted, axis=-1)

    def on_covariates(
        self, values: np.ndarray, supports: Supports, fill: float = 0.0
    ) -> np.ndarray:
        """From (..., terms) to (..., encoded covariates) in their own units."""
        return self._on_raw_terms(values, supports, fill)[..., len(self.fixed.unpenalized) :]

    def in_outputs(self, coef: np.ndarray) -> np.ndarray:
        """From the core's (..., terms, linear predictors) to (..., outputs, terms)."""
        return self.fixed.from_core(np.swapaxes(coef @ self.solution.outputs, -1, -2))

    def conditional_means(self) -> np.ndarray:
        """(outputs, terms): each term's posterior mean, given that it is in the model."""
        return self.fixed.from_core(self.posterior.conditional_means(self.solution.outputs).T)

    def intervals(self, level: float, conditional: bool) -> np.ndarray:
        """(2, outputs, terms): the ends of each term's credible interval."""
        ends = self.posterior.intervals(self.solution.outputs, level, conditional).T
        if (preconditioner := self.fixed.preconditioner) is not None:
            # The core's marginals say nothing of a sum of its coefficients, but its draws do.
            is_mixed = (preconditioner != np.eye(len(preconditioner))).any(axis=1)
            mixed = int(self.fixed.has_intercept) + np.flatnonzero(is_mixed)
            coef, _, _ = self.posterior.draw(_N_DRAWS, np.random.default_rng(0))
            draws = self.in_outputs(coef)[..., mixed]
            reach = special.ndtri((1 + level) / 2) * draws.std(axis=0)
            centres = self.conditional_means()[:, mixed]
            ends[..., mixed] = [centres - reach, centres + reach]
        return ends

    def intercepts(self, values: np.ndarray, supports: Supports) -> np.ndarray:
        """From (..., terms) to the linear predictor where every column is zero."""
        if not self.fixed.has_intercept and self.pooled_intercept is None:
            return np.zeros(values.shape[:-1])
        own = [-1.0] * self.fixed.has_intercept
        centres = np.concatenate([own, self.fixed.centres, supports.centres])
        return (self.pooled_intercept or 0.0) - values @ (centres / self.term_scales(supports))


class NoPosteriorError(ValueError, AttributeError):
    """An AttributeError too, so that `hasattr` tells whether a model has a posterior."""
