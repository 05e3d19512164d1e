"""Finds the columns of X that the user names."""

from typing import Any

import numpy as np

from ..io.names import positional_names
from .features import Features


def find_labels(labels: np.ndarray, wanted: Any, among: np.ndarray | None = None) -> np.ndarray:
    """The position of each wanted label, which must occur once in `labels` and in `among`."""
    import pandas as pd

    index = pd.Index(labels).astype(str)
    wanted = pd.Index(wanted).astype(str)
    for source in (index, *([] if among is None else [pd.Index(among).astype(str)])):
        repeated = wanted[wanted.isin(source[source.duplicated()])]
        if len(repeated):
            raise ValueError(f"several columns of X are named {repeated[0]!r}; rename them")
    absent = wanted[~wanted.isin(index)]
    if len(absent):
        raise ValueError(f"X has no column named {absent[0]!r} ({len(absent)} missing in all)")
    return np.asarray(index.get_indexer_for(wanted), dtype=np.intp)


def require_same_namesakes(fitted: np.ndarray, new: np.ndarray, wanted: np.ndarray) -> None:
    """Names such as "a" and "a.1" find the same features only in data that keep their order."""
    ours, theirs = ([str(label) for label in labels] for labels in (fitted, new))
    before, now = positional_names(ours), positional_names(theirs)
    if not before and not now:
        return
    shared = set(ours).intersection(theirs)
    in_order = list(filter(shared.__contains__, ours)) == list(filter(shared.__contains__, theirs))
    stems = before | now
    uneven = {stems[name] for name in before.keys() ^ now.keys()}
    for name in map(str, wanted):
        if name in stems and (not in_order or stems[name] in uneven):
            cause = f"several are named {stems[name]!r}" if stems[name] else "it had no name"
            raise ValueError(
                f"the model's feature {name!r} cannot be told from others in X, as {cause}; give "
                "every feature a name of its own, or give X the features of the fit in their order"
            )


def _entries(columns: Any) -> list[Any]:
    return np.atleast_1d(np.asarray(columns, dtype=object)).tolist()


def column_positions(columns: Any, p: int, labels: np.ndarray | None, name: str) -> np.ndarray:
    """Indices in the order given, from names, indices or a mask."""
    if columns is None:
        return np.empty(0, dtype=np.intp)
    entries = _entries(columns)
    if len(entries) == p and all(isinstance(entry, bool | np.bool_) for entry in entries):
        return np.flatnonzero(entries)
    names = [entry for entry in entries if isinstance(entry, str)]
    indices = [entry for entry in entries if not isinstance(entry, str)]
    for index in indices:
        if (
            not isinstance(index, int | np.integer)
            or isinstance(index, bool)
            or not -p <= index < p
        ):
            raise ValueError(f"{name} holds {index!r}, which is no column of X ({p} columns)")
    if names and labels is None:
        raise ValueError(f"{name} names {names[0]!r}, but X has no column names")
    found = iter(find_labels(labels, names) if names and labels is not None else [])
    return np.array([next(found) if isinstance(e, str) else e for e in entries], dtype=np.intp) % p


def column_indices(columns: Any, features: Features, name: str) -> np.ndarray:
    """Ascending and distinct."""
    return np.unique(column_positions(columns, features.shape[1], features.labels, name))


def unpenalized_indices(columns: Any, features: Features) -> np.ndarray:
    """Refuses a number that is one column's index and another's name, as an Entrez id may be."""
    labels = features.labels
    indices = column_indices(columns, features, "unpenalized")
    if labels is not None and labels.dtype != object:
        for entry in _entries(columns):
            is_index = isinstance(entry, int | np.integer) and not isinstance(entry, bool)
            if is_index and entry in labels and labels[entry] != entry:
                raise ValueError(
                    f"unpenalized holds {entry}, which is one column's name and another's index; "
                    f'write "{entry}" for the name, or pass a mask'
                )
    return indices
