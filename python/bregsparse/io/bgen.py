"""BGEN files and their `.sample` files, through the bgen package."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from .calls import expected_dosages, require_diploid
from .chromosomes import Region, spellings
from .genotype_files import GenotypeFile, has_index
from .names import preview
from .plink_text import Columns, read_oxford_samples, sample_frame
from .variants import alt_rows, variant_columns


def sample_file_beside(path: Path) -> Path | None:
    beside = path.with_suffix(".sample")
    return beside if beside.is_file() else None


class BgenFile(GenotypeFile):
    """Every allele but the first is counted. A `.bgi` index spares the search for the regions."""

    def __init__(self, path: Path, sample_file: Path | None, regions: list[Region] | None) -> None:
        self.path, self._regions = path, regions
        self._sample_file = sample_file or sample_file_beside(path)
        super().__init__(path)

    @cached_property
    def _reader(self) -> Any:
        with self._naming_errors():
            return require("bgen", "bgen").BgenReader(self.path, delay_parsing=True)

    @cached_property
    def samples(self) -> pd.DataFrame:  # type: ignore[override]
        header = self._reader.header
        own = list(self._reader.samples) if header.has_sample_ids else []
        if self._sample_file is None:
            if not own:
                raise ValueError(
                    f"{self.path}: it names no samples; give its .sample file (--sample)"
                )
            return sample_frame({"IID": own}, self.path)
        samples = read_oxford_samples(self._sample_file)
        if len(samples) != header.nsamples:
            raise ValueError(
                f"{self._sample_file}: it lists {len(samples)} samples, but {self.path.name} "
                f"holds {header.nsamples}"
            )
        listed = samples["IID"].tolist()
        if own != listed and set(own) == set(listed):
            moved = [name for name, other in zip(own, listed, strict=True) if name != other]
            raise ValueError(
                f"{self._sample_file}: it has the samples of {self.path.name} in another order, "
                f"such as {preview(moved)}"
            )
        return samples

    @cached_property
    def _rows(self) -> list[tuple[Any, int]]:
        """The record of each row, not yet decoded, and which of its ALT alleles the row counts."""
        reader, regions = self._reader, self._regions
        with self._naming_errors():
            if regions is None:
                records = list(reader)
            elif has_index(self.path, ".bgi"):
                records = [
                    record
                    for region in regions
                    for name in spellings(region.chromosome)
                    for record in reader.fetch(name, region.start, region.end)
                ]
                records.sort(key=lambda record: record.fileoffset)
            else:
                records = [v for v in reader if any(r.holds(v.chrom, v.pos) for r in regions)]
        return [(record, alt) for record in records for alt in range(len(record.alleles) - 1)]

    @cached_property
    def variants(self) -> Columns:  # type: ignore[override]
        return variant_columns(
            row
            for record, alt in self._rows
            if alt == 0
            for row in alt_rows(record.chrom or "0", _name(record), record.pos, record.alleles)
        )

    def read(self, rows: np.ndarray) -> np.ndarray:
        dosages = np.empty((len(rows), self.n_samples), dtype=np.float32)
        for row, out in zip(rows, dosages, strict=True):
            record, alt = self._rows[row]
            with self._naming_errors(f"variant {_name(record)!r}: "):
                # A record keeps what it has decoded, so a copy does the work.
                out[:] = _dosages(copy.copy(record))[alt]
        return dosages

    @contextmanager
    def _naming_errors(self, place: str = "it cannot be read as BGEN: ") -> Iterator[None]:
        try:
            yield
        except (ValueError, RuntimeError, IndexError, OverflowError) as error:
            raise ValueError(f"{self.path}: {place}{error}") from None


def _name(record: Any) -> str:
    return next((name for name in (record.rsid, record.varid) if name not in ("", ".")), ".")


def _dosages(record: Any) -> np.ndarray:
    ploidy, n_alleles = record.ploidy, len(record.alleles)
    require_diploid(ploidy)
    if n_alleles == 2 and (ploidy == 2).all():
        return record.alt_dosage[None]
    probabilities = record.probabilities
    if not record.is_phased:
        return expected_dosages(probabilities, ploidy, n_alleles)
    haplotypes = probabilities.reshape(len(ploidy), -1, n_alleles)[:, :, 1:]
    return (haplotypes[:, 0] + haplotypes[np.arange(len(ploidy)), ploidy - 1]).T
