"""The times and events of a survival study."""

import pandas as pd

from ..io import Genotypes, Matrix, join_samples
from ..io.events import decode_events
from ..io.names import preview
from .inputs import split_names
from .options import Request


def observed_events(column: pd.Series, request: Request) -> pd.Series:
    values = split_names(request.event_value, set(column.astype(str)))
    remedy = "name the value that means an event with --event-value"
    events = decode_events(column, str(column.name), remedy, values)
    return pd.Series(events, column.index, name="event")


def describe_events(column: pd.Series, events: pd.Series) -> str:
    def labels(part: pd.Series) -> str:
        return preview(sorted({str(label).removesuffix(".0") for label in part})) or "none"

    return (
        f"{events.sum()} events: {labels(column[events])}; "
        f"{(~events).sum()} censored: {labels(column[~events])}"
    )


def require_times_for_both(X: Matrix | Genotypes, table: pd.DataFrame, request: Request) -> None:
    """Registries keep the time to death and the time of follow-up in two columns.

    Dropping the samples that lack one of them would leave the deaths alone, or the living.
    """
    joined = join_samples(
        X, table, [request.time, request.event], zero_is_missing=False, keep_missing_traits=True
    )
    assert joined.traits is not None
    known = joined.traits.dropna(subset=request.event)
    has_time = known[request.time].notna()
    if joined.faults or has_time.all():
        return
    events = observed_events(known[request.event], request)
    for kind, group in ("censored sample", ~events), ("sample with an event", events):
        if has_time[group].mean() < has_time[~group].mean() / 2:
            count = int(has_time[group].sum())
            share = f"hardly any {kind} ({count} of {group.sum()})" if count else f"no {kind}"
            raise ValueError(
                f"{share} has a time in {request.time!r}, so the fit would be biased; give "
                "one column with the time of the event or else of the last follow-up"
            )
