"""Cross-validation, by this package or by scikit-learn's tools."""

import copy
from functools import partial, update_wrapper
from typing import Any

from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from .._model.held_out import Validation
from .._validation import refits
from .base import BregmanEstimator

_PREDICTIONS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def cross_validate(
    estimator: BregmanEstimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    folds: Any = 5,
    offset: Any = None,
    covariates: Any = None,
    strata: Any = None,
    clusters: Any = None,
    kinship: Any = None,
) -> Validation:
    """Predict each sample by a model that never saw it, and score the predictions.

    Each fold repeats the whole fit: transform, imputation, screening and selection. `estimator` is
    left as it is, and the other arguments are those of its `fit`.

    Parameters
    ----------
    folds : how many, or a label for each sample. Classes and events are spread evenly, and a
        cluster or a matched set stays in one fold. The estimator's `random_state` deals them.
    """
    if not isinstance(estimator, BregmanEstimator):
        raise TypeError(
            f"this takes one of bregsparse's estimators, not {type(estimator).__name__}"
        )
    data = {"offset": offset, "covariates": covariates, "strata": strata, "clusters": clusters}
    return refits.cross_validate(estimator, X, y, sample_weight, folds, kinship=kinship, **data)


class _Scorer:
    def __init__(self, scoring: Any) -> None:
        self._scorer = get_scorer(scoring)

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, **adjustments: Any
    ) -> float:
        bound = copy.copy(estimator)
        for name in _PREDICTIONS:
            if method := getattr(estimator, name, None):
                setattr(bound, name, update_wrapper(partial(method, **adjustments), method))
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._scorer(bound, X, y, **weights)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        for name in ("sample_weight", *refits.ADJUSTMENTS):
            request.score.add_request(param=name, alias=True)
        return request

    def __repr__(self) -> str:
        return f"scorer({self._scorer!r})"


def scorer(scoring: Any) -> Any:
    """A scorer of scikit-learn's, such as "roc_auc", that can predict with covariates.

    scikit-learn's own call `predict` with X alone, even under metadata routing. This one asks for
    the offset, covariates, strata and weights of the held-out samples, and passes them on.
    """
    return _Scorer(scoring)
