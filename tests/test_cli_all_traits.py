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

from bregsparse import BregmanRegressor

ALL = f"fit {DATA} --all-traits"
# The command, killed outright as it is about to put its nth file in place.
KILLED = """
import itertools, os, sys
from bregsparse.cli import all_traits, main

publish, calls, last = all_traits.publish, itertools.count(1), int(sys.argv.pop())
all_traits.publish = lambda *to: os.kill(os.getpid(), 9) if next(calls) == last else publish(*to)
main()
"""


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_study()


def test_failures_are_reported_and_the_others_finish(study):
    X, table = study
    table = table[["height", "status", "subtype", "reads", "noise"]].copy()
    table.loc[["s1", "s2"], ["height", "status", "subtype"]] = np.nan
    table = table.assign(flat=1.5, typo=["<0.1", *table["noise"][1:]], empty=np.nan)
    table.rename(columns={"noise": "=../noise"}).to_csv("pheno.csv")
    result = run(f"{ALL} --out run", exit_code=3)
    assert "3 of 8 traits were not fitted" in result.stderr.splitlines()[-1]

    traits = read_tsv("run/traits.tsv").set_index("trait")
    assert list(traits["family"][:4]) == ["gaussian", "binomial", "multinomial", "poisson"]
    assert list(traits["samples"][:5]) == [N - 2, N - 2, N - 2, N, N]
    assert list(traits["status"]) == 5 * ["fitted"] + 3 * ["failed"]
    assert "'<0.1'" in traits["message"]["typo"]
    assert traits["model"]["'=../noise"] == "models/5-_.._noise.npz"
    features = read_tsv("run/features.tsv").query("selected == 1")
    for trait in "height", "status", "subtype", "reads":
        assert list(features["feature"][features["trait"] == trait].unique()) == SIGNALS

    alone = BregmanRegressor().fit(X.drop(["s1", "s2"]), table["height"].dropna())
    found = read_tsv(StringIO(run("predict --model run --trait height --x X.csv").stdout))
    assert_allclose(found["prediction"], alone.predict(X), atol=1e-6)
    assert "--trait" in refusal("predict --model run --x X.csv")
    assert "not fitted" in refusal("predict --model run --trait flat --x X.csv")


def test_a_killed_run_resumes_to_the_same_bytes(study):
    X, _ = study
    rng = np.random.default_rng(1)
    traits = (X + rng.normal(size=X.shape)).iloc[:, :54].round(4).add_prefix("t")
    traits.iloc[:, ::9] = (traits.iloc[:, ::9] > 0).astype(float)
    traits.iloc[:, 1::2] = traits.iloc[:, 1::2].mask(rng.random((N, 27)) < 0.1)
    traits.assign(tg2=0.0).to_csv("pheno.csv")
    run(f"{ALL} --out clean --threads 2", exit_code=3)

    def kill_at(step):
        command = [sys.executable, "-c", KILLED, *ALL.split(), "--out", "run", str(step)]
        assert subprocess.run(command, capture_output=True).returncode != 0
        assert not Path("run/traits.tsv").exists()
        return {path: path.stat().st_mtime_ns for path in sorted(Path("run/models").iterdir())}

    early = kill_at(23)  # between the eleventh model and its rows
    assert len(early) == 11
    late = kill_at(2 * 43 + 2)  # between the two tables
    assert all(late[path] == early[path] for path in list(early)[:10])
    assert "53 of 54 traits were already fitted" in run(f"{ALL} --out run", exit_code=3).stdout
    assert contents("run") == contents("clean")
    assert "already complete" in run(f"{ALL} --out run", exit_code=3).stdout
    assert contents("run") == contents("clean")


def test_other_inputs_or_settings_are_not_resumed(study):
    _, table = study
    command = f"{ALL} --trait height,width --out run"
    run(command)
    Path("run/traits.tsv").unlink()
    before = contents("run")
    assert "another --screen" in refusal(f"{command} --screen 5")
    table.assign(width=-table["width"]).to_csv("pheno.csv")
    assert "pheno.csv" in refusal(command)
    assert contents("run") == before


def test_overwriting_removes_only_the_earlier_run():
    run(f"{ALL} --trait height,width --out run")
    Path("run/models/mine.npz").write_text("mine")
    run(f"{ALL} --trait noise --out run --overwrite")
    assert sorted(os.listdir("run/models")) == ["1-noise.npz", "mine.npz"]
    run(f"fit {DATA} --trait height --out run --overwrite")
    assert os.listdir("run/models") == ["mine.npz"]
    assert not Path("run/traits.tsv").exists()
    assert selected("run") == SIGNALS
    assert "--all-traits" in refusal(f"{ALL} --trait height --out run")


def test_some_traits_of_the_mice(shared_data):
    folder = shared_data / "mice_hs"
    table = pd.read_csv(folder / "phenotypes.tsv", sep="\t")
    # Few mice and traits, since each trait factors a matrix of all pairs of its mice.
    table = table.loc[::6, ["FID", "IID", "Biochem.HDL", "Biochem.ALP", "albino"]]
    table.to_csv("traits.tsv", sep="\t", index=False)
    run(f"fit --bfile '{folder}/mice' --y traits.tsv --all-traits --out run")
    traits = read_tsv("run/traits.tsv").set_index("trait")
    assert traits["samples"].to_dict() == table.iloc[:, 2:].count().to_dict()
    albino = read_tsv("run/features.tsv").query("trait == 'albino' and selected == 1")
    assert set(albino["chromosome"].astype(str)) == {"7"}
