import json
import os
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import DATA, SIGNALS, N, contents, read_tsv, refusal, run, selected, write_study
from numpy.testing import assert_allclose

import bregsparse
from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor, families, sis
from bregsparse.cli import options
from bregsparse.cli.tsv import write_tsv
from bregsparse.families._links import LINKS

FIT = f"fit {DATA} --out run"
OUTPUTS = ["features.tsv", "model.npz", "report.html", "run.json", "sets.tsv"]


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_study()


def predictions(extra="", x="X.csv"):
    return read_tsv(StringIO(run(f"predict --model run --x {x} {extra}").stdout))


@pytest.mark.parametrize(
    ("flags", "family", "estimator", "columns"),
    [
        ("--trait height", "gaussian", BregmanRegressor(), "height"),
        ("--trait height,width", "gaussian", BregmanRegressor(), ["height", "width"]),
        ("--trait status", "binomial", BregmanClassifier(), "status"),
        ("--trait status --link probit", "binomial", BregmanClassifier(link="probit"), "status"),
        (
            "--trait subtype --balance-classes",
            "multinomial",
            BregmanClassifier(class_weight="balanced"),
            "subtype",
        ),
        ("--trait reads", "poisson", BregmanRegressor("poisson"), "reads"),
        ("--trait amount --family gamma", "gamma", BregmanRegressor("gamma"), "amount"),
        (
            "--trait amount --family tweedie --family-parameter 1.8",
            "tweedie",
            BregmanRegressor(families.Tweedie(1.8)),
            "amount",
        ),
        ("--time days --event died", "cox", BregmanCox(), ["days", "died"]),
        ("--trait height --background", "gaussian", BregmanRegressor(background=True), "height"),
        (
            "--trait height --screen 9 --lam 1 --unpenalized g0,g1 --threads 1",
            "gaussian",
            BregmanRegressor(screen=9, lam=1, unpenalized=["g0", "g1"]),
            "height",
        ),
    ],
)
def test_fit_and_predict_equal_the_library(study, flags, family, estimator, columns):
    X, table = study
    result = run(f"{FIT} {flags}")
    assert f"Family: {family}" in result.stdout
    assert result.stderr == ""
    assert sorted(os.listdir("run")) == OUTPUTS
    assert set(SIGNALS) <= set(selected("run"))

    estimator.fit(X, table[columns])
    assert selected("run") == list(X.columns[estimator.selected_])
    found = predictions()
    assert list(found["sample"]) == list(X.index)
    if isinstance(estimator, BregmanClassifier):
        assert list(found["prediction"]) == list(estimator.predict(X))
        assert_allclose(found.filter(like="probability"), estimator.predict_proba(X), atol=1e-6)
    else:
        assert_allclose(found.filter(like="prediction").squeeze(), estimator.predict(X), atol=1e-6)


def test_weights_exposure_and_covariates(study):
    X, table = study
    table.loc["s4", "copies"] = table.loc["s9", "sex"] = np.nan
    table.to_csv("pheno.csv")
    flags = "--weights copies --exposure depth --covariate-names sex,batch --categorical batch"
    said = run(f"{FIT} --trait reads {flags}").stdout
    assert "118 samples used; 1 dropped: missing covariate; 1 dropped: missing weight" in said

    X, table = X.drop(["s4", "s9"]), table.drop(["s4", "s9"])
    data = {"offset": np.log(table["depth"]), "covariates": table[["sex", "batch"]].astype(str)}
    model = BregmanRegressor("poisson").fit(X, table["reads"], table["copies"], **data)
    found = predictions("--covariates pheno.csv --interval mean").set_index("sample").drop("s4")
    assert_allclose(found["prediction"], model.predict(X, **data), rtol=1e-6)
    assert_allclose(found[["lower", "upper"]], model.predict_interval(X, **data), rtol=1e-5)
    assert "'sex', 'batch', 'depth'" in refusal("predict --model run --x X.csv")


def test_survival_curves(study):
    X, table = study
    run(f"{FIT} --time days --event died")
    expected = BregmanCox().fit(X, table[["days", "died"]]).predict_survival_function(X, [0.5, 2])
    found = predictions("--survival-at 0.5 --survival-at 2")
    assert_allclose(found[["survival_0.5", "survival_2"]], expected, atol=1e-6)


