"""Survival times."""

from typing import Any

import numpy as np

from .._input.parameters import CoxParameters
from .._input.response.survival import Survival
from .._input.samples import frequency_weights
from .._model.prediction import labels_for, predict, predict_survival
from .._model.survival import concordance
from .base import BregmanEstimator


class BregmanCox(BregmanEstimator, CoxParameters):
    """Sparse proportional hazards, with inclusion probabilities. Ties follow Efron's rule.

    y is two columns, time and event (1 if observed, 0 if censored), or scikit-survival's
    structured array; or three, start, stop and event, for a row at risk in (start, stop]. The
    parameters are those of `BregmanRegressor`; the baseline hazard takes the intercept's place,
    and each stratum has its own.
    """

    @property
    def event_times_(self) -> np.ndarray:
        """The distinct times of the training events."""
        assert self._model.baseline is not None
        return self._model.baseline.times

    def predict(
        self,
        X: Any,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
        average: bool = True,
    ) -> np.ndarray:
        """The log hazard relative to the average training sample, averaged over the posterior.

        `average=False` uses `coef_` and the unpenalised terms alone.
        """
        return predict(
            self._model, X, offset=offset, covariates=covariates, strata=strata, average=average
        )[:, 0]

    def predict_survival_function(
        self,
        X: Any,
        times: Any = None,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
    ) -> np.ndarray:
        """(n, len(times)): the probability of outliving each time, by default `event_times_`.

        By default each row can also be called as a function of time, as in scikit-survival.
        """
        return predict_survival(
            self._model, X, times, offset=offset, covariates=covariates, strata=strata
        )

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
        """Harrell's concordance of `predict`, among pairs at risk together in one stratum."""
        risks = self.predict(
            self._paired(X, y, sample_weight), offset=offset, covariates=covariates, strata=strata
        )
        survival = Survival.of(y, len(risks), labels_for(self._model, strata, len(risks)))
        return concordance(survival, risks, frequency_weights(sample_weight, len(risks)))
