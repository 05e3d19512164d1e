"""Molecular phenotypes with their places in the genome, as tensorQTL and QTLtools take them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from .names import check_sample_ids, is_annotation, name_column, preview
from .opening import open_text
from .text import content_lines, find_table
from .text_numbers import read_numbers


@dataclass(frozen=True)
class PhenotypeBed:
    # gene, chromosome, and the first and last base, counted from 1.
    genes: pd.DataFrame
    sample_ids: list[str]
    # (genes, samples)
    values: np.ndarray


def read_phenotype_bed(path: Path, sample_ids: Collection[str]) -> PhenotypeBed:
    """The `sample_ids` of the genotypes show which further columns may be annotation."""
    known = set(sample_ids)
    with open_text(path, known) as handle:
        table = find_table(content_lines(handle), path)
        if name_column(table.header) < 3 or len(table.header) < 5 or table.header[3] in known:
            raise ValueError(
                f"{path}: its header must start with #chr, start, end and the gene's id, "
                f"and not with {preview(table.header, limit=4)}"
            )
        values, (chromosomes, starts, ends, names), columns, _ = read_numbers(table, path, 4, known)
    is_sample = [name in known or not is_annotation(name) for name in columns]
    samples = [name for name, kept in zip(columns, is_sample, strict=True) if kept]
    check_sample_ids(samples, path)

    genes = pd.DataFrame({"gene": names, "chromosome": chromosomes}, dtype=object)
    start, end = (pd.to_numeric(pd.Series(text), errors="coerce") for text in (starts, ends))
    is_place = (start % 1 == 0) & (end % 1 == 0) & (start >= 0) & (start <= end) & (end < 2**53)
    for is_faulty, fault in [
        (genes["gene"] == "", "a gene has no id"),
        (genes["gene"].duplicated(), "ids are repeated"),
        (~is_place, "start and end must be whole numbers in that order, but are not for"),
    ]:
        if is_faulty.any():
            raise ValueError(f"{path}: {fault}: {preview(genes['gene'][is_faulty])}")
    # BED counts the start from 0.
    genes = genes.assign(
        start=np.minimum(start + 1, end).astype(np.int64), end=end.astype(np.int64)
    )
    return PhenotypeBed(genes, samples, values if all(is_sample) else values[:, is_sample])
