"""GEO series matrix files: the expression table and the samples' characteristics."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .names import check_sample_ids, make_distinct
from .orientation import Grid
from .text import Delimited, Line, split
from .text_matrix import read_named_rows

if TYPE_CHECKING:
    import pandas as pd

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"


def is_series_matrix(first_line: str) -> bool:
    return first_line.lstrip('"').startswith(("!Series_", "!Sample_", _BEGIN))


def read_expression(lines: Iterator[Line], path: Path) -> Grid:
    body = _table_lines(lines, path)
    _, header = next(body, (0, ""))
    table = Delimited("\t", ".", split(header, "\t"), False, body)
    grid = read_named_rows(table, path, n_labels=1)
    grid.samples_in = "columns"
    return grid


def read_characteristics(lines: Iterator[Line], path: Path) -> "pd.DataFrame":
    """Each sample's title, source and "name: value" characteristics, as text."""
    import pandas as pd

    accessions: list[str] = []
    # Keyed by a name and by how often the sample has had it before.
    columns: dict[tuple[str, int], dict[int, str]] = {}
    uses: Counter[tuple[str, int]] = Counter()
    for _, line in lines:
        if _BEGIN in line:
            break
        key, *fields = split(line, "\t")
        if key == "!Sample_geo_accession":
            accessions = fields
        elif key in ("!Sample_title", "!Sample_source_name_ch1"):
            columns[key.removeprefix("!Sample_"), -1] = dict(enumerate(fields))
        elif key.startswith("!Sample_characteristics"):
            # A line can hold different characteristics for different samples.
            for sample, field in enumerate(fields):
                name, colon, value = field.partition(":")
                if colon:
                    name = name.strip() + ("_ch2" if key.endswith("ch2") else "")
                    columns.setdefault((name, uses[name, sample]), {})[sample] = value.strip()
                    uses[name, sample] += 1
    if not accessions:
        raise ValueError(f"{path}: it has no !Sample_geo_accession line")
    check_sample_ids(accessions, path)
    named = dict(zip(make_distinct(name for name, _ in columns), columns.values(), strict=True))
    table = pd.DataFrame(named, index=range(len(accessions)), dtype=object)
    return table.where(table.notna(), "").set_axis(accessions)


def _table_lines(lines: Iterator[Line], path: Path) -> Iterator[Line]:
    for _, line in lines:
        if _BEGIN in line:
            break
    for count, (number, line) in enumerate(lines):
        if not line.lstrip('"').startswith(_END):
            yield number, line
        elif count < 2:
            raise ValueError(
                f"{path}: its table is empty; GEO keeps sequencing counts in supplementary files"
            )
        else:
            return
    raise ValueError(f"{path}: it is truncated, as it lacks the line {_END}")
