"""Linear predictors for new samples, under the mode, the posterior's supports or its draws."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._input.features import as_features
from .._input.parameters import estimator_name
from .._input.samples import as_offset
from .model import Model

# The most linear predictors held at once.
_CHUNK = 1 << 21
_LEAST_WEIGHT = 1e-7
N_DRAWS = 4000

Transform = Callable[[np.ndarray], np.ndarray]


def _require_as_in_fit(given: Any, was_fitted: bool, name: str) -> None:
    if was_fitted and given is None:
        raise ValueError(
            f"the model was fitted with {name}, so this call needs {name} too; "
            "scikit-learn's cross-validation passes it on only with metadata routing"
        )
    if given is not None and not was_fitted:
        raise ValueError(f"the model was fitted without {name}, so this call must not have it")


def _average(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From (rows, models, outputs) to (rows, outputs)."""
    # An output at a time, since NumPy reduces a middle axis slowly when the last is short.
    largest = np.column_stack([output.max(axis=1) for output in np.moveaxis(values, 2, 0)])
    # Rounding can lift an average above its terms, and so a probability above one.
    return np.minimum(weights @ values, largest)


class LinearPredictor:
    """New samples, read once in the terms of a model."""

    def __init__(self, model: Model, X: Any, offset: Any, covariates: Any, average: bool) -> None:
        fixed, solution, features = model.fixed, model.solution, as_features(X)
        _require_as_in_fit(offset, model.has_offset, "offset")
        _require_as_in_fit(covariates, fixed.coding is not None, "covariates")
        features.require_same_order(offset=offset, covariates=covariates)
        self.model = model
        self.posterior = solution.posterior if average else None
        self.supports = model.mode if self.posterior is None else self.posterior.supports
        self.background = solution.background if average else None
        n_rows, n_unpenalized = features.shape[0], len(fixed.unpenalized)

        wanted = np.concatenate([fixed.unpenalized, self.supports.features])
        every = wanted if self.background is None else np.arange(model.schema.n_features)
        reader = model.schema.reader(features, every, estimator_name(model.parameters))
        columns = reader.read(slice(None) if self.background is None else wanted)
        raw = columns[:, :n_unpenalized]
        if fixed.coding is not None:
            raw = np.hstack([raw, fixed.coding.encode(covariates, n_rows)])
        selected = (columns[:, n_unpenalized:] - self.supports.centres) / self.supports.scales
        self.terms = np.hstack([fixed.columns(raw), selected])
        self.offset = as_offset(offset, n_rows, solution.outputs.shape[1])
        if self.background is not None:
            self.offset = self.offset + self.background.predict(reader)[:, None]

    def _chunks(self, coef: np.ndarray) -> Iterator[np.ndarray]:
        """From (models, terms, linear predictors) to (rows, models, outputs), by blocks of rows."""
        coef = self.model.in_outputs(coef)
        n_models, n_outputs, n_terms = coef.shape
        flat = coef.reshape(n_models * n_outputs, n_terms).T
        height = max(1, _CHUNK // (n_models * n_outputs))
        for first in range(0, len(self.terms), height):
            rows = slice(first, first + height)
            eta = (self.terms[rows] @ flat).reshape(-1, n_models, n_outputs)
            yield eta + self.offset[rows, None, :]

    def linear(self) -> np.ndarray:
        """(n, outputs): the mean of the linear predictor."""
        coef = self.supports.coef if self.posterior is None else self.posterior.mean()
        return self.terms @ (coef @ self.model.solution.outputs) + self.offset

    def mean(self, transform: Transform) -> np.ndarray:
        """(n, ...): the transformed linear predictor, averaged over supports."""
        if self.posterior is None:
            return transform(self.linear())
        matters = self.posterior.weights > _LEAST_WEIGHT
        weights = self.posterior.weights[matters] / self.posterior.weights[matters].sum()
        chunks = self._chunks(self.supports.dense()[matters])
        return np.concatenate([_average(transform(eta), weights) for eta in chunks])

    def interval(
        self,
        level: float,
        transform: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
        rng: np.random.Generator,
        is_for_mean: bool,
    ) -> np.ndarray:
        """(n, outputs, 2). `transform` gets draws of the linear predictor, dispersion and shape."""
        solution, posterior = self.model.solution, self.model.posterior
        coef, dispersion, shape = posterior.draw(N_DRAWS, rng)
        # The same noise for every row, so that an interval does not depend on its neighbours.
        noise = np.zeros((N_DRAWS, solution.outputs.shape[1]))
        if self.background is not None:
            noise += self.background.noise(N_DRAWS, rng)[:, None]
        elif is_for_mean and not solution.is_nearly_separated:
            # An observation's interval has these features already, as part of the noise.
            variance = posterior.undetected_variance(solution.outputs, solution.n_candidates)
            noise += np.sqrt(variance) * rng.standard_normal(noise.shape)
        outside = int(N_DRAWS * (1 - level) / 2)
        ends = [outside, N_DRAWS - 1 - outside]
        intervals = []
        for eta in self._chunks(coef):
            values = transform(eta + noise, dispersion[:, None], shape[:, None])
            intervals.append(np.partition(values.transpose(0, 2, 1), ends)[..., ends])
        return np.concatenate(intervals)
