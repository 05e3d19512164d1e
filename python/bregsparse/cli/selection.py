"""PLINK's filters that need no genotype: by place, by a variant's id, and by a sample's."""

import re
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from ..io import Genotypes, Matrix
from ..io.chromosomes import Region, chromosome_key
from ..io.names import preview
from ..io.notes import counted, note
from ..io.opening import open_text
from ..io.variants import ids_in_file
from .options import Request

Data = TypeVar("Data", bound=Matrix | Genotypes)

_SEPARATORS = re.compile(r"[\s,;]+")


def regions_of(request: Request) -> list[str] | None:
    """What both --chr and --region allow. None stands for everything."""
    chromosomes: list[str] = []
    for word in _SEPARATORS.split(" ".join(getattr(request, "chr", ())).strip()):
        if span := re.fullmatch(r"(?:chr)?(\d{1,3})-(?:chr)?(\d{1,3})", word, re.IGNORECASE):
            if int(span[1]) > int(span[2]):
                raise ValueError(f"--chr {word} runs backwards")
            chromosomes += map(str, range(int(span[1]), int(span[2]) + 1))
        elif word:
            chromosomes.append(word)
    regions = list(getattr(request, "region", ()))
    if regions and chromosomes:
        keys = set(map(chromosome_key, chromosomes))
        regions = [text for text in regions if Region.parse(text).chromosome in keys]
        if not regions:
            raise ValueError("no --region lies on a chromosome of --chr")
    return regions or chromosomes or None


def selected(X: Data, request: Request) -> Data:
    """Applies --keep, --remove, --extract and --exclude, and notes what each left out."""
    for axis, unit, find, options in [
        (0, "sample", _listed_samples, ("keep", "remove")),
        (1, "variant" if isinstance(X, Genotypes) else "feature", _listed, ("extract", "exclude")),
    ]:
        for option, keeps in zip(options, (True, False), strict=True):
            if not (paths := getattr(request, option, ())):
                continue
            stays = np.any([find(X, path) for path in paths], axis=0) == keeps
            if not stays.any():
                raise ValueError(f"--{option} {preview(paths)} leaves no {unit}")
            note(paths[0], f"--{option} left out {counted(int((~stays).sum()), unit)}")
            X = X[:, stays] if axis else X[stays, :]  # type: ignore[assignment]
    return X


def _rows(path: Path) -> list[list[str]]:
    with open_text(path) as handle:
        rows = ([w.strip('"') for w in _SEPARATORS.split(line) if w] for line in handle)
        return [row for row in rows if row]


def _listed(X: Matrix | Genotypes, path: Path) -> np.ndarray:
    """As in PLINK, every word of the file is an id."""
    if X.feature_names is None:
        raise ValueError(f"{path}: the matrix has no feature names; give --feature-names")
    with open_text(path) as handle:
        text = handle.read()
    # An id may itself hold a comma, a semicolon or a space.
    words = {*text.split(), *_SEPARATORS.split(text), *text.splitlines()}
    words = {word.strip().strip('"') for word in words} - {"."}
    names = pd.Series(X.feature_names, dtype=object)
    if isinstance(X, Genotypes):
        return (names.isin(words) | ids_in_file(names).isin(words)).to_numpy()
    return names.isin(words).to_numpy()


def _listed_samples(X: Matrix | Genotypes, path: Path) -> np.ndarray:
    """A row starts with FID and IID, or with an id alone. A header may say which."""
    if X.sample_names is None:
        raise ValueError(f"{path}: the matrix has no sample ids; give --sample-ids")
    rows = _rows(path)
    if rows and rows[0][0].upper().removeprefix("#") in ("IID", "ID", "SAMPLE"):
        rows = [row[:1] for row in rows[1:]]
    names = pd.Index(X.sample_names)
    samples = X.samples if isinstance(X, Genotypes) else pd.DataFrame({"IID": names})
    individuals = pd.Index(samples["IID"])
    lone, pairs = {row[0] for row in rows if len(row) == 1}, [r[:2] for r in rows if len(r) > 1]
    listed = names.isin(lone) | individuals.isin(lone)
    # A family of 0 is none, and then the IID alone decides.
    families = pd.Index(samples.get("FID", ["0"] * len(names)))
    seconds = individuals.isin([iid for _, iid in pairs])
    listed |= (families == "0") & (seconds | names.isin(list(map("_".join, pairs))))
    listed |= (families + " " + individuals).isin(list(map(" ".join, pairs)))
    if pairs and not listed.any() and (seconds.any() or names.isin([p[0] for p in pairs]).any()):
        raise ValueError(
            f"{path}: its first two columns are not the FID and IID of any sample, though one "
            "holds their ids; leave that column alone in the file"
        )
    return listed
