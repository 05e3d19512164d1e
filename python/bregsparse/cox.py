"""Survival times."""

from dataclasses import replace
from typing import Any

import numpy as np

from ._checks import as_floats, frequency_weights
from ._estimator import BregmanEstimator
from ._features import Features
from ._job import Job
from ._model import Baseline, Model
from ._prediction import as_offset
from ._survival import baseline, concordance, times_and_events
from ._target import Target
from ._task import Loss


class Cox(BregmanEstimator):
    """Sparse proportional hazards, with inclusion probabilities. Ties follow Efron's rule.

    y is two columns, time and event (1 if observed, 0 if censored), or scikit-survival's
    structured array. The parameters are those of `BregmanRegressor`; the baseline hazard takes
    the intercept's place.
    """

    def __init__(
        self,
        *,
        lam: Any = "auto",
        tau: float = 1e-5,
        size_penalty: float = 1.0,
        calibrate: bool = True,
        unpenalized: Any = None,
        max_features: int | None = None,
        screen: int | None = None,
        posterior: bool = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.tau = tau
        self.size_penalty = size_penalty
        self.calibrate = calibrate
        self.unpenalized = unpenalized
        self.max_features = max_features
        self.screen = screen
        self.posterior = posterior
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _has_intercept(self) -> bool:
        return False

    def _target(self, y: Any, weights: np.ndarray, offset: Any) -> Target:
        times, events = times_and_events(y, len(weights))
        is_event = events * weights > 0
        if not is_event.any():
            raise ValueError("y has no events: every sample is censored")
        if np.count_nonzero(weights[times >= times[is_event].min()]) < 2:
            raise ValueError("only one sample is still at risk at y's first event; two are needed")
        return Target(
            loss=Loss("cox"),
            y=np.column_stack([times, events]),
            weights=weights,
            offset=as_offset(offset, len(times), 1),
            dispersion=1.0,
            level=np.zeros(1),
            order=np.argsort(-times, kind="stable"),
        )

    def _complete(self, model: Model, features: Features, job: Job) -> Model:
        posterior, task = model.solution.posterior, job.task
        supports = model.mode if posterior is None else posterior.supports
        coef = supports.coef if posterior is None else posterior.mean()
        data = task.observations
        eta = data.offset + supports.terms(features, task) @ coef
        times, events = data.y.T
        return replace(model, baseline=baseline(times, events, data.weights, eta[:, 0]))

    @property
    def _baseline(self) -> Baseline:
        assert self._model.baseline is not None
        return self._model.baseline

    @property
    def event_times_(self) -> np.ndarray:
        """The distinct times of the training events."""
        return self._baseline.times

    def predict(
        self, X: Any, *, offset: Any = None, covariates: Any = None, average: bool = True
    ) -> np.ndarray:
        """The log hazard relative to the average training sample, averaged over the posterior.

        `average=False` uses `coef_` and the unpenalised terms alone.
        """
        return self._predictor(X, offset, covariates, average).linear()[:, 0]

    def predict_survival_function(
        self, X: Any, times: Any = None, *, offset: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """(n, len(times)): the probability of outliving each time, by default `event_times_`."""
        times = self.event_times_ if times is None else np.ravel(as_floats(times, "times"))
        log_hazards = np.concatenate([[-np.inf], self._baseline.log_hazards])
        log_hazards = log_hazards[np.searchsorted(self.event_times_, times, side="right")]
        eta = self.predict(X, offset=offset, covariates=covariates)
        return np.exp(-np.exp(np.minimum(eta[:, None] + log_hazards, 700)))

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        covariates: Any = None,
    ) -> float:
        """Harrell's concordance of `predict`."""
        risks = self.predict(
            self._paired(X, y, sample_weight), offset=offset, covariates=covariates
        )
        times, events = times_and_events(y, len(risks))
        return concordance(times, events, risks, frequency_weights(sample_weight, len(risks)))
