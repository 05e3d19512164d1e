"""Checks on vectors and parameters, with errors that name the cause."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def as_floats(values: Any, name: str) -> np.ndarray:
    """A finite float64 array."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} must be dense, not a sparse matrix")
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, and {name} is complex")
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, not dates or durations")
    if array is not values and np.ma.is_masked(values):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    if array.dtype == object and hasattr(values, "isna"):
        array = np.where(np.asarray(values.isna()), np.nan, array)
    try:
        array = array.astype(np.float64, copy=not array.flags.aligned)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers ({error})") from error
    require_finite(array, name)
    return array


def require_finite(array: np.ndarray, name: str, columns: Any = None) -> None:
    """`columns` names the array's columns in the message."""
    if np.isfinite(array).all():
        return
    array = np.atleast_1d(array)
    place = np.argwhere(~np.isfinite(array))[0]
    where = f"row {place[0]}"
    if array.ndim > 1:
        where += f", column {place[1] if columns is None else columns[place[1]]}"
    what = "NaN" if np.isnan(array[tuple(place)]) else "infinity"
    raise ValueError(f"{name} holds {what} at {where}")


def require_rows(values: Any, n_rows: int, name: str) -> None:
    shape = np.shape(values)
    if shape[:1] != (n_rows,):
        count = shape[0] if shape else "no"
        raise ValueError(
            f"inconsistent numbers of samples: X has {n_rows} rows but {name} has {count} rows"
        )


def require_all(holds: np.ndarray, values: np.ndarray, requirement: str) -> None:
    if not holds.all():
        row = int(np.argmin(holds))
        raise ValueError(f"{requirement}, but row {row} holds {values[row]:g}")


def number(value: Any, name: str, *, allow_zero: bool = False) -> float:
    is_real = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_real or value < 0 or (value == 0 and not allow_zero):
        kind = "non-negative" if allow_zero else "positive"
        raise ValueError(f"{name} must be a {kind} number, not {value!r}")
    return float(value)


def count(value: Any, name: str, *, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def probability(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value!r}")
    return float(value)


def require_small_result(shape: tuple[int, ...], what: str, remedy: str) -> None:
    """Refuses a float64 result that a default would make too large for a usual machine."""
    if (size := 8 * math.prod(shape)) > 2e9:
        raise ValueError(f"{what} would take {size / 1e9:.1f} GB, and the limit is 2; {remedy}")
