"""Finds one cohort's variants in another, which may use other ids, alleles or strands."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .chromosomes import chromosome_keys
from .genotypes import Genotypes
from .plink_text import VARIANT_COLUMNS
from .variants import agreement, describe, pairs_by_id

_COMPLEMENTS = {"A": "T", "T": "A", "C": "G", "G": "C"}
# So many variants besides those wanted show whether two cohorts share their strands and build.
_WITNESSES = 2000
# The variance of the difference in arcsin √f between two populations is about half their F_ST.
# This, for F_ST = 0.02, is assumed unless the unambiguous variants show more.
_LEAST_DRIFT = 0.01
# An A/T or C/G variant is kept if one strand is this many times as probable as the other.
_DECISIVE_ODDS = 19


@dataclass(frozen=True)
class Matching:
    """One entry for each variant that was sought."""

    # Its column in the genotypes, or -1 if it has none or was left out.
    columns: np.ndarray
    # Whether they count its other allele, so that its dosage is 2 - x.
    swapped: np.ndarray
    by_position: np.ndarray
    on_other_strand: np.ndarray
    # An A/T or C/G variant whose strand could not be settled.
    is_ambiguous: np.ndarray

    def describe(self) -> str:
        """The counts, in one line."""
        is_found = self.columns >= 0
        counts = {
            "found by position": self.by_position & is_found,
            "with swapped alleles": self.swapped & is_found,
            "on the other strand": self.on_other_strand & is_found,
            "left out as A/T or C/G of unknown strand": self.is_ambiguous,
            "absent or with other alleles": ~is_found & ~self.is_ambiguous,
        }
        parts = [f"{mask.sum()} {what}" for what, mask in counts.items() if mask.any()]
        return "; ".join([f"{is_found.sum()} of {len(is_found)} variants matched", *parts])


def match_cohort(
    variants: pd.DataFrame, genotypes: Genotypes, wanted: np.ndarray | None = None
) -> Matching:
    """Finds the `wanted` rows of `variants`, by id or else by position, and by their alleles.

    `variants` has the columns of `Genotypes.variants`, with position 0 where it is unknown. It may
    add the counted allele's `frequency`, NaN where that is unknown. The rows that are not wanted
    help to show whether the two cohorts share their strands.
    """
    wanted = np.arange(len(variants)) if wanted is None else np.asarray(wanted, dtype=np.intp)
    present = genotypes.variants
    if all(np.array_equal(variants[name], present[name]) for name in VARIANT_COLUMNS):
        return Matching(wanted, *np.zeros((4, len(wanted)), dtype=bool))

    rows = np.union1d(wanted, np.arange(0, len(variants), max(len(variants) // _WITNESSES, 1)))
    sought = variants.iloc[rows].reset_index(drop=True)
    best = _best_pairs(sought, present)
    frequencies = np.asarray(sought.get("frequency", np.full(len(rows), np.nan)), dtype=float)
    log_odds = _log_odds_of_other_strand(best, frequencies[best.index], genotypes)
    is_reversed = log_odds > np.log(_DECISIVE_ODDS)
    best["swapped"] ^= is_reversed
    best["flipped"] |= is_reversed
    best["ambiguous"] = best["palindromic"] & (np.abs(log_odds) <= np.log(_DECISIVE_ODDS))
    best.loc[best["ambiguous"], "row_here"] = -1

    at = np.searchsorted(rows, wanted)
    flags = best[["swapped", "by_position", "flipped", "ambiguous"]].reindex(at, fill_value=False)
    columns = best["row_here"].reindex(at, fill_value=-1).to_numpy(dtype=np.intp)
    return Matching(columns, *flags.to_numpy(dtype=bool).T)


def _best_pairs(sought: pd.DataFrame, present: pd.DataFrame) -> pd.DataFrame:
    """Indexed by the row of `sought`."""
    ours, theirs = (
        describe(table["id"], table["counted_allele"], table["other_allele"]).assign(
            chromosome=chromosome_keys(table["chromosome"].to_numpy()),
            position=table["position"].to_numpy(),
        )
        for table in (sought, present)
    )
    named = _oriented(pairs_by_id(ours, theirs)).assign(by_position=False)
    is_placed = (named["position"] > 0) & (named["position_here"] > 0)
    is_in_place = (named["position"] == named["position_here"]) & (
        named["chromosome"] == named["chromosome_here"]
    )
    # An id that recurs must be at the right place.
    is_lone = (named["locus"] == "") & (named["locus_here"] == "")
    pairs = [named[is_lone | is_in_place]]
    # In another build of the genome, a variant at the same position is another variant.
    if 2 * (is_lone & is_placed & ~is_in_place).sum() <= (is_lone & is_placed).sum():
        located = ours[(ours["position"] > 0) & (ours["chromosome"] != "0")].merge(
            theirs.add_suffix("_here"),
            left_on=["chromosome", "position"],
            right_on=["chromosome_here", "position_here"],
        )
        pairs.append(_oriented(located).assign(by_position=True))
    candidates = pd.concat(pairs, ignore_index=True)
    # The same orientation wins, as A/AT and AT/A may be an insertion and a deletion at one place.
    order = ["conjectured", "flipped", "by_position", "swapped", "renamed"]
    best = candidates.sort_values(order, kind="stable").drop_duplicates("row")
    return best.set_index("row").sort_index()


def _oriented(pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs whose alleles agree, as they stand or else on the other strand."""
    counted, other = (pairs[name].str.upper() for name in ("counted", "other"))
    opposite = pairs.assign(
        counted=counted.map(_COMPLEMENTS).fillna("0").astype(object),
        other=other.map(_COMPLEMENTS).fillna("0").astype(object),
    )
    direct, crossed, opposite_direct, opposite_crossed = (
        agreement(table, *sides)
        for table in (pairs, opposite)
        for sides in (("counted_here", "other_here"), ("other_here", "counted_here"))
    )
    agreeing = np.maximum(direct, crossed)
    flipped = (agreeing == 0) & (np.maximum(opposite_direct, opposite_crossed) == 2)
    return pairs.assign(
        swapped=np.where(flipped, opposite_crossed == 2, crossed > direct),
        flipped=flipped,
        conjectured=agreeing == 1,  # one side has seen a single allele
        palindromic=(opposite["counted"] == other) & (other != "0"),
        renamed=pairs["label"] != pairs["label_here"],
    )[flipped | (agreeing > 0)]


