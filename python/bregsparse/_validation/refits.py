"""Fits each fold's model, and predicts the samples that it left out.

A sample is left out by a weight of zero. So X is never copied and may have any storage, and
whatever goes with a row of X needs no splitting.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._checks import count
from .._fit.fitting import fit
from .._fit.outliers import trimmed_problem
from .._input.features import Features, as_features
from .._input.parameters import Parameters, snapshot
from .._input.samples import frequency_weights
from .._input.transforms import transformed
from .._model.held_out import Outcomes, Validation
from .._model.model import Model
from .._model.prediction import predict
from .._warn import warn
from ..families._loss import LossName
from .folds import codes_of, deal, joined, require_whole

# The arguments of `fit` that predictions need too.
ADJUSTMENTS = ("offset", "covariates", "strata")


def _outcomes(
    parameters: Parameters, features: Features, y: Any, sample_weight: Any, data: dict[str, Any]
) -> tuple[Outcomes, int]:
    """And the seed. It checks all the input before any fold is fitted."""
    seen = transformed(features, parameters, sample_weight)
    problem = trimmed_problem(parameters, seen, y, sample_weight, **data)
    response, n = problem.response, features.shape[0]
    weights = frequency_weights(sample_weight, n) * (response.weights > 0)
    strata = (
        np.zeros(n, np.intp) if response.strata is None else codes_of(response.strata, n, "strata")
    )
    is_survival = response.loss.name == LossName.COX
    return Outcomes(
        response.y, weights, strata, response.classes, is_survival
    ), problem.settings.seed


def _folds(folds: Any, outcomes: Outcomes, clusters: Any, seed: int) -> np.ndarray:
    n = len(outcomes.y)
    units = np.arange(n) if clusters is None else codes_of(clusters, n, "clusters")
    if np.ndim(folds):
        given = codes_of(folds, n, "folds")
        require_whole(given, units)
        if not given.any():
            raise ValueError("folds must hold two labels or more")
        return given

    kinds = np.zeros(n, dtype=np.intp)
    if outcomes.is_survival or outcomes.classes is not None:
        kinds = outcomes.y[:, int(outcomes.is_survival)].astype(np.intp)
    if outcomes.strata.max() + 1 >= count(folds, "folds", least=2):
        # A matched set is compared within itself, and so must stay whole.
        units = joined(units, outcomes.strata)
    return deal(folds, units, kinds, outcomes.weights, seed)


def _without_features(parameters: Parameters) -> Parameters:
    return replace(
        parameters,
        max_features=0,
        n_features_to_select=None,
        screen=None,
        posterior=False,
        calibrate=False,
        background=False,
    )


def _held_out(model: Model, features: Features, donor: int, data: dict[str, Any]) -> np.ndarray:
    """Every sample's prediction; NaN if a covariate has a level that the model never saw."""
    adjustments: dict[str, Any] = {name: data.get(name) for name in ADJUSTMENTS}
    n, coding = features.shape[0], model.fixed.coding
    is_known = np.ones(n, dtype=bool)
    if coding is not None:
        is_known = coding.has_known_levels(adjustments["covariates"], n, adjustments["strata"])
    if not is_known.all():
        rows = np.where(is_known, np.arange(n), donor)
        adjustments |= {name: _take(data.get(name), rows) for name in ("covariates", "strata")}
    return np.where(is_known[:, None], predict(model, features, **adjustments), np.nan)


def _take(table: Any, rows: np.ndarray) -> Any:
    if hasattr(table, "iloc"):
        return table.iloc[rows].set_axis(table.index)
    if isinstance(table, list | tuple):
        return [table[row] for row in rows]
    return None if table is None else table[rows]


def cross_validate(
    parameters: Parameters, X: Any, y: Any, sample_weight: Any, folds: Any, **data: Any
) -> Validation:
    """`data` holds the keyword arguments of the estimators' `fit`."""
    features, shows_progress = as_features(X), bool(parameters.verbose)
    parameters = replace(snapshot(parameters), verbose=False)
    features.require_same_order(folds=folds)
    outcomes, seed = _outcomes(parameters, features, y, sample_weight, data)
    folds = _folds(folds, outcomes, data.get("clusters"), seed)
    weights, labels = frequency_weights(sample_weight, len(folds)), np.unique(folds)

    n_outputs = 1 if outcomes.is_survival else outcomes.y.shape[1]
    n_outputs = n_outputs if outcomes.classes is None else len(outcomes.classes)
    predictions = np.zeros((2, len(folds), n_outputs))
    frequencies = np.zeros(features.shape[1])
    plain = _without_features(parameters)
    with warnings.catch_warnings(record=True) as caught:
        for fold in tqdm(labels, unit="fold", disable=not shows_progress):
            is_out = folds == fold
            training = np.where(is_out, 0.0, weights)
            try:
                model = fit(parameters, features, y, training, **data)
                baseline = fit(plain, features, y, training, **data | {"kinship": None})
            except ValueError as error:
                raise ValueError(f"without fold {fold}, {error}") from error
            frequencies[model.selected] += 1
            # A class that only this fold holds keeps a probability of zero.
            known = np.ones(n_outputs, dtype=bool)
            if outcomes.classes is not None and model.classes is not None:
                known = np.isin(outcomes.classes, model.classes)
            donor = int(np.argmax(training * outcomes.weights > 0))
            for own, fitted in zip(predictions, (model, baseline), strict=True):
                own[np.ix_(is_out, known)] = _held_out(fitted, features, donor, data)[is_out]
    if texts := list(dict.fromkeys(str(warning.message) for warning in caught)):
        more = f" (and {len(texts) - 1} more warnings)" if texts[1:] else ""
        warn(f"in cross-validation, {texts[0]}{more}")
    outcomes = _without_unpredicted(outcomes, np.isnan(predictions[0]).any(axis=1))
    return Validation(folds, predictions[0], predictions[1], frequencies / len(labels), outcomes)


def _without_unpredicted(outcomes: Outcomes, is_unpredicted: np.ndarray) -> Outcomes:
    is_lost = is_unpredicted & (outcomes.weights > 0)
    cause = "a level of a covariate that no other fold has"
    if not outcomes.weights[~is_lost].any():
        raise ValueError(f"no sample can be predicted, as each has {cause}")
    if is_lost.any():
        warn(f"cross-validation leaves out {is_lost.sum()} of the samples, for {cause}")
    return replace(outcomes, weights=np.where(is_lost, 0.0, outcomes.weights))
