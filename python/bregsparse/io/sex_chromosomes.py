"""Allele frequencies and missing calls, with X and Y counted as PLINK 2 counts them."""

from typing import Any

import numpy as np
import pandas as pd

from .plink_text import SEX_CODES

_LAST_HUMAN_CODE = 26  # PLINK numbers X, Y, XY and MT from 23


def on_x_and_y(chromosomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which variants are on X, and which on Y."""
    codes, distinct = pd.factorize(chromosomes)
    names = [name.upper().removeprefix("CHR") for name in distinct]
    if all(int(name) <= _LAST_HUMAN_CODE for name in names if name.isdecimal()):
        names = [{"23": "X", "24": "Y"}.get(name, name) for name in names]
    labels = np.array(names, dtype=object)
    return (labels == "X")[codes], (labels == "Y")[codes]


def call_statistics(genotypes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each variant's minor allele frequency and share of missing calls, in a `Genotypes` view."""
    counts = genotypes.design().genotype_counts().astype(float)
    weighted = counts.copy()
    on_x, on_y = on_x_and_y(genotypes.variant_column("chromosome"))
    is_male = [SEX_CODES.get(sex.lower()) == "1" for sex in genotypes.samples.get("SEX", ())]
    if any(is_male) and on_x.any():
        weighted[on_x] -= genotypes[is_male, on_x].design().genotype_counts() / 2
    if any(is_male) and on_y.any():
        weighted[on_y] = counts[on_y] = genotypes[is_male, on_y].design().genotype_counts()
    none, one, two, _ = weighted.T
    frequency = (one + 2 * np.minimum(none, two)) / np.maximum(2 * (none + one + two), 1)
    return frequency, counts[:, 3] / np.maximum(counts.sum(axis=1), 1)
