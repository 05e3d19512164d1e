"""Short names, and the genome laid out on one axis."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

LONGEST_NAME = 32
# An assembly may have thousands of contigs; one below this share of the genome goes unnamed.
_LEAST_NAMED = 0.012


def shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"


def natural_order(chromosome: str) -> tuple[bool, int, str]:
    number = re.fullmatch(r"(?i:chr)?([0-9]+)", chromosome)
    return (False, int(number[1]), chromosome) if number else (True, 0, chromosome)


@dataclass(frozen=True)
class Genome:
    """Chromosomes laid end to end, in their natural order."""

    # Where each variant falls, between 0 and `length`.
    places: np.ndarray
    length: float
    # The middle and name of each chromosome wide enough to name, and the ends of every other one.
    ticks: list[tuple[float, str]]
    bands: list[tuple[float, float]]

    @classmethod
    def of(cls, chromosomes: Any, positions: np.ndarray) -> "Genome":
        codes, names = pd.factorize(chromosomes)
        positions = np.maximum(positions, 0.0)
        lengths = pd.Series(positions).groupby(codes).max().to_numpy()
        # A chromosome whose positions are all unknown (0) still needs room for its name.
        unplaced = (lengths.sum() or 1.0) * np.bincount(codes) / len(codes)
        lengths = np.where(lengths > 0, lengths, unplaced)
        gap = 0.1 * lengths.sum() / max(len(names), 20)
        widths = lengths + 2 * gap
        order = np.array(sorted(range(len(names)), key=lambda k: natural_order(str(names[k]))))
        starts = np.empty(len(names))
        starts[order] = np.cumsum(widths[order]) - widths[order]
        wide = order[widths[order] >= _LEAST_NAMED * widths.sum()]
        return cls(
            places=starts[codes] + gap + positions,
            length=float(widths.sum()),
            ticks=[(starts[k] + widths[k] / 2, str(names[k]).removeprefix("chr")) for k in wide],
            bands=[(starts[k], starts[k] + widths[k]) for k in wide[1::2]],
        )
