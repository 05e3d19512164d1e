"""GenePattern's GCT matrices and CLS labels."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from .orientation import Grid
from .text import Delimited, Line, split
from .text_matrix import read_named_rows

if TYPE_CHECKING:
    import pandas as pd


def is_gct(first_line: str) -> bool:
    return first_line.strip() in ("#1.2", "#1.3")


def read_gct(lines: Iterator[Line], path: Path) -> Grid:
    top = [line for _, line in islice(lines, 3)]
    sizes = top[1].split() if len(top) == 3 else []
    if len(sizes) not in (2, 4) or not all(map(str.isdecimal, sizes)):
        raise ValueError(f"{path}: a GCT file has its size on line 2 and its header on line 3")
    # Version 1.3 states how many annotations rows and columns have; 1.2 has a description per row.
    n_genes, n_samples, row_annotations, column_annotations = [*map(int, sizes), 1, 0][:4]
    body = islice(lines, column_annotations, None)
    table = Delimited("\t", ".", split(top[2], "\t"), False, body)
    grid = read_named_rows(table, path, n_labels=1 + row_annotations)
    if grid.values.shape != (n_genes, n_samples):
        raise ValueError(
            f"{path}: it declares {n_genes} rows and {n_samples} samples, "
            f"but holds {grid.values.shape[0]} and {grid.values.shape[1]}"
        )
    grid.samples_in = "columns"
    return grid


def read_cls(lines: Iterator[Line], path: Path, sample_ids: list[str] | None) -> "pd.DataFrame":
    """Class labels, paired by position with the samples of the matrix that they belong to."""
    import pandas as pd

    if sample_ids is None:
        raise ValueError(
            f"{path}: a CLS file has no sample ids; pass those of its matrix, in order, as "
            "sample_ids"
        )
    texts = [line.strip() for _, line in lines]
    if len(texts) < 3 or texts[0].startswith("#") or not texts[1].startswith("#"):
        raise ValueError(f"{path}: not a categorical CLS file (sizes, # class names, labels)")
    classes, labels = texts[1].lstrip("#").split(), " ".join(texts[2:]).split()
    if texts[0].split()[0] != str(len(labels)) or len(labels) != len(sample_ids):
        raise ValueError(
            f"{path}: it declares {texts[0].split()[0]} samples and labels {len(labels)}, "
            f"and the matrix has {len(sample_ids)}"
        )
    used = list(dict.fromkeys(labels))
    if not set(used) <= set(classes):
        if len(used) != len(classes):
            raise ValueError(f"{path}: it names {len(classes)} classes but uses {len(used)} labels")
        if all(map(str.isdecimal, used)) and used != sorted(used, key=int):
            raise ValueError(
                f"{path}: its labels first appear in the order {' '.join(used)}, which GSEA and "
                "GenePattern pair with the class names differently; write the names as labels"
            )
        labels = list(map(dict(zip(used, classes, strict=True)).__getitem__, labels))
    return pd.DataFrame({"class": labels}, index=sample_ids)
