"""A saved model as a fitted estimator."""

import os
from typing import Any

from .._input.parameters import as_dict, kind_of
from .._store import model_file
from .base import BregmanEstimator
from .classifier import BregmanClassifier
from .cox import BregmanCox
from .regressor import BregmanRegressor

_ESTIMATORS: dict[str, type[BregmanEstimator]] = {
    "regressor": BregmanRegressor,
    "classifier": BregmanClassifier,
    "cox": BregmanCox,
}


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator in a file that `save` wrote, or in a folder that `bregsparse fit` wrote.

    Nothing in the file is run as code. A damaged, foreign or newer file raises ValueError.
    """
    model = model_file.load(path)
    return _ESTIMATORS[kind_of(model.parameters)](**as_dict(model.parameters))._adopt(model)
