import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import read_tsv, refusal, run, selected
from genotype_support import random_dosages, write_bed
from numpy.testing import assert_allclose

from bregsparse import BregmanRegressor, associations, load
from bregsparse.io import read_genotypes

N, P = 200, 60


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """Males, who are homozygous on X, are taller; v3 has an effect too."""
    monkeypatch.chdir(tmp_path)
    dosages, sex = random_dosages(N, P, missing=0), 1 + np.arange(N) % 2
    dosages[sex == 1, 45:] = 2 * (dosages[sex == 1, 45:] > 0)
    dosages[:, 59] = 2 * (sex == 1) * (np.arange(N) % 20 > 0)
    ids = {"fid": [f"f{k}" for k in range(N)], "iid": [f"s{k}" for k in range(N)]}
    write_bed(
        "g",
        dosages,
        **ids,
        sex=sex,
        sid=[f"v{j}" for j in range(P)],
        chromosome=np.repeat(["1", "2", "3", "X"], 15),
        bp_position=100 * np.arange(P) + 100,
        allele_1=["G"] * P,
        allele_2=["A"] * P,
    )
    height = 3 * (sex == 1) + 2 * dosages[:, 3] + np.random.default_rng(0).normal(size=N)
    table = pd.DataFrame({"FID": ids["fid"], "IID": ids["iid"]})
    table.assign(height=height).to_csv("y.tsv", sep="\t", index=False)
    table.assign(group=np.where(sex == 1, "m", "w")).to_csv("z.tsv", sep="\t", index=False)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("--chr 2-3,x", "--chr 2-3,x"),
        ("--chr chr1 --chr 23", "--chr 1,X"),
        ("--region 1:200-900", "--chr 1 --from-bp 200 --to-bp 900"),
        ("--extract some --exclude few", "--extract some --exclude few"),
        ("--keep kept --remove removed --mac 20", "--keep kept --remove removed --mac 20"),
    ],
)
def test_filters_mean_what_they_do_in_plink2(plink2, ours, theirs):
    Path("some").write_text("v1 v2\nv3\nv40\nabsent\n")
    Path("few").write_text("v2\n")
    Path("kept").write_text("".join(f"f{k} s{k}\n" for k in range(90)) + "f0 s100\n")
    Path("removed").write_text("#FID IID\nf3 s3\n")
    plink2(f"--bfile g {theirs} --make-just-fam --write-snplist")
    output = run(f"fit --bfile g --pheno y.tsv {ours} --out run").output
    features = read_tsv("run/features.tsv")["feature"]
    assert sorted(features) == sorted(Path("plink2.snplist").read_text().split())
    assert f"{len(Path('plink2.fam').read_text().splitlines())} samples used" in output


def test_filters_that_leave_nothing_or_make_no_sense():
    Path("ids").write_text("s1 tall\n")
    for flags, cause in [
        ("--chr 9", "no variants in '9'"),
        ("--region 1:9-5", "is no region"),
        ("--chr 2 --region 1:1-5", "no --region lies"),
        ("--extract ids", "leaves no variant"),
        ("--remove ids", "not the FID and IID"),
    ]:
        assert cause in refusal(f"fit --bfile g --y y.tsv {flags} --out run")


def test_sex_is_a_covariate_where_x_is_fitted():
    said = "Adjusted for the sex"
    assert said in run("fit --bfile g --y y.tsv --out run").output
    assert selected("run") == ["v3"]
    assert said not in run("fit --bfile g --y y.tsv --covar z.tsv --out given").output
    assert said not in run("fit --bfile g --y y.tsv --chr 1-3 --out autosomes").output
    run("predict --model run --bfile g --out a.tsv")
    run("predict --model given --bfile g --covar z.tsv --out b.tsv")
    assert_allclose(read_tsv("a.tsv")["prediction"], read_tsv("b.tsv")["prediction"], atol=1e-3)


