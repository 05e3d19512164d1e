"""Two or more classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._checks import number, require_all, require_finite, require_rows
from ..._warn import warn
from ...families._links import null_intercept
from ...families._loss import Loss, LossName
from ..parameters import ClassifierParameters
from ..samples import as_offset
from .base import Response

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
        message = "A column-vector y was passed when a 1d array was expected; it is flattened"
        warn(message, "DataConversionWarning")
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


def _class_factors(given: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    if isinstance(given, str) and given == "balanced":
        return 1 / totals
    if not isinstance(given, dict):
        raise ValueError(f'class_weight must be None, "balanced" or a dict, not {given!r}')
    labels = classes.tolist()
    unknown = [label for label in given if label not in labels]
    if unknown and any(label not in given for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is no class of y")
    return np.array([number(given.get(label, 1.0), "a class weight") for label in labels])


def _conditional(response: Response, strata: np.ndarray) -> Response:
    """Two classes, given how many of each there are in each stratum."""
    y, weights = response.y[:, 0], response.weights
    require_all(weights % 1 == 0, weights, "with strata, sample_weight must be whole numbers")
    codes = np.unique(strata, return_inverse=True)[1]
    if not (np.bincount(codes, weights * y) * np.bincount(codes, weights * (1 - y))).any():
        raise ValueError("no stratum holds both classes, so there is nothing to compare")
    loss = Loss(LossName.CONDITIONAL_LOGISTIC, "logit")
    y = np.column_stack([y, codes])
    return replace(response, loss=loss, y=y, null_intercepts=np.zeros(1), strata=strata)


def class_response(
    parameters: ClassifierParameters,
    y: Any,
    weights: np.ndarray,
    offset: Any,
    strata: np.ndarray | None,
) -> Response:
    labels = _labels(y)
    require_rows(labels, len(weights), "y")
    classes = np.unique(labels[weights > 0])
    n_classes, link = len(classes), parameters.link or "logit"
    if n_classes < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes} classes, and the limit is {MAX_CLASSES}; "
            "for a numeric response use BregmanRegressor"
        )
    if link not in (_LINKS if n_classes == 2 else _LINKS[:1]):
        raise ValueError(f"link must be one of {_LINKS}, and logit beyond two classes: {link!r}")
    is_plain = link == "logit" and parameters.class_weight is None
    if strata is not None and n_classes == 2 and not is_plain:
        raise ValueError("two classes in strata take the logit link, and no class weights")
    codes = np.minimum(np.searchsorted(classes, labels), n_classes - 1)
    if parameters.class_weight is not None:
        factors = _class_factors(parameters.class_weight, classes, np.bincount(codes, weights))
        weights = _balanced(weights, factors[codes])
    shares = np.bincount(codes, weights) / weights.sum()

    if n_classes == 2:
        loss, outputs = Loss(LossName.BERNOULLI, link), np.ones((1, 1))
        offset = as_offset(offset, len(labels), 1)
        start = np.array([null_intercept(link, shares[1], offset[:, 0], weights)])
    else:
        from scipy.linalg import helmert

        loss, outputs = Loss(LossName.MULTINOMIAL, link), helmert(n_classes)
        if offset is not None and np.shape(offset)[1:] != (n_classes,):
            raise ValueError(f"the offset needs a column for each of the {n_classes} classes")
        offset = as_offset(offset, len(labels), n_classes) @ outputs.T
        start = outputs @ np.log(shares) - np.average(offset, axis=0, weights=weights)
    y = codes[:, None].astype(np.float64)
    response = Response(loss, y, weights, offset, 1.0, start, outputs=outputs, classes=classes)
    return response if strata is None or n_classes > 2 else _conditional(response, strata)
