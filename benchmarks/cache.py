"""Data and results that are slow to make and do not depend on our code, kept on disk."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

CACHE = Path(os.environ.get("BREGSPARSE_CACHE", Path(__file__).with_name(".cache"))).resolve()


def built(name: str, write: Callable[[Path], object]) -> Path:
    """The cached folder of this name. It appears only once `write` has filled it."""
    folder = CACHE / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            write(Path(scratch))
            Path(scratch).rename(folder)
    return folder


def arrays(name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, np.ndarray]:
    folder = built(name, lambda new: np.savez_compressed(new / "arrays.npz", **compute()))
    with np.load(folder / "arrays.npz") as stored:
        return dict(stored)
