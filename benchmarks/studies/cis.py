"""cis-QTL mapping from files to files, on genes simulated over the chr22 panel, beside susieR.

Half the genes are null. The others have one to three eQTLs, each of 3% to 20% of the variance.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from .. import peers, real
from ..report import Row, Settings, at_least, at_most, percent, skip_without_data, table

CASES = ["chr22"]
_WINDOW = 1_000_000
_N_COVARIATES = 5


def simulate(folder: Path, n_genes: int, rng: np.random.Generator) -> dict[str, set[str]]:
    """Writes the study's files, and returns each gene's causal variants."""
    for suffix in "bed", "bim", "fam":
        shutil.copyfile(real.folder("height_chr22") / f"panel.{suffix}", folder / f"g.{suffix}")
    X = real.features("height_chr22")
    bim = pd.read_csv(folder / "g.bim", sep=r"\s+", header=None)
    names, positions = bim[1].to_numpy(), bim[3].to_numpy()
    samples = np.loadtxt(folder / "g.fam", str, usecols=1)
    covariates = rng.normal(size=(_N_COVARIATES, len(X)))
    starts = rng.choice(positions, n_genes)
    values = rng.normal(0, 0.3, (n_genes, _N_COVARIATES)) @ covariates
    truth = {}
    for gene, start in enumerate(starts):
        near = np.flatnonzero(np.abs(positions - start) <= _WINDOW)
        causal = rng.choice(near, gene % 2 * rng.integers(1, 4), replace=False)
        shares = rng.uniform(0.03, 0.2, len(causal))
        effects = rng.choice([-1, 1], len(causal)) * np.sqrt(shares) / X[:, causal].std(axis=0)
        values[gene] += X[:, causal] @ effects + rng.normal(0, np.sqrt(1 - shares.sum()), len(X))
        truth[f"gene{gene}"] = set(names[causal])
    places = {"#chr": "chr22", "start": starts - 1, "end": starts, "phenotype_id": list(truth)}
    bed = pd.DataFrame(places).join(pd.DataFrame(values.round(4), columns=samples))
    bed.to_csv(folder / "expression.bed.gz", sep="\t", index=False)
    factors = pd.DataFrame(covariates, columns=samples).rename(index="factor{}".format)
    factors.to_csv(folder / "covariates.tsv", sep="\t", index_label="id")
    return truth


def _coverage_and_power(path: Path, truth: dict[str, set[str]]) -> tuple[float, float]:
    rows = pd.read_csv(path, sep="\t")[["gene", "members"]].to_numpy()
    hits = [
        {(gene, name) for name in truth[gene].intersection(members.split(","))}
        for gene, members in rows
        if gene in truth
    ]
    n_causal = sum(map(len, truth.values()))
    return percent(map(bool, hits)), 100 * len(set().union(*hits)) / max(n_causal, 1)


def _measure(folder: Path, settings: Settings) -> list[Row]:
    truth = simulate(folder, max(settings.count(2000), 2), settings.rng("chr22"))
    flags = "--bfile g --phenotypes expression.bed.gz --covariates covariates.tsv --threads 1"
    command = [sys.executable, "-m", "bregsparse", "cis", *flags.split(), "--out", "run", "-q"]
    before = os.times()
    subprocess.run(command, cwd=folder, check=True)
    each = (sum(os.times()[2:4]) - sum(before[2:4])) / len(truth)
    genes = pd.read_csv(folder / "run/genes.tsv", sep="\t")
    listed = genes["gene"][genes["discovered"] == 1]
    coverage, power = _coverage_and_power(folder / "run/sets.tsv", truth)
    rows: list[Row] = [
        {
            "Method": "bregsparse cis",
            "Genes": len(truth),
            "ms a gene": 1000 * each,
            "Listed": len(listed),
            "False": at_most(percent(not truth[gene] for gene in listed), 5, "%"),
            "Coverage": at_least(coverage, 92, "%"),
            "Power": power,
        }
    ]
    if n_genes := min(settings.peer_count(300), len(truth)):
        script = peers.HERE / "workers" / "cis.R"
        command = [peers.interpreter("susieR"), "--vanilla", str(script), str(folder), str(n_genes)]
        theirs = float(subprocess.check_output(command)) / n_genes
        first = dict(list(truth.items())[:n_genes])
        coverage, power = _coverage_and_power(folder / "susie.tsv", first)
        our_coverage, our_power = _coverage_and_power(folder / "run/sets.tsv", first)
        rows.append(
            {"Method": "susieR", "Genes": n_genes, "ms a gene": 1000 * theirs}
            | {"Coverage": coverage, "Power": power}
        )
        rows.append(
            {"Method": "bregsparse cis", "Genes": n_genes, "Coverage": our_coverage}
            | {
                "Power": at_least(our_power, power - 5, "%"),
                "Speed": at_least(theirs / each, 25, "×"),
            }
        )
    return rows


def run(settings: Settings) -> None:
    for case in settings.chosen(CASES):
        with skip_without_data(case), tempfile.TemporaryDirectory() as folder:
            note = "CPU time: of our whole command, and of susieR's loop alone on the first genes."
            table("cis-QTL mapping", _measure(Path(folder), settings), note)
