"""`bregsparse cis`: every gene against the variants near it, resumable after a kill."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from .._input.parameters import RegressorParameters
from ..io import Genotypes, ReadingNote, data_columns, join_samples
from ..io.chromosomes import chromosome_keys
from ..io.names import preview
from ..io.phenotype_bed import read_phenotype_bed
from ..report.cis import render_cis
from ..report.page import Run
from .cis_discoveries import gene_probabilities, q_values
from .cis_genes import FEATURE_COLUMNS, SET_COLUMNS, Batch, fit_batch
from .console import collecting, say, shows_progress, status
from .inputs import Samples, input_paths, open_genotypes, read_sample_table, split_names
from .options import CIS, Request
from .outputs import (
    FEATURES,
    REPORT,
    SETS,
    create_text,
    locked,
    publish,
    remove_unfinished,
    unfinished,
)
from .record import new_record
from .reporting import recording
from .resources import in_parallel
from .resumable import begin, is_resumed, read_outcomes, require_none_failed
from .sex import adjusted_for_sex
from .study import filtered, with_categories
from .tsv import as_text, write_tsv
from .watch import Watch, watching

GENES = "genes.tsv"
_TABLES = [SETS, FEATURES, REPORT, GENES]
_GENE_COLUMNS = [
    *("gene", "probability", "q_value", "discovered", "lead", "lead_pip"),
    *("chromosome", "start", "end", "variants", "samples", "status", "message"),
]
# A batch ends at so many genes, or once its windows reach over so many calls.
_GENES_PER_BATCH = 64
_CALLS_PER_BATCH = 1 << 27


@dataclass(frozen=True)
class CisStudy:
    # Both in the order of the genome. A gene's window is the columns from `first` to `stop`, and
    # `row` is its place in the file and in `values`.
    X: Genotypes
    genes: pd.DataFrame
    values: np.ndarray
    covariates: Any
    counts: list[str]


def run(request: Request) -> None:
    inputs = input_paths(request)
    with locked(request.out), watching(inputs) as watch, recording() as warned:
        folder = request.out
        record = new_record(request, inputs, "cis", CIS) | {"tables": _TABLES}
        resumed = is_resumed(request, record, _TABLES, inputs)
        if resumed and (folder / GENES).exists():
            say(request, "This run was already complete")
        else:
            with status(request, "Reading"), collecting(ReadingNote) as notes:
                study = _read_study(request)
            say(request, *notes, *study.counts)
            watch.require_unchanged()
            if not resumed:
                begin(folder, record, _TABLES)
            paths = _fit_remaining(study, request, watch)
            _assemble(
                study, request, paths, Run("gene expression", notes + study.counts, warned, record)
            )
        remove_unfinished(folder)
        _conclude(request)


def _read_study(request: Request) -> CisStudy:
    X = open_genotypes(request)
    bed = read_phenotype_bed(request.phenotypes, X.sample_names.tolist())
    columns = pd.DataFrame({"column": range(len(bed.sample_ids))}, index=bed.sample_ids)
    table, names = None, []
    if request.covariates:
        table = read_sample_table(request, request.covariates, X)
        names = split_names(request.covariate_names, table.columns) or data_columns(table)
    joined = with_categories(join_samples(X, columns, None, table, names), request)
    assert joined.traits is not None and isinstance(joined.X, Genotypes)
    X, variants_count = filtered(joined.X, request)
    samples, sex = adjusted_for_sex(Samples(joined, None, None, None), X)
    X, genes = _with_windows(X, bed.genes, request)
    counts = [joined.describe(), variants_count, f"{len(genes)} genes"]
    counts += [f"Adjusted for {preview(names, limit=12)}"] if names else []
    values = bed.values[:, joined.traits["column"].to_numpy(dtype=np.intp)]
    return CisStudy(X, genes, values, samples.joined.covariates, counts + sex)


def _with_windows(
    X: Genotypes, genes: pd.DataFrame, request: Request
) -> tuple[Genotypes, pd.DataFrame]:
    positions = X.variant_column("position")
    codes, names = pd.factorize(chromosome_keys(X.variant_column("chromosome")), sort=True)
    # Position 0 is unknown, and lies in no window.
    order = np.flatnonzero(positions > 0)
    order = order[np.lexsort((positions[order], codes[order]))]
    codes, positions = codes[order], positions[order]
    own = pd.Index(names).get_indexer(pd.Index(chromosome_keys(genes["chromosome"].to_numpy())))
    windows = np.zeros((2, len(genes)), dtype=np.intp)
    for code in np.unique(own[own >= 0]):
        first, stop = np.searchsorted(codes, [code, code + 1])
        here, places = genes[own == code], positions[first:stop]
        windows[0, own == code] = first + np.searchsorted(places, here["start"] - request.window)
        ends = here["end"] + request.window
        windows[1, own == code] = first + np.searchsorted(places, ends, side="right")
    genes = genes.assign(row=np.arange(len(genes)), first=windows[0], stop=windows[1])
    is_near = genes["stop"] > genes["first"]
    if not is_near.any():
        raise ValueError(
            f"no variant lies within {request.window} bases of a gene; the genes are on "
            f"{preview(genes['chromosome'].unique())} and the variants on {preview(names)}"
        )
    if request.chr or request.region:
        genes = genes[is_near]
    return X.take_variants(order), genes.sort_values(["first", "stop", "row"])


def _batch_edges(study: CisStudy) -> list[int]:
    edges, firsts = [0], study.genes["first"].to_numpy()
    for at, stop in enumerate(study.genes["stop"]):
        is_wide = (stop - firsts[edges[-1]]) * len(study.X) > _CALLS_PER_BATCH
        if at > edges[-1] and (is_wide or at - edges[-1] == _GENES_PER_BATCH):
            edges.append(at)
    return [*edges, len(firsts)]


def _batches(study: CisStudy, request: Request, spans: list[slice]) -> Iterator[Batch]:
    parameters = RegressorParameters(
        background=False, effort=request.effort, n_jobs=1, random_state=request.seed
    )
    for genes in (study.genes.iloc[span] for span in spans):
        first = genes["first"].min()
        yield Batch(
            genes=genes["gene"].tolist(),
            values=study.values[genes["row"].to_numpy()],
            windows=list(map(slice, genes["first"] - first, genes["stop"] - first)),
            genotypes=study.X[:, first : genes["stop"].max()].in_memory(),
            covariates=study.covariates,
            parameters=parameters,
            level=request.level,
        )


def _fit_remaining(study: CisStudy, request: Request, watch: Watch) -> list[Path]:
    """Returns the file of each batch's results."""
    drafts = unfinished(request.out)
    drafts.mkdir(exist_ok=True)
    spans = {drafts / f"{a}-{b}.json": slice(a, b) for a, b in pairwise(_batch_edges(study))}
    remaining = {path: span for path, span in spans.items() if not path.exists()}
    total = len(study.genes)
    n_done = total - sum(span.stop - span.start for span in remaining.values())
    if n_done:
        say(request, f"Resuming: {n_done} of {total} genes were already fitted")
    batches = _batches(study, request, list(remaining.values()))
    with (
        in_parallel(fit_batch, batches, len(remaining), request) as results,
        tqdm(total=total, initial=n_done, unit="gene", disable=not shows_progress(request)) as bar,
    ):
        for path, result in zip(remaining, results, strict=True):
            watch.require_unchanged()
            (drafts / "draft").write_text(json.dumps(result))
            publish(drafts / "draft", path)
            bar.update(len(result["genes"]))
    return list(spans)


