"""PLINK file sets: finding their parts, checking them against each other, and mapping `.bed`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._stamps import stamp
from .formats import refuse_unread_format
from .genotypes import Genotypes
from .notes import counted, note
from .pgen import read_pgen, read_pvar
from .plink_text import VARIANT_COLUMNS, Columns, read_bim, read_samples
from .text import PathLike
from .variants import distinct_variant_ids

_BED_MAGIC = b"\x6c\x1b\x01"
_SAMPLE_MAJOR_MAGIC = b"\x6c\x1b\x00"
_VARIANTS_CHECKED_FOR_PADDING = 256
# For each kind of genotype file, the suffixes that its variant file and sample file may have.
_COMPANIONS = {
    ".bed": ((".bim",), (".fam",)),
    ".pgen": ((".pvar", ".pvar.zst", ".bim"), (".psam", ".fam")),
}
_OTHERS = (".bgen", ".vcf", ".vcf.gz", ".bcf", ".ped", ".tped")


def read_plink(prefix: PathLike | Iterable[PathLike]) -> Genotypes:
    """Open PLINK genotypes as something that `fit` takes as X.

    `prefix` is the path without a suffix, the path of a `.bed` or `.pgen` file, or a list of these
    (one per chromosome, say) with the same samples in the same order. A `.bed` file is
    memory-mapped. The hard calls of a `.pgen` file are loaded at 2 bits each (extra "pgen").
    """
    prefixes = [prefix] if isinstance(prefix, str | os.PathLike) else list(prefix)
    file_sets = [FileSet.find(Path(each).absolute()) for each in prefixes]
    if not file_sets:
        raise ValueError("the list of PLINK files is empty")
    if len(set(file_sets)) < len(file_sets):
        raise ValueError("the list of PLINK files names one of them twice")
    genotypes = Genotypes(PlinkFiles(file_sets))
    excluded = genotypes.variant_column("position") < 0
    if not excluded.any():
        return genotypes
    count = counted(int(excluded.sum()), "variant")
    note(file_sets[0].variants, f"left out {count} at a negative position, as PLINK does")
    return genotypes.take_variants(~excluded)


@dataclass(frozen=True)
class FileSet:
    """The paths of one genotype file and of its two companions."""

    genotypes: Path
    variants: Path
    samples: Path

    @classmethod
    def find(cls, path: Path, prefer: str = ".bed") -> "FileSet":
        """`prefer` decides between a `.bed` and a `.pgen` file of one prefix."""
        if path.suffix not in _COMPANIONS:
            try:
                path = _first_existing(path, dict.fromkeys([prefer, *_COMPANIONS]))
            except FileNotFoundError:
                for other in filter(Path.is_file, [path, *(Path(f"{path}{s}") for s in _OTHERS)]):
                    refuse_unread_format(other)
                raise
        prefix = path.with_suffix("")
        variant_suffixes, sample_suffixes = _COMPANIONS[path.suffix]
        return cls(
            _first_existing(prefix, [path.suffix]),
            _first_existing(prefix, variant_suffixes),
            _first_existing(prefix, sample_suffixes),
        )

    @property
    def is_bed(self) -> bool:
        return self.genotypes.suffix == ".bed"

    def read_variants(self) -> Columns:
        return (read_bim if self.variants.suffix == ".bim" else read_pvar)(self.variants)

    def read_codes(self, n_samples: int, n_variants: int) -> np.ndarray:
        if self.is_bed:
            return _map_bed(self, n_samples, n_variants)
        return read_pgen(self.genotypes, self.variants, n_samples, n_variants)


class PlinkFiles:
    """The contents of file sets that act as one; all views of them share it.

    With `.bed` files a pickle holds only paths and sizes. The receiver opens each part when it
    first needs it, so a worker that only computes never parses the text files.
    """

    def __init__(self, file_sets: list[FileSet]) -> None:
        self.file_sets = file_sets
        self.samples = self._read_samples()
        tables = [files.read_variants() for files in file_sets]
        self.variants = _combine_variants(tables)
        self.n_samples = len(self.samples)
        self.variant_counts = [len(table["id"]) for table in tables]
        self.packed = self._read_codes()

    @property
    def n_variants(self) -> int:
        return sum(self.variant_counts)

    @cached_property
    def samples(self) -> pd.DataFrame:
        return self._read_samples()

    @cached_property
    def variants(self) -> Columns:
        return _combine_variants([files.read_variants() for files in self.file_sets])

    @cached_property
    def packed(self) -> list[np.ndarray]:
        return self._read_codes()

    def __getstate__(self) -> dict[str, Any]:
        if not all(files.is_bed for files in self.file_sets):
            return vars(self)
        return {key: vars(self)[key] for key in ("file_sets", "n_samples", "variant_counts")}

    def require_unchanged(self) -> None:
        """A map shows what its file holds now, and reading past a shortened file is fatal."""
        for path, before in self._mapped.items():
            if stamp(path) not in (before, None):
                raise ValueError(f"{path}: it has changed since it was opened; read it again")

    def _read_codes(self) -> list[np.ndarray]:
        paths = [files.genotypes for files in self.file_sets if files.is_bed]
        self._mapped = {path: stamp(path) for path in paths}
        sized = zip(self.file_sets, self.variant_counts, strict=True)
        return [files.read_codes(self.n_samples, count) for files, count in sized]

    def _read_samples(self) -> pd.DataFrame:
        first, *others = (files.samples for files in self.file_sets)
        samples = read_samples(first)
        for other in others:
            same_file = other.read_bytes() == first.read_bytes()
            if not same_file and not read_samples(other).index.equals(samples.index):
                raise ValueError(f"{other}: the samples or their order differ from {first}")
        return samples


def _combine_variants(tables: list[Columns]) -> Columns:
    variants = {name: np.concatenate([table[name] for table in tables]) for name in VARIANT_COLUMNS}
    variants["id"] = distinct_variant_ids(variants)
    return variants


def _first_existing(prefix: Path, suffixes: Iterable[str]) -> Path:
    # Appended, as a prefix such as "study.chr1" has what looks like a suffix already.
    paths = [Path(f"{prefix}{suffix}") for suffix in suffixes]
    for path in paths:
        if path.is_file():
            return path
    raise FileNotFoundError(f"there is no file {' or '.join(map(str, paths))}")


def _map_bed(files: FileSet, n_samples: int, n_variants: int) -> np.ndarray:
    bed = files.genotypes
    with bed.open("rb") as handle:
        magic = handle.read(len(_BED_MAGIC))
    if magic == _SAMPLE_MAJOR_MAGIC:
        raise ValueError(f"{bed}: it is in sample-major order; rewrite it with plink --make-bed")
    if magic != _BED_MAGIC:
        raise ValueError(f"{bed}: not a PLINK 1 .bed file, which starts with the bytes 6c 1b 01")

    stride = (n_samples + 3) // 4
    size, expected = bed.stat().st_size, len(magic) + stride * n_variants
    if size != expected:
        cause = "it is truncated, or " if size < expected else ""
        raise ValueError(
            f"{bed}: it has {size} bytes, but the {n_variants} variants in {files.variants.name} "
            f"and {n_samples} samples in {files.samples.name} need {expected}; "
            f"{cause}one of those files has the wrong length"
        )
    codes = np.memmap(bed, np.uint8, "r", offset=len(magic), shape=(n_variants, stride))

    # A .fam that lost up to three lines can still fit the size. Its last samples' calls then
    # show in the padding, which writers fill with a constant.
    if n_samples % 4:
        padding = codes[:_VARIANTS_CHECKED_FOR_PADDING, -1] >> 2 * (n_samples % 4)
        if padding.min() != padding.max():
            raise ValueError(
                f"{bed}: it holds calls for more samples than the {n_samples} in "
                f"{files.samples.name}, which seems to have lost lines"
            )
    return codes
