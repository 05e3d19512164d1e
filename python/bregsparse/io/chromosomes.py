"""Chromosomes under their various spellings, and regions of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

_HUMAN_CODES = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}
_POSITION = r"(\d[\d,]*)"
_REGION = re.compile(rf"(.+):{_POSITION}?-{_POSITION}?")
_LAST_POSITION = 2**53


def plain_name(name: str) -> str:
    """The same for chr1, 01 and 1, and for chrM and MT."""
    name = name.strip().upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() else "MT" if name == "M" else name


def plain_names(chromosomes: np.ndarray) -> np.ndarray:
    """PLINK's codes 23 to 26 become X, Y, XY and MT, unless a chromosome is numbered above them."""
    codes, distinct = pd.factorize(np.asarray(chromosomes, dtype=object))
    names = [plain_name(str(name)) for name in distinct]
    if all(int(name) <= 26 for name in names if name.isdecimal()):
        names = [_HUMAN_CODES.get(name, name) for name in names]
    return np.array([*names, "0"], dtype=object)[codes]


def chromosome_key(name: str) -> str:
    """Equal for all spellings of a chromosome, without regard to the others in its file."""
    name = plain_name(name)
    return _HUMAN_CODES.get(name, name)


def chromosome_keys(chromosomes: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(np.asarray(chromosomes, dtype=object))
    return np.array([*(chromosome_key(str(name)) for name in distinct), "0"], dtype=object)[codes]


def spellings(key: str) -> list[str]:
    """How an index may name the chromosome with this key."""
    stems = [key, f"0{key}", *(code for code, name in _HUMAN_CODES.items() if name == key)]
    stems += ["M"] * (key == "MT")
    cased = dict.fromkeys(form for stem in stems for form in (stem, stem.lower()))
    return [prefix + stem for stem in cased for prefix in ("", "chr", "Chr", "CHR")]


@dataclass(frozen=True)
class Region:
    """Both ends belong to it, and the first base is 1."""

    chromosome: str
    start: int = 0
    end: int = _LAST_POSITION

    @classmethod
    def parse(cls, text: str) -> "Region":
        """From "7", "chr7:100-200", "7:100-" or "7:-200"."""
        text = "".join(text.split())
        if text and ":" not in text:
            return cls(chromosome_key(text))
        if match := _REGION.fullmatch(text):
            start, end = (match[k] and match[k].replace(",", "") for k in (2, 3))
            region = cls(chromosome_key(match[1]), int(start or 0), int(end or _LAST_POSITION))
            if region.start <= region.end <= _LAST_POSITION:
                return region
        raise ValueError(f"{text!r} is no region; write one as 7:1000000-2000000, or as 7")

    def holds(self, chromosome: str, position: int) -> bool:
        return self.start <= position <= self.end and chromosome_key(chromosome) == self.chromosome

    def __str__(self) -> str:
        end = "" if self.end == _LAST_POSITION else self.end
        return f"{self.chromosome}:{self.start}-{end}" if self.start or end else self.chromosome


def merged(regions: Iterable[Region]) -> list[Region]:
    """Regions that cover the same bases without overlap."""
    result: list[Region] = []
    for region in sorted(regions, key=lambda region: (region.chromosome, region.start)):
        if result and result[-1].chromosome == region.chromosome and region.start <= result[-1].end:
            last = result.pop()
            region = Region(last.chromosome, last.start, max(last.end, region.end))
        result.append(region)
    return result


def in_regions(chromosomes: np.ndarray, positions: np.ndarray, regions: list[Region]) -> np.ndarray:
    keys, inside = chromosome_keys(chromosomes), np.zeros(len(positions), dtype=bool)
    for region in regions:
        inside |= (
            (keys == region.chromosome) & (positions >= region.start) & (positions <= region.end)
        )
    return inside
