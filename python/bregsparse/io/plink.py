"""PLINK file sets: finding their parts, checking them against each other, and mapping `.bed`."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from .calls import unpack_calls
from .formats import refuse_unread_format
from .genotype_files import GenotypeFile
from .pgen import PgenReader, read_pvar
from .plink_text import Columns, read_bim, read_samples

_BED_MAGIC = b"\x6c\x1b\x01"
_SAMPLE_MAJOR_MAGIC = b"\x6c\x1b\x00"
_VARIANTS_CHECKED_FOR_PADDING = 256
# For each kind of genotype file, the suffixes that its variant file and sample file may have.
_COMPANIONS = {
    ".bed": ((".bim",), (".fam",)),
    ".pgen": ((".pvar", ".pvar.zst", ".bim"), (".psam", ".fam")),
}
_OTHERS = (".bgen", ".vcf", ".vcf.gz", ".bcf", ".ped", ".tped")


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

    def open(self) -> GenotypeFile:
        return _BedFile(self) if self.genotypes.suffix == ".bed" else _PgenFile(self)


class _PlinkFile(GenotypeFile):
    def __init__(self, files: FileSet) -> None:
        self._files = files
        super().__init__(files.genotypes)
        self.read(np.arange(0))  # checks the files against each other

    @cached_property
    def samples(self) -> pd.DataFrame:  # type: ignore[override]
        return read_samples(self._files.samples)

    @cached_property
    def variants(self) -> Columns:  # type: ignore[override]
        path = self._files.variants
        return (read_bim if path.suffix == ".bim" else read_pvar)(path)


class _BedFile(_PlinkFile):
    @cached_property
    def codes(self) -> np.ndarray:
        return _map_bed(self._files, self.n_samples, self.n_variants)

    def read(self, rows: np.ndarray) -> np.ndarray:
        return unpack_calls(self.codes[rows], self.n_samples)


class _PgenFile(_PlinkFile):
    @cached_property
    def _reader(self) -> PgenReader:
        return PgenReader(self.path, self._files.variants, self.n_samples, self.n_variants)

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self._reader.read(rows)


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
