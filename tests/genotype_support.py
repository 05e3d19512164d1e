"""Writes small genotype files."""

from pathlib import Path

import numpy as np
from bed_reader import to_bed


def random_dosages(n, p, missing=0.1):
    rng = np.random.default_rng([n, p])
    dosages = rng.binomial(2, rng.uniform(0.02, 0.98, p), (n, p)).astype(float)
    return np.where(rng.random((n, p)) < missing, np.nan, dosages)


def write_bed(prefix, dosages, **properties):
    to_bed(f"{prefix}.bed", np.ascontiguousarray(dosages), properties=properties)
    return prefix


def write_vcf(path, records):
    """Each record is "chromosome position id ref alt format", and then a field for each sample."""
    rows = [record.split() for record in records]
    samples = [f"s{k}" for k in range(len(rows[0]) - 6)]
    lines = [
        "##fileformat=VCFv4.3",
        *(f"##contig=<ID={name}>" for name in dict.fromkeys(row[0] for row in rows)),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Call">',
        '##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">',
        '##FORMAT=<ID=GP,Number=G,Type=Float,Description="Probabilities">',
        "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT ".replace(" ", "\t") + "\t".join(samples),
        *("\t".join([*row[:5], ".", ".", ".", *row[5:]]) for row in rows),
    ]
    Path(path).write_text("\n".join(lines) + "\n")
    return path
