"""Naming variants, and finding one data set's variants in another."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from .names import make_distinct
from .plink_text import VARIANT_COLUMNS, Columns

# PLINK 1 and PLINK 2 write these for an allele that no sample carries.
_UNSEEN_ALLELES = ["0", "."]
_LOCATED_NAME = r"^(.*)@([^@]+?:-?\d+)(?::[^@]*)?$"


def alt_rows(
    chromosome: str, name: str, position: int, alleles: list[str]
) -> Iterator[tuple[str, str, int, str, str]]:
    """A row of `VARIANT_COLUMNS` for each allele but the first."""
    for alt in range(1, len(alleles)):
        # Naming every uncounted allele stops a multiallelic variant from matching as a swap.
        yield chromosome, name, position, alleles[alt], ",".join(alleles[:alt] + alleles[alt + 1 :])


def variant_columns(rows: Iterable[tuple[str, str, int, str, str]]) -> Columns:
    table = np.array(list(rows), dtype=object).reshape(-1, len(VARIANT_COLUMNS))
    columns = dict(zip(VARIANT_COLUMNS, table.T, strict=True))
    return columns | {"position": columns["position"].astype(np.int64)}


def distinct_variant_ids(columns: Columns) -> np.ndarray:
    """Extend ids that are "." or repeated with the position, then if need be with the alleles.

    Unlike a running number, these do not depend on the order of the file.
    """
    if len({".", *columns["id"].tolist()}) > len(columns["id"]):
        return columns["id"]
    variants = pd.DataFrame(columns)
    ids = variants["id"].copy()
    unclear = variants[ids.duplicated(keep=False) | (ids == ".")]
    names = unclear["id"] + "@" + _loci(unclear)
    alleles = unclear["counted_allele"] + "/" + unclear["other_allele"]
    ids.loc[unclear.index] = names.mask(names.duplicated(keep=False), names + ":" + alleles)
    return np.array(make_distinct(ids), dtype=object)


def match_variants(
    variants: pd.DataFrame, ids: Any, counted_alleles: Any, other_alleles: Any
) -> tuple[np.ndarray, np.ndarray]:
    """See `Genotypes.match`."""
    wanted = describe(ids, counted_alleles, other_alleles)
    present = describe(variants["id"], variants["counted_allele"], variants["other_allele"])
    pairs = pairs_by_id(wanted, present)

    direct = agreement(pairs, "counted_here", "other_here")
    crossed = agreement(pairs, "other_here", "counted_here")
    pairs["swapped"] = crossed > direct
    # Two known alleles beat one; then the same orientation wins, as A/AT and AT/A may be an
    # insertion and a deletion at one position; then the same name.
    agreeing = np.maximum(direct, crossed)
    pairs["rank"] = 4 * agreeing + 2 * ~pairs["swapped"] + (pairs["label"] == pairs["label_here"])
    pairs = pairs[agreeing > 0]
    # An id that is here once, but was repeated in the other data set, must be at the right place.
    lone = (pairs["locus"] != "") & (pairs["locus_here"] == "")
    pairs = pairs[~lone | (pairs["locus"] == _loci(variants.iloc[pairs["row_here"]]).to_numpy())]
    # Namesakes at several positions, with no position to go by, could each be the variant.
    pairs = pairs[pairs.groupby("row")["locus_here"].transform("nunique") == 1]
    best = pairs.sort_values("rank", ascending=False, kind="stable").drop_duplicates("row")

    indices = np.full(len(wanted), -1, dtype=np.intp)
    swapped = np.zeros(len(wanted), dtype=bool)
    rows = best["row"].to_numpy(dtype=np.intp)
    indices[rows] = best["row_here"]
    swapped[rows] = best["swapped"]
    return indices, swapped


def ids_in_file(names: pd.Series) -> pd.Series:
    """Undoes `distinct_variant_ids`."""
    return _split(names)[0]


def _split(names: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The id in the file, and the locus if the name holds one."""
    ids, loci = names.copy(), pd.Series("", names.index, dtype=object)
    parts = (
        names[np.array(["@" in name for name in names], bool)].str.extract(_LOCATED_NAME).dropna()
    )
    ids.loc[parts.index], loci.loc[parts.index] = parts[0], parts[1]
    return ids, loci


def _loci(variants: pd.DataFrame) -> pd.Series:
    return variants["chromosome"] + ":" + variants["position"].astype(str)


def describe(names: Any, counted: Any, other: Any) -> pd.DataFrame:
    """Per variant: its row, name, alleles, id in the file, and locus if the name holds one."""
    columns = {"label": names, "counted": counted, "other": other}
    frame = pd.DataFrame({key: np.asarray(value, dtype=object) for key, value in columns.items()})
    frame["row"] = np.arange(len(frame))
    frame["id"], frame["locus"] = _split(frame["label"])
    return frame


def pairs_by_id(wanted: pd.DataFrame, present: pd.DataFrame) -> pd.DataFrame:
    """Pairs with one id, and with one locus where both names hold it."""
    present = present.add_suffix("_here")
    located, located_here = wanted["locus"] != "", present["locus_here"] != ""
    # Joining on the id alone would pair every "." with every other.
    parts = [
        wanted[located].merge(present, left_on=["id", "locus"], right_on=["id_here", "locus_here"]),
        wanted[located].merge(present[~located_here], left_on="id", right_on="id_here"),
        wanted[~located & (wanted["id"] != ".")].merge(present, left_on="id", right_on="id_here"),
    ]
    return pd.concat(parts, ignore_index=True)


def agreement(pairs: pd.DataFrame, as_counted: str, as_other: str) -> np.ndarray:
    """How many known alleles agree under this pairing of columns; 0 if any two conflict."""
    agreeing = np.zeros(len(pairs), dtype=int)
    conflict = np.zeros(len(pairs), dtype=bool)
    for ours, theirs in (pairs["counted"], pairs[as_counted]), (pairs["other"], pairs[as_other]):
        known = ~(ours.isin(_UNSEEN_ALLELES) | theirs.isin(_UNSEEN_ALLELES)).to_numpy()
        equal = (ours.str.upper() == theirs.str.upper()).to_numpy()
        agreeing += known & equal
        conflict |= known & ~equal
    return np.where(conflict, 0, agreeing)
