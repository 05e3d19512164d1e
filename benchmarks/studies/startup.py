"""Whole processes: importing, reading a text matrix, and the command from file to report."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

from .. import peers, synthetic
from ..report import Row, Settings, at_least, table
from ..timing import best_time, timed

SHAPES = {"wide": (500, 20_000), "tall": (50_000, 200), "small": (100, 2_000)}
COMMAND = [sys.executable, "-c", "from bregsparse.cli import main; main()"]  # as its script does
READ = "import pandas; X = pandas.read_csv('../X.csv', index_col=0)"
FIT = "y = pandas.read_csv('../y.csv', index_col=0); abess.LinearRegression().fit(X, y['trait'])"


def python(code: str) -> list[str]:
    return [sys.executable, "-c", code]


READ_TEXT = (
    python("from bregsparse.io import read_matrix; read_matrix('../X.csv')"),
    "pandas.read_csv",
    READ,
)
FILE_TO_REPORT = (
    [*COMMAND, "fit", "--x=../X.csv", "--y=../y.csv", "--out=run", "--threads=1"],
    "pandas.read_csv, then abess",
    f"import abess; {READ}; {FIT}",
)
# name: our command, the peer's name, its code
CASES = {
    "import": (python("import bregsparse"), "import abess", "import abess"),
    "import-estimator": (
        python("from bregsparse import BregmanRegressor"),
        "import abess",
        "import abess",
    ),
    "help": ([*COMMAND, "--help"], "import pandas", "import pandas"),
    **{f"read-text-{shape}": READ_TEXT for shape in SHAPES},
    "file-to-report-wide": FILE_TO_REPORT,
    "file-to-report-small": FILE_TO_REPORT,  # on the tall matrix, abess takes minutes
}


def _write_inputs(settings: Settings, folder: Path, n: int, p: int) -> None:
    folder.mkdir()
    problem = synthetic.dense("gaussian", n, p, 10, 0.5, settings.rng("medium-gaussian"))
    samples = pd.Index([f"s{i}" for i in range(n)], name="sample")
    pd.DataFrame(problem.X.round(5), samples).add_prefix("g").to_csv(folder / "X.csv")
    pd.DataFrame({"trait": problem.y}, samples).to_csv(folder / "y.csv")


def _seconds(command: list[str], inputs: Path) -> float:
    """One run in a folder of its own, so that it finds no earlier output."""
    with tempfile.TemporaryDirectory(dir=inputs) as folder:
        seconds, done = timed(lambda: subprocess.run(command, cwd=folder, capture_output=True))
    if done.returncode:
        click.echo(done.stderr, err=True)
        return np.nan
    return seconds


def run(settings: Settings) -> None:
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        for case in settings.chosen(CASES):
            shape = case.rpartition("-")[2]
            inputs = Path(folder, shape if shape in SHAPES else "")
            if not inputs.exists():
                _write_inputs(settings, inputs, *SHAPES[shape])
            command, peer, code = CASES[case]
            ours = best_time(partial(_seconds, command, inputs))
            rows.append({"case": case, "bregsparse, s": ours})
            if settings.peers:
                peer_command = [peers.interpreter("abess"), "-c", code]
                theirs = best_time(partial(_seconds, peer_command, inputs))
                ratio = at_least(theirs / ours, 2)
                rows[-1] |= {"peer": peer, "peer, s": theirs, "times as fast": ratio}
    sizes = "; ".join(f"{shape}, {n:,} × {p:,}" for shape, (n, p) in SHAPES.items())
    note = f"Wall time of a fresh process, best of up to 5. The text matrices: {sizes}."
    table("Start-up and the command line", rows, note)
