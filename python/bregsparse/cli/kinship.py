"""--grm: a relationship matrix, joined with the study's samples."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..io import Genotypes, Matrix, join_samples
from ..io.notes import counted, note
from ..io.relationships import read_relationships


@dataclass(frozen=True)
class Kinship:
    # Each sample's row of the matrix.
    rows: pd.DataFrame
    matrix: np.ndarray

    def of(self, X: Matrix | Genotypes) -> np.ndarray:
        rows = self.rows["row"].loc[np.asarray(X.sample_names)].to_numpy(dtype=np.intp)
        return self.matrix[np.ix_(rows, rows)]


def with_kinship(X: Matrix | Genotypes, path: Path) -> tuple[Matrix | Genotypes, Kinship]:
    """Leaves out the samples that the matrix lacks."""
    samples, matrix = read_relationships(path)
    try:
        joined = join_samples(X, None, None, samples.assign(row=np.arange(len(samples))), ["row"])
    except ValueError as error:
        raise ValueError(f"{path}: {error}".replace("covariate table", "relationships")) from None
    if n_absent := len(X) - joined.n_used:
        note(path, f"left out {counted(n_absent, 'sample')} without relationships")
    assert joined.covariates is not None
    return joined.X, Kinship(joined.covariates, matrix)
