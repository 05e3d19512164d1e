"""`bregsparse fit --cv`"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._input.parameters import Parameters
from .._model.held_out import Validation
from .._model.model import Model
from .._validation.refits import cross_validate
from .prediction import prediction_columns
from .response import Response
from .study import Study


def validated(
    parameters: Parameters, X: Any, response: Response, study: Study, folds: int
) -> Validation:
    found = cross_validate(parameters, X, response.y, study.samples.weights, folds, **study.data)
    if response.classes is None:
        return found
    return replace(found, outcomes=replace(found.outcomes, classes=response.classes))


def held_out_table(validation: Validation, model: Model, names: Any) -> pd.DataFrame:
    """A row for each sample that could be predicted."""
    columns = prediction_columns(model, validation.predictions)
    table = pd.DataFrame({"sample": names, "fold": validation.folds} | columns)
    return table.iloc[np.flatnonzero(~np.isnan(validation.predictions).any(axis=1))]
