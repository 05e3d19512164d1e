"""`read_matrix`: picks the reader for a file."""

import re
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

import numpy as np

from . import binary, genepattern, geo, tenx
from .formats import format_suffix
from .matrix import Matrix
from .names import check_sample_ids, is_annotation, name_features, preview
from .notes import counted, note
from .opening import open_text
from .orientation import Axis, Grid, find_samples
from .text import PathLike, content_lines, find_table, peek
from .text_matrix import read_grid

# What HTSeq, STAR, featureCounts, HUMAnN and MaxQuant list among the features, but is none.
# R puts an X before a leading underscore.
_NO_FEATURE = re.compile(
    r"(X?__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_\w+"
    r"|UNMAPPED|UN(INTEGRATED|GROUPED)(\|.*)?|REV__.*"
)


def read_matrix(
    path: PathLike,
    *,
    samples_in: Axis | None = None,
    sample_ids: Collection[str] | None = None,
    feature_names: Collection[str] | None = None,
    layer: str | None = None,
    impute_calls: bool = True,
) -> Matrix:
    """Read a matrix, with its names, as something that `fit` takes as X.

    The file is delimited text (compressed or not), a workbook, a GEO series matrix, GCT, the output
    of featureCounts or MaxQuant, `.mtx`, `.h5ad`, `.npy` (memory-mapped) or Parquet. The result has
    its samples in rows. If neither the arguments nor the file show which way it lies, that is an
    error and not a guess.

    Parameters
    ----------
    samples_in : "rows" or "columns", optional
        Where the samples are in the file.
    sample_ids, feature_names : collections of str, optional
        Names expected in the file, such as a phenotype table's ids or a model's features. They
        show which way the file lies, and which columns may be annotation; no sample or feature is
        selected or reordered.
    layer : str, optional
        For `.h5ad`: the name of a layer, or "raw", to read in place of X.
    impute_calls : bool
        For PLINK's `.raw`: whether a missing call takes the variant's mean, or stays NaN.
    """
    path = Path(path)
    if samples_in not in (None, "rows", "columns"):
        raise ValueError(f'samples_in must be "rows" or "columns", not {samples_in!r}')
    known = set(map(str, () if sample_ids is None else sample_ids))
    grid = _read_grid(path, layer, known)
    if known and grid.column_names is not None:
        grid.column_names = _shorten_alignment_paths(grid.column_names, known)
    if find_samples(grid, path, samples_in, sample_ids, feature_names) == "rows":
        if grid.text_columns:
            raise ValueError(next(iter(grid.text_columns.values())))
        features = grid.column_names and name_features(grid.column_names, None, "column")
        X = Matrix(grid.values, grid.row_names, features)
    else:
        features = grid.row_names and name_features(grid.row_names, grid.row_ids, "row")
        X = Matrix(grid.values.T, grid.column_names, features)
        X = _without_annotation(X, list(grid.text_columns), known, path)
    if X.sample_names is not None:
        check_sample_ids(X.sample_names, path)
    X = _without_summaries(X, path)
    return _imputed(X, path) if grid.holds_calls and impute_calls else X


def matrix_paths(path: Path) -> list[Path]:
    """Every file that `read_matrix` reads for this one."""
    return [path, *tenx.companions(path)] if format_suffix(path) == ".mtx" else [path]


def _without_annotation(X: Matrix, text_columns: list[str], known: set[str], path: Path) -> Matrix:
    names = [] if X.sample_names is None else X.sample_names.tolist()
    is_sample = [name in known or not is_annotation(name) for name in names]
    numeric = [name for name, kept in zip(names, is_sample, strict=True) if not kept]
    if left_out := text_columns + numeric:
        note(
            path, f"left out {counted(len(left_out), 'column')} of annotation: {preview(left_out)}"
        )
    return X[is_sample] if numeric else X


def _without_summaries(X: Matrix, path: Path) -> Matrix:
    names = [] if X.feature_names is None else X.feature_names.tolist()
    left_out = list(filter(_NO_FEATURE.fullmatch, names))
    if not left_out:
        return X
    note(path, f"left out {len(left_out)} that are summaries or decoys: {preview(left_out, 5)}")
    return X[:, [not _NO_FEATURE.fullmatch(name) for name in names]]


def _imputed(X: Matrix, path: Path) -> Matrix:
    gaps = np.isnan(X.values)
    n_calls = len(X) - gaps.sum(axis=0)
    if n_filled := int(gaps[:, n_calls > 0].sum()):
        means = X.values.sum(axis=0, where=~gaps) / np.maximum(n_calls, 1)
        np.copyto(X.values, means, where=gaps)
        note(path, f"gave {counted(n_filled, 'missing call')} the variant's mean")
    if n_empty := int((n_calls == 0).sum()):
        note(path, f"left out {counted(n_empty, 'variant')} without a call")
    return X[:, n_calls > 0]


def _read_grid(path: Path, layer: str | None, known: set[str]) -> Grid:
    suffix = path.suffix.lower()
    if suffix == ".h5ad":
        return binary.read_h5ad(path, layer)
    if layer is not None:
        raise ValueError(f"{path}: only .h5ad files have layers")
    if suffix == ".npy":
        return binary.read_npy(path)
    if suffix in (".parquet", ".pq"):
        return binary.read_parquet(path)
    if format_suffix(path) == ".mtx":
        return tenx.read_mtx(path)
    # A .bed file is also text with a place in the genome on each row.
    if suffix == ".pgen" or (suffix == ".bed" and path.with_suffix(".bim").exists()):
        raise ValueError(f"{path}: PLINK genotypes are read with read_plink (--bfile or --pfile)")
    with open_text(path, known) as handle:
        first_line, lines = peek(content_lines(handle))
        if geo.is_series_matrix(first_line):
            return geo.read_expression(lines, path)
        if genepattern.is_gct(first_line):
            return genepattern.read_gct(lines, path)
        return read_grid(find_table(lines, path), path, known)


def _shorten_alignment_paths(names: list[str], known: set[str]) -> list[str]:
    """featureCounts heads a sample "aligned/s1.bam", which a phenotype table calls "s1"."""
    if not all(name.endswith((".bam", ".sam")) for name in names):
        return names
    paths = [PureWindowsPath(name) for name in names]  # it takes both kinds of slash
    spellings = [names, [path.name for path in paths], [path.stem for path in paths]]
    return max(spellings, key=lambda spelling: len(known.intersection(spelling)))