def _log_odds_of_other_strand(
    pairs: pd.DataFrame, frequencies: np.ndarray, genotypes: Genotypes
) -> np.ndarray:
    """For A/T and C/G variants, and 0 for the rest.

    The prior is the share of the other variants that changed strand. The likelihood takes the
    difference in arcsin √f between the cohorts as normal, with variance from drift and sampling.
    """
    is_palindromic = pairs["palindromic"].to_numpy(dtype=bool)
    if not is_palindromic.any():
        return np.zeros(len(pairs))
    is_witness = ~is_palindromic & ~pairs["conjectured"].to_numpy(dtype=bool)
    n_flipped = pairs["flipped"][is_witness].sum()
    log_odds = np.full(len(pairs), np.log((n_flipped + 0.5) / (is_witness.sum() - n_flipped + 0.5)))

    known = np.flatnonzero(~np.isnan(frequencies))
    sums, counts = genotypes.take_variants(pairs["row_here"].to_numpy()[known]).dosage_sums()
    here = (sums + 0.5) / (2 * counts + 1)
    here = np.where(pairs["swapped"].to_numpy()[known], 1 - here, here)
    there, same, reverse = np.arcsin(np.sqrt([frequencies[known].clip(0, 1), here, 1 - here]))
    sampling = 1 / (8 * counts + 1e-9)
    excess = ((same - there) ** 2 - sampling)[is_witness[known] & (counts > 0)]
    variance = sampling + max(_LEAST_DRIFT, excess.mean() if len(excess) else 0)
    log_odds[known] += ((same - there) ** 2 - (reverse - there) ** 2) / (2 * variance)
    return np.where(is_palindromic, log_odds, 0)
