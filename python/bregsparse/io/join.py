"""Pairing the samples of a matrix with those of phenotype and covariate tables, by id."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from .genotypes import Genotypes
from .matrix import Matrix
from .names import PEDIGREE_COLUMNS, check_sample_ids, preview
from .text import is_number

# A column of text with a greater share of numbers than this has typing errors, not categories.
_MOSTLY_NUMBERS = 0.8
# More distinct numbers or percentages than this are measurements, however common a "<LOD" is.
_MOST_CODES = 10
# As spreadsheets display them: grouped digits, or a minus as a dash, as brackets or at the end.
_TYPESET_NUMBER = re.compile(
    r"[-−–]?\d{1,3}([\s'’.,]\d{3})+([.,]\d+)?|[−–][\d.,]+|\([\d.,]+\)|[\d.,]+-"
)


@dataclass(frozen=True)
class Joined:
    """The samples that have everything, in the matrix's order, and the counts of the others."""

    X: Matrix | Genotypes
    traits: pd.DataFrame | None
    covariates: pd.DataFrame | None
    rows: np.ndarray  # of the samples used, in the matrix that was given
    dropped: dict[str, int]  # the matrix's samples, each under the first reason that applies
    n_not_in_matrix: int  # samples of the phenotype table that the matrix lacks
    faults: dict[str, str]  # with `keep_missing_traits`: why each mistyped trait was blanked

    @property
    def n_used(self) -> int:
        return len(self.rows)

    def describe(self) -> str:
        """The counts, in one line."""
        parts = [f"{self.n_used} sample{'' if self.n_used == 1 else 's'} used"]
        parts += [f"{count} dropped: {reason}" for reason, count in self.dropped.items()]
        if self.n_not_in_matrix:
            parts.append(f"{self.n_not_in_matrix} in the phenotype table but not in the matrix")
        return "; ".join(parts)


def data_columns(table: pd.DataFrame) -> list[str]:
    """The columns of a table other than PLINK's family, individual and parent ids."""
    return [name for name in table.columns if name not in PEDIGREE_COLUMNS]


def join_samples(
    X: Matrix | Genotypes,
    phenotypes: pd.DataFrame | None = None,
    traits: Sequence[str] | None = None,
    covariates: pd.DataFrame | None = None,
    covariate_names: Sequence[str] | None = None,
    *,
    zero_is_missing: bool | None = None,
    keep_missing_traits: bool = False,
) -> Joined:
    """Join a matrix with tables from `read_table`, dropping and counting incomplete samples.

    Parameters
    ----------
    traits, covariate_names : sequences of str, optional
        The columns to use from each table; by default all its `data_columns`.
    zero_is_missing : bool, optional
        Whether 0 marks a missing value in a trait of 0, 1 and 2, as it does for PLINK's
        cases and controls. It must be given for such a trait in a table with an IID column.
    keep_missing_traits : bool
        Drop only the samples that lack every trait, for traits that are fitted one by one.
        A mistyped trait then becomes missing throughout, with its cause in `faults`.
    """
    if X.sample_names is None:
        raise ValueError("the matrix has no sample ids, so it cannot be joined with a table")
    check_sample_ids(X.sample_names, "the matrix")
    keep = np.ones(X.shape[0], dtype=bool)
    dropped: dict[str, int] = {}

    def drop(unusable: Any, reason: str) -> None:
        if count := int((keep & unusable).sum()):
            dropped[reason] = count
        keep[unusable] = False

    y = z = None
    n_not_in_matrix = 0
    faults: dict[str, str] = {}
    if phenotypes is not None:
        y, absent = _align(X, phenotypes, traits, "phenotype")
        faults = _find_mistyped(y, "phenotype", strict=not keep_missing_traits)
        for name in faults:
            y[name] = np.nan
        n_not_in_matrix = len(phenotypes) - int((~absent).sum())
        y = _settle_zeros(y, zero_is_missing, from_plink="IID" in phenotypes)
        drop(absent, "not in the phenotype table")
        gaps = y.isna().to_numpy()
        drop(gaps.all(axis=1) if keep_missing_traits else gaps.any(axis=1), "missing phenotype")
    if covariates is not None:
        z, absent = _align(X, covariates, covariate_names, "covariate")
        _find_mistyped(z, "covariate", strict=True)
        drop(absent, "not in the covariate table")
        drop(z.isna().to_numpy().any(axis=1), "missing covariate")

    rows = np.flatnonzero(keep)
    if not rows.size:
        reasons = ", ".join(f"{count} {reason}" for reason, count in dropped.items())
        raise ValueError(f"no sample is left ({reasons})")
    y, z = (None if table is None else _take(table, rows) for table in (y, z))
    return Joined(X.take_samples(rows), y, z, rows, dropped, n_not_in_matrix, faults)


