"""Genotype files of any format, and several of them that act as one."""

import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from .._core import Design
from .._stamps import stamp
from .calls import pack_calls, unpack_calls
from .plink_text import VARIANT_COLUMNS, Columns
from .variants import distinct_variant_ids

_DOSAGES_PER_BLOCK = 1 << 20


class GenotypeFile:
    """A file that decodes the variants asked for. Each ALT allele is a row of its own.

    A pickle leaves out every `cached_property`. The receiver opens each part when it first needs
    it, so a worker that only computes on a `.bed` file never parses the text files.
    """

    samples: pd.DataFrame
    variants: Columns

    def __init__(self, path: Path) -> None:
        self.path, self._stamp = path, stamp(path)
        self.n_samples, self.n_variants = len(self.samples), len(self.variants["id"])

    @property
    def codes(self) -> np.ndarray | None:
        """Every variant's `.bed` codes, if they can be had without decoding."""
        return None

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Dosages, as `calls` describes them."""
        raise NotImplementedError

    def require_unchanged(self) -> None:
        """A map shows what its file holds now, and reading past a shortened file is fatal."""
        if stamp(self.path) not in (self._stamp, None):
            raise ValueError(f"{self.path}: it has changed since it was opened; read it again")

    def __getstate__(self) -> dict[str, Any]:
        return _without_cached(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _stamp=stamp(state["path"]))  # another machine has other inodes


class HeldGenotypes(GenotypeFile):
    """In memory: a variant of hard calls at two bits each, and one of dosages compressed."""

    def __init__(
        self, path: Path, samples: pd.DataFrame, variants: Columns, records: list[bytes]
    ) -> None:
        self.samples, self.variants, self._records = samples, variants, records
        super().__init__(path)

    @staticmethod
    def records_of(dosages: np.ndarray) -> list[bytes]:
        if (codes := pack_calls(dosages)) is not None:
            return [b"c" + row.tobytes() for row in codes]
        return [b"d" + zlib.compress(row.tobytes(), 1) for row in dosages]

    @cached_property
    def codes(self) -> np.ndarray | None:
        if any(record[:1] != b"c" for record in self._records):
            return None
        joined = b"".join(record[1:] for record in self._records)
        return np.frombuffer(joined, np.uint8).reshape(-1, (self.n_samples + 3) // 4)

    def read(self, rows: np.ndarray) -> np.ndarray:
        records = [self._records[row] for row in rows]
        are_calls = np.array([record[:1] == b"c" for record in records], dtype=bool)
        codes = np.frombuffer(b"".join(r[1:] for r in records if r[:1] == b"c"), np.uint8)
        dosages = np.empty((len(rows), self.n_samples), dtype=np.float32)
        stride = (self.n_samples + 3) // 4
        dosages[are_calls] = unpack_calls(codes.reshape(-1, stride), self.n_samples)
        for at in np.flatnonzero(~are_calls):
            dosages[at] = np.frombuffer(zlib.decompress(records[at][1:]), np.float32)
        return dosages

    def require_unchanged(self) -> None:
        pass


class GenotypeFiles:
    """Files with the same samples, whose variants follow each other. All views of them share it."""

    def __init__(self, files: list[GenotypeFile]) -> None:
        first = files[0]
        for other in files[1:]:
            if not other.samples.index.equals(first.samples.index):
                raise ValueError(
                    f"{other.path}: the samples or their order differ from {first.path}"
                )
        self.files, self._lock = files, Lock()
        self.n_samples = first.n_samples
        self._starts = np.cumsum([0, *(file.n_variants for file in files)])
        self.n_variants = int(self._starts[-1])

    @property
    def samples(self) -> pd.DataFrame:
        return self.files[0].samples

    @cached_property
    def variants(self) -> Columns:
        tables = [file.variants for file in self.files]
        variants = {name: np.concatenate([t[name] for t in tables]) for name in VARIANT_COLUMNS}
        return variants | {"id": distinct_variant_ids(variants)}

    @property
    def packed(self) -> list[np.ndarray] | None:
        """The codes of the files, if all have them at hand."""
        maps = [codes for file in self.files if (codes := file.codes) is not None]
        return maps if len(maps) == len(self.files) else None

    def require_unchanged(self) -> None:
        for file in self.files:
            file.require_unchanged()

    def blocks(
        self, samples: np.ndarray | None, variants: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The dosages of these variants, a few at a time, with their places among them."""
        self.require_unchanged()
        size = max(_DOSAGES_PER_BLOCK // self.n_samples, 1)
        for first in range(0, len(variants), size):
            rows = variants[first : first + size]
            homes = np.searchsorted(self._starts, rows, side="right") - 1
            block = np.empty((len(rows), self.n_samples), dtype=np.float32)
            for home in np.unique(homes):
                own = homes == home
                with self._lock:  # a reader has one place in its file
                    block[own] = self.files[home].read(rows[own] - self._starts[home])
            yield slice(first, first + len(rows)), block if samples is None else block[:, samples]

    def __getstate__(self) -> dict[str, Any]:
        return _without_cached(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())


def has_index(path: Path, *suffixes: str) -> bool:
    """One that is older than its file could miss variants, and is not used."""
    indexes = [index for suffix in suffixes if (index := Path(f"{path}{suffix}")).is_file()]
    return bool(indexes) and all(i.stat().st_mtime >= path.stat().st_mtime - 1 for i in indexes)


def decoded_design(blocks: Iterable[tuple[slice, np.ndarray]], shape: tuple[int, int]) -> Design:
    """Two bits a call if all are hard calls, and else float32 with the means filled in."""
    n, p = shape
    codes = np.empty((p, (n + 3) // 4), dtype=np.uint8)
    dense = None
    for place, block in blocks:
        if dense is None:
            if (packed := pack_calls(block)) is not None:
                codes[place] = packed
                continue
            dense = np.empty((p, n), dtype=np.float32)
            size = place.stop - place.start
            for first in range(0, place.start, size):
                earlier = slice(first, min(first + size, place.start))
                dense[earlier] = with_means(unpack_calls(codes[earlier], n))
        dense[place] = with_means(block)
    if dense is None:
        return Design.genotypes([codes], n, np.arange(n), np.arange(p))
    return Design.dense(dense.T)


def sums_and_counts(dosages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each variant's dosages that are not missing."""
    known = ~np.isnan(dosages)
    return np.where(known, dosages, 0).sum(axis=1, dtype=float), known.sum(axis=1)


def with_means(dosages: np.ndarray) -> np.ndarray:
    """Fills the gaps in place."""
    if (gaps := np.isnan(dosages)).any():
        sums, counts = sums_and_counts(dosages)
        np.copyto(dosages, (sums / np.maximum(counts, 1))[:, None], where=gaps)
    return dosages


def _without_cached(owner: object) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(owner).items()
        if not isinstance(getattr(type(owner), name, None), cached_property)
    }
