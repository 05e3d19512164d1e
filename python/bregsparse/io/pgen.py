"""PLINK 2 `.pgen` and `.pvar` files, through pgenlib."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from .plink_text import VARIANT_COLUMNS, Columns

_CALLS_PER_BLOCK = 1 << 22
# pgenlib gives 0, 1, 2 or -9 (missing), whose low two bits are 0, 1, 2 and 3.
_BED_CODES = np.array([0b11, 0b10, 0b00, 0b01], dtype=np.uint8)


def read_pvar(path: Path) -> Columns:
    """The variants of a `.pvar` or `.pvar.zst` file, with a row for each ALT allele."""
    with _pgenlib(path) as pgenlib, pgenlib.PvarReader(os.fsencode(path)) as reader:
        rows = [row for index in range(reader.get_variant_ct()) for row in _alleles(reader, index)]
    table = pd.DataFrame(rows, columns=VARIANT_COLUMNS)
    return {name: table[name].to_numpy() for name in VARIANT_COLUMNS}


def read_pgen(path: Path, pvar_path: Path, n_samples: int, n_rows: int) -> np.ndarray:
    """The hard calls of each ALT allele, in the bytes that the equal `.bed` file would hold."""
    stride = (n_samples + 3) // 4
    packed = np.zeros((n_rows, stride), dtype=np.uint8)
    block = max(_CALLS_PER_BLOCK // n_samples, 1)
    with (
        _pgenlib(path) as pgenlib,
        pgenlib.PvarReader(os.fsencode(pvar_path)) as pvar,
        pgenlib.PgenReader(os.fsencode(path), raw_sample_ct=n_samples, pvar=pvar) as reader,
    ):
        n_alts = [pvar.get_allele_ct(index) - 1 for index in range(pvar.get_variant_ct())]
        variants = np.repeat(np.arange(len(n_alts), dtype=np.uint32), n_alts)
        alleles = np.arange(len(variants)) - np.searchsorted(variants, variants) + 1
        if len(variants) != n_rows:
            raise ValueError(f"{pvar_path}: a .bim file cannot list several ALT alleles")
        for start in range(0, n_rows, block):
            stop = min(start + block, n_rows)
            dosages = np.empty((stop - start, n_samples), dtype=np.int8)
            reader.read_list(variants[start:stop], dosages)
            for row in start + np.flatnonzero(alleles[start:stop] > 1):
                reader.read(variants[row], dosages[row - start], allele_idx=alleles[row])
            codes = _BED_CODES[dosages & 3]
            for slot in range(4):
                part = codes[:, slot::4]
                packed[start:stop, : part.shape[1]] |= part << 2 * slot
    packed.flags.writeable = False
    return packed


def _alleles(reader: Any, index: int) -> Iterator[tuple[str, str, int, str, str]]:
    codes = [reader.get_allele_code(index, k).decode() for k in range(reader.get_allele_ct(index))]
    chromosome, name = reader.get_variant_chrom(index), reader.get_variant_id(index)
    for alt in range(1, len(codes)):
        # Naming every uncounted allele stops a multiallelic variant from matching as a swap.
        others = ",".join(codes[:alt] + codes[alt + 1 :])
        yield chromosome.decode(), name.decode(), reader.get_variant_pos(index), codes[alt], others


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
