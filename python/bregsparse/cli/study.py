"""The data of `fit` and `screen`: which columns play which part, and which features stay."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..io import Genotypes, Joined, Matrix, ReadingNote, data_columns, join_samples
from ..io.names import preview, same_label
from ..io.tables import possible_sample_ids
from .console import collecting
from .inputs import Samples, file_sets, read_features, read_sample_table, split_names, with_columns
from .kinship import with_kinship
from .options import Request
from .prior_weights import read_prior_weights
from .sex import adjusted_for_sex
from .survival import require_times_for_both


@dataclass(frozen=True)
class Study:
    X: Matrix | Genotypes
    traits: pd.DataFrame
    samples: Samples
    # What was used and dropped, in words.
    counts: list[str]
    kinship: np.ndarray | None = None
    prior_weights: np.ndarray | None = None

    @property
    def data(self) -> dict[str, Any]:
        """The keyword arguments of `fit`."""
        return self.samples.adjustments | {
            "clusters": self.samples.clusters,
            "kinship": self.kinship,
        }


def read_study(request: Request, separately: bool = False) -> Study:
    """If the traits are fitted `separately`, a sample may miss some of them."""
    with collecting(ReadingNote) as notes:
        study = _read_study(request, separately)
        if path := getattr(request, "prior_weights", None):
            study = replace(study, prior_weights=read_prior_weights(path, study.X.feature_names))
    for case in request.case:
        labels = (label for _, trait in study.traits.items() for label in trait.unique())
        if not any(same_label(case, label) for label in labels):
            found = preview(study.traits.iloc[:, 0].dropna().unique(), limit=8)
            raise ValueError(f"--case names {case!r}, which is not among the classes: {found}")
    return replace(study, counts=[*notes, *study.counts])


def _read_study(request: Request, separately: bool) -> Study:
    X, phenotypes = _read_features_and_phenotypes(request)
    kinship = None
    if getattr(request, "grm", None):
        X, kinship = with_kinship(X, request.grm)
    table = read_sample_table(request, request.covariates, X) if request.covariates else phenotypes
    traits, covariates = _assign_columns(request, phenotypes, table, separately)
    if request.time:
        require_times_for_both(X, phenotypes, request)
    joined = join_samples(
        X,
        phenotypes,
        traits,
        table if covariates else None,
        covariates,
        zero_is_missing=request.zero_is_missing or (False if request.zero_is_value else None),
        keep_missing_traits=separately,
    )
    joined = with_categories(joined, request)
    samples = with_columns(joined, request, [phenotypes, table], request.weights)
    X, counts = samples.joined.X, [samples.joined.describe()]
    assert samples.joined.traits is not None
    if not separately and isinstance(X, Matrix):
        X, leaks = _without_traits(X, samples.joined.traits)
        if leaks:
            counts.append(f"Left out of the features as the response itself: {preview(leaks)}")
    X, features_count = filtered(X, request)
    counts.append(features_count)
    if covariates:
        counts.append(f"Adjusted for {preview(covariates, limit=12)}")
    if isinstance(X, Genotypes):
        samples, lines = adjusted_for_sex(samples, X)
        counts += lines
    if samples.strata is not None:
        counts.append(f"{len(set(samples.strata))} strata of {request.strata!r}")
    if samples.clusters is not None:
        counts.append(f"{len(set(samples.clusters))} clusters of {request.clusters!r}")
    assert samples.joined.traits is not None
    return Study(X, samples.joined.traits, samples, counts, kinship.of(X) if kinship else None)


def with_categories(joined: Joined, request: Request) -> Joined:
    covariates = pd.DataFrame() if joined.covariates is None else joined.covariates
    names = split_names(request.categorical, covariates.columns)
    if strays := [name for name in names if name not in covariates]:
        raise ValueError(f"--categorical names {preview(strays)}, which is no covariate")
    if not names:
        return joined
    return replace(joined, covariates=covariates.astype(dict.fromkeys(names, "category")))


def _read_features_and_phenotypes(request: Request) -> tuple[Matrix | Genotypes, pd.DataFrame]:
    path, ids = request.y or file_sets(request)[0].samples, None
    # Each file helps to read the other: the table's ids show which way the matrix lies and which
    # of its columns are data, and the matrix's show the table's header and id column.
    if request.x and path.suffix.lower() != ".cls":
        if not path.is_file():
            raise ValueError(f"{path}: --y must be a file, not a pipe, since it is read twice")
        ids = possible_sample_ids(path, request.id_column)
    X = read_features(request, sample_ids=ids)
    return X, read_sample_table(request, path, X)


def _assign_columns(
    request: Request, phenotypes: pd.DataFrame, table: pd.DataFrame, separately: bool
) -> tuple[list[str], list[str]]:
    """The names of the traits, and of the covariates in `table`."""
    taken = {request.weights, request.offset, request.exposure, request.strata, request.start}
    taken.add(getattr(request, "clusters", None))
    traits = split_names(request.trait, phenotypes.columns)
    if request.time:
        traits = [name for name in (request.start, request.time, request.event) if name]
    covariates = split_names(request.covariate_names, table.columns)
    if request.covariates and not covariates:
        covariates = [name for name in data_columns(table) if name not in taken]
    if not traits:
        taken.update(covariates)
        if "PAT" in phenotypes or request.y is None:
            taken.add("SEX")  # a column of every pedigree file
        traits = [name for name in data_columns(phenotypes) if name not in taken]
        if not traits or (len(traits) > 1 and not separately):
            choices = preview(data_columns(phenotypes), limit=30)
            raise ValueError(f"name the response with --trait; the table has {choices}")
    if both := [name for name in traits if name in covariates]:
        raise ValueError(
            f"{preview(both)} is both a trait and a covariate; choose with --covariate-names"
        )
    return traits, covariates


def _without_traits(X: Matrix, traits: pd.DataFrame) -> tuple[Matrix, list[str]]:
    """Drops a feature with a trait's name and values, as when one file is both --x and --y."""
    names = pd.Index([] if X.feature_names is None else X.feature_names, dtype=object)
    leaks: list[str] = []
    for name in [name for name in traits.select_dtypes("number") if name in names]:
        column = X[:, names == name].values
        column = column.toarray() if hasattr(column, "toarray") else column
        if np.allclose(np.ravel(column), traits[name], atol=0):
            leaks.append(str(name))
    return (X[:, ~names.isin(leaks)] if leaks else X), leaks


def filtered(X: Any, request: Request) -> tuple[Any, str]:
    before = X.shape[1]
    limits = {
        "min_maf": request.min_maf,
        "min_mac": request.mac,
        "max_missing": request.max_missing,
    }
    limits = {name: limit for name, limit in limits.items() if limit is not None}
    if isinstance(X, Genotypes):
        unit, reason = "variants", "too rare or too often missing"
        X = X.filter(**limits) if limits else X
    else:
        unit, reason = "features", "missing values"
        if "max_missing" in limits:
            is_missing = X.values != X.values  # unlike isnan, this takes a sparse matrix too
            X = X[:, np.ravel(is_missing.sum(axis=0)) <= limits["max_missing"] * len(X)]
    after = X.shape[1]
    if not after:
        raise ValueError(f"all {before} {unit} were dropped: {reason}")
    dropped = f"; {before - after} dropped: {reason}" if after < before else ""
    return X, f"{after} {unit} used{dropped}"
