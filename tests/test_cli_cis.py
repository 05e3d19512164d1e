from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import contents, read_tsv, refusal, run
from genotype_support import random_dosages, write_bed
from numpy.testing import assert_allclose
from scipy import stats

from bregsparse import BregmanRegressor
from bregsparse.cli import cis_mapping
from bregsparse.cli.cis_discoveries import GeneEvidence, gene_probabilities, q_values
from bregsparse.io import read_genotypes

N, P, GENES = 120, 200, 20
CIS = "cis --bfile g --phenotypes e.bed --covariates c.tsv --window 1000"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """Gene k lies at variant 10k + 5, which has an effect on it if k is odd."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cis_mapping, "_GENES_PER_BATCH", 6)
    rng = np.random.default_rng(0)
    dosages, samples = random_dosages(N, P, missing=0), [f"s{k}" for k in range(N)]
    chromosomes, positions = np.repeat(["1", "2"], 100), np.tile(100 * np.arange(100) + 100, 2)
    order = rng.permutation(P)
    places = {"chromosome": chromosomes[order], "bp_position": positions[order]}
    write_bed("g", dosages[:, order], iid=samples, sid=[f"v{j}" for j in order], **places)
    at, factor = 10 * np.arange(GENES) + 5, rng.normal(size=N)
    effects = np.arange(GENES) % 2 / dosages[:, at].std(axis=0)
    values = dosages[:, at] * effects + 3 * factor[:, None] + rng.normal(size=(N, GENES))
    values[:4, 3] = np.nan
    bed = {"#chr": "chr" + chromosomes[at].astype(object), "start": positions[at] - 1}
    bed |= {"end": positions[at], "phenotype_id": [f"gene{k}" for k in range(GENES)]}
    table = pd.DataFrame(bed | dict(zip(samples[::-1], values[::-1], strict=True)))
    table.to_csv("e.bed", sep="\t", index=False)
    pd.DataFrame([factor], ["factor"], samples).to_csv("c.tsv", sep="\t", index_label="id")
    return dosages, factor, values, table


def test_each_gene_is_fitted_against_its_own_window(study):
    dosages, factor, values, _ = study
    run(f"{CIS} --threads 1 --out run")
    genes, sets = read_tsv("run/genes.tsv"), read_tsv("run/sets.tsv")
    assert list(genes["probability"] > 0.99) == [k % 2 == 1 for k in range(GENES)]
    assert list(genes["lead"][1::2]) == list(sets["members"]) == [f"v{j}" for j in range(15, P, 20)]
    assert list(genes["variants"][[0, 1, 9, 10]]) == [16, 21, 15, 16]
    assert genes["discovered"][1::2].all() and genes["samples"][3] == N - 4
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert f"{genes['discovered'].sum()} of 20 genes have an eQTL" in page
    assert "<td>gene3</td><td>&gt;99%</td><td>1</td><td>v35</td>" in page

    alone = BregmanRegressor(background=False, effort=0.1)
    alone.fit(dosages[4:, 25:46], values[4:, 3], covariates=factor[4:, None])
    row = read_tsv("run/features.tsv").set_index(["gene", "feature"]).loc["gene3", "v35"]
    assert row["coef_if_included"] == pytest.approx(alone.conditional_effects()[10], rel=1e-2)


def test_processes_a_cluster_and_a_resumed_run_give_the_same_bytes(monkeypatch):
    from distributed import LocalCluster

    run(f"{CIS} --threads 1 --out run")
    run(f"{CIS} --threads 2 --out processes")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **local) as cluster:
        run(f"{CIS} --scheduler {cluster.scheduler_address} --out cluster")

    def interrupted(batch, fit=cis_mapping.fit_batch):
        if "gene12" in batch.genes:
            raise KeyboardInterrupt
        return fit(batch)

    with monkeypatch.context() as patch:
        patch.setattr(cis_mapping, "fit_batch", interrupted)
        run(f"{CIS} --threads 1 --out resumed", 1)
    assert "another --window" in refusal(f"{CIS} --window 5 --out resumed")
    assert "12 of 20 genes" in run(f"{CIS} --threads 1 --out resumed").output
    for folder in "processes", "cluster", "resumed":
        assert contents(folder) == contents("run")


def test_genes_that_cannot_be_fitted_are_listed(study):
    table = study[3]
    table.loc[0, "#chr"], table.iloc[1, 4:], table.iloc[2, 5] = "chr9", 1.0, np.inf
    table.insert(4, "strand", "+")
    table.to_csv("e.bed", sep="\t", index=False)
    run(f"{CIS} --threads 1 --out run", 3)
    assert list(read_tsv("run/genes.tsv")["status"][:4]) == [
        "skipped",
        "skipped",
        "failed",
        "fitted",
    ]
    run(f"{CIS} --threads 1 --chr 2 --out run --overwrite")
    assert len(read_tsv("run/genes.tsv")) == 10


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("gene2\t", "gene1\t", "ids are repeated: 'gene1'"),
        ("\t599\t", "\tfar\t", "whole numbers"),
        ("#chr\tstart", "gene\tname", "must start with #chr"),
        ("\nchr", "\nscaffold", "no variant lies within"),
    ],
)
def test_a_faulty_bed_file_is_refused(old, new, cause):
    Path("e.bed").write_text(Path("e.bed").read_text().replace(old, new))
    assert cause in refusal(f"{CIS} --out run")
    assert not Path("run").exists()


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_the_list_holds_its_rate_even_with_wild_values(share):
    rng, G = np.random.default_rng(0), read_genotypes("g")[:, :30]
    dosages, has_effect = G.to_numpy(), rng.random(2000) < share
    evidence, factors = GeneEvidence(G, None), []
    for effect in has_effect:
        x = dosages[:, rng.integers(30)]
        y = 0.5 * effect * x / x.std() + rng.standard_t(2, N)
        factors.append(evidence.log_factors(G, slice(None), y))
    listed = q_values(gene_probabilities(np.array(factors))) <= 0.1
    assert (listed & ~has_effect).sum() <= stats.binom.ppf(0.99, listed.sum(), 0.1)
    assert listed.sum() > 50  # enough for that to mean something


def test_q_values():
    assert_allclose(q_values(np.array([0.5, 1, 0.8, 0.8])), [0.225, 0, 0.4 / 3, 0.4 / 3])
