"""Genetic relationship matrices, as GCTA and PLINK write them."""

from pathlib import Path

import numpy as np
import pandas as pd

from .matrix_files import read_matrix
from .opening import open_text
from .plink_text import sample_frame

# The suffix of each kind of matrix, and that of its file of ids.
_IDS = {".grm.bin": ".grm.id", ".rel.bin": ".rel.id", ".rel": ".rel.id", ".rel.gz": ".rel.id"}


def relationship_paths(path: Path) -> list[Path]:
    """The matrix, and its ids unless it is a table that holds its own. `path` may be a prefix."""
    for suffix, id_suffix in _IDS.items():
        named = str(path).removesuffix(suffix)
        for prefix in named, named.removesuffix(".grm").removesuffix(".rel"):
            if (matrix := Path(prefix + suffix)).is_file() and (
                matrix == path or not path.is_file()
            ):
                return [matrix, Path(prefix + id_suffix)]
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}, nor one that adds {' or '.join(_IDS)}")
    return [path]


def read_relationships(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The samples, as `read_samples` names them, and their square matrix."""
    path, *ids = relationship_paths(path)
    if not ids:
        return _read_labelled(path)
    with open_text(ids[0]) as handle:
        rows = [line.split() for line in handle if line.strip()]
    header = rows.pop(0) if rows and rows[0][0] in ("#FID", "#IID") else None
    if header == ["#IID"] or any(len(row) < 2 for row in rows):
        samples = sample_frame({"IID": [row[0] for row in rows]}, ids[0])
    else:
        samples = sample_frame({"FID": [r[0] for r in rows], "IID": [r[1] for r in rows]}, ids[0])
    return samples, _square(_read_numbers(path, len(samples)), len(samples), path)


def _read_labelled(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    matrix = read_matrix(path, samples_in="rows")
    rows, columns = matrix.sample_names, matrix.feature_names
    if rows is None or columns is None or sorted(rows) != sorted(columns):
        raise ValueError(f"{path}: its rows and its columns must be named by the same sample ids")
    order = pd.Index(columns).get_indexer(pd.Index(rows))
    return sample_frame({"IID": rows}, path), np.asarray(matrix)[:, order]


def _read_numbers(path: Path, n: int) -> np.ndarray:
    if path.suffix == ".bin":
        is_double = path.stat().st_size in (8 * n * n, 4 * n * (n + 1))
        return np.fromfile(path, "<f8" if is_double else "<f4")
    with open_text(path) as handle:
        try:
            return np.concatenate([np.empty(0), *(np.array(row.split(), float) for row in handle)])
        except ValueError as error:
            raise ValueError(f"{path}: it must hold numbers alone ({error})") from None


def _square(values: np.ndarray, n: int, path: Path) -> np.ndarray:
    """From the lower triangle, by itself or in a square whose other half may be zeros."""
    if len(values) == n * n:
        matrix = values.reshape(n, n).astype(float)
        if np.triu(matrix, 1).any():
            return matrix
    elif len(values) == n * (n + 1) // 2:
        matrix = np.zeros((n, n))
        matrix[np.tri(n, dtype=bool)] = values
    else:
        raise ValueError(
            f"{path}: its {len(values)} numbers make neither a triangle nor a square of {n} samples"
        )
    return matrix + np.tril(matrix, -1).T
