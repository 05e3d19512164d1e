"""The file of --prior-weights: a feature's name and its weight on each row."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._warn import warn
from ..io import data_columns, read_table
from ..io.names import preview
from ..io.notes import counted, note

# The codes that a table of phenotypes takes for missing values, and that a weight may equal.
_ORDINARY = [9, *(10**digits - last for digits in range(2, 9) for last in (1, 2, 3))]


def read_prior_weights(path: Path, names: Any) -> np.ndarray:
    """One for each name. As in Python, a feature that is not listed has weight 1."""
    if names is None:
        raise ValueError(f"{path}: the matrix has no feature names; give --feature-names")
    try:
        table = read_table(path, sample_ids=names, not_na=_ORDINARY)
    except ValueError as error:
        cause = str(error).removeprefix(f"{path}: ").replace("sample", "feature")
        raise ValueError(f"{path}: {cause}") from error
    columns = data_columns(table)
    named = [name for name in columns if str(name).lower() in ("weight", "prior_weight")]
    if len(named or columns) != 1:
        raise ValueError(
            f'{path}: it needs one column of weights beside the names, or one headed "weight"; '
            f"it has {preview(columns) or 'none'}"
        )
    given = table[(named or columns)[0]]
    weights = pd.to_numeric(given, errors="coerce")
    if len(bad := given[~weights.between(0, np.inf, inclusive="left")]):
        raise ValueError(
            f"{path}: the weight of {bad.index[0]!r} must be a number of 0 or more, "
            f"but is {'missing' if pd.isna(bad.iloc[0]) else bad.iloc[0]}"
        )
    found = weights.reindex(names)
    if found.isna().all():
        raise ValueError(
            f"{path}: it names {preview(weights.index)}, and none of the features, "
            f"such as {preview(names)}"
        )
    if n_unused := len(weights) - found.count():
        note(path, f"{counted(n_unused, 'weight')} left out, of features that are not in the fit")
    if n_unlisted := int(found.isna().sum()):
        text = f"a weight of 1 for {counted(n_unlisted, 'feature')} that it does not list"
        if 0 < found.max() < 1:
            warn(f"{path}: {text}, which is more than any that it gives")
        else:
            note(path, text)
    return found.fillna(1.0).to_numpy(dtype=float)
