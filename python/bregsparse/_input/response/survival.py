"""Survival times."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks import as_floats, require_all, require_rows
from ...families._loss import Loss, LossName
from ...io.events import decode_events, may_mark_censoring
from ..samples import as_offset
from .base import Response

_EVENT_NAMES = {"event", "status"}


def _holds_words(column: Any) -> bool:
    values = np.asarray(column)
    return values.dtype.kind in "OU" and any(
        isinstance(value, str) and value[-1:].isalpha() for value in values
    )


def _named_columns(y: Any, names: list[Any]) -> np.ndarray:
    """The times and then the event, which may come first and may be in words."""
    first = names[0]
    is_flag = str(y[first].dtype).lower().startswith("bool") or _holds_words(y[first])
    *times, event = [*names[1:], first] if is_flag or str(first).lower() in _EVENT_NAMES else names
    events = y[event]
    if _holds_words(events) or may_mark_censoring(str(event)):
        remedy = 'give y a column "event" that is True for an observed event'
        events = decode_events(events, str(event), remedy)
    return np.column_stack([*(as_floats(y[time], "y") for time in times), as_floats(events, "y")])


@dataclass(frozen=True)
class Survival:
    """A row is at risk in its stratum after its start, and up to its time."""

    times: np.ndarray
    events: np.ndarray
    # Numbers from 0.
    strata: np.ndarray
    # −∞ for a row that is at risk from the outset.
    starts: np.ndarray

    @classmethod
    def of(cls, y: Any, n_rows: int, labels: np.ndarray | None) -> "Survival":
        """From time and event, or start, stop and event, or scikit-survival's structured array."""
        fields = getattr(getattr(y, "dtype", None), "names", None)
        names = list(fields or getattr(y, "columns", []))
        if len(names) == len(set(names)) in (2, 3):
            y = _named_columns(y, names)
        y = as_floats(y, "y")
        if y.shape[1:] not in ((2,), (3,)):
            raise ValueError(
                "y must have two columns, time and event, or three, start, stop and event, "
                f"but its shape is {y.shape}"
            )
        require_rows(y, n_rows, "y")
        times, events = y.T[-2:]
        require_all(y[:, 0] >= 0, y[:, 0], "a time must not be negative")
        requirement = "the event, y's last column, must be 1 (observed) or 0 (censored)"
        require_all((events == 0) | (events == 1), events, requirement)
        starts = y[:, 0] if y.shape[1] == 3 else np.full(n_rows, -np.inf)
        require_all(starts < times, starts, "the start must come before the stop")
        strata = np.zeros(n_rows) if labels is None else np.unique(labels, return_inverse=True)[1]
        return cls(times, events, strata.astype(np.intp), starts)

    def columns(self) -> np.ndarray:
        """As the core takes them."""
        return np.column_stack([self.times, self.events, self.strata, self.starts])

    @classmethod
    def of_columns(cls, y: np.ndarray) -> "Survival":
        return cls(y[:, 0], y[:, 1], y[:, 2].astype(np.intp), y[:, 3])

    def keys(self, times: np.ndarray) -> np.ndarray:
        """A time for each row, as complex numbers that sort by the row's stratum and then by it."""
        return np.column_stack([self.strata, times]).view(np.complex128)[:, 0]


def _most_at_risk(survival: Survival, weights: np.ndarray) -> int:
    """The most rows in the risk set of any event."""
    starts, stops = survival.keys(survival.starts), survival.keys(survival.times)
    events = stops[survival.events * weights > 0]
    entered, left = (np.sort(keys[weights > 0]).searchsorted(events) for keys in (starts, stops))
    return int((entered - left).max())


def survival_response(
    y: Any, weights: np.ndarray, offset: Any, strata: np.ndarray | None
) -> Response:
    survival = Survival.of(y, len(weights), strata)
    if not (survival.events * weights).any():
        raise ValueError("y has no events: every sample is censored")
    if _most_at_risk(survival, weights) < 2:
        where = "" if strata is None else " in its stratum"
        raise ValueError(f"only one sample is still at risk at each event{where}; two are needed")
    return Response(
        loss=Loss(LossName.COX),
        y=survival.columns(),
        weights=weights,
        offset=as_offset(offset, len(weights), 1),
        dispersion=1.0,
        null_intercepts=np.zeros(1),
        order=np.argsort(-survival.times, kind="stable"),
        strata=strata,
    )
