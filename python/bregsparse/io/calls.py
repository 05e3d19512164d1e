"""Dosages from genotype probabilities, and hard calls in the two bits of a `.bed` file.

Dosages are float32 with variants in rows, and NaN where they are missing. As in PLINK 2 they run
from 0 to 2 whatever the ploidy, so a haploid call is 0 or 2.
"""

import numpy as np

_DOSAGE_OF_CODE = np.array([2, np.nan, 1, 0], dtype=np.float32)
_DOSAGES_OF_BYTE = _DOSAGE_OF_CODE[np.arange(256)[:, None] >> 2 * np.arange(4) & 3]


def pack_calls(dosages: np.ndarray) -> np.ndarray | None:
    """`.bed` codes, or None if some dosage is no whole number."""
    none, one, missing = dosages == 0, dosages == 1, np.isnan(dosages)
    if not (none | one | missing | (dosages == 2)).all():
        return None
    n_variants, n_samples = dosages.shape
    codes = np.zeros((n_variants, -(-n_samples // 4) * 4), dtype=np.uint8)
    codes[:, :n_samples] = (none | missing) + 2 * (none | one).view(np.uint8)
    words = codes.view("<u4")
    return (words | words >> 6 | words >> 12 | words >> 18).astype(np.uint8)


def unpack_calls(codes: np.ndarray, n_samples: int) -> np.ndarray:
    dosages = _DOSAGES_OF_BYTE.take(codes, axis=0)
    return dosages.reshape(len(codes), 4 * codes.shape[1])[:, :n_samples]


def expected_dosages(probabilities: np.ndarray, ploidy: np.ndarray, n_alleles: int) -> np.ndarray:
    """A row for each ALT, from each sample's genotype probabilities in the order of VCF's GP."""
    alleles = np.eye(n_alleles, dtype=np.float32)
    second, first = np.tril_indices(n_alleles)
    dosages = np.full((n_alleles - 1, len(ploidy)), np.nan, dtype=np.float32)
    for copies, counts in (1, 2 * alleles), (2, alleles[first] + alleles[second]):
        if (has := ploidy == copies).any():
            dosages[:, has] = (probabilities[has, : len(counts)] @ counts[:, 1:]).T
    return dosages


def require_diploid(ploidy: np.ndarray) -> None:
    if ploidy.max() > 2:
        raise ValueError(f"it has a ploidy of {ploidy.max()}, and only 1 and 2 are read")
