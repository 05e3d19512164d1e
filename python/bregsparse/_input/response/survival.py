"""Survival times."""

from typing import Any

import numpy as np

from ..._checks import as_floats, require_all, require_rows
from ...families._loss import Loss
from ..samples import as_offset
from .base import Response

_EVENT_NAMES = {"event", "status"}
_CENSORING_NAMES = {"censored", "is_censored"}


def times_and_events(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """From two columns, time and event, or from scikit-survival's structured array."""
    fields = getattr(getattr(y, "dtype", None), "names", None)
    if fields is not None and len(fields) == 2:
        names, columns = list(fields), [y[name] for name in fields]
        is_event_first = columns[0].dtype == bool
        y = np.column_stack(columns)
    else:
        names = list(getattr(y, "columns", []))
        is_event_first = len(names) == 2 and str(next(iter(y.dtypes))).lower().startswith("bool")
    for name in names:
        if str(name).lower() in _CENSORING_NAMES:
            raise ValueError(
                f"y's column {name!r} may mark the censored samples, but 1 must mean an observed "
                'event; invert it if need be, and name it "event"'
            )
    y = as_floats(y, "y")
    if y.ndim != 2 or y.shape[1] != 2:
        raise ValueError(f"y must have two columns, time and event, but its shape is {y.shape}")
    require_rows(y, n_rows, "y")
    if is_event_first or (names and str(names[0]).lower() in _EVENT_NAMES):
        y = y[:, ::-1]
    times, events = y.T
    require_all(times >= 0, times, "a time must not be negative")
    requirement = "the event, y's second column, must be 1 (observed) or 0 (censored)"
    require_all((events == 0) | (events == 1), events, requirement)
    return times, events


def survival_response(y: Any, weights: np.ndarray, offset: Any) -> Response:
    times, events = times_and_events(y, len(weights))
    is_event = events * weights > 0
    if not is_event.any():
        raise ValueError("y has no events: every sample is censored")
    if np.count_nonzero(weights[times >= times[is_event].min()]) < 2:
        raise ValueError("only one sample is still at risk at y's first event; two are needed")
    return Response(
        loss=Loss("cox"),
        y=np.column_stack([times, events]),
        weights=weights,
        offset=as_offset(offset, len(times), 1),
        dispersion=1.0,
        null_intercepts=np.zeros(1),
        order=np.argsort(-times, kind="stable"),
    )
