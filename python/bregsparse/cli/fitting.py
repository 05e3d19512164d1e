"""`bregsparse fit` for one model."""

from pathlib import Path

from .._fit.fitting import fit
from .._store.model_file import save
from ..report.page import Run, render_report
from ..report.sets import sets_table
from ..report.summary import summarize
from ..report.table import feature_table
from .console import say, shows_progress, status
from .inputs import input_paths, naming_samples
from .manhattan import own_tests
from .options import Request
from .outputs import (
    FEATURES,
    HELD_OUT,
    MODEL,
    REPORT,
    SCORE,
    SETS,
    create_text,
    earlier_files,
    locked,
    new_run,
    require_free,
)
from .record import RECORD, new_record, write_record
from .reporting import class_counts, recording, transform_lines
from .resources import placed
from .response import as_response, new_parameters
from .score_file import score_table
from .study import read_study
from .tsv import write_tsv
from .validation import held_out_table, validated
from .watch import Watch, watching


def run(request: Request) -> None:
    inputs = input_paths(request)
    with locked(request.out), watching(inputs) as watch, recording() as warned:
        _run(request, inputs, watch, warned)


def _run(request: Request, inputs: list[Path], watch: Watch, warned: list[str]) -> None:
    tables = [SETS] if request.x else [SETS, SCORE]
    names = [*[REPORT] * (not request.no_report), FEATURES, *tables]
    names += [HELD_OUT, MODEL] if request.cv else [MODEL]
    targets = [request.out / name for name in (RECORD, *names)]
    require_free([*targets, *earlier_files(request.out)], request.overwrite, inputs)

    with status(request, "Reading"):
        study = read_study(request)
        record = new_record(request, inputs) | {"tables": tables}
    response = as_response(study.traits, request)
    parameters = new_parameters(response, request, study)
    lines = [*study.counts, response.description, *class_counts(response)]
    lines += transform_lines(request)
    say(request, *lines)

    parameters.n_jobs, parameters.verbose = request.threads, shows_progress(request)
    with placed(study.X, request) as X, naming_samples(study.X):
        model = fit(parameters, X, response.y, study.samples.weights, **study.data)
        validation = request.cv and validated(parameters, X, response, study, request.cv)
        tests = own_tests(request, study, response, model)
    parameters.n_jobs, parameters.verbose = None, False  # they are no part of the result
    model = response.labelled(model)

    n_searched = model.solution.n_candidates + len(model.fixed.unpenalized)
    if n_constant := model.schema.n_features - n_searched:
        cause = "constant" if study.prior_weights is None else "constant or have weight 0"
        lines.append(f"{n_constant} of the features are {cause}, and cannot be selected")
        say(request, lines[-1])

    with status(request, "Writing"), new_run(request.out, request.overwrite) as folder:
        summary = summarize(model, request.level)
        table = feature_table(model, request.level)
        save(model, folder / MODEL)
        with create_text(folder / FEATURES) as handle:
            write_tsv(table, handle)
        with create_text(folder / SETS) as handle:
            write_tsv(sets_table(model, request.level), handle)
        if SCORE in tables:
            with create_text(folder / SCORE) as handle:
                write_tsv(score_table(model), handle)
        if validation:
            with create_text(folder / HELD_OUT) as handle:
                write_tsv(held_out_table(validation, model, study.X.sample_names), handle)
        if not request.no_report:
            title = (
                f"survival ({request.time})" if request.time else ", ".join(study.traits.columns)
            )
            page = render_report(
                model, summary, Run(title, lines, warned, record), validation, tests
            )
            (folder / REPORT).write_bytes(page.encode())
        write_record(record, folder / RECORD)
        watch.require_unchanged()
    say(request, "", summary, *(["", validation] if validation else []))
    first, *others, last = names
    say(request, "", f"Wrote {request.out / first}, {', '.join(others)} and {last}")