def _align(
    X: Matrix | Genotypes, table: pd.DataFrame, names: Sequence[str] | None, kind: str
) -> tuple[pd.DataFrame, np.ndarray]:
    """The named columns with a row for each sample of X, and which samples the table lacks."""
    names = data_columns(table) if names is None else [names] if isinstance(names, str) else names
    unknown = [name for name in names if name not in table]
    if unknown or not len(names):
        raise ValueError(
            f"the {kind} table has no column {preview(unknown) or 'of values'}; "
            f"it has {preview(table.columns, limit=30)}"
        )
    check_sample_ids(map(str, table.index), f"the {kind} table")
    matrix_keys, table_keys = _keys(X, table)
    positions = table_keys.get_indexer(matrix_keys)
    if (positions < 0).all():
        raise ValueError(
            f"the {kind} table ({preview(table_keys)}) and the matrix ({preview(matrix_keys)}) "
            "share no sample id"
        )
    aligned = table[list(names)].reset_index(drop=True).reindex(positions)
    aligned.index = pd.Index(np.asarray(X.sample_names), name="sample")
    return aligned, positions < 0


def _keys(X: Matrix | Genotypes, table: pd.DataFrame) -> tuple[pd.Index, pd.Index]:
    """What identifies a sample on each side: its name, or FID and IID where either needs both."""
    if isinstance(X, Genotypes):
        sides = X.samples, table
        if all({"FID", "IID"} <= set(side.columns) for side in sides) and any(
            (side.index != side["IID"]).any() for side in sides
        ):
            ours, theirs = (pd.Index(side["FID"] + " " + side["IID"]) for side in sides)
            return ours, theirs
        if "FID" not in X.samples and {"FID", "IID"} <= set(table.columns):
            # PLINK joins the two ids when it writes a VCF or BGEN file.
            joined = pd.Index(table["FID"] + "_" + table["IID"])
            names = X.samples.index
            if joined.is_unique and names.isin(joined).sum() > names.isin(table.index).sum():
                return pd.Index(X.sample_names), joined
    return pd.Index(np.asarray(X.sample_names)), table.index.astype(str)


def _find_mistyped(table: pd.DataFrame, kind: str, strict: bool) -> dict[str, str]:
    faults = {}
    for name, column in table.items():
        try:
            _check_not_mistyped(column, f"{kind} {name!r}")
        except ValueError as error:
            if strict:
                raise
            faults[str(name)] = str(error)
    if 0 < len(faults) == table.shape[1]:
        raise ValueError(next(iter(faults.values())))
    return faults


def _check_not_mistyped(column: pd.Series, what: str) -> None:
    if pd.api.types.is_numeric_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return
    text = column.dropna().astype(str)
    labels = pd.Series(text.unique(), dtype=object)
    # Short codes such as the genotypes Aa and aa do differ by case alone.
    plain = labels.map(lambda label: normalize("NFKC", label).lower().rstrip("."))
    alike = labels[plain.duplicated(keep=False) & (labels.map(len) > 2)]
    if len(alike):
        raise ValueError(
            f"{what} has labels that differ only in capitals, a full stop or the coding of a "
            f"letter: {preview(alike)}"
        )
    numeric = text.map(is_number).to_numpy(dtype=bool)
    typeset = text.map(_TYPESET_NUMBER.fullmatch).notna().to_numpy()
    n_amounts = sum(is_number(label.rstrip(" %")) for label in labels)
    is_measured = n_amounts > max(_MOSTLY_NUMBERS * len(labels), _MOST_CODES)
    if not is_measured and (numeric | typeset).sum() <= _MOSTLY_NUMBERS * len(text):
        return
    if not numeric.all():
        odd = text.loc[~numeric]
        raise ValueError(
            f"{what} is mostly numbers, but sample {odd.index[0]!r} has {odd.iloc[0]!r}; "
            "write a plain number, or list the word in na (--na) if it means missing"
        )
    # `read_table` has made the decimal mark a point, so a comma is some other mark.
    if len(odd := text.loc[text.str.contains(",")]):
        raise ValueError(
            f"{what} is mostly numbers, but that of sample {odd.index[0]!r} has a separator of "
            "thousands or not the file's decimal mark; write a plain number"
        )


def _settle_zeros(y: pd.DataFrame, zero_is_missing: bool | None, from_plink: bool) -> pd.DataFrame:
    for name, column in y.items():
        if set(column.dropna().unique()) != {0, 1, 2}:
            continue
        if zero_is_missing is None and from_plink:
            raise ValueError(
                f"phenotype {name!r} holds 0, 1 and 2, where PLINK takes 0 as missing; "
                "set zero_is_missing (--zero-is-missing or --zero-is-value)"
            )
        if zero_is_missing:
            y[name] = column.mask(column == 0)
    return y


def _take(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """These rows, with text made numeric if only samples now dropped had words in it."""
    table = table.iloc[rows].infer_objects()
    for name, column in table.items():
        if pd.api.types.is_string_dtype(column.dtype) and column.dropna().map(_is_plain).all():
            table[name] = pd.to_numeric(column)
    return table


def _is_plain(value: object) -> bool:
    return is_number(str(value)) and "," not in str(value)
