import shutil
import subprocess
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which is not distributed with the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the public data sets are not in {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture
def plink2(tmp_path, monkeypatch):
    """Runs PLINK 2 in a fresh working folder."""
    if not shutil.which("plink2"):
        pytest.skip("plink2 is not installed")
    monkeypatch.chdir(tmp_path)

    def run(flags):
        command = ["plink2", "--threads", "1", "--memory", "640", *flags.split()]
        subprocess.run(command, check=True, capture_output=True)

    return run
