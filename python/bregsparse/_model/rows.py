"""Rows that a warning or a note points at."""

from dataclasses import dataclass

import numpy as np

from .._input.features import Features

_MOST_LISTED = 10


@dataclass(frozen=True, eq=False)
class Rows:
    indices: np.ndarray
    # Their ids, if X names its samples.
    names: list[str] | None = None

    @classmethod
    def of(cls, features: Features, indices: np.ndarray) -> "Rows":
        if features.sample_ids is None or not len(indices):
            return cls(indices)
        ids = np.asarray(features.sample_ids)[indices]
        return cls(indices, None if ids.dtype.kind in "iu" else [str(name) for name in ids])

    def __len__(self) -> int:
        return len(self.indices)

    def __str__(self) -> str:
        unit, items = ("sample", self.names) if self.names else ("row", self.indices.tolist())
        more = f" and {len(self) - _MOST_LISTED:,} more" if len(self) > _MOST_LISTED else ""
        return f"{unit}{'s' * (len(self) > 1)} {', '.join(map(repr, items[:_MOST_LISTED]))}{more}"


NO_ROWS = Rows(np.empty(0, dtype=np.intp))
