"""BOLT-LMM on one thread. Its runs take minutes, so they are cached, and timed by CPU time."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import pandas as pd

from . import bed, cache
from .problem import Fit, Problem

INFINITESIMAL = ["--lmmInfOnly"]
MIXTURE = ["--lmmForceNonInf", "--LDscoresUseChip", "--predBetasFile=betas"]


def _run(problem: Problem, options: list[str]) -> dict[str, Any]:
    if not shutil.which("bolt"):
        raise click.ClickException("bolt is not on the PATH: install bolt-lmm, or pass --no-peers")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        samples = pd.read_csv(f"{problem.X}.fam", sep=" ", usecols=[0, 1], names=["FID", "IID"])
        samples.assign(y=problem.y).to_csv(folder / "trait", sep=" ", index=False)
        files = [f"--bfile={problem.X}", "--phenoFile=trait", "--phenoCol=y", "--statsFile=stats"]
        before = os.times()
        command = ["bolt", "--numThreads=1", *files, *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        result: dict[str, Any] = {"seconds": sum(os.times()[2:4]) - sum(before[2:4])}
        if options == MIXTURE:
            coef = pd.read_csv(folder / "betas", sep="\t")["BETA"].to_numpy()
            result |= {"coef": coef, "intercept": (problem.y - bed.product(problem.X, coef)).mean()}
        return result


def fit(problem: Problem, options: list[str]) -> Fit:
    key = replace(problem, X=Path(problem.X).name).fingerprint()  # wherever the cache lies
    return Fit.from_arrays(cache.arrays(f"bolt{options[0]}/{key}", lambda: _run(problem, options)))
