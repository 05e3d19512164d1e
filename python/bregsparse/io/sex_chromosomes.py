"""Allele frequencies and missing calls, with X, Y and MT counted as PLINK 2 counts them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .chromosomes import plain_names
from .plink_text import SEX_CODES


def on_sex_chromosomes(chromosomes: np.ndarray) -> np.ndarray:
    names = plain_names(chromosomes)
    return (names == "X") | (names == "Y")


def known_sexes(samples: pd.DataFrame) -> np.ndarray:
    """1 for a male, 2 for a female, and NaN where the sample file does not say."""
    codes = samples.get("SEX", [""] * len(samples))
    return np.array([SEX_CODES.get(code.lower(), "nan") for code in codes], dtype=float)


@dataclass(frozen=True)
class AlleleCounts:
    """For each variant. A male has one X, only males have a Y, and everyone has one MT."""

    counted: np.ndarray
    total: np.ndarray
    missing_share: np.ndarray

    @classmethod
    def of(cls, genotypes: Any) -> "AlleleCounts":
        """Among the samples of a `Genotypes` view."""
        counted, called = genotypes.dosage_sums()
        total = 2 * called
        missing_share = (len(genotypes) - called) / max(len(genotypes), 1)
        names = plain_names(genotypes.variant_column("chromosome"))
        on_x, on_y, is_single = names == "X", names == "Y", (names == "MT") | (names == "Y")
        is_male = known_sexes(genotypes.samples) == 1
        if is_male.any() and on_x.any():
            of_males, males_called = genotypes[is_male, on_x].dosage_sums()
            counted[on_x] -= of_males / 2
            total[on_x] -= males_called
        if is_male.any() and on_y.any():
            counted[on_y], males_called = genotypes[is_male, on_y].dosage_sums()
            total[on_y] = 2 * males_called
            missing_share[on_y] = (is_male.sum() - males_called) / is_male.sum()
        return cls(counted / (1 + is_single), total / (1 + is_single), missing_share)

    @property
    def minor(self) -> np.ndarray:
        return np.minimum(self.counted, self.total - self.counted)

    @property
    def frequency(self) -> np.ndarray:
        """Of the counted allele; NaN without a call."""
        return self.counted / np.where(self.total > 0, self.total, np.nan)
