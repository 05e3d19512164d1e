"""Runs that meet another run, a signal, or an input that changes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bed_reader import to_bed
from cli_support import DATA, contents, refusal, run, selected, write_study

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")

GENOTYPES = "--bfile g --y pheno.csv --trait height"
# The command, which waits for a line of input when it has opened X and is about to compute on it.
PAUSED = """
import sys
from bregsparse.cli import main
from bregsparse.io import Genotypes

def paused(X):
    design = opened(X)
    Genotypes.design = opened
    print("paused", flush=True)
    sys.stdin.readline()
    return design

opened, Genotypes.design = Genotypes.design, paused
main()
"""


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, _ = write_study()
    calls = np.random.default_rng(0).integers(0, 3, (len(X), 1000), dtype=np.int8)
    calls[:, :60] = np.digitize(X, [-0.5, 0.5])
    to_bed("g.bed", calls, {"iid": X.index})


def paused(command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-c", PAUSED, *command.split()], text=True, **pipes)
    assert "paused\n" in process.stdout
    return process


@pytest.mark.parametrize("flag", ["", "--all-traits"])
def test_a_folder_takes_one_run_at_a_time(flag):
    first = paused(f"fit {GENOTYPES} {flag} --out run")
    before = contents("run")
    for other in "", "--all-traits":
        assert "in use" in refusal(f"fit {DATA} --trait noise {other} --out run --overwrite")
    assert contents("run") == before
    first.communicate("\n")
    assert first.returncode == 0
    assert selected("run") == ["sid4", "sid18"]
    assert not list(Path("run").glob(".*"))


def rewrite(path):
    content = Path(path).read_bytes()
    with open(path, "r+b") as handle:
        handle.write(content[:3] + content[:2:-1])


def replace(path):
    Path("copy").write_bytes(Path(path).read_bytes())
    Path("copy").replace(path)


@pytest.mark.parametrize(
    ("command", "change", "path"),
    [
        (f"fit {GENOTYPES}", rewrite, "g.bed"),
        (f"fit {GENOTYPES}", lambda path: os.truncate(path, 3), "g.bed"),
        (f"fit {GENOTYPES}", replace, "pheno.csv"),
        (f"fit {GENOTYPES} --all-traits", rewrite, "g.bed"),
        (f"screen {GENOTYPES}", rewrite, "g.bed"),
        ("predict --model run --bfile g", rewrite, "g.bed"),
    ],
)
def test_nothing_is_published_from_an_input_that_changed(command, change, path):
    if command.startswith("predict"):
        run(f"fit {GENOTYPES} --out run")
    process = paused(f"{command} --out new")
    change(path)
    (line,) = process.communicate("\n")[1].splitlines()
    assert process.returncode == 1
    assert f"{path} changed during the run" in line
    if "--all-traits" in command:
        assert [file.name for file in Path("new").rglob("*") if file.is_file()] == ["run.json"]
    else:
        assert not Path("new").exists()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_ends_the_work_and_frees_the_folder(name):
    process = paused(f"fit {GENOTYPES} --out run")
    process.send_signal(getattr(signal, name))
    process.stdout.read()  # it ends when no process of the run is left
    process.communicate()
    assert process.returncode != 0
    assert Path("run").exists() == (name == "SIGKILL")
    run(f"fit {GENOTYPES} --out run")
