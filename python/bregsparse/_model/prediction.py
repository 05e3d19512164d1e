"""Predictions for new samples, on the scale of the response."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from .._checks import as_floats, probability, require_small_result
from .._input.covariates import stratum_labels
from .._input.parameters import estimator_name
from .._input.settings import seed_of
from ..families._links import class_probabilities, inverse_link
from .linear_predictor import LinearPredictor, require_as_in_fit
from .model import Model
from .survival import SurvivalCurves


def _means(model: Model, eta: np.ndarray) -> np.ndarray:
    """From (..., outputs) linear predictors: of two classes the second's probability, and for
    survival the log relative hazard."""
    if model.classes is not None and model.is_multioutput:
        return special.softmax(eta, axis=-1)
    means = inverse_link(model.link, eta)
    return means if model.family is None else np.clip(means, *model.family.bounds)


def _observations(
    model: Model,
    means: np.ndarray,
    dispersion: np.ndarray,
    shape: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    if model.classes is not None:
        return (rng.random(means.shape) < means).astype(np.float64)
    if model.family is None:
        raise ValueError(f'{estimator_name(model.parameters)} has intervals of kind="mean" only')
    variances = (model.solution.outputs**2).sum(axis=0)
    return model.family.sample(means, dispersion * variances, shape, rng)


def predict(
    model: Model,
    X: Any,
    *,
    offset: Any = None,
    covariates: Any = None,
    strata: Any = None,
    average: bool = True,
) -> np.ndarray:
    """(n, responses or classes): means, class probabilities or log relative hazards."""
    predictor = LinearPredictor(model, X, offset, covariates, strata, average)
    if model.link == "identity":
        return _means(model, predictor.linear())
    if model.classes is not None and not model.is_multioutput:
        return predictor.mean(partial(class_probabilities, model.link))
    return predictor.mean(partial(_means, model))


def predict_interval(
    model: Model,
    X: Any,
    level: float,
    kind: str,
    *,
    offset: Any = None,
    covariates: Any = None,
    strata: Any = None,
) -> np.ndarray:
    """(n, outputs, 2), for the "mean" or a new "observation"."""
    if kind not in ("mean", "observation"):
        raise ValueError(f'kind must be "mean" or "observation", not {kind!r}')
    rng = np.random.default_rng(seed_of(model.parameters.random_state))

    def transform(eta: np.ndarray, dispersion: np.ndarray, shape: np.ndarray) -> np.ndarray:
        means = _means(model, eta)
        return means if kind == "mean" else _observations(model, means, dispersion, shape, rng)

    predictor = LinearPredictor(model, X, offset, covariates, strata, average=True)
    return predictor.interval(probability(level, "level"), transform, rng, kind == "mean")


def labels_for(model: Model, strata: Any, n_rows: int) -> np.ndarray | None:
    """The samples' strata, where a stratified model needs them."""
    require_as_in_fit(strata, model.is_stratified, "strata")
    return None if strata is None else stratum_labels(strata, n_rows)


def predict_survival(
    model: Model,
    X: Any,
    times: Any = None,
    *,
    offset: Any = None,
    covariates: Any = None,
    strata: Any = None,
) -> np.ndarray:
    """(n, times): the probability of outliving each time, by default those of the events."""
    baseline = model.baseline
    assert baseline is not None
    eta = predict(model, X, offset=offset, covariates=covariates, strata=strata)
    labels = labels_for(model, strata, len(eta))
    asked = baseline.times if times is None else np.ravel(as_floats(times, "times"))
    if times is None:
        what = f"curves of {len(eta):,} samples at all {len(asked):,} event times"
        require_small_result((len(eta), len(asked)), what, "pass the times that you need")
    curves = eta + baseline.log_hazards_at(asked, labels)
    np.exp(np.minimum(curves, 700, out=curves), out=curves)
    np.exp(np.negative(curves, out=curves), out=curves)
    if times is None:
        curves = curves.view(SurvivalCurves)
        curves.baseline = baseline
    return curves
