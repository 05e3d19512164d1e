"""Coalescent loci: a study's z-scores, and a separate panel of the same population."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from . import cache, synthetic

N, PANEL, LEAST_FREQUENCY, BASES_PER_VARIANT = 10_000, 500, 0.01, 450
# A locus's genotypes are slow to simulate, so so many are shared among all the traits.
N_REGIONS = 20


def genotypes(seed: int, p: int, n: int = N + PANEL) -> np.ndarray:
    """(n, p) counts of neighbouring variants, with alleles coded at random."""

    def simulate() -> dict[str, np.ndarray]:
        import msprime

        trees = msprime.sim_ancestry(
            n,
            population_size=10_000,
            sequence_length=1.5 * BASES_PER_VARIANT * p,
            recombination_rate=1e-8,
            random_seed=seed + 1,
        )
        trees = msprime.sim_mutations(trees, 1.25e-8, discrete_genome=False, random_seed=seed + 1)
        carriers = np.array([t.num_samples(m.node) for t in trees.trees() for m in t.mutations()])
        kept = np.flatnonzero(np.abs(carriers / (2 * n) - 0.5) <= 0.5 - LEAST_FREQUENCY)[:p]
        trees = trees.delete_sites(np.setdiff1d(np.arange(trees.num_sites), kept))
        counts = np.array([v.genotypes[::2] + v.genotypes[1::2] for v in trees.variants()], "i1")
        is_swapped = np.random.default_rng(seed).random((p, 1)) < 0.5
        return {"counts": np.where(is_swapped, 2 - counts, counts)}

    return cache.arrays(f"loci/{n}-{p}-{seed}", simulate)["counts"].T


@dataclass(frozen=True)
class Locus:
    study: np.ndarray
    panel: np.ndarray
    y: np.ndarray
    z: np.ndarray
    causal: np.ndarray


def z_scores(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Student's t of each column's own regression."""
    X = X.astype(np.float32)
    X -= X.mean(axis=0, dtype=np.float64).astype(np.float32)
    lengths = np.sqrt(len(y) * np.einsum("ij,ij->j", X, X, dtype=np.float64))
    r = np.einsum("i,ij->j", synthetic.standardise(y), X) / lengths
    return r * np.sqrt((len(y) - 2) / (1 - r**2))


def locus(index: int, lead_z: float, rng: Generator, p: int = 1000, n: int = N) -> Locus:
    """One to three signals. The first expects `lead_z`, and the others from 6 up to that."""
    counts = genotypes(index % N_REGIONS, p)
    study, panel, k = counts[:n], counts[N:], rng.integers(1, 4)
    causal = rng.choice(p, k, replace=False)
    sizes = np.append(lead_z, rng.uniform(6, lead_z, k - 1)) * rng.choice([-1, 1], k) / np.sqrt(n)
    y = synthetic.standardise(study[:, causal].astype(float)) @ sizes + rng.normal(size=n)
    return Locus(study, panel, y, z_scores(study, y), causal)


def neighbour(correlations: np.ndarray, variant: int, rng: Generator) -> int:
    """Any other variant with r² of a half or more, or else the closest."""
    squares = correlations[variant] ** 2
    squares[variant] = 0
    return int(rng.choice(np.flatnonzero(squares >= min(0.5, squares.max()))))
