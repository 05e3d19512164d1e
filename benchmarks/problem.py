"""What a method is given and what it returns, and their form on disk.

Every environment imports this module, so it needs only NumPy and SciPy.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

_PER_SAMPLE = ("y", "covariates", "sample_weight", "offset", "clusters", "strata")


def save_arrays(folder: Path, arrays: dict[str, Any]) -> None:
    folder.mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def load_arrays(folder: Path) -> dict[str, Any]:
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


@dataclass
class Problem:
    X: Any  # an array, a CSC matrix, or the prefix of PLINK files
    y: np.ndarray
    family: str = "gaussian"
    coef: np.ndarray | None = None  # the truth, (p,) or (p, m); no method sees it
    intercept: bool = True
    max_size: int = 30  # where the peers' paths stop
    as_frame: bool = False
    covariates: Any = None
    sample_weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    clusters: np.ndarray | None = None
    strata: np.ndarray | None = None

    @property
    def support(self) -> np.ndarray:
        assert self.coef is not None
        return nonzero_rows(self.coef)

    def wrong(self, selected: np.ndarray) -> tuple[int, int]:
        """The numbers of false and of missed features."""
        return len(np.setdiff1d(selected, self.support)), len(np.setdiff1d(self.support, selected))

    def per_sample(self) -> dict[str, Any]:
        """The arguments of `fit` besides X."""
        return {name: value for name in _PER_SAMPLE if (value := getattr(self, name)) is not None}

    def rows(self, index: Any) -> Problem:
        parts = {name: values[index] for name, values in self.per_sample().items()}
        return replace(self, X=self.X[index], **parts)

    def arrays(self) -> dict[str, Any]:
        names = ("family", "intercept", "max_size", "as_frame")
        arrays = self.per_sample() | {name: getattr(self, name) for name in names}
        if sparse.issparse(self.X):
            parts = ("data", "indices", "indptr")
            return arrays | {f"X_{part}": getattr(self.X, part) for part in parts}
        return arrays | {"X": self.X}

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in self.arrays().values():
            digest.update(np.asarray(array).tobytes(order="A"))
        return digest.hexdigest()

    @classmethod
    def load(cls, folder: Path) -> Problem:
        fields = {k: v.item() if v.ndim == 0 else v for k, v in load_arrays(folder).items()}
        if "X" not in fields:
            data, indices, indptr = (fields.pop(f"X_{k}") for k in ("data", "indices", "indptr"))
            shape = len(fields["y"]), len(indptr) - 1
            fields["X"] = sparse.csc_matrix((data, indices, indptr), shape)
        return cls(**fields)


@dataclass
class Fit:
    seconds: float
    coef: np.ndarray | None = None  # (p, m)
    intercept: np.ndarray | float = 0.0
    cpu_seconds: float = np.nan
    extra_bytes: float = np.nan
    peak_bytes: float = np.nan
    details: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def selected(self) -> np.ndarray:
        assert self.coef is not None
        return nonzero_rows(self.coef)

    @property
    def sets(self) -> list[np.ndarray]:
        return [np.flatnonzero(members) for members in self.details["sets"].T]

    def linear_predictor(self, X: np.ndarray) -> np.ndarray:
        eta = X @ self.coef + self.intercept
        return eta[:, 0] if eta.shape[1] == 1 else eta

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Fit:
        details = dict(arrays)
        fit = cls(details.pop("seconds").item(), details=details)
        fit.cpu_seconds = float(details.pop("cpu_seconds", np.nan))
        if "coef" in details:
            coef = details.pop("coef")
            fit.coef = coef.reshape(len(coef), -1)
            fit.intercept = details.pop("intercept", np.zeros(1)).ravel()
        return fit


def nonzero_rows(coef: np.ndarray) -> np.ndarray:
    return np.flatnonzero(coef.reshape(len(coef), -1).any(axis=1))
