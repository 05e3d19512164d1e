"""The loci of a GWAS table, and where the LD has each of their variants."""

from dataclasses import dataclass
from threading import Lock
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from .._input.features import as_features
from ..io import Genotypes, read_summary_statistics
from ..io.chromosomes import Region, chromosome_keys, merged
from ..io.ld_matrix import read_ld_matrix
from ..io.matching import match_cohort
from ..io.names import preview
from ..io.notes import counted, note
from ..report.drawing import natural_order
from .inputs import open_genotypes
from .options import Request
from .selection import regions_of

# A panel may be far sparser than the table, or the reverse; but not by chance this far both ways.
_LEAST_MATCHED = 0.05


@dataclass(frozen=True)
class Loci:
    # The columns of `read_summary_statistics`, with each variant's `column` in the LD or -1,
    # whether the LD counts its other allele (`swapped`), and `absence`: why it has no column.
    variants: pd.DataFrame
    # Each locus's rows of `variants`, by the name of its region.
    rows: dict[str, np.ndarray]
    ld: Genotypes | np.ndarray
    lines: list[str]
    # Not every reader of genotypes can serve two threads.
    _reading: ClassVar[Lock] = Lock()

    def linkage(self, columns: np.ndarray) -> Any:
        if isinstance(self.ld, np.ndarray):
            return self.ld[np.ix_(columns, columns)]
        with self._reading:
            return as_features(self.ld.take_variants(columns))


def read_loci(request: Request) -> Loci:
    panel = None if request.ld else open_genotypes(request)
    table = read_summary_statistics(request.sumstats, columns=_headings(request.column))
    if panel is not None and not table["position"].any():
        table = _placed(table, panel, request)
    regions = _regions(table, request)
    rows = _rows_in(table, regions) if regions else {"all": np.arange(len(table))}
    wanted = np.unique(np.concatenate([np.arange(0), *rows.values()]))
    if not len(wanted):
        raise ValueError(f"{request.sumstats}: it has no variants in {preview(regions)}")

    variants = table.iloc[wanted].reset_index(drop=True)
    variants["n"] = _sample_sizes(variants["n"], request)
    ld: Any = panel
    if panel is None:
        ld, ids = read_ld_matrix(request.ld)
        columns = _matrix_columns(variants, ids, len(ld), request)
        variants = variants.assign(column=columns, swapped=False, absence="not in the LD")
        line = f"{np.sum(columns >= 0)} of {len(columns)} variants are in the matrix"
    else:
        table["counted_allele"] = table["effect_allele"]
        matching = match_cohort(table, panel, wanted)
        line = f"{matching.describe()}, in a panel of {len(panel):,} samples"
        offered = sum(map(len, _rows_in(panel.variants, regions).values()))
        if np.sum(matching.columns >= 0) <= _LEAST_MATCHED * min(len(wanted), offered):
            raise ValueError(
                f"almost no variant of {request.sumstats} is in the panel ({line}); they may be of "
                "different builds of the genome, or the panel of other chromosomes"
            )
        absence = np.where(matching.is_ambiguous, "strand unknown", "not in the panel")
        variants = variants.assign(
            column=matching.columns, swapped=matching.swapped, absence=absence
        )
    is_repeat = variants.sort_values("n", ascending=False, kind="stable")["column"].duplicated()
    if (is_repeat := is_repeat.sort_index() & (variants["column"] >= 0)).any():
        note(request.sumstats, f"left out {counted(is_repeat.sum(), 'repeat')} of a variant")
        variants.loc[is_repeat, "column"] = -1
        variants.loc[is_repeat, "absence"] = "repeated"
    lines = [f"{len(table):,} variants have results, and {len(wanted):,} lie in the loci", line]
    return Loci(variants, {k: np.searchsorted(wanted, at) for k, at in rows.items()}, ld, lines)


def _headings(pairs: list[str]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise ValueError(
            f"--column {malformed[0]} must be MEANING=HEADING, as in effect_allele=ALT"
        )
    return {pair.partition("=")[0]: pair.partition("=")[2] for pair in pairs}


def _placed(table: pd.DataFrame, panel: Genotypes, request: Request) -> pd.DataFrame:
    """A table without positions takes the panel's."""
    at = pd.Index(panel.feature_names).get_indexer(pd.Index(table["id"]))
    if (at < 0).all():
        raise ValueError(f"{request.sumstats}: it has no positions, and none of the panel's ids")
    is_lost = (at < 0) & (table["z"].abs() >= _least_z(request))
    if is_lost.any() and not regions_of(request):
        lost = f"{counted(is_lost.sum(), 'significant variant')}, {preview(table['id'][is_lost])}"
        note(request.sumstats, f"neither it nor the panel gives a position to {lost}")
    return table.assign(
        chromosome=np.where(at < 0, "0", panel.variant_column("chromosome")[at]),
        position=np.where(at < 0, 0, panel.variant_column("position")[at]),
    )


def _least_z(request: Request) -> float:
    return float(-special.ndtri(request.p_threshold / 2))


def _regions(table: pd.DataFrame, request: Request) -> list[Region]:
    """Those asked for; none for a matrix of the whole table; or else the significant ones."""
    if request.region or request.ld:
        return merged(map(Region.parse, request.region))
    hits = table[(table["z"].abs() >= _least_z(request)) & (table["position"] > 0)]
    keys = chromosome_keys(hits["chromosome"].to_numpy())
    chosen = {Region.parse(text).chromosome for text in regions_of(request) or keys}
    regions = merged(
        Region(key, max(position - request.window, 1), position + request.window)
        for key, position in zip(keys, hits["position"].tolist(), strict=True)
        if key in chosen
    )
    if not regions:
        raise ValueError(
            f"{request.sumstats}: no variant has p below {request.p_threshold:g}; "
            "give a --region, or a larger --p-threshold"
        )
    return sorted(regions, key=lambda region: (natural_order(region.chromosome), region.start))


def _rows_in(variants: pd.DataFrame, regions: list[Region]) -> dict[str, np.ndarray]:
    keys, positions = chromosome_keys(variants["chromosome"].to_numpy()), variants["position"]
    by_chromosome, rows = positions.groupby(keys).indices, {}
    for region in regions:
        on_it = np.asarray(by_chromosome.get(region.chromosome, []), dtype=np.intp)
        places = positions.to_numpy()[on_it]
        rows[str(region)] = on_it[(places >= region.start) & (places <= region.end)]
    return rows


def _sample_sizes(sizes: pd.Series, request: Request) -> Any:
    if request.n:
        return request.n
    if not (sizes > 0).any():
        raise ValueError(f"{request.sumstats}: it has no column of sample sizes; give --n")
    return sizes.where(sizes > 0, sizes[sizes > 0].median())


def _matrix_columns(
    variants: pd.DataFrame, ids: np.ndarray | None, size: int, request: Request
) -> np.ndarray:
    if ids is None:
        if size != len(variants):
            raise ValueError(
                f"{request.ld} has {size} variants and no ids, and {request.sumstats} has results "
                f"for {len(variants)}; list the same in both, or give the matrix a header of ids"
            )
        return np.arange(size)
    if (index := pd.Index(ids)).has_duplicates:
        raise ValueError(f"{request.ld}: its ids repeat, as {preview(index[index.duplicated()])}")
    columns = index.get_indexer(pd.Index(variants["id"]))
    if np.sum(columns >= 0) <= _LEAST_MATCHED * min(size, len(variants)):
        raise ValueError(
            f"almost no id of {request.ld}, such as {preview(ids)}, is in {request.sumstats}, "
            f"which has {preview(variants['id'])}"
        )
    return columns
