"""A dense or sparse matrix in this process as a design for the core."""

from typing import Any

import numpy as np

from .._core import Design

_NATIVE_TYPES = frozenset(map(np.dtype, ["f8", "f4", "i1", "u1", "i2", "u2", "i4", "i8"]))


def _native(array: np.ndarray) -> np.ndarray:
    """The array itself if the core can read it, and else a copy that it can."""
    if array.dtype == bool:
        return array.view(np.uint8)
    if array.dtype in _NATIVE_TYPES:
        return array if array.flags.aligned else array.copy()
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported, and X is complex")
    if array.dtype.kind in "mM":
        raise ValueError("X must hold numbers, not dates or durations")
    try:
        return array.astype(np.float32 if array.dtype == np.float16 else np.float64)
    except ValueError as error:
        raise ValueError(f"X must hold numbers ({error})") from error


def local_design(values: Any) -> tuple[Design, Any]:
    """The design, and the matrix behind it: a copy only if the core cannot read the given one."""
    is_sparse = hasattr(values, "tocsc")
    if not is_sparse:
        if np.ma.is_masked(values):
            values = values.astype(np.float64).filled(np.nan)
        values = np.asarray(values)
    if values.ndim != 2:
        raise ValueError(
            f"Expected a 2D array for X, with samples in rows, but its shape is {values.shape}. "
            "Reshape your data, with X.reshape(-1, 1) if it is one feature"
        )
    if not is_sparse:
        values = _native(values)
        return Design.dense(values), values

    if values.format not in ("csr", "csc"):
        values = values.tocsc()
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    starts = values.indptr.astype(values.indices.dtype, copy=False)
    arrays = [np.ascontiguousarray(_native(a)) for a in (starts, values.indices, values.data)]
    return Design.sparse(values.shape, values.format == "csc", arrays), values
