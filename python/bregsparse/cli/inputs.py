"""From the files that the options name to a matrix and columns with the same samples."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._checks import as_floats
from ..io import Genotypes, Joined, Matrix, join_samples, read_genotypes, read_matrix, read_table
from ..io.bgen import sample_file_beside
from ..io.matrix_files import matrix_paths
from ..io.names import check_sample_ids, make_distinct, preview
from ..io.opening import open_text
from ..io.plink import FileSet
from ..io.relationships import relationship_paths
from ..io.text import content_lines
from .options import Request
from .selection import regions_of, selected


@dataclass(frozen=True)
class Samples:
    """Joined data, with the columns that go beside X in `fit` and `predict`."""

    joined: Joined
    weights: np.ndarray | None
    offset: np.ndarray | None
    strata: np.ndarray | None
    clusters: np.ndarray | None = None

    @property
    def adjustments(self) -> dict[str, Any]:
        return {"offset": self.offset, "covariates": self.joined.covariates, "strata": self.strata}


def file_sets(request: Request) -> list[FileSet]:
    return [
        FileSet.find(Path(prefix), prefer)
        for prefixes, prefer in [(request.bfile, ".bed"), (request.pfile, ".pgen")]
        for prefix in prefixes
    ]


def input_paths(request: Request) -> list[Path]:
    """Every file of data that the command reads."""
    names: tuple[str, ...] = (
        "y",
        "covariates",
        "sample_ids",
        "feature_names",
        "sample",
        "prior_weights",
    )
    names += ("phenotypes",)
    paths = matrix_paths(request.x) if getattr(request, "x", None) else []
    paths += [path for name in names if (path := getattr(request, name, None))]
    for files in file_sets(request):
        paths += vars(files).values()
    for name in "bgen", "vcf", "keep", "remove", "extract", "exclude":
        paths += getattr(request, name, ())
    if getattr(request, "grm", None):
        paths += relationship_paths(request.grm)
    if not request.sample:
        paths += filter(None, map(sample_file_beside, request.bgen))
    return list(dict.fromkeys(paths))


def open_genotypes(request: Request) -> Genotypes:
    paths = [files.genotypes for files in file_sets(request)] + [*request.bgen, *request.vcf]
    return selected(
        read_genotypes(paths, region=regions_of(request), sample_file=request.sample), request
    )


def read_features(
    request: Request,
    sample_ids: Collection[str] | None = None,
    feature_names: Collection[str] | None = None,
) -> Matrix | Genotypes:
    """The ids and names only show which way a matrix lies."""
    if request.x is None:
        return open_genotypes(request)
    X = read_matrix(
        request.x,
        samples_in=request.samples_in,
        sample_ids=sample_ids,
        feature_names=feature_names,
        layer=request.layer,
        impute_calls=getattr(request, "max_missing", None) is None,
    )
    samples, features = X.sample_names, X.feature_names
    if request.sample_ids:
        samples = _read_names(request.sample_ids, samples, X.shape[0], "samples")
        check_sample_ids(samples, request.sample_ids)
    if request.feature_names:
        features = _read_names(request.feature_names, features, X.shape[1], "features")
        features = np.array(make_distinct(features), dtype=object)
    return selected(Matrix(X.values, samples, features), request)


def _read_names(path: Path, own: Any, count: int, kind: str) -> Any:
    if own is not None:
        raise ValueError(f"{path}: the matrix names its own {kind}")
    with open_text(path) as handle:
        names = [line.strip() for _, line in content_lines(handle)]
    if len(names) != count:
        raise ValueError(f"{path}: it has {len(names)} lines, but the matrix has {count} {kind}")
    return names


def read_sample_table(request: Request, path: Path, X: Matrix | Genotypes) -> pd.DataFrame:
    if X.sample_names is None:
        raise ValueError(
            f"{request.x} has no sample ids to join by; list them, one per line in the order of "
            "its rows, in a file given to --sample-ids"
        )
    return read_table(
        path,
        sample_ids=X.sample_names,
        id_column=request.id_column,
        na=request.na,
        not_na=request.not_na,
    )


def split_names(values: Iterable[str], known: Collection[str]) -> list[str]:
    """Splits at commas, except in a known name."""
    parts = (part for value in values for part in ([value] if value in known else value.split(",")))
    return list(dict.fromkeys(part.strip() for part in parts))


def with_columns(
    joined: Joined, request: Request, tables: list[pd.DataFrame], weights: str | None = None
) -> Samples:
    """Adds the weights, offset and labels, each from the first table that has its column."""
    values = {}
    offset = request.offset or request.exposure
    labelled = {"stratum": request.strata, "cluster": getattr(request, "clusters", None)}
    for role, name in ({"weight": weights, "offset": offset} | labelled).items():
        if name is None:
            continue
        table = next((table for table in tables if name in table), None)
        if table is None:
            columns = preview((column for table in tables for column in table), limit=30)
            raise ValueError(f"there is no column {name!r} for the {role} among {columns}")
        more = join_samples(joined.X, covariates=table, covariate_names=[name])
        assert more.covariates is not None
        values[role] = more.covariates[name]
        joined = _narrowed(joined, more, f"missing {role}")
    strata, clusters = (
        values.pop(role).reindex(joined.X.sample_names).to_numpy() if role in values else None
        for role in labelled
    )
    with naming_samples(joined.X):
        numbers = {
            role: as_floats(column.reindex(joined.X.sample_names), f"column {column.name!r}")
            for role, column in values.items()
        }
        if request.exposure:
            if (numbers["offset"] <= 0).any():
                row = numbers["offset"].argmin()
                raise ValueError(f"the exposure must be positive, but is not at row {row}")
            numbers["offset"] = np.log(numbers["offset"])
    return Samples(joined, numbers.get("weight"), numbers.get("offset"), strata, clusters)


def _narrowed(joined: Joined, more: Joined, reason: str) -> Joined:
    if not more.dropped:
        return joined
    traits, covariates = (
        None if table is None else table.iloc[more.rows]
        for table in (joined.traits, joined.covariates)
    )
    return replace(
        joined,
        X=more.X,
        traits=traits,
        covariates=covariates,
        rows=joined.rows[more.rows],
        dropped=joined.dropped | {reason: joined.n_used - more.n_used},
    )


def with_names(error: BaseException, X: Matrix | Genotypes) -> str:
    """The message with names for positions, which after a join are not those of any file."""
    samples, features = X.sample_names, X.feature_names

    def named(place: re.Match[str]) -> str:
        row, column = place.groups()
        if samples is None or int(row) >= len(samples):
            return place[0]
        text = f"sample {samples[int(row)]!r}"
        if column and features is not None and place.string.startswith("X "):
            return f"{text}, feature {features[int(column)]!r}"
        return f"{text}, column {column}" if column else text

    return re.sub(r"\brow (\d+)(?:, column (\d+))?", named, str(error))


@contextmanager
def naming_samples(X: Matrix | Genotypes) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(with_names(error, X)) from error