def _assemble(study: CisStudy, request: Request, paths: list[Path], run: Run) -> None:
    drafts, rows = unfinished(request.out), []
    with create_text(drafts / SETS) as sets, create_text(drafts / FEATURES) as features:
        write_tsv(pd.DataFrame(columns=SET_COLUMNS), sets)
        write_tsv(pd.DataFrame(columns=FEATURE_COLUMNS), features)
        for path in paths:
            result = json.loads(path.read_text())
            rows += result["genes"]
            sets.write(result["sets"])
            features.write(result["features"])
    genes = study.genes.merge(pd.DataFrame(rows), on="gene").sort_values("row")
    if (is_fitted := genes["status"] == "fitted").any():
        probabilities = gene_probabilities(np.array(genes["log_factors"][is_fitted].tolist()))
        genes.loc[is_fitted, "probability"] = probabilities
        genes.loc[is_fitted, "q_value"] = q_values(probabilities)
        say(request, f"About {probabilities.mean():.0%} of the genes have an eQTL")
    genes = genes.reindex(columns=_GENE_COLUMNS)
    genes["discovered"] = (genes["q_value"] <= request.fdr).astype(int)
    with create_text(drafts / GENES) as handle:
        write_tsv(genes, handle)
    found = pd.read_csv(drafts / SETS, sep="\t", dtype=str, keep_default_na=False)
    found["gene"] = found["gene"].map({as_text(gene): gene for gene in genes["gene"]})
    page = render_cis(run, genes, found, request.level, request.fdr)
    (drafts / REPORT).write_bytes(page.encode())
    for name in _TABLES:
        publish(drafts / name, request.out / name)


def _conclude(request: Request) -> None:
    path = request.out / GENES
    genes = read_outcomes(path)
    skipped = genes["message"][genes["status"] == "skipped"].value_counts()
    say(
        request,
        *(f"{count} of the genes skipped: {reason}" for reason, count in skipped.items()),
        f"{(genes['status'] == 'fitted').sum()} genes fitted; {(genes['discovered'] == '1').sum()} "
        f"have an eQTL at a false discovery rate of {request.fdr:g}",
        f"Wrote {path}, {REPORT}, {SETS} and {FEATURES}",
    )
    require_none_failed(genes, path)
