"""Brings the header of an older file, with its arrays in place, up to the current version."""

from collections.abc import Callable
from typing import Any

import numpy as np

Header = dict[str, Any]


def _to_version_2(header: Header) -> None:
    """Version 1 had no strata, set no row aside, and kept nothing of the training data's extent."""
    model = header["model"]
    if header["estimator"] == "regressor":
        header["parameters"]["trim_outliers"] = False
    model["outliers"] = {"indices": np.empty(0, dtype=np.intp), "names": None}
    model["feature_ranges"] = model["linear_bounds"] = model["pooled_intercept"] = None
    model["schema"]["transform"] = None
    model["fixed"] |= {"ranges": None, "preconditioner": None}
    if model["baseline"] is not None:
        model["baseline"] |= {"follow_up": None, "strata": None}
    if model["fixed"]["coding"] is not None:
        model["fixed"]["coding"]["has_strata"] = False


# The first step turns version 1 into 2, in place, and so on. A released step never changes.
_STEPS: list[Callable[[Header], None]] = [_to_version_2]
VERSION = len(_STEPS) + 1


def upgrade(header: Header) -> None:
    for step in _STEPS[header["version"] - 1 :]:
        step(header)
