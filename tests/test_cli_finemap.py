"""`bregsparse finemap`"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import contents, read_tsv, refusal, run
from genotype_support import write_bed
from test_finemap import NAMES, PANEL, N, P, R, Z

COMMAND = "finemap --sumstats gwas.tsv --out run"
# Two loci, far apart.
POSITIONS = 1000 * np.arange(1, P + 1) + 5_000_000 * (np.arange(P) >= 60)


@pytest.fixture
def gwas(tmp_path, monkeypatch):
    """Writes the panel and the table, in which every fourth variant has the other effect allele."""
    monkeypatch.chdir(tmp_path)
    alleles = {"allele_1": ["A"] * P, "allele_2": ["G"] * P}
    write_bed("panel", PANEL, sid=NAMES, chromosome=["1"] * P, bp_position=POSITIONS, **alleles)
    is_swapped = np.arange(P) % 4 == 0
    table = pd.DataFrame({"SNP": NAMES, "CHR": 1, "POS": POSITIONS, "N": N})
    table["A1"], table["A2"] = np.where(is_swapped, "G", "A"), np.where(is_swapped, "A", "G")
    table["Z"] = np.where(is_swapped, -Z, Z)
    return save(table)


def save(table):
    table.to_csv("gwas.tsv", sep="\t", index=False)
    return table


def test_every_significant_locus_is_accounted_for(gwas):
    gwas.loc[27, "Z"] *= -1
    gwas.loc[P] = ["=far", 2, 900, N, "A", "G", 8.0]
    save(gwas.sample(frac=1, random_state=0))
    assert "30 with swapped alleles" in run(f"{COMMAND} --bfile panel --threads 2").output
    first, second = read_tsv("run/sets.tsv")["members"]
    assert first == "rs25" and "rs84" in second
    loci = read_tsv("run/loci.tsv")
    assert loci["sets"].tolist() == [1, 1, 0]
    assert "rs27 look swapped" in loci["notes"][0] and "none of its variants" in loci["notes"][2]
    features = read_tsv("run/features.tsv").set_index("feature")
    assert features["note"].dropna().to_dict() == {
        "rs27": "suspect: sign reversed",
        "'=far": "not in the panel",
    }
    assert features["pip"].idxmax() == "rs25" and features["lead_r2"]["rs25"] == 1
    assert Path("run/report.html").read_text(encoding="utf-8").count("<svg") == 2

    before = contents("run")
    assert "exists" in refusal(f"{COMMAND} --bfile panel")
    run(f"{COMMAND} --bfile panel --threads 1 --overwrite")
    assert contents("run") == before


@pytest.mark.parametrize("form", ["bare", "named"])
def test_a_matrix_serves_as_the_ld(gwas, form):
    save(gwas.assign(Z=Z).drop(columns=["CHR", "POS"]))
    if form == "bare":
        np.savetxt("ld.txt", R, "%.6f")
    else:
        pd.DataFrame(R, NAMES, NAMES).iloc[::-1, ::-1].to_csv("ld.txt")
    run(f"{COMMAND} --ld ld.txt")
    assert sorted(read_tsv("run/sets.tsv")["lead"]) == ["rs25", "rs84"]


def test_a_table_without_positions_takes_the_panel_s(gwas):
    save(gwas.drop(columns=["CHR", "POS", "N"]))
    assert "give --n" in refusal(f"{COMMAND} --bfile panel")
    run(f"{COMMAND} --bfile panel --n {N} --region 1:1-100000")
    assert read_tsv("run/sets.tsv")["lead"].tolist() == ["rs25"]


def test_wrong_ld_is_refused_and_nothing_is_written(gwas):
    np.savetxt("r2.txt", R**2, "%.6f")
    np.savetxt("small.txt", R[1:, 1:], "%.6f")
    assert "r²" in refusal(f"{COMMAND} --ld r2.txt")
    assert "119 variants" in refusal(f"{COMMAND} --ld small.txt")
    assert "either a panel" in refusal(COMMAND, 2)
    assert "no variant has p below" in refusal(f"{COMMAND} --bfile panel --p-threshold 1e-200")
    save(gwas.assign(SNP=".", POS=POSITIONS + 17))
    assert "builds of the genome" in refusal(f"{COMMAND} --bfile panel")
    assert not Path("run").exists()


def test_a_real_locus_gives_its_causal_variants(shared_data, tmp_path):
    files = shared_data / "formats" / "locus_1kg" / "EUR"
    for ld in f"--ld {files}.ld", f"--bfile {files} --chr 1":
        run(f"finemap --sumstats {files}.gwas {ld} --n 489 --out {tmp_path} --overwrite")
        assert set(read_tsv(tmp_path / "sets.tsv")["members"]) == {"rs1886340", "rs10914958"}
