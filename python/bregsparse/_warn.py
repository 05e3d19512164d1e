"""Warnings that point at the caller's own line."""

import inspect
import sys
import warnings


def warn(message: str, sklearn_category: str = "") -> None:
    """Uses the named category of `sklearn.exceptions` if that is loaded, as with any estimator."""
    category = getattr(sys.modules.get("sklearn.exceptions"), sklearn_category, UserWarning)
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
