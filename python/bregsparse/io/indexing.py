"""Row and column selection, as `Matrix` and `Genotypes` share it."""

from typing import Any

import numpy as np

EVERYTHING = slice(None)


def split_key(key: Any) -> tuple[Any, Any]:
    """The row and column parts of `X[key]`."""
    parts = key if isinstance(key, tuple) else (key, EVERYTHING)
    if len(parts) != 2:
        raise IndexError(f"a matrix takes one or two indices, not {len(parts)}")
    rows, columns = (EVERYTHING if part is Ellipsis else part for part in parts)
    return rows, columns


def selector(key: Any, length: int) -> slice | np.ndarray:
    """Turn a slice, a mask, an integer or integers into an index that keeps its axis.

    Consecutive positions become a slice, with which NumPy makes a view and not a copy.
    """
    if isinstance(key, slice):
        return key
    key = np.atleast_1d(key)
    if key.size == 0:
        return slice(0, 0)
    if key.ndim != 1:
        raise IndexError(f"indices must have one dimension, not {key.ndim}")
    if key.dtype.kind == "i" and -length <= key.min() and key.max() < length:
        chosen = key.astype(np.intp) % length  # in a time that does not grow with the length
    else:
        chosen = np.arange(length)[key]
    if chosen.size and (np.diff(chosen) == 1).all():
        return slice(int(chosen[0]), int(chosen[-1]) + 1)
    return chosen
