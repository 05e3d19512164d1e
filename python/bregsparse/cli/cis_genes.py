"""Fits a batch of genes, each against its own window. It needs no file, so it runs anywhere."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._fit.batches import fit_each
from .._input.parameters import Parameters
from .._model.model import Model
from ..io import Genotypes
from ..report.notes import NOTHING_SELECTED, notes_on
from ..report.sets import set_columns, set_rows, sets_frame
from ..report.table import LEAST_NOTABLE
from .cis_discoveries import GeneEvidence
from .console import one_line
from .inputs import with_names
from .resumable import lines_of

SET_COLUMNS = ["gene", *set_columns(has_variants=True)]
FEATURE_COLUMNS = [
    *("gene", "feature", "pip", "coef_if_included", "credible_set"),
    *("chromosome", "position", "counted_allele", "other_allele"),
]


@dataclass(frozen=True)
class Batch:
    genes: list[str]
    # (genes, samples), and each gene's columns of the genotypes.
    values: np.ndarray
    windows: list[slice]
    genotypes: Genotypes
    covariates: Any
    parameters: Parameters
    level: float


def fit_batch(batch: Batch) -> dict[str, Any]:
    """A row for each gene, and the lines of the tables of sets and features, all fit for JSON."""
    genes: list[dict[str, Any]] = []
    sets: list[dict[str, Any]] = []
    features = []
    evidence = GeneEvidence(batch.genotypes, batch.covariates)
    for gene, y, window in zip(batch.genes, batch.values, batch.windows, strict=True):
        X = batch.genotypes[:, window]
        row = {"gene": gene, "samples": int((~np.isnan(y)).sum()), "variants": X.shape[1]}
        genes.append(row)
        if reason := _reason_to_skip(X, y):
            row |= {"status": "skipped", "message": reason}
            continue
        with warnings.catch_warnings(action="ignore"):  # the notes say the same
            (model,) = fit_each([batch.parameters], X, [y], covariates=batch.covariates)
        if isinstance(model, Exception):
            row |= {"status": "failed", "message": one_line(with_names(model, X))}
        elif not model.solution.n_candidates:
            row |= {"status": "skipped", "message": "no variant in its window varies"}
        else:
            notes = " ".join(note for note in notes_on(model) if note != NOTHING_SELECTED)
            row |= {"status": "fitted", "message": notes or None} | _findings(model)
            row["log_factors"] = evidence.log_factors(X, window, y).tolist()
            sets += ({"gene": gene} | each for each in set_rows(model, batch.level))
            features += [(gene, *cells) for cells in _notable_features(model, batch.level)]
    feature_table = pd.DataFrame(features, columns=FEATURE_COLUMNS)
    return {
        "genes": genes,
        "sets": lines_of(sets_frame(sets, SET_COLUMNS)),
        "features": lines_of(feature_table.astype({"credible_set": "Int64"})),
    }


def _reason_to_skip(X: Genotypes, y: np.ndarray) -> str | None:
    if not X.shape[1]:
        return "no variant lies in its window"
    known = y[~np.isnan(y)]
    return "its values do not vary" if (known == known[:1]).all() else None


def _findings(model: Model) -> dict[str, Any]:
    posterior = model.posterior
    lead = posterior.probabilities.argmax()
    return {
        "lead": model.schema.names([lead])[0],
        "lead_pip": float(posterior.probabilities[lead]),
    }


def _notable_features(model: Model, level: float) -> Any:
    """Those in a credible set or otherwise probable."""
    posterior, variants = model.posterior, model.schema.variants
    assert variants is not None
    numbers = np.zeros(model.schema.n_features, dtype=np.intp)
    for number, members in enumerate(posterior.credible_sets(level), start=1):
        numbers[members] = number
    rows = np.flatnonzero((numbers > 0) | (posterior.probabilities >= LEAST_NOTABLE))
    if not len(rows):
        return []
    effects = model.on_features(model.conditional_means(), posterior.supports, np.nan, rows)[0]
    return zip(
        model.schema.names(rows),
        posterior.probabilities[rows].tolist(),
        effects,
        [number or None for number in numbers[rows]],
        *(getattr(variants, name)[rows] for name in FEATURE_COLUMNS[-4:]),
        strict=True,
    )