@pytest.mark.parametrize(
    "source", ["--bgen e.bgen", "--bgen f.bgen --sample e.sample", "--vcf e.vcf"]
)
def test_other_formats_fit_and_predict_as_bed_does(plink2, source):
    plink2("--bfile g --export bgen-1.2 ref-first --out e")
    plink2("--bfile g --export vcf --out e")
    shutil.copy("e.bgen", "f.bgen")
    for name, flags in ("bed", "--bfile g"), ("other", source):
        run(f"fit {flags} --y y.tsv --covar z.tsv --out {name}")
        run(f"predict {flags} --model bed --covar z.tsv --out {name}.tsv")
    table = read_tsv("other/features.tsv").astype({"chromosome": str})
    assert table.replace({"chromosome": {"23": "X"}}).equals(read_tsv("bed/features.tsv"))
    assert read_tsv("other.tsv")["prediction"].equals(read_tsv("bed.tsv")["prediction"])


def test_plink2_scores_as_predict_does(plink2):
    dosages = random_dosages(N, 900, missing=0)
    sex = 1 + np.arange(N) % 2
    dosages[:, 880:] = 2 * (dosages[:, 880:] > 0)
    dosages[sex == 2, 890:895] = 0
    properties = {"allele_1": ["G"] * 900, "allele_2": ["A"] * 900, "sex": sex}
    chromosomes = np.repeat(["1", "X", "Y", "MT"], [880, 10, 5, 5])
    write_bed("w", dosages, chromosome=chromosomes, iid=[f"s{k}" for k in range(N)], **properties)
    rng = np.random.default_rng(2)
    y = dosages @ rng.normal(0, 0.1, 900) + 3 * dosages[:, [5, 882, 892, 897]].sum(axis=1)
    pd.DataFrame({"id": [f"s{k}" for k in range(N)], "y": y}).to_csv("w.csv", index=False)
    run("fit --bfile w --y w.csv --background --out run")
    run("predict --bfile w --model run --out p.tsv")
    plink2("--bfile w --score run/score.tsv 1 2 3 header cols=+scoresums")
    assert len(read_tsv("run/score.tsv")) > 850
    rest = read_tsv("p.tsv")["prediction"] - read_tsv("plink2.sscore")["SCORE1_SUM"]
    assert rest.groupby(sex).std().max() < 1e-3


def test_the_table_of_sets_agrees_with_that_of_features():
    run("fit --bfile g --y y.tsv --out run")
    run("fit --bfile g --y y.tsv --all-traits --out many")
    sets = read_tsv("run/sets.tsv")
    assert sets[["lead", "members", "size", "start", "span"]].to_numpy().tolist() == [
        ["v3", "v3", 1, 400, 0]
    ]
    assert read_tsv("many/sets.tsv").drop(columns="trait").equals(sets)
    run("fit --bfile g --y y.tsv --all-traits --out run --overwrite")
    assert not Path("run/score.tsv").exists()


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--make-grm-bin", "k"),
        ("--make-rel", "k.rel"),
        ("--make-rel square0 bin4", "k.rel.bin"),
        ("--make-rel triangle bin", "k"),
    ],
)
def test_a_relationship_matrix_of_some_samples_in_another_order(plink2, flags, name):
    Path("removed").write_text("f7 s7\n")
    plink2("--bfile g --remove removed --indiv-sort ascii --make-bed --out sorted")
    plink2(f"--bfile sorted {flags} --out k")
    output = run(f"fit --bfile g --y y.tsv --chr 1-3 --grm {name} --background --out run").output
    assert "left out 1 sample without relationships" in output

    G = read_genotypes("g", region=["1", "2", "3"])[np.arange(N) != 7]
    frequency = G.to_numpy().mean(axis=0) / 2
    Z = (G.to_numpy() - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency))
    y = read_tsv("y.tsv")["height"].drop(7).to_numpy()
    expected = BregmanRegressor(background=True).fit(G, y, kinship=Z @ Z.T)
    assert load("run").background_share_ == pytest.approx(expected.background_share_, rel=1e-3)


@pytest.mark.parametrize("background", ["no", "yes"])
def test_screen_has_the_columns_of_associations(background):
    run(f"screen --bfile g --y y.tsv --chr 1-3 --top 5 --background {background} --out s.tsv")
    G, y = read_genotypes("g", region=["1", "2", "3"]), read_tsv("y.tsv")["height"].to_numpy()
    expected = associations(G, y, background=background == "yes").nsmallest(5, "p")
    table, columns = read_tsv("s.tsv"), ["position", "frequency", "beta", "se", "p"]
    assert list(table["feature"]) == list(expected["feature"])
    assert_allclose(table[columns], expected[columns])
