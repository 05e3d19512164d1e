"""Two or more classes."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from .._input.parameters import ClassifierParameters
from .._model.prediction import predict
from .base import BregmanEstimator


class BregmanClassifier(ClassifierMixin, BregmanEstimator, ClassifierParameters):
    """Sparse logistic or multinomial regression, with inclusion probabilities.

    With three or more classes a feature enters for all of them together, and its coefficients sum
    to zero: no class is the reference. Two classes with `strata` give conditional logistic
    regression, which fits no stratum's intercept: its probabilities use one for all strata, at
    which the training samples have as many cases as expected. The parameters are those of
    `BregmanRegressor`, and:

    Parameters
    ----------
    link : None for "logit"; with two classes also "probit" or "cloglog"
    class_weight : None, "balanced", or a dict from label to relative weight
    """

    @property
    def classes_(self) -> np.ndarray:
        assert self._model.classes is not None
        return self._model.classes

    def _shaped(self, by_output: np.ndarray) -> np.ndarray:
        return by_output

    def predict_proba(
        self,
        X: Any,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
        average: bool = True,
    ) -> np.ndarray:
        """The probability of each class, averaged over the posterior, background included.

        `average=False` uses `coef_` and the unpenalised terms alone.
        """
        return predict(
            self._model, X, offset=offset, covariates=covariates, strata=strata, average=average
        )

    def predict_log_proba(
        self,
        X: Any,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
        average: bool = True,
    ) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        means = self.predict_proba(
            X, offset=offset, covariates=covariates, strata=strata, average=average
        )
        return np.log(np.maximum(means, np.finfo(float).tiny))

    def decision_function(
        self,
        X: Any,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
        average: bool = True,
    ) -> np.ndarray:
        """The log odds of the averaged probabilities, or for many classes their centred logs."""
        logs = self.predict_log_proba(
            X, offset=offset, covariates=covariates, strata=strata, average=average
        )
        if self._model.is_multioutput:
            return logs - logs.mean(axis=1, keepdims=True)
        return logs[:, 1] - logs[:, 0]

    def predict(
        self,
        X: Any,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
        average: bool = True,
    ) -> np.ndarray:
        """The most probable class, averaged over the posterior, background included.

        `average=False` uses `coef_` and the unpenalised terms alone.
        """
        means = self.predict_proba(
            X, offset=offset, covariates=covariates, strata=strata, average=average
        )
        return self.classes_[means.argmax(axis=1)]

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
    ) -> float:
        """The accuracy of `predict`."""
        features = self._paired(X, y, sample_weight)
        predictions = self.predict(features, offset=offset, covariates=covariates, strata=strata)
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))
