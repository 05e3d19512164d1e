"""y, read as the kind of model asks."""

from typing import Any

import numpy as np

from ..parameters import ClassifierParameters, Parameters, RegressorParameters, estimator_name
from .base import Response
from .classes import class_response
from .numeric import numeric_response
from .survival import survival_response

__all__ = ["Response", "as_response"]


def as_response(
    parameters: Parameters,
    y: Any,
    weights: np.ndarray,
    offset: Any,
    strata: np.ndarray | None = None,
) -> Response:
    if y is None:
        raise ValueError(
            f"{estimator_name(parameters)} requires y to be passed, but the target y is None"
        )
    if isinstance(parameters, RegressorParameters):
        return numeric_response(parameters, y, weights, offset)
    if isinstance(parameters, ClassifierParameters):
        return class_response(parameters, y, weights, offset, strata)
    return survival_response(y, weights, offset, strata)
