"""The peers' environments: where they are, which method needs which, and installing them."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import click

HERE = Path(__file__).resolve().parent
ENVIRONMENTS = Path(os.environ.get("BREGSPARSE_PEERS", HERE / ".peers")).resolve()

# adelie pins NumPy below 2, so it cannot share an environment with the others.
PIP_PACKAGES = {
    "python": ["abess==0.4.11", "skglm==0.5", "scikit-learn", "pandas"],
    "adelie": ["adelie==1.1.52", "fastsparsegams==0.2.0"],
}
CONDA_PACKAGES = ["r-base", "r-coloc", "r-glmnet", "r-susier"]

# A method is named "<worker>.<function>"; each Python worker is a module of `workers`.
ENVIRONMENT_OF_WORKER = {
    "abess": "python",
    "skglm": "python",
    "sklearn": "python",
    "adelie": "adelie",
    "l0learn": "adelie",
    "glmnet": "r",
    "susieR": "r",
}


def interpreter(worker: str) -> str:
    if worker == "bregsparse":
        return sys.executable
    environment = ENVIRONMENT_OF_WORKER[worker]
    path = ENVIRONMENTS / environment / "bin" / ("Rscript" if environment == "r" else "python")
    if not path.exists():
        raise click.ClickException(
            f"{path} is missing: run `python -m benchmarks install-peers`, or pass --no-peers"
        )
    return str(path)


def command(method: str) -> list[str]:
    worker = method.partition(".")[0]
    if ENVIRONMENT_OF_WORKER.get(worker) == "r":
        return [interpreter(worker), "--vanilla", str(HERE / "workers" / "serve.R"), method]
    return [interpreter(worker), "-m", "benchmarks.workers.serve", method]


def install() -> None:
    """Install the peers into benchmarks/.peers, or the folder BREGSPARSE_PEERS names.

    Its environments `python`, `adelie` and `r` may be links to existing ones, which are left
    as they are. R comes from conda-forge, through micromamba. BOLT-LMM is taken from the PATH
    (Debian's `bolt-lmm`), and the `cohort` study needs the `benchmarks` extra.
    """
    for name, packages in PIP_PACKAGES.items():
        folder = ENVIRONMENTS / name
        if not folder.is_symlink():
            venv.create(folder, with_pip=True, symlinks=True)
            pip = [str(folder / "bin" / "python"), "-m", "pip", "install", "--only-binary", ":all:"]
            subprocess.run(pip + packages, check=True)
    if not (ENVIRONMENTS / "r" / "bin" / "Rscript").exists():
        if not shutil.which("micromamba"):
            raise click.ClickException("installing glmnet and susieR needs micromamba on the PATH")
        create = ["micromamba", "create", "-y", "-p", str(ENVIRONMENTS / "r"), "-c", "conda-forge"]
        subprocess.run(create + CONDA_PACKAGES, check=True)
