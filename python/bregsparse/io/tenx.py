"""Matrix Market files, with the barcodes and features that 10x Genomics keeps beside them."""

from pathlib import Path

from .binary import reading
from .opening import open_text
from .orientation import Grid
from .text import content_lines


def companions(path: Path) -> list[Path]:
    """The files of barcodes and of features, or none. GEO gives all three one prefix."""
    prefix = path.name[: path.name.lower().rindex(".mtx")].removesuffix("matrix")
    found = []
    for stems in ["barcodes"], ["features", "genes"]:
        names = [f"{prefix}{stem}.tsv{ending}" for stem in stems for ending in ("", ".gz")]
        found += [path.with_name(name) for name in names if path.with_name(name).is_file()][:1]
    if len(found) == 1:
        raise ValueError(f"{path}: it needs barcodes and features, but has only {found[0].name}")
    return found


def read_mtx(path: Path) -> Grid:
    from scipy.io import mmread

    with reading(path, "Matrix Market"):
        values = mmread(path)
    values = values.tocsr() if hasattr(values, "tocsr") else values
    if not (files := companions(path)):
        return Grid(values, None, None)
    barcodes, features = map(_read_rows, files)
    if values.shape != (len(features), len(barcodes)):
        raise ValueError(
            f"{path}: it has {values.shape[0]} rows and {values.shape[1]} columns, but "
            f"{files[1].name} has {len(features)} lines and {files[0].name} {len(barcodes)}"
        )
    symbols = [row[:2][-1] for row in features]
    ids = [row[0] for row in features]
    return Grid(values, symbols, [row[0] for row in barcodes], samples_in="columns", row_ids=ids)


def _read_rows(path: Path) -> list[list[str]]:
    with open_text(path) as handle:
        return [line.split("\t") for _, line in content_lines(handle)]
