"""`read_table`: phenotypes and covariates, indexed by sample id."""

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from . import binary, genepattern, geo, table_text
from .missing import MissingValues
from .names import PEDIGREE_COLUMNS, check_sample_ids
from .notes import ReadingNote
from .opening import WORKBOOKS, open_text
from .plink_text import SEX_CODES, read_samples
from .text import PathLike, content_lines, find_table, is_number, peek

_SAMPLE_FILES = (".fam", ".psam")
_MATRIX_FILES = (".parquet", ".pq", ".npy")


def read_table(
    path: PathLike,
    *,
    sample_ids: Collection[str] | None = None,
    id_column: str | None = None,
    na: Collection[str | float] = (),
    not_na: Collection[str | float] = (),
) -> pd.DataFrame:
    """Read phenotypes or covariates as a data frame indexed by sample id, which is text.

    The file is delimited text, a workbook, PLINK's `.fam` or `.psam`, an Oxford `.sample`, CLS, a
    GEO series matrix (its samples' characteristics) or `.h5ad` (its `obs`). Columns of numbers
    become numeric, and missing values NaN. A PLINK case/control trait in `.fam` or `.psam` becomes
    1 for a case and 0 for a control.

    Parameters
    ----------
    sample_ids : collection of str, optional
        The ids of the matrix. They show which column or row holds the ids and whether there is a
        header. A CLS file, which has no ids, needs them in the matrix's order.
    id_column : str, optional
        The heading of the ids in delimited text. By default it is IID, or one such as "sample" or
        "id", or the first.
    na, not_na : collections of words or numbers
        Further marks of a missing value, and usual ones that are values in this file.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    ids = None if sample_ids is None else list(map(str, sample_ids))
    table, decimal, categorical = _read_fields(path, ids, id_column)
    if suffix == ".cls":
        return table.rename_axis("sample")  # its labels are names, even if they are digits
    missing = MissingValues(na, not_na, from_plink="IID" in table)
    if suffix == ".h5ad":
        columns = {name: _masked(name, table[name], missing) for name in table.columns}
    else:
        fields = zip(table.columns, table.to_numpy(dtype=object).T, strict=True)
        columns = {name: _converted(name, text, decimal, missing) for name, text in fields}
    table = pd.DataFrame(columns, index=table.index)
    for name in table.columns.intersection(categorical):
        table[name] = table[name].astype("category")
    if suffix in _SAMPLE_FILES:
        table = _decode_plink_traits(table, path)
    missing.report(path)
    return table.rename_axis("sample")


def possible_sample_ids(path: Path, id_column: str | None) -> Collection[str]:
    """Whatever could be the ids in a table, to look for in a matrix."""
    suffix = path.suffix.lower()
    if suffix in (".h5ad", *_SAMPLE_FILES, *_MATRIX_FILES):
        return _read_fields(path, None, id_column)[0].index
    try:
        with (
            warnings.catch_warnings(action="ignore", category=ReadingNote),
            open_text(path) as handle,
        ):
            first_line, lines = peek(content_lines(handle))
            if geo.is_series_matrix(first_line):
                return geo.read_characteristics(lines, path).index
            fields = table_text.read_fields(find_table(lines, path), path, set())
            return table_text.possible_ids(fields.frame, path, id_column)
    except ValueError:
        if suffix in WORKBOOKS:
            return ()  # the matrix's ids may yet choose another sheet
        raise


def _read_fields(
    path: Path, ids: list[str] | None, id_column: str | None
) -> tuple[pd.DataFrame, str, list[str]]:
    """The table as the file spells it, its decimal mark, and the columns declared categorical."""
    suffix = path.suffix.lower()
    if suffix == ".h5ad":
        table = binary.read_h5ad_annotations(path)
        check_sample_ids(table.index, path)
        return table, ".", []
    if suffix in _SAMPLE_FILES:
        table = read_samples(path)
        if "SEX" in table:
            table["SEX"] = [SEX_CODES.get(code.lower(), "NA") for code in table["SEX"]]
        return table, ".", []
    if suffix in _MATRIX_FILES:
        raise ValueError(f"{path}: {suffix} files are read only as matrices; save the table as CSV")
    with open_text(path, ids or ()) as handle:
        first_line, lines = peek(content_lines(handle))
        if suffix == ".cls":
            return genepattern.read_cls(lines, path, ids), ".", []
        if geo.is_series_matrix(first_line):
            return geo.read_characteristics(lines, path), ".", []
        text, known = find_table(lines, path), set(ids or ())
        fields = table_text.read_fields(text, path, known)
    table = table_text.index_by_id(fields.frame, path, known, id_column)
    return table, text.decimal, fields.categorical


def _converted(name: str, text: np.ndarray, decimal: str, missing: MissingValues) -> np.ndarray:
    """With NaN for missing values, and as numbers if the others all are."""
    if name in PEDIGREE_COLUMNS:
        return text
    if decimal != ".":
        text = np.array(list(map(_swap_marks, text)), dtype=object)
    numbers = pd.to_numeric(text, errors="coerce")
    is_missing = missing.find(name, text, numbers)
    values = text if np.isnan(numbers[~is_missing]).any() else numbers
    return np.where(is_missing, np.nan, values) if is_missing.any() else values


def _masked(name: str, column: pd.Series, missing: MissingValues) -> Any:
    """For a column that has a type already."""
    text = column.astype(object).where(column.notna(), "").map(str).to_numpy(dtype=object)
    is_missing = missing.find(name, text, pd.to_numeric(text, errors="coerce"))
    if not (is_missing & column.notna()).any():
        return column
    column = column.mask(is_missing)
    return column.cat.remove_unused_categories() if column.dtype == "category" else column


def _swap_marks(field: str) -> str:
    # A point beside decimal commas separates thousands; as a comma it fails to parse, as it should.
    return field.translate({ord(","): ".", ord("."): ","}) if is_number(field) else field


def _decode_plink_traits(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Apply PLINK's codes: 1 control, 2 case, 0 missing, unless another number occurs."""
    for name in table.columns.difference([*PEDIGREE_COLUMNS, "SEX"]):
        values = set(table[name].dropna())
        if values == {0, 1}:
            warnings.warn(
                f"{path}: {name} is coded 0/1, not PLINK's 1/2; "
                "0 is read as a control and 1 as a case, so no 0 is dropped as missing",
                stacklevel=3,
            )
        elif values <= {0, 1, 2}:
            table[name] = table[name].map({0: np.nan, 1: 0.0, 2: 1.0})
    return table
