"""Survival times."""

from typing import Any

import numpy as np

from ..._checks import as_floats, require_all, require_rows
from ...families._loss import Loss
from ...io.events import decode_events, may_mark_censoring
from ..samples import as_offset
from .base import Response

_EVENT_NAMES = {"event", "status"}


def _holds_words(column: Any) -> bool:
    values = np.asarray(column)
    return values.dtype.kind in "OU" and any(
        isinstance(value, str) and value[-1:].isalpha() for value in values
    )


def _named_columns(y: Any, first: Any, second: Any) -> np.ndarray:
    """The time and then the event, which may come first and may be in words."""
    is_flag = str(y[first].dtype).lower().startswith("bool") or _holds_words(y[first])
    time, event = (
        (second, first) if is_flag or str(first).lower() in _EVENT_NAMES else (first, second)
    )
    events = y[event]
    if _holds_words(events) or may_mark_censoring(str(event)):
        remedy = 'give y a column "event" that is True for an observed event'
        events = decode_events(events, str(event), remedy)
    return np.column_stack([as_floats(y[time], "y"), as_floats(events, "y")])


def times_and_events(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """From two columns, time and event, or from scikit-survival's structured array."""
    fields = getattr(getattr(y, "dtype", None), "names", None)
    names = list(fields or getattr(y, "columns", []))
    if len(names) == len(set(names)) == 2:
        y = _named_columns(y, *names)
    y = as_floats(y, "y")
    if y.ndim != 2 or y.shape[1] != 2:
        raise ValueError(f"y must have two columns, time and event, but its shape is {y.shape}")
    require_rows(y, n_rows, "y")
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
