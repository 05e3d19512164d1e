"""The public data sets, which are not distributed with the project."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

from . import bed
from .problem import Problem

DATA = Path(os.environ.get("BREGSPARSE_DATA", Path(__file__).parents[2] / "shared" / "data"))
MICE = DATA / "mice_hs" / "mice"
_PLINK_PREFIX = {"mice_hs": MICE.name, "height_chr22": "panel"}

# name: folder, the response's columns, family
SETS: dict[str, tuple[str, str | list[str] | slice, str]] = {
    "riboflavin": ("riboflavin", "log_riboflavin", "gaussian"),
    **{f"wheat-{i}": ("wheat", f"yield_env{i}", "gaussian") for i in (1, 2, 4, 5)},
    "mice-bmi": ("mice_hs", "Obesity.BMI", "gaussian"),
    "mice-hdl": ("mice_hs", "Biochem.HDL", "gaussian"),
    "mice-alp": ("mice_hs", "Biochem.ALP", "gaussian"),
    "leukemia": ("leukemia", "aml", "binomial"),
    "colon": ("colon", "tumor", "binomial"),
    "prostate": ("prostate", "y", "binomial"),
    **dict.fromkeys(("oaks", "oaks-depth"), ("oaks_counts", "E_alphitoides", "poisson")),
    "srbct": ("srbct", "class", "multinomial"),
    "lymphoma": ("lymphoma", "y", "multinomial"),
    "nki70": ("nki70", ["time", "event"], "cox"),
    "aml-survival": ("aml_survival", ["time", "event"], "cox"),
    "mice-eqtl": ("mice_eqtl", slice(None), "mgaussian"),
}


class DataMissing(Exception):
    """The case that needs the data is skipped."""


def folder(name: str) -> Path:
    if not (DATA / name).is_dir():
        raise DataMissing(f"{DATA / name} is absent; BREGSPARSE_DATA names the data folder")
    return DATA / name


@cache
def features(name: str) -> np.ndarray:
    if name in _PLINK_PREFIX:
        return bed.dosages(folder(name) / _PLINK_PREFIX[name])
    return np.asfortranarray(pd.read_csv(folder(name) / "X.csv.gz", index_col=0), float)


def responses(name: str) -> pd.DataFrame:
    """In the order of the rows of X."""
    if name != "mice_hs":
        return pd.read_csv(folder(name) / "y.csv", index_col=0)
    table = pd.read_csv(folder(name) / "phenotypes.tsv", sep="\t", index_col="IID")
    return table.loc[np.loadtxt(f"{MICE}.fam", str, usecols=1)]


def load(name: str) -> Problem:
    source, columns, family = SETS[name]
    response = responses(source).loc[:, columns]
    if family == "multinomial":
        response = response.astype("category").cat.codes
    y = response.to_numpy(float)
    known = ~np.isnan(y.reshape(len(y), -1)).any(axis=1)
    X = np.asfortranarray(features(source)[known])
    problem = Problem(X, y[known], family, max_size=min(50, len(X) // 4))
    if name == "oaks-depth":  # as counts are usually analysed
        problem.X, problem.offset = np.log1p(X), np.log(responses(source)["readsTOTfun"].to_numpy())
    return problem


def window(width: int, rng: np.random.Generator) -> np.ndarray:
    """Neighbouring variants of the chr22 panel."""
    panel = features("height_chr22")
    start = rng.integers(panel.shape[1] - width)
    return panel[:, start : start + width]


def folds(problem: Problem, repeats: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Repeated five-fold splits, stratified for classes."""
    has_classes = problem.family in ("binomial", "multinomial")
    splitter = RepeatedStratifiedKFold if has_classes else RepeatedKFold
    return splitter(n_splits=5, n_repeats=repeats, random_state=seed).split(problem.X, problem.y)
