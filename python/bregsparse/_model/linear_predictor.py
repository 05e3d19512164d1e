"""Linear predictors for new samples, under the mode, the posterior's supports or its draws."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._input.features import Features, as_features
from .._input.parameters import estimator_name
from .._input.samples import as_offset
from .._warn import warn
from .extrapolation import RATE_CEILING
from .model import Model
from .rows import Rows
from .schema import ColumnReader

# The most linear predictors held at once.
_CHUNK = 1 << 21
_LEAST_WEIGHT = 1e-7
# Intervals take as many batches of draws as put this many beyond each end.
N_DRAWS = 4000
_LEAST_IN_TAIL = 10
_MAX_LEVEL = 0.99999

Transform = Callable[[np.ndarray], np.ndarray]


def require_as_in_fit(given: Any, was_fitted: bool, name: str) -> None:
    if was_fitted and given is None:
        raise ValueError(
            f"the model was fitted with {name}, so this call needs {name} too; "
            "scikit-learn's named scorers never pass it on, so use bregsparse.cross_validate, or "
            'scoring=bregsparse.scorer("roc_auc") or the like with metadata routing'
        )
    if given is not None and not was_fitted:
        raise ValueError(f"the model was fitted without {name}, so this call must not have it")


def _average(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From (rows, models, outputs) to (rows, outputs)."""
    # An output at a time, since NumPy reduces a middle axis slowly when the last is short.
    largest = np.column_stack([output.max(axis=1) for output in np.moveaxis(values, 2, 0)])
    # Rounding can lift an average above its terms, and so a probability above one.
    return np.minimum(weights @ values, largest)


def _reader(model: Model, features: Features, columns: np.ndarray) -> ColumnReader:
    # A transformed X is left out, as `transform`'s own output would be transformed twice.
    is_bare = features.labels is None and model.schema.transform is None
    if model.panel and is_bare and features.shape[1] == len(columns) < model.schema.n_features:
        return ColumnReader(features, np.sort(columns).searchsorted(columns))
    return model.schema.reader(features, columns, estimator_name(model.parameters))


