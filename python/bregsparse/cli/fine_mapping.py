"""`bregsparse finemap`"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from .._fit.summary_statistics.locus import fit_locus
from .._input.parameters import RegressorParameters
from .._input.settings import thread_count
from .._model.schema import Schema, Variants
from ..report.loci import SET_COLUMNS, LocusReport, render_loci
from ..report.page import Run
from ..report.sets import sets_frame
from .console import say, status
from .inputs import input_paths
from .loci import Loci, read_loci
from .options import FINEMAP, Request
from .outputs import (
    FEATURES,
    REPORT,
    SETS,
    create_text,
    earlier_files,
    locked,
    new_run,
    require_free,
)
from .prior_weights import read_prior_weights
from .record import RECORD, new_record, write_record
from .reporting import recording
from .tsv import write_tsv
from .watch import Watch, watching

LOCI = "loci.tsv"
_FILES = [LOCI, SETS, FEATURES, REPORT]


def run(request: Request) -> None:
    inputs = [request.sumstats, *filter(None, [request.ld]), *input_paths(request)]
    with locked(request.out), watching(inputs) as watch, recording() as warned:
        targets = [request.out / name for name in (RECORD, *_FILES)]
        require_free([*targets, *earlier_files(request.out)], request.overwrite, inputs)
        _run(request, inputs, watch, warned)


def _run(request: Request, inputs: list[Path], watch: Watch, warned: list[str]) -> None:
    with status(request, "Reading"):
        loci = read_loci(request)
        record = new_record(request, inputs, "finemap", FINEMAP) | {"tables": _FILES}
        loci.variants["weight"] = 1.0
        if request.prior_weights:
            ids = loci.variants["id"].to_numpy()
            loci.variants["weight"] = read_prior_weights(request.prior_weights, ids)
    say(request, *loci.lines)

    # One thread for each locus, so that no result depends on how many there are.
    pool = ThreadPoolExecutor(thread_count(request.threads))
    try:
        with status(request, "Fitting"), threadpool_limits(1):
            reports = list(pool.map(partial(_mapped, loci, request), loci.rows))
    finally:
        pool.shutdown(cancel_futures=True)
    if all(report.failure for report in reports):
        raise ValueError(f"locus {reports[0].name}: {reports[0].failure}")

    summary = pd.DataFrame([report.summary() for report in reports])
    with status(request, "Writing"), new_run(request.out, request.overwrite) as folder:
        tables = {
            LOCI: summary,
            SETS: sets_frame([row for report in reports for row in report.sets], SET_COLUMNS),
            FEATURES: pd.concat([report.variants for report in reports]),
        }
        for name, table in tables.items():
            with create_text(folder / name) as handle:
                write_tsv(table, handle)
        about = Run(request.sumstats.name, loci.lines, warned, record)
        (folder / REPORT).write_bytes(render_loci(reports, about, request.level).encode())
        write_record(record, folder / RECORD)
        watch.require_unchanged()
    shown = summary.drop(columns=["panel_size", "notes"]).to_string(index=False, max_rows=60)
    notes = [f"{report.name}: {text}" for report in reports for text in report.notes]
    say(request, "", shown, "", *notes[:20], *[f"... and more in {LOCI}"] * (len(notes) > 20))
    say(request, f"Wrote {request.out / REPORT}, {LOCI}, {SETS} and {FEATURES}")


def _mapped(loci: Loci, request: Request, name: str) -> LocusReport:
    """A locus that cannot be fitted gives the cause, and stops no other."""
    variants = loci.variants.iloc[loci.rows[name]]
    found = variants[variants["column"] >= 0].sort_values("column")
    report = partial(LocusReport.of, name, variants, found.index, request.level)
    if found.empty:
        return report("none of its variants is in the LD")
    parameters = RegressorParameters(
        background={"yes": True, "no": False}.get(request.background, "auto"),
        prior_weights=found["weight"].to_numpy() if request.prior_weights else None,
        effort=request.effort or 1.0,
        random_state=request.seed,
        n_jobs=1,
    )
    z = np.where(found["swapped"], -found["z"], found["z"])
    ld = loci.linkage(found["column"].to_numpy())
    try:
        locus = fit_locus(z, ld, found["n"].to_numpy(), request.panel_size, parameters)
    except ValueError as error:
        return report(str(error))
    return report(
        replace(locus, model=replace(locus.model, schema=_schema(found, locus.model.schema)))
    )


def _schema(found: pd.DataFrame, of_ld: Schema) -> Schema:
    """The results speak of the table's variants: its ids, if it has any, and its positions."""
    ids = found["id"].to_numpy(dtype=object)
    sites = found["chromosome"].astype(str) + ":" + found["position"].astype(str)
    labels = np.where(ids == ".", sites if of_ld.labels is None else of_ld.labels, ids)
    alleles = found[["effect_allele", "other_allele"]].to_numpy(dtype=object)
    counted, other = np.where(found[["swapped"]], alleles[:, ::-1], alleles).T
    chromosomes, none = found["chromosome"].to_numpy(dtype=object), np.arange(0)
    variants = Variants(chromosomes, found["position"].to_numpy(), counted, other, none, none)
    return Schema(len(found), labels, variants)
