import json
from pathlib import Path

import numpy as np
import pytest
from cli_support import DATA, read_tsv, refusal, run, selected, write_study

from bregsparse import load

FIT = f"fit {DATA} --trait height --out run"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_study()


@pytest.mark.parametrize(
    "text",
    [
        "g3\t0\ng5\t999\nother\t2.5\n",
        "gene,prior\ng3,0\ng5,999\nother,2.5\n",
        "Gene;p;Weight\r\ng3;0,1;0\r\ng5;0,2;999\r\nother;0,3;2,5\r\n",
    ],
)
def test_prior_weights(text):
    Path("w.txt").write_text(text)
    said = run(f"{FIT} --prior-weights w.txt").stdout
    assert "1 weight left out" in said and "weight of 1 for 58 features" in said
    assert load("run").prior_weights[:7] == [1, 1, 1, 0, 1, 999, 1] and selected("run") == ["g17"]
    assert "w.txt" in [
        file["path"] for file in json.loads(Path("run/run.json").read_text())["inputs"]
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g3\t-1\ng4\t2\n", "weight of 'g3' must be a number of 0 or more"),
        ("g3\t1\ng4\tNA\n", "'g4' must be a number of 0 or more, but is missing"),
        ("id\tw\nabc\t1\nxyz\t2\n", "feature"),
        ("g3\t1\ng3\t2\n", "'g3'"),
        ("id\ta\tb\ng3\t1\t2\n", "one column of weights"),
    ],
)
def test_bad_prior_weights(text, cause):
    Path("w.txt").write_text(text)
    assert cause in refusal(f"{FIT} --prior-weights w.txt")


def test_probabilities_as_weights_warn_of_the_unlisted():
    Path("w.txt").write_text("g3\t1e-5\ng4\t1e-6\n")
    assert "more than any that it gives" in run(f"{FIT} --prior-weights w.txt").stderr


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {"background": "auto", "effort": 1, "trim_outliers": True}),
        ("--background --effort 2", {"background": True, "effort": 2}),
        ("--background no --keep-outliers", {"background": False, "trim_outliers": False}),
    ],
)
def test_options_reach_the_estimator(flags, expected):
    run(f"{FIT} {flags}")
    assert expected.items() <= load("run").get_params().items()
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert ("A background of many tiny effects" in page) == bool(expected["background"])
    assert "the discoveries are" in page


def test_clusters_stay_in_one_fold(study):
    _, table = study
    table = table.assign(subject=[f"p{i // 3}" for i in range(len(table))])
    table[["height", "subject"]].to_csv("pheno.csv")
    said = run(f"fit {DATA} --clusters subject --cv 4 --out run").stdout
    assert "40 clusters of 'subject'" in said
    folds = read_tsv("run/cv.tsv").set_index("sample")["fold"]
    assert np.all(folds.groupby(table["subject"]).nunique() == 1)
