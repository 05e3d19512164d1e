"""PLINK's text files: `.bim`, `.fam` and `.psam`, and Oxford's `.sample`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .names import check_sample_ids, plink_sample_names
from .opening import open_text

VARIANT_COLUMNS = ["chromosome", "id", "position", "counted_allele", "other_allele"]
Columns = dict[str, np.ndarray]  # a data frame's copies would take longer than the parsing
# PLINK takes any other code for an unknown sex. The two words are ours.
SEX_CODES = {"1": "1", "m": "1", "male": "1", "2": "2", "f": "2", "female": "2"}
_FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX"]


def read_bim(path: Path) -> Columns:
    """The variants of a `.bim` file, in `VARIANT_COLUMNS`."""
    fields = _read_fields(path, "variant")[:6]  # PLINK ignores further columns
    if len(fields) < 5:  # PLINK 2 lets the centimorgan column be left out
        raise ValueError(f"{path}: a .bim file has 6 columns, but this has {len(fields)}")
    try:
        # Through float, as R writes position 100000 as 1e+05.
        positions = np.array(fields[-3], float)
    except ValueError as error:
        raise ValueError(f"{path}: a position is not a number ({error})") from None
    if not ((np.abs(positions) < 2**53) & (positions == np.round(positions))).all():
        raise ValueError(f"{path}: a position is not a whole number of base pairs")
    chromosomes, ids, *alleles = (np.array(fields[k], object) for k in (0, 1, -2, -1))
    columns = [chromosomes, ids, positions.astype(np.int64), *alleles]
    return dict(zip(VARIANT_COLUMNS, columns, strict=True))


def read_samples(path: Path) -> pd.DataFrame:
    """A `.fam` or `.psam` file as text, with PLINK 2's column names, indexed by sample name."""
    fields = np.array(_read_fields(path, "sample"), object).T
    if fields[0, 0] in ("#FID", "#IID"):
        columns = [name.removeprefix("#") for name in fields[0]]
        fields = fields[1:]
    else:
        n_traits = fields.shape[1] - len(_FAM_COLUMNS)
        if n_traits < 0:
            raise ValueError(f"{path}: a .fam file has 6 columns, but this has {fields.shape[1]}")
        columns = _FAM_COLUMNS + [f"PHENO{number + 1}" for number in range(n_traits)]
    if "IID" not in columns or len(set(columns)) < len(columns):
        raise ValueError(f"{path}: the header must name an IID column, and no column twice")
    return sample_frame(dict(zip(columns, fields.T, strict=True)), path)


def read_oxford_samples(path: Path) -> pd.DataFrame:
    """The ids and sexes of a `.sample` file, as `read_samples` names them."""
    fields = {column[0].upper(): column[1:] for column in _read_fields(path, "sample")}
    first = next(iter(fields.values()))
    if first[:1] != ["0"]:
        raise ValueError(f"{path}: a .sample file has a header, and then a row that starts with 0")
    columns = {"FID": first, "IID": fields["ID_2"]} if "ID_2" in fields else {"IID": first}
    columns |= {"SEX": fields["SEX"]} if "SEX" in fields else {}
    return sample_frame({name: column[1:] for name, column in columns.items()}, path)


def sample_frame(columns: dict[str, Any], path: Path) -> pd.DataFrame:
    """These columns, of which IID is one, indexed by sample name."""
    samples = pd.DataFrame(columns, dtype=object)
    if not len(samples):
        raise ValueError(f"{path}: it lists no samples")
    names = plink_sample_names(samples["IID"].tolist(), samples.get("FID"))
    check_sample_ids(names, path)
    samples.index = pd.Index(names, name="sample")
    return samples


def _read_fields(path: Path, item: str) -> list[list[str]]:
    """The columns, as text."""
    with open_text(path) as handle:
        text = handle.read().lstrip()
    while text.startswith("#") and not text.startswith(("#FID", "#IID")):
        text = text.partition("\n")[2].lstrip()
    if not text:
        raise ValueError(f"{path}: it lists no {item}s")
    lines = list(filter(None, map(str.strip, text.split("\n"))))
    # One split of the whole text, with a mark after each row, is far quicker than one of each.
    fields, width = " \0 ".join([*lines, ""]).split(), len(lines[0].split())
    if fields[width :: width + 1] != ["\0"] * len(lines):
        widths = enumerate((len(line.split()) for line in lines), start=1)
        row, found = next((row, found) for row, found in widths if found != width)
        amount = "fewer" if found < width else "more"
        raise ValueError(f"{path}: row {row} has {amount} than {width} fields, unlike row 1")
    return [fields[column :: width + 1] for column in range(width)]