def test_counts_of_what_was_dropped(study):
    X, table = study
    table.loc["s0", "height"] = X.loc["s7", "g5"] = np.nan
    table.drop(["s1", "s2"]).rename({"s3": "stranger"}).to_csv("pheno.csv")
    X.assign(g6=1.0).T.to_csv("X.csv")
    assert "NaN at sample 's7', feature 'g5'" in refusal(f"{FIT} --trait height")
    said = run(f"{FIT} --trait height --max-missing 0").stdout
    for count in (
        "116 samples used",
        "3 dropped: not in the phenotype table",
        "1 dropped: missing phenotype",
        "1 in the phenotype table but not in the matrix",
        "59 features used; 1 dropped: missing values",
        "1 of the features are constant",
    ):
        assert count in said
    assert set(SIGNALS) <= set(selected("run"))


@pytest.mark.parametrize("spelling", ["{}.000", "{} 000", "{}.000,5", "−{}", "({})"])
def test_typeset_numbers_never_become_categories_or_other_numbers(study, spelling):
    _, table = study
    dose = [spelling.format(batch) if batch > 1 else "500" for batch in table["batch"]]
    table.assign(dose=dose).to_csv("pheno.csv", sep=";", decimal=",")
    assert "'dose' is mostly numbers" in refusal(f"{FIT} --trait height --covariate-names dose")


@pytest.mark.parametrize("label", ["tumour.", "ｔｕｍｏｕｒ"])
def test_a_respelled_label_is_no_new_class(study, label):
    _, table = study
    table.loc["s0", "status"] = label
    table.to_csv("pheno.csv")
    assert label in refusal(f"{FIT} --trait status")


def test_predict_reads_columns_by_name(study):
    X, _ = study
    run(f"{FIT} --trait height")
    X.iloc[:, ::-1].assign(extra=1).T.rename_axis(columns=None).to_csv("turned.csv")
    pd.testing.assert_frame_equal(predictions(x="turned.csv"), predictions())
    X.drop(columns="g3").to_csv("short.csv")
    assert "no column named 'g3'" in refusal("predict --model run --x short.csv --out p.tsv")
    assert not Path("p.tsv").exists()


def test_an_array_is_never_paired_by_position_unasked(study):
    X, _ = study
    np.save("X.npy", X.to_numpy())
    Path("ids.txt").write_text("\n".join(X.index))
    Path("names.txt").write_text("\n".join(X.columns))
    command = "fit --x X.npy --y pheno.csv --trait height --out run"
    assert "--sample-ids" in refusal(command)
    assert "60 lines" in refusal(f"{command} --sample-ids names.txt")
    run(f"{command} --sample-ids ids.txt --feature-names names.txt")
    assert selected("run") == SIGNALS
    assert "--feature-names" in refusal("predict --model run --x X.npy")
    found = predictions("--feature-names names.txt", x="X.npy")
    assert list(found["sample"]) == list(range(1, N + 1))
    assert_allclose(found["prediction"], predictions()["prediction"])


def test_screen(study):
    X, table = study
    result = run(f"screen {DATA} --trait status --top 7")
    expected = X.columns[sis(X, table["status"], 7, family="binomial")]
    assert list(read_tsv(StringIO(result.stdout))["feature"]) == list(expected)
    assert "120 samples used" in result.stderr
    run(f"screen {DATA} --time days --event died --top 2 --out top.tsv")
    assert set(read_tsv("top.tsv")["feature"]) == set(SIGNALS)


@pytest.mark.parametrize(
    ("flags", "cause", "exit_code"),
    [
        ("", "--trait", 1),
        ("--trait heigth", "no column 'heigth'", 1),
        ("--trait height --family poisson", "sample 's", 1),
        ("--trait status --family gaussian", "must hold numbers", 1),
        ("--trait subtype --family binomial", "3 classes", 1),
        ("--trait height --covariates pheno.csv", "both a trait and a covariate", 1),
        ("--trait height --weights mass", "no column 'mass'", 1),
        ("--trait height --exposure noise", "must be positive", 1),
        ("--time days --event died --link log", "--link does not apply", 1),
        ("--time days", "--event", 2),
        ("--trait height --bfile mice", "exclude each other", 2),
        ("--trait height --covariates absent.csv", "absent.csv", 2),
        ("--trait height --family normal", "gaussian", 2),
    ],
)
def test_a_failure_is_one_line_and_leaves_nothing(flags, cause, exit_code):
    assert cause in refusal(f"{FIT} {flags}", exit_code)
    assert sorted(os.listdir()) == ["X.csv", "pheno.csv"]


def test_overwriting_is_asked_for_and_spares_other_files():
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    run(f"{FIT} --trait height")
    before = contents("run")
    assert "--overwrite" in refusal(f"{FIT} --trait noise")
    assert contents("run") == before
    run(f"{FIT} --trait noise --overwrite")
    assert selected("run") == []
    assert sorted(os.listdir("run")) == sorted([*OUTPUTS, "notes.txt"])

    run("predict --model run --x X.csv --out p.tsv")
    assert "--overwrite" in refusal("predict --model run --x X.csv --out p.tsv")
    assert "is an input" in refusal("predict --model run --x X.csv --out X.csv --overwrite")


