"""Two or more classes."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from ._checks import number, require_finite, require_rows
from ._estimator import BregmanEstimator
from ._links import class_probabilities, inverse_link, level
from ._prediction import as_offset
from ._target import Target
from ._task import Loss

MAX_CLASSES = 50
_LINKS = ("logit", "probit", "cloglog")


def _labels(y: Any) -> np.ndarray:
    if hasattr(y, "toarray"):
        raise TypeError("y must be dense, not a sparse matrix")
    if np.ma.is_masked(y):
        raise ValueError(f"y is missing (masked) at row {np.ma.getmaskarray(y).argmax()}")
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        # Beside text, NumPy would make a NaN the label "nan".
        labels = np.asarray(y, dtype=object)
    if labels.ndim == 2 and labels.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected; it is flattened"
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, but its shape is {labels.shape}")
    if labels.dtype == object:
        import pandas as pd

        if pd.isna(labels).any():
            raise ValueError(f"y is missing (NaN) at row {pd.isna(labels).argmax()}")
        if not all(isinstance(label, str) for label in labels):
            labels = pd.Series(labels).infer_objects().to_numpy()
            if labels.dtype == object:
                raise ValueError("Unknown label type: y must hold text alone or numbers alone")
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported, and y is complex")
    if labels.dtype.kind == "f":
        require_finite(labels, "y")
        if (labels % 1).any():
            raise ValueError(
                "Unknown label type: y is continuous. For proportions, use "
                'BregmanRegressor(family="binomial") with the trials as weights'
            )
    return labels


def _balanced(weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Reweighted, and scaled to Kish's effective sample size: emphasis is not more data."""
    return weights * factors * (weights @ factors) / (weights @ factors**2)


class Classifier(BregmanEstimator):
    """Sparse logistic or multinomial regression, with inclusion probabilities.

    With three or more classes a feature enters for all of them together, and its coefficients sum
    to zero: no class is the reference. The parameters are those of `BregmanRegressor`, and:

    Parameters
    ----------
    link : None for "logit"; with two classes also "probit" or "cloglog"
    class_weight : None, "balanced", or a dict from label to relative weight
    """

    def __init__(
        self,
        *,
        link: str | None = None,
        lam: Any = "auto",
        tau: float = 1e-5,
        size_penalty: float = 1.0,
        calibrate: bool = True,
        fit_intercept: bool = True,
        unpenalized: Any = None,
        max_features: int | None = None,
        screen: int | None = None,
        posterior: bool = True,
        background: bool = False,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.link = link
        self.lam = lam
        self.tau = tau
        self.size_penalty = size_penalty
        self.calibrate = calibrate
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized
        self.max_features = max_features
        self.screen = screen
        self.posterior = posterior
        self.background = background
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _class_factors(self, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        given = self.class_weight
        if isinstance(given, str) and given == "balanced":
            return 1 / totals
        if not isinstance(given, dict):
            raise ValueError(f'class_weight must be None, "balanced" or a dict, not {given!r}')
        labels = classes.tolist()
        unknown = [label for label in given if label not in labels]
        if unknown and any(label not in given for label in labels):
            raise ValueError(f"class_weight names {unknown[0]!r}, which is no class of y")
        return np.array([number(given.get(label, 1.0), "a class weight") for label in labels])

    def _target(self, y: Any, weights: np.ndarray, offset: Any) -> Target:
        labels = _labels(y)
        require_rows(labels, len(weights), "y")
        classes = np.unique(labels[weights > 0])
        n_classes, link = len(classes), self.link or "logit"
        if n_classes < 2:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"y has {n_classes} classes, and the limit is {MAX_CLASSES}; "
                "for a numeric response use BregmanRegressor"
            )
        if link not in (_LINKS if n_classes == 2 else _LINKS[:1]):
            raise ValueError(
                f"link must be one of {_LINKS}, and logit beyond two classes: {link!r}"
            )
        codes = np.minimum(np.searchsorted(classes, labels), n_classes - 1)
        if self.class_weight is not None:
            factors = self._class_factors(classes, np.bincount(codes, weights))
            weights = _balanced(weights, factors[codes])
        shares = np.bincount(codes, weights) / weights.sum()

        if n_classes == 2:
            loss, outputs = Loss("bernoulli", link), np.ones((1, 1))
            offset = as_offset(offset, len(labels), 1)
            start = np.array([level(link, shares[1], offset[:, 0], weights)])
        else:
            from scipy.linalg import helmert

            loss, outputs = Loss("multinomial", link), helmert(n_classes)
            if offset is not None and np.shape(offset)[1:] != (n_classes,):
                raise ValueError(f"the offset needs a column for each of the {n_classes} classes")
            offset = as_offset(offset, len(labels), n_classes) @ outputs.T
            start = outputs @ np.log(shares) - np.average(offset, axis=0, weights=weights)
        y = codes[:, None].astype(np.float64)
        return Target(loss, y, weights, offset, 1.0, start, outputs=outputs, classes=classes)

    @property
    def classes_(self) -> np.ndarray:
        assert self._model.classes is not None
        return self._model.classes

    def _shaped(self, by_output: np.ndarray) -> np.ndarray:
        return by_output

    def _draw_means(self, eta: np.ndarray) -> np.ndarray:
        if self._model.is_multioutput:
            return special.softmax(eta, axis=-1)
        return inverse_link(self._model.link, eta)

    def _draw_observations(
        self, means: np.ndarray, dispersion: np.ndarray, shape: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return (rng.random(means.shape) < means).astype(np.float64)

    def predict_proba(
        self, X: Any, *, offset: Any = None, covariates: Any = None, average: bool = True
    ) -> np.ndarray:
        """The probability of each class, averaged over the posterior, background included.

        `average=False` uses `coef_` and the unpenalised terms alone.
        """
        predictor = self._predictor(X, offset, covariates, average)
        if self._model.is_multioutput:
            return predictor.mean(self._draw_means)
        return predictor.mean(partial(class_probabilities, self._model.link))

    def predict_log_proba(
        self, X: Any, *, offset: Any = None, covariates: Any = None, average: bool = True
    ) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        means = self.predict_proba(X, offset=offset, covariates=covariates, average=average)
        return np.log(np.maximum(means, np.finfo(float).tiny))

    def decision_function(
        self, X: Any, *, offset: Any = None, covariates: Any = None, average: bool = True
    ) -> np.ndarray:
        """The log odds of the averaged probabilities, or for many classes their centred logs."""
        logs = self.predict_log_proba(X, offset=offset, covariates=covariates, average=average)
        if self._model.is_multioutput:
            return logs - logs.mean(axis=1, keepdims=True)
        return logs[:, 1] - logs[:, 0]

    def predict(
        self, X: Any, *, offset: Any = None, covariates: Any = None, average: bool = True
    ) -> np.ndarray:
        """The most probable class, averaged over the posterior, background included.

        `average=False` uses `coef_` and the unpenalised terms alone.
        """
        means = self.predict_proba(X, offset=offset, covariates=covariates, average=average)
        return self.classes_[means.argmax(axis=1)]

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        covariates: Any = None,
    ) -> float:
        """The accuracy of `predict`."""
        from sklearn.metrics import accuracy_score

        features = self._paired(X, y, sample_weight)
        predictions = self.predict(features, offset=offset, covariates=covariates)
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))
