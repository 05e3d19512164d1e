"""A square matrix of LD, as PLINK, NumPy, pandas or R writes it."""

from pathlib import Path

import numpy as np

from .opening import open_text
from .text import MISSING, content_lines, find_table, is_number, split


def read_ld_matrix(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The matrix, and the variants' ids if it has a header."""
    matrix, ids = (np.load(path), None) if path.suffix.lower() == ".npy" else _read_text(path)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise ValueError(f"{path}: it must be a square matrix, and is of shape {matrix.shape}")
    return matrix, ids


def _read_text(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    with open_text(path) as handle:
        table = find_table(content_lines(handle), path)
        header = table.header[: len(table.header) - (table.header[-1] == "")]

        def is_entry(field: str) -> bool:
            return is_number(field) or field in MISSING or field == "-nan"

        def entries(fields: list[str], number: int) -> np.ndarray:
            if len(fields) < len(header) or any(fields[len(header) :]):
                raise ValueError(
                    f"{path}: line {number} has {len(fields)} fields, and the first {len(header)}; "
                    "the matrix must be square, and no triangle"
                )
            fields = fields[has_row_names : len(header)]
            texts = ["nan" if text in MISSING else text.replace(",", ".") for text in fields]
            try:
                return np.array(texts, dtype=float)
            except ValueError as error:
                raise ValueError(f"{path}: line {number} holds no correlations ({error})") from None

        has_header = not all(map(is_entry, header))
        first = split(table.top[0], table.delimiter)[0] if table.top else ""
        has_row_names = has_header and (not header[0] or (first in header and not is_entry(first)))
        rows = [] if has_header else [entries(header, 1)]
        names = []
        for number, text in table.body:
            fields = split(text, table.delimiter)
            rows.append(entries(fields, number))
            names.append(fields[0])
    if has_row_names and len(names) == len(header) - 1 and names != header[1:]:
        raise ValueError(f"{path}: its rows and its columns name other variants, or another order")
    return np.array(rows), np.array(header[has_row_names:], dtype=object) if has_header else None
