"""VCF and BCF files, through cyvcf2."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from .calls import expected_dosages, require_diploid
from .chromosomes import Region, chromosome_key
from .genotype_files import HeldGenotypes, has_index
from .plink_text import sample_frame
from .variants import alt_rows, variant_columns

# cyvcf2's codes in place of an allele.
_MISSING, _BEYOND_PLOIDY = -1, -2
# A dosage or a sum of probabilities may be this far off through rounding.
_ROUNDING = 0.02


def read_vcf(path: Path, regions: list[Region] | None) -> HeldGenotypes:
    """DS where a sample has it, or else GP, or else GT. An index spares the search for regions."""
    cyvcf2 = require("cyvcf2", "vcf")
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    rows: list[tuple[str, str, int, str, str]] = []
    held: list[bytes] = []
    place = "it cannot be read as VCF or BCF"
    try:
        with closing(cyvcf2.VCF(str(path))) as reader:
            names = reader.samples
            for record in _records(reader, path, regions) if names else ():
                place = f"the variant at {record.CHROM}:{record.POS}"
                alleles = [record.REF, *(record.ALT or ["."])]
                held += HeldGenotypes.records_of(_dosages(record, len(alleles), len(names)))
                rows += alt_rows(record.CHROM, record.ID or ".", record.POS, alleles)
                place = f"it is damaged or truncated after {record.CHROM}:{record.POS}"
    except MemoryError:
        raise
    except Exception as error:  # cyvcf2 raises this very class
        raise ValueError(f"{path}: {place}: {' '.join(str(error).split())}") from None
    return HeldGenotypes(path, sample_frame({"IID": names}, path), variant_columns(rows), held)


def _records(reader: Any, path: Path, regions: list[Region] | None) -> Iterator[Any]:
    if regions is None:
        yield from reader
    elif has_index(path, ".tbi", ".csi"):
        for name in reader.seqnames:
            for region in (r for r in regions if r.chromosome == chromosome_key(name)):
                found = reader(f"{name}:{max(region.start, 1)}-{region.end}")
                # The index also finds a deletion that only reaches into the region.
                yield from (record for record in found if region.start <= record.POS)
    else:
        yield from (v for v in reader if any(r.holds(v.CHROM, v.POS) for r in regions))


def _dosages(record: Any, n_alleles: int, n_samples: int) -> np.ndarray:
    fields = record.FORMAT
    if not {"GT", "DS", "GP"}.intersection(fields):
        raise ValueError("it has none of the fields GT, DS and GP")
    if "GT" in fields:
        dosages, ploidy = _calls(record.genotype.array()[:, :-1], n_alleles)
    else:
        dosages = np.full((n_alleles - 1, n_samples), np.nan, dtype=np.float32)
        ploidy = np.full(n_samples, 2)
    if "DS" in fields:
        finer = _numbers(record, "DS").T
        if len(finer) != n_alleles - 1:
            if np.isnan(finer).all():
                return dosages
            raise ValueError("its DS does not have one value for each ALT allele")
        finer = finer * (2 / ploidy)
        if (np.abs(finer - 1) > 1 + _ROUNDING).any():
            raise ValueError("its DS is not between 0 and the ploidy of GT")
    elif "GP" in fields and _are_probabilities(values := _numbers(record, "GP")):
        finer = expected_dosages(values, ploidy, n_alleles)
    else:
        return dosages
    return np.where(np.isnan(finer), dosages, finer.clip(0, 2)).astype(np.float32)


def _calls(alleles: np.ndarray, n_alleles: int) -> tuple[np.ndarray, np.ndarray]:
    """The dosages, and each sample's ploidy. Half a call is missing."""
    if alleles.shape[1] > 2:
        require_diploid((alleles != _BEYOND_PLOIDY).sum(axis=1))
    if alleles.max() >= n_alleles:
        raise ValueError("a call names an allele that it does not have")
    first, last = alleles[:, 0], alleles[:, -1]
    is_haploid = (last == _BEYOND_PLOIDY) | (alleles.shape[1] == 1)
    second = np.where(is_haploid, first, last)
    alts = np.arange(1, n_alleles)[:, None]
    dosages = np.add(first == alts, second == alts, dtype=np.float32)
    dosages[:, np.minimum(first, second) < 0] = np.nan
    # A lone "." says nothing of the ploidy.
    return dosages, 2 - (is_haploid & (first != _MISSING))


def _numbers(record: Any, field: str) -> np.ndarray:
    values = record.format(field)
    if values is None or values.dtype.kind not in "fi":
        raise ValueError(f"the header does not declare its field {field} as numbers")
    if values.dtype.kind == "i":
        return np.where(values < np.iinfo(values.dtype).min + 2, np.nan, values)
    return np.where(np.isnan(values), np.float32(np.nan), values)  # htslib's NaNs are signalling


def _are_probabilities(values: np.ndarray) -> bool:
    """Before VCF 4.3, GP could be on the phred scale."""
    sums = np.nansum(values[~np.isnan(values[:, 0])], axis=1)
    return len(sums) > 0 and bool((np.abs(sums - 1) <= _ROUNDING).all())
