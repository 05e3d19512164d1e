"""Simulated PLINK 1 files, and a plain decoder that gives peers the same genotypes."""

from pathlib import Path

import numpy as np

MAGIC = b"\x6c\x1b\x01"
MISSING = -9
_LOW_BITS = np.uint64(0x5555555555555555)
_CALLS_IN_BYTE = np.array([2, MISSING, 1, 0], np.int8)[
    np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3
]


def write_random(prefix: Path, n: int, p: int, rng: np.random.Generator) -> None:
    """Independent variants of frequency 1/2, 1/4, 1/8 or 1/16, with 0.5% of calls missing."""
    block = 8  # variants, so that a block is a whole number of 64-bit words
    if n % 4 or p % block:
        raise ValueError(f"n must be a multiple of 4 and p of {block}, got {n} and {p}")
    with open(f"{prefix}.bed", "wb") as bed:
        bed.write(MAGIC)
        for _ in range(p // block):
            # Each further random word halves the share of zero bits, the counted alleles.
            words = rng.bit_generator.random_raw((rng.integers(1, 5), block * n // 32))
            alleles = np.bitwise_or.reduce(words)
            first, second = alleles & _LOW_BITS, alleles >> np.uint64(1) & _LOW_BITS
            codes = ((first | second) << np.uint64(1) | first & second).view(np.uint8)
            where = rng.integers(len(codes), size=block * n // 200)
            shift = 2 * rng.integers(4, size=len(where))
            codes[where] = codes[where] & ~(3 << shift) | 1 << shift
            bed.write(codes.data)
    _write_names(prefix, n, [(1, j + 1) for j in range(p)])


def write(prefix: Path, counts: np.ndarray, loci: list[tuple[int, int]]) -> None:
    """Counts of the first allele, samples by variants, and each variant's chromosome and base."""
    codes = np.array([3, 2, 0], np.uint8)[counts.T].reshape(len(loci), -1, 4)
    packed = np.bitwise_or.reduce(codes << np.arange(0, 8, 2, dtype=np.uint8), axis=2)
    Path(f"{prefix}.bed").write_bytes(MAGIC + packed.tobytes())
    _write_names(prefix, len(counts), loci)


def _write_names(prefix: Path, n: int, loci: list[tuple[int, int]]) -> None:
    lines = (f"{chromosome}\tv{j}\t0\t{base}\tA\tG\n" for j, (chromosome, base) in enumerate(loci))
    Path(f"{prefix}.bim").write_text("".join(lines))
    Path(f"{prefix}.fam").write_text("".join(f"s{i} s{i} 0 0 0 -9\n" for i in range(n)))


def sample_count(prefix: Path | str) -> int:
    return len(Path(f"{prefix}.fam").read_text().splitlines())


def calls(prefix: Path | str, variants: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Column-major int8 counts of the first allele."""
    n = sample_count(prefix)
    packed = np.memmap(f"{prefix}.bed", np.uint8, "r", len(MAGIC)).reshape(-1, (n + 3) // 4)
    chosen = packed[variants]
    return np.asfortranarray(_CALLS_IN_BYTE[chosen].reshape(len(chosen), -1)[:, :n].T)


def dosages(prefix: Path | str, variants: np.ndarray | slice = slice(None)) -> np.ndarray:
    """The calls as floats, with the variant's mean where one is missing."""
    counts = calls(prefix, variants)
    called = counts != MISSING
    return np.where(called, counts, counts.mean(axis=0, where=called))


def product(prefix: Path | str, coef: np.ndarray) -> np.ndarray:
    """The dosages times `coef`, a few variants at a time."""
    used = np.flatnonzero(coef)
    return sum(dosages(prefix, part) @ coef[part] for part in np.array_split(used, 50) if len(part))
