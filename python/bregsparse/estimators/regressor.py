"""Continuous, positive and count responses, one or several."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from .._input.parameters import RegressorParameters
from .._model.prediction import predict
from .base import BregmanEstimator


class BregmanRegressor(MultiOutputMixin, RegressorMixin, BregmanEstimator, RegressorParameters):
    """Sparse regression under any Bregman divergence, with inclusion probabilities.

    With a two-dimensional y (Gaussian only), features enter for all responses together and the
    residual covariance is estimated.

    Parameters
    ----------
    family : a name ("gaussian", "poisson", "gamma", ...) or an object from `bregsparse.families`
    link : None for the family's usual one, or "identity", "log", "logit", "probit", "cloglog",
        "inverse" or "sqrt"
    lam : "auto" for a grid chosen from the data; or a number, or a sequence to choose from
    tau : the prior's τ, on standardised columns
    size_penalty : the power of the prior on supports; 0 leaves the plain marginal likelihood
    dispersion : "auto", or a known φ
    trim_outliers : set isolated gross errors in y aside, and list them in `outliers_`
    calibrate : raise the cost of a feature where heavy tails or a tiny sample would fool it
    fit_intercept : whether to fit one
    unpenalized : columns of X, by name or index, that are always in and never count as selected
    max_features : the largest support; at most n/2, and by default at most 1000
    n_features_to_select : exactly this many, chosen to predict; predictions then use them alone
    screen : keep this many features by `sis` first; None searches them all
    feature_transform : None, "log1p", "log-cpm" or "rank"; the model applies it to new samples too
    impute : give a missing value of X its feature's training mean, in the fit and in predictions
    posterior : False finds the mode alone, and predicts with it
    background : a tiny effect for every feature, as for polygenic traits, relatives and hidden
        batches. "auto" weighs it by its evidence, True expects one, and False leaves it out.
    effort : more gives smaller errors in the probabilities, and higher limits on work
    prior_weights : each feature's relative prior odds: an array, or a Series or dict by name, in
        which 1 is the default. 0 excludes a feature.
    n_jobs : threads; None for all cores, or a joblib worker's share. No result depends on it.
    random_state : seeds the posterior's chains and its draws
    verbose : show a progress bar
    """

    @property
    def theta_(self) -> float:
        """The fitted θ of counts with variance μ + μ²/θ; infinite if none was needed or fitted."""
        shape = float(self._model.mode.shape[0])
        return 1 / shape if shape > 0 else getattr(self._model.family, "theta", None) or np.inf

    @property
    def covariance_(self) -> np.ndarray:
        """The residual covariance of the responses."""
        outputs = self._model.solution.outputs
        return self.dispersion_ * outputs.T @ outputs

    def predict(
        self,
        X: Any,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
        average: bool = True,
    ) -> np.ndarray:
        """The mean of y, averaged over the posterior, background included.

        `average=False` uses `coef_` and the unpenalised terms alone.
        """
        means = predict(
            self._model, X, offset=offset, covariates=covariates, strata=strata, average=average
        )
        return means if self._model.is_multioutput else means[:, 0]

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
        """R² of `predict`."""
        features = self._paired(X, y, sample_weight)
        predictions = self.predict(features, offset=offset, covariates=covariates, strata=strata)
        fitted, given = self._model.output_names, [str(name) for name in getattr(y, "columns", [])]
        if fitted is not None and given != fitted and sorted(given) == sorted(fitted):
            predictions = predictions[:, [fitted.index(name) for name in given]]
        return float(r2_score(y, predictions, sample_weight=sample_weight))
