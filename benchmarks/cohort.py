"""A simulated cohort with linkage, two populations and siblings, and polygenic traits on it."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from . import bed, cache, synthetic
from .problem import Problem

N, HELD_OUT, P = 10_000, 4000, 20_000
CHROMOSOMES, BASES, LEAST_FREQUENCY = 10, 2e6, 0.05
LARGE, LARGE_SHARE, TINY, TINY_SHARE = 20, 0.12, 2000, 0.35


def _chromosome(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Counts of common variants, and their positions."""
    import msprime

    demography = msprime.Demography()
    for name in ("A", "B", "ancestors"):
        demography.add_population(name=name, initial_size=10_000)
    demography.add_population_split(time=1000, derived=["A", "B"], ancestral="ancestors")
    n, seeds = N + HELD_OUT, rng.integers(1, 2**31, 2)
    trees = msprime.sim_ancestry(
        dict.fromkeys("AB", n // 2),
        demography=demography,
        sequence_length=BASES,
        recombination_rate=1e-8,
        random_seed=seeds[0],
    )
    trees = msprime.sim_mutations(trees, 1.25e-8, discrete_genome=False, random_seed=seeds[1])
    carriers = np.array([t.num_samples(m.node) for t in trees.trees() for m in t.mutations()])
    common = np.flatnonzero(np.abs(carriers / (2 * n) - 0.5) <= 0.5 - LEAST_FREQUENCY)
    kept = rng.choice(common, P // CHROMOSOMES, replace=False)
    trees = trees.delete_sites(np.setdiff1d(np.arange(trees.num_sites), kept))

    # In each ten samples, the first two give way to two children of theirs.
    tens = np.arange(2 * n).reshape(-1, 10, 2)
    tens[:, :2] = tens[:, None, :2, 0] + rng.integers(2, size=(len(tens), 2, 2))
    alternating = tens.reshape(2, -1, 10, 2).swapaxes(0, 1).reshape(n, 2)
    haplotypes = trees.genotype_matrix().astype(np.int8)
    return haplotypes[:, alternating].sum(axis=2, dtype=np.int8).T, trees.sites_position


def genotypes(rng: Generator, folder: Path) -> None:
    parts, positions = zip(*(_chromosome(rng) for _ in range(CHROMOSOMES)), strict=True)
    loci = [(c + 1, int(base) + 1) for c, bases in enumerate(positions) for base in bases]
    counts = np.hstack(parts)
    bed.write(folder / "train", counts[:N], loci)
    bed.write(folder / "test", counts[N:], loci)


def files(seed: int) -> list[Path]:
    """The prefixes of the training and the held-out samples."""
    folder = cache.built(f"cohort/{seed}", lambda new: genotypes(np.random.default_rng(seed), new))
    return [folder / "train", folder / "test"]


def trait(prefixes: list[Path], p: int, rng: Generator) -> list[Problem]:
    """One problem for each file. `coef` holds the large effects alone."""
    coef = synthetic.signals(p, LARGE, 1, rng)
    tiny = rng.choice(np.flatnonzero(coef == 0), TINY, replace=False)

    def genetic(variants: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Effects are per standard deviation of a variant."""
        total = 0.0
        for part in np.array_split(np.arange(len(variants)), 20):
            X = np.vstack([bed.dosages(prefix, variants[part]) for prefix in prefixes])
            total = total + synthetic.standardise(X) @ effects[part]
        return synthetic.standardise(total)

    y = rng.normal(
        LARGE_SHARE**0.5 * genetic(np.flatnonzero(coef), coef[coef != 0])
        + TINY_SHARE**0.5 * genetic(tiny, rng.normal(size=TINY)),
        (1 - LARGE_SHARE - TINY_SHARE) ** 0.5,
    )
    parts = np.split(
        y, np.cumsum([bed.sample_count(prefix) for prefix in prefixes[:-1]], dtype=int)
    )
    return [Problem(str(X), part, coef=coef) for X, part in zip(prefixes, parts, strict=True)]
