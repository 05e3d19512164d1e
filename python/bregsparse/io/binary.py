"""Matrices in binary formats: `.npy`, `.h5ad` and Parquet."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._extras import require
from .names import heading_kind, preview
from .orientation import Grid

if TYPE_CHECKING:
    import pandas as pd

_NUMERIC_KINDS = "biuf"


def read_npy(path: Path) -> Grid:
    with reading(path, "a NumPy array"):
        values = np.lib.format.open_memmap(path, mode="r")
    if values.ndim != 2 or values.dtype.kind not in _NUMERIC_KINDS:
        raise ValueError(
            f"{path}: it holds {values.dtype} values of shape {values.shape}, not a numeric matrix"
        )
    return Grid(values, None, None, samples_in="rows")


def read_h5ad(path: Path, layer: str | None) -> Grid:
    data = _read_anndata(path)
    choices: dict[str | None, Any] = {None: (data.X, data.var_names)}
    if data.raw is not None:
        choices["raw"] = (data.raw.X, data.raw.var_names)
    choices |= {name: (values, data.var_names) for name, values in data.layers.items()}
    values, genes = choices.get(layer, (None, None))
    if values is None:
        missing = "X" if layer is None else f"layer {layer!r}"
        layers = preview([name for name in choices if name], limit=10) or "none"
        raise ValueError(f"{path}: it has no {missing}; the choices for layer are: {layers}")
    return Grid(values, _texts(data.obs_names), _texts(genes), samples_in="rows")


def read_h5ad_annotations(path: Path) -> "pd.DataFrame":
    """The `obs` table, without loading X."""
    data = _read_anndata(path, backed="r")
    data.file.close()
    return data.obs


def read_parquet(path: Path) -> Grid:
    parquet = require("pyarrow.parquet", "parquet")
    with reading(path, "Parquet"), parquet.ParquetFile(path) as file:
        frame = file.read().to_pandas()
    if frame.empty:
        raise ValueError(f"{path}: it holds no values")
    # An unnamed index of numbers is only what pandas kept of the row positions.
    has_names = frame.index.name is not None or frame.index.dtype.kind not in _NUMERIC_KINDS
    first = frame.columns[0]
    if heading_kind(str(first)) or frame[first].dtype.kind not in _NUMERIC_KINDS:
        frame, has_names = frame.set_index(first), True
    not_numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind not in _NUMERIC_KINDS]
    if not_numeric:
        raise ValueError(f"{path}: columns that are not numeric: {preview(not_numeric)}")
    dtype = np.float32 if (frame.dtypes == np.float32).all() else np.float64
    values, columns = frame.to_numpy(dtype=dtype, na_value=np.nan), _texts(frame.columns)
    if not has_names:
        return Grid(values, None, columns, samples_in="rows")
    return Grid(values, _texts(frame.index), columns, corner=str(frame.index.name or ""))


def _texts(names: Any) -> list[str]:
    return list(map(str, names))


def _read_anndata(path: Path, backed: str | None = None) -> Any:
    anndata = require("anndata", "h5ad")
    with reading(path, "AnnData"), warnings.catch_warnings():
        # They concern old layouts of parts not used here, and repeated names, checked later.
        warnings.simplefilter("ignore")
        return anndata.read_h5ad(path, backed=backed)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Make a library's complaint about a file name that file."""
    path.stat()  # a missing file keeps its own error
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
        raise ValueError(f"{path}: it cannot be read as {kind} ({error})") from error