def test_a_failure_while_writing_keeps_the_earlier_run(monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device", "run.json")

    run(f"{FIT} --trait height")
    before = contents(".")
    monkeypatch.setattr("bregsparse.cli.fitting.write_record", full_disk)
    assert "No space left" in refusal(f"{FIT} --trait noise --overwrite")
    assert contents(".") == before


def test_the_recorded_command_repeats_the_run():
    run(f"{FIT} --trait status --covariate-names sex --lam 0.5 --lam 1 --seed 3 --threads 1")
    command = json.loads(Path("run/run.json").read_text())["command"]
    run(command.removeprefix("bregsparse "))
    assert contents("FOLDER") == contents("run")


def test_names_stay_text_in_a_spreadsheet(study):
    X, _ = study
    X.rename(columns={"g3": "=1+1", "g17": "@SUM(A1)"}, index={"s0": "+cmd"}).to_csv("X.csv")
    run(f"{FIT} --trait height")
    assert {"'=1+1", "'@SUM(A1)"} <= set(selected("run"))
    assert predictions()["sample"][0] == "'+cmd"
    assert "=1+1" in bregsparse.load("run").feature_names_in_

    text = StringIO()
    write_tsv(pd.DataFrame({"=a": ["-", "-1", "-1+A1", "a\t=1"], "b": [-1.5, None, 0, 1]}), text)
    assert text.getvalue() == "'=a\tb\n-\t-1.5\n-1\tNA\n'-1+A1\t0.0\n\"a\t=1\"\t1.0\n"


def test_the_choices_are_the_library_s():
    assert set(options.FAMILIES) == {*families.BY_NAME, "multinomial", "cox"}
    assert set(options.LINKS) == set(LINKS)


def test_the_table_names_the_class_that_a_positive_effect_favours(study):
    X, table = study
    run(f"{FIT} --trait status")
    row = read_tsv("run/features.tsv").set_index("feature").loc["g3"]
    assert row["coef"] > 0
    assert row["response"] == X["g3"].groupby(table["status"]).mean().idxmax() == "tumour"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bregsparse", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--all-traits" in done.stdout
    assert "numpy" not in done.stderr


def test_no_command_imports_scikit_learn():
    commands = [
        f"{FIT} --trait status",
        "predict --model run --x X.csv",
        f"fit {DATA} --all-traits --trait height,subtype --out traits",
        f"screen {DATA} --time days --event died --iterate",
    ]
    code = f"""
import sys
from bregsparse.cli import main
for command in {commands}:
    main(command.split(), standalone_mode=False)
sys.exit("sklearn" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert type(bregsparse.load("run")) is BregmanClassifier


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal():
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [sys.executable, "-m", "bregsparse", *FIT.split(), "--trait", "height"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"Reading" in shown
    assert b"passes over X" in shown


def test_a_cluster_gives_the_same_model():
    distributed = pytest.importorskip("distributed")
    run(f"{FIT} --trait height")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        flags = f"{DATA} --trait height --scheduler {cluster.scheduler_address}"
        run(f"fit {flags} --out spread")
        run(f"fit {flags} --all-traits --out each")
        assert cluster.scheduler.n_tasks > 0
    pd.testing.assert_frame_equal(read_tsv("spread/features.tsv"), read_tsv("run/features.tsv"))
    assert selected("each") == SIGNALS


def test_a_score_that_touches_zero_is_no_count(study):
    _, table = study
    score = (50 + 15 * table["height"]).clip(0, 100).round()
    assert score.min() == 0
    score.to_csv("score.csv")
    assert "Family: gaussian" in run("fit --x X.csv --y score.csv --out run").output


@pytest.mark.parametrize("odd", ["<LOD", "%"])
def test_measurements_written_as_text_are_not_classes(study, odd):
    height = study[1]["height"].round(1)
    text = height.astype(str)
    (text + odd if odd == "%" else text.mask(height < -1, odd)).to_csv("text.csv")
    assert "is mostly numbers" in refusal("fit --x X.csv --y text.csv --out run")


def test_the_trait_is_no_feature_of_itself(study):
    X, table = study
    X.assign(height=table["height"]).to_csv("both.csv")
    assert "response itself" in run("fit --x both.csv --y both.csv --trait height --out run").output
    assert selected("run") == SIGNALS
    X.rename(columns={"g3": "height"}).to_csv("namesake.csv")
    run("fit --x namesake.csv --y pheno.csv --trait height --out other")
    assert selected("other") == ["height", "g17"]
