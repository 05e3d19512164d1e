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
    """The variants of a `.pvar` or `.pvar.zst` file, counting the first ALT allele."""
    with _pgenlib(path) as pgenlib, pgenlib.PvarReader(os.fsencode(path)) as reader:
        rows = [_variant(reader, index) for index in range(reader.get_variant_ct())]
    table = pd.DataFrame(rows, columns=VARIANT_COLUMNS)
    return {name: table[name].to_numpy() for name in VARIANT_COLUMNS}


def read_pgen(path: Path, pvar_path: Path, n_samples: int, n_variants: int) -> np.ndarray:
    """The hard calls, in the bytes that the equal `.bed` file would hold."""
    stride = (n_samples + 3) // 4
    packed = np.zeros((n_variants, stride), dtype=np.uint8)
    block = max(_CALLS_PER_BLOCK // n_samples, 1)
    with (
        _pgenlib(path) as pgenlib,
        pgenlib.PvarReader(os.fsencode(pvar_path)) as pvar,
        pgenlib.PgenReader(os.fsencode(path), raw_sample_ct=n_samples, pvar=pvar) as reader,
    ):
        for start in range(0, n_variants, block):
            stop = min(start + block, n_variants)
            dosages = np.empty((stop - start, n_samples), dtype=np.int8)
            reader.read_range(start, stop, dosages)
            codes = _BED_CODES[dosages & 3]
            for slot in range(4):
                part = codes[:, slot::4]
                packed[start:stop, : part.shape[1]] |= part << 2 * slot
    packed.flags.writeable = False
    return packed


def _variant(reader: Any, index: int) -> tuple[str, str, int, str, str]:
    reference, counted, *rest = (
        reader.get_allele_code(index, allele).decode()
        for allele in range(reader.get_allele_ct(index))
    )
    return (
        reader.get_variant_chrom(index).decode(),
        reader.get_variant_id(index).decode(),
        reader.get_variant_pos(index),
        counted,
        # Naming every uncounted allele stops a multiallelic variant from matching as a swap.
        ",".join([reference, *rest]),
    )


@contextmanager
def _pgenlib(path: Path) -> Iterator[Any]:
    """The module, with its errors turned into ones that name the file."""
    pgenlib = require("pgenlib", "pgen")
    try:
        yield pgenlib
    except (RuntimeError, UnicodeDecodeError) as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise ValueError(f"{path}: pgenlib cannot read it: {' '.join(cause.split())}") from None