class LinearPredictor:
    """New samples, read once in the terms of a model."""

    def __init__(
        self, model: Model, X: Any, offset: Any, covariates: Any, strata: Any, average: bool
    ) -> None:
        fixed, solution, features = model.fixed, model.solution, as_features(X, columns_only=True)
        require_as_in_fit(offset, model.has_offset, "offset")
        coding = fixed.coding
        require_as_in_fit(
            covariates,
            coding is not None and bool(coding.given_names or not coding.has_strata),
            "covariates",
        )
        if not model.is_stratified:
            require_as_in_fit(strata, coding is not None and coding.has_strata, "strata")
        features.require_same_order(offset=offset, covariates=covariates, strata=strata)
        self.model, average = model, average and model.panel is None
        self.posterior = solution.posterior if average else None
        self.supports = model.mode if self.posterior is None else self.posterior.supports
        self.background = solution.background if average else None
        n_rows, n_unpenalized = features.shape[0], len(fixed.unpenalized)

        wanted = np.concatenate([fixed.unpenalized, self.supports.features])
        every = wanted if self.background is None else np.arange(model.schema.n_features)
        reader = _reader(model, features, every)
        columns = reader.read(slice(None) if self.background is None else wanted)
        raw = columns[:, :n_unpenalized]
        if fixed.coding is not None:
            raw = np.hstack([raw, fixed.coding.encode(covariates, n_rows, strata=strata)])
        selected = (columns[:, n_unpenalized:] - self.supports.centres) / self.supports.scales
        self.terms = np.hstack([fixed.columns(raw), selected])
        self.offset = self.given_offset = as_offset(offset, n_rows, solution.outputs.shape[1])
        if model.pooled_intercept is not None:
            self.offset = self.offset + model.pooled_intercept
        # The part of the linear predictor that the supports with a background add.
        self.dense = None
        if self.background is not None:
            self.dense = self.background.predict(reader.read, n_rows) @ solution.outputs
        self._warn_of_distant_samples(features, raw[:, fixed.kept], columns[:, n_unpenalized:])
        if model.linear_bounds is not None:
            is_capped = (self.linear() != self._unbounded()).any(axis=1)
            if is_capped.any():
                warn(
                    f"the prediction for {Rows.of(features, np.flatnonzero(is_capped))} is held "
                    f"at {RATE_CEILING:g} times the largest value or rate of y in training"
                )

    def _warn_of_distant_samples(
        self, features: Features, fixed_values: np.ndarray, values: np.ndarray
    ) -> None:
        """Those outside a term's training range by more than its width over its importance."""
        model, known = self.model, self.model.feature_ranges
        if known is None:
            return
        shared, ours, theirs = np.intersect1d(
            self.supports.features, known.features, return_indices=True
        )
        checks = [
            (values[:, column], *known.ranges[:, j], known.importances[j], name)
            for column, j, name in zip(ours, theirs, model.schema.names(shared), strict=True)
        ]
        if model.fixed.ranges is not None:
            names = model.fixed_names
            checks += [
                (fixed_values[:, j], *model.fixed.ranges[:, j], 1.0, names[raw])
                for j, raw in enumerate(model.fixed.kept)
            ]
        distant = {}
        for column, low, high, importance, name in checks:
            margin = (high - low) / importance
            if margin and (column.min() < low - margin or column.max() > high + margin):
                distant[name] = (column < low - margin) | (column > high + margin)
        if distant:
            rows = Rows.of(features, np.flatnonzero(np.any(list(distant.values()), axis=0)))
            others = f", as do {len(distant) - 1} more terms" if len(distant) > 1 else ""
            warn(
                f"{next(iter(distant))} lies far outside its range in training{others}; "
                f"the prediction for {rows} is an extrapolation"
            )

    def _bounded(self, eta: np.ndarray, given_offset: np.ndarray) -> np.ndarray:
        if self.model.linear_bounds is None:
            return eta
        low, high = self.model.linear_bounds
        return np.clip(eta, low + given_offset, high + given_offset)

    def _chunks(
        self, coef: np.ndarray, has_background: np.ndarray, noise: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """From (models, terms, linear predictors) to (rows, models, outputs), by blocks of rows."""
        coef = self.model.in_outputs(coef)
        n_models, n_outputs, n_terms = coef.shape
        flat = coef.reshape(n_models * n_outputs, n_terms).T
        height = max(1, _CHUNK // (n_models * n_outputs))
        for first in range(0, len(self.terms), height):
            rows = slice(first, first + height)
            eta = (self.terms[rows] @ flat).reshape(-1, n_models, n_outputs)
            eta += self.offset[rows, None, :]
            if self.dense is not None:
                eta += self.dense[rows, None, :] * has_background[:, None]
            if noise is not None:
                eta += noise
            yield self._bounded(eta, self.given_offset[rows, None, :])

    def _unbounded(self) -> np.ndarray:
        coef = self.supports.coef if self.posterior is None else self.posterior.mean()
        eta = self.terms @ self.model.in_outputs(coef).T + self.offset
        if self.dense is None:
            return eta
        return eta + self.dense * (self.posterior.background_weight if self.posterior else 1.0)

    def linear(self) -> np.ndarray:
        """(n, outputs): the mean of the linear predictor."""
        return self._bounded(self._unbounded(), self.given_offset)

    def mean(self, transform: Transform) -> np.ndarray:
        """(n, ...): the transformed linear predictor, averaged over supports."""
        if self.posterior is None:
            return transform(self.linear())
        matters = self.posterior.weights > _LEAST_WEIGHT
        weights = self.posterior.weights[matters] / self.posterior.weights[matters].sum()
        chunks = self._chunks(
            self.supports.dense()[matters], self.posterior.has_background[matters]
        )
        return np.concatenate([_average(transform(eta), weights) for eta in chunks])

    def interval(
        self,
        level: float,
        transform: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
        rng: np.random.Generator,
        is_for_mean: bool,
    ) -> np.ndarray:
        """(n, outputs, 2). `transform` gets draws of the linear predictor, dispersion and shape."""
        if level > _MAX_LEVEL:
            raise ValueError(f"intervals come from draws, so level must be at most {_MAX_LEVEL}")
        n_batches = math.ceil(_LEAST_IN_TAIL / (N_DRAWS * (1 - level) / 2) - 1e-6)
        outside = int(n_batches * N_DRAWS * (1 - level) / 2)
        # For each block of rows, the draws so far that may yet be an end of the interval.
        tails: dict[int, np.ndarray] = {}
        for batch in range(1, n_batches + 1):
            if panel := self.model.panel:
                coef, dispersion, shape = panel.draw(N_DRAWS, rng)
                has_background = np.zeros(N_DRAWS, dtype=bool)
                noise = panel.noise(N_DRAWS, rng) @ self.model.solution.outputs
            else:
                chosen = self.model.posterior.choose(N_DRAWS, rng)
                coef, dispersion, shape = self.model.posterior.draw_on(chosen, rng)
                has_background = self.model.posterior.has_background[chosen]
                noise = self._noise(rng, has_background, is_for_mean)
            for block, eta in enumerate(self._chunks(coef, has_background, noise)):
                values = transform(eta, dispersion[:, None], shape[:, None]).transpose(0, 2, 1)
                if block in tails:
                    values = np.concatenate([tails[block], values], axis=-1)
                ends = [outside, -1 - outside]
                kept = ends if batch == n_batches else np.r_[: outside + 1, -1 - outside : 0]
                tails[block] = np.partition(values, ends)[..., kept]
        return np.concatenate(list(tails.values()))

    def _noise(
        self, rng: np.random.Generator, has_background: np.ndarray, is_for_mean: bool
    ) -> np.ndarray:
        """(draws, outputs): the same for every row, so that no interval depends on other rows."""
        solution, posterior = self.model.solution, self.model.posterior
        noise = np.zeros((N_DRAWS, solution.outputs.shape[1]))
        if is_for_mean and not solution.is_nearly_separated:
            # An observation's interval has these features already, as part of the noise.
            variance = posterior.undetected_variance(solution.outputs, solution.n_candidates)
            noise += np.sqrt(variance) * rng.standard_normal(noise.shape)
        if self.background is not None:
            errors = rng.standard_normal((has_background.sum(), len(solution.outputs)))
            noise[has_background] = self.background.spread * errors @ solution.outputs
        return noise
