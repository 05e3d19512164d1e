"""The command on files as clinics, portals and pipelines write them."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from cli_support import DATA, SIGNALS, read_tsv, refusal, run, selected, write_study
from numpy.testing import assert_allclose

from bregsparse import BregmanCox, BregmanRegressor, load
from bregsparse.cli.tsv import write_tsv

FIT = f"fit {DATA} --out run"
SURVIVAL = f"{FIT} --time days --event died"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_study()


def predictions(flags="--x X.csv", model="run"):
    return read_tsv(StringIO(run(f"predict --model {model} {flags}").stdout))


def test_codes_for_missing_are_dropped_and_reported(study):
    _, table = study
    table.loc[["s1", "s2"], "height"] = -999
    table.loc["s3", "sex"] = "refused"
    table.to_csv("pheno.csv")
    said = run(f"{FIT} --trait height --covariate-names sex --na refused").stdout
    assert "2 dropped: missing phenotype; 1 dropped: missing covariate" in said
    assert "'-999' (2 in 'height')" in said
    assert "-999" in Path("run/report.html").read_text()
    assert selected("run") == SIGNALS
    assert len(predictions("--x X.csv --covariates pheno.csv")) == len(table) - 1


@pytest.mark.parametrize(
    ("codes", "flags"),
    [(["0:LIVING", "1:DECEASED"], ""), ([1, 2], "--event-value 2"), ([1, 0], "--event-value 0")],
)
def test_every_coding_of_events_gives_one_model(study, codes, flags):
    _, table = study
    run(SURVIVAL)
    expected = load("run").coef_
    table.assign(died=np.array(codes)[table["died"]]).to_csv("pheno.csv")
    assert f"{table['died'].sum()} events" in run(f"{SURVIVAL} {flags} --overwrite").stdout
    assert_allclose(load("run").coef_, expected)


def test_unclear_survival_data_are_refused(study):
    _, table = study
    table.assign(died=table["died"] + 1).to_csv("pheno.csv")
    assert "--event-value" in refusal(SURVIVAL)
    table.assign(days=table["days"].where(table["died"] == 1)).to_csv("pheno.csv")
    assert "no censored sample has a time" in refusal(SURVIVAL)
    table.assign(days=table["days"].where((table["died"] == 0) | (table.index < "s11"))).to_csv(
        "pheno.csv"
    )
    assert "hardly any sample with an event" in refusal(SURVIVAL)


@pytest.mark.parametrize("labels", [("normal", "tumour"), (0, 1)])
def test_case_names_the_class_that_a_positive_effect_favours(study, labels):
    _, table = study
    table.assign(status=np.array(labels)[(table["status"] == "tumour") * 1]).to_csv("pheno.csv")
    run(f"fit {DATA} --trait status --out usual")
    said = run(f"{FIT} --trait status --case {labels[0]}").stdout
    assert f"favours {labels[0]} over {labels[1]}" in said
    usual, turned = (read_tsv(f"{folder}/features.tsv") for folder in ("usual", "run"))
    assert_allclose(turned["coef"], -usual["coef"], atol=1e-6)
    assert set(turned["response"]) == {labels[0]}
    pd.testing.assert_frame_equal(
        predictions(), predictions(model="usual"), check_like=True, atol=1e-3
    )
    run(f"fit {DATA} --all-traits --trait status,height --case {labels[0]} --out each")
    assert list(load("each/models/1-status.npz").classes_) == [labels[1], labels[0]]


def test_a_case_that_does_not_apply_is_refused():
    assert "'tumor', which is not among" in refusal(f"{FIT} --trait status --case tumor")
    assert "two classes" in refusal(f"{FIT} --trait subtype --case A")


def test_ids_in_any_column_show_which_way_the_matrix_lies(study):
    X, table = study
    X.T.rename_axis(columns=None).assign(band=["1"] * 59 + ["Xq"]).to_csv("X.csv")
    table.assign(project="p", aliquot=table.index).set_index("project").to_csv("pheno.csv")
    said = run(f"{FIT} --trait height").stdout
    assert "120 samples used\n" in said
    assert "ids are in column 'aliquot'" in said
    assert selected("run") == SIGNALS


@pytest.mark.parametrize("name", ["1-Mar", ""])
def test_a_repeated_or_blank_name_never_finds_another_gene(study, name):
    genes = study[0].T.rename_axis("gene").rename({"g3": name, "g40": name})
    genes.to_csv("X.csv")
    run(f"{FIT} --trait height")
    genes.iloc[::-1].to_csv("turned.csv")
    assert "cannot be told from others" in refusal("predict --model run --x turned.csv")
    pd.concat([genes, genes.iloc[:1].rename({"g0": "extra"})]).to_csv("more.csv")
    pd.testing.assert_frame_equal(predictions("--x more.csv"), predictions())

    genes.insert(0, "Entrez_Gene_Id", range(9000, 9060))
    genes.to_csv("X.csv")
    genes.iloc[::-1].to_csv("turned.csv")
    run(f"{FIT} --trait height --overwrite")
    assert selected("run") == [f"{name}@9003".lstrip("@"), "g17"]
    pd.testing.assert_frame_equal(predictions("--x turned.csv"), predictions())


def test_a_namesake_in_new_data_alone_is_refused(study):
    X, _ = study
    run(f"{FIT} --trait height")
    pd.concat([X[["g0"]].rename(columns={"g0": "g3"}), X], axis=1).to_csv("new.csv")
    assert "several are named 'g3'" in refusal("predict --model run --x new.csv")


def test_the_estimator_takes_events_in_words(study):
    X, table = study
    expected = BregmanCox().fit(X, table[["days", "died"]]).coef_
    table["vital"] = table["died"].map({0: "Alive", 1: "Dead"})
    for columns in ["days", "vital"], ["vital", "days"]:
        assert_allclose(BregmanCox().fit(X, table[columns]).coef_, expected)


def test_the_estimator_takes_raw_and_backed_anndata(study):
    import anndata
    from scipy import sparse

    X, table = study
    data = anndata.AnnData(sparse.csr_matrix(X.to_numpy()), X[[]], X.T[[]])
    data.raw = data
    data.write_h5ad("x.h5ad")
    backed = anndata.read_h5ad("x.h5ad", backed="r")
    expected = BregmanRegressor().fit(X, table["height"]).coef_
    for values in data.raw, backed.X, backed.raw:
        model = BregmanRegressor().fit(values, table["height"])
        assert_allclose(model.coef_, expected, atol=1e-6)
    assert list(model.feature_names_in_) == list(X.columns)


def test_each_option_takes_its_own_kind_of_plink_files(study):
    import pgenlib

    X, _ = study
    calls = np.digitize(X, [-0.5, 0.5]).astype(np.int8)
    to_bed("g.bed", np.ascontiguousarray(calls[:, ::-1]), {"iid": X.index, "sid": X.columns})
    with pgenlib.PgenWriter(b"g.pgen", *X.shape) as writer:
        writer.append_biallelic_batch(np.ascontiguousarray(calls.T))
    run("fit --pfile g --y pheno.csv --trait height --out new")
    run("fit --bfile g --y pheno.csv --trait height --out old")
    assert (selected("new"), selected("old")) == (SIGNALS, ["g42", "g56"])
    assert "--pfile g" in Path("new/run.json").read_text()


def test_no_name_splits_a_row():
    names = ["a\rb", "c\nd", 'e"f']
    text = StringIO()
    write_tsv(pd.DataFrame({"x\ry": names, "n": [1, 2, 3]}), text)
    assert read_tsv(StringIO(text.getvalue())).to_dict("list") == {"x\ry": names, "n": [1, 2, 3]}
