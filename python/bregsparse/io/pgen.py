"""PLINK 2 `.pgen` and `.pvar` files, through pgenlib."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from .plink_text import Columns
from .variants import alt_rows, variant_columns


def read_pvar(path: Path) -> Columns:
    """The variants of a `.pvar` or `.pvar.zst` file, with a row for each ALT allele."""
    with _pgenlib(path) as pgenlib, pgenlib.PvarReader(os.fsencode(path)) as reader:
        indices = range(reader.get_variant_ct())
        return variant_columns(row for index in indices for row in _alleles(reader, index))


class PgenReader:
    """Reads dosages where the file has them, and else its hard calls."""

    def __init__(self, path: Path, pvar_path: Path, n_samples: int, n_rows: int) -> None:
        self._path, self._n_samples = path, n_samples
        with _pgenlib(path) as pgenlib:
            pvar = self._pvar = pgenlib.PvarReader(os.fsencode(pvar_path))
            self._reader = pgenlib.PgenReader(os.fsencode(path), raw_sample_ct=n_samples, pvar=pvar)
            n_alts = [pvar.get_allele_ct(index) - 1 for index in range(pvar.get_variant_ct())]
        if sum(n_alts) != n_rows:
            raise ValueError(f"{pvar_path}: a .bim file cannot list several ALT alleles")
        self._variants = np.repeat(np.arange(len(n_alts), dtype=np.uint32), n_alts)
        self._alleles = np.arange(n_rows) - np.searchsorted(self._variants, self._variants) + 1
        self._has_several = np.repeat(np.array(n_alts) > 1, n_alts)
        self.read(np.array([n_rows - 1]))  # a truncated file fails now

    def read(self, rows: np.ndarray) -> np.ndarray:
        dosages = np.empty((len(rows), self._n_samples), dtype=np.float32)
        calls = np.empty(self._n_samples, dtype=np.int8)
        with _pgenlib(self._path):
            for row, out in zip(rows, dosages, strict=True):
                if self._has_several[row]:  # for which the format keeps no dosages
                    self._reader.read(self._variants[row], calls, allele_idx=self._alleles[row])
                    out[:] = calls
                else:
                    self._reader.read_dosages(self._variants[row], out)
        dosages[dosages < 0] = np.nan
        return dosages


def _alleles(reader: Any, index: int) -> Iterator[tuple[str, str, int, str, str]]:
    codes = [reader.get_allele_code(index, k).decode() for k in range(reader.get_allele_ct(index))]
    chromosome, name = reader.get_variant_chrom(index), reader.get_variant_id(index)
    return alt_rows(chromosome.decode(), name.decode(), reader.get_variant_pos(index), codes)


@contextmanager
def _pgenlib(path: Path) -> Iterator[Any]:
    """The module, with its errors turned into ones that name the file."""
    pgenlib = require("pgenlib", "pgen")
    try:
        yield pgenlib
    except (RuntimeError, UnicodeDecodeError) as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        cause = " ".join(cause.split()) or "it gives no cause; look for blank or malformed lines"
        raise ValueError(f"{path}: pgenlib cannot read it: {cause}") from None
