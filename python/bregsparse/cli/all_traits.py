"""`bregsparse fit --all-traits`: a model for each trait, resumable after a kill."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from .._fit.batches import MAX_BATCH, fit_each
from .._model.model import Model
from .._store.model_file import save
from ..report.notes import notes_on
from ..report.page import Run
from ..report.sets import sets_table
from ..report.table import feature_table
from .console import one_line, say, shows_progress, status
from .inputs import input_paths, with_names
from .options import Request
from .outputs import (
    FEATURES,
    MODELS,
    REPORT,
    SETS,
    TRAITS,
    create_text,
    locked,
    publish,
    remove_unfinished,
    require_free,
    unfinished,
)
from .record import new_record
from .reporting import recording, trait_findings, traits_report, transform_lines
from .resources import placed
from .response import Response, as_response, new_parameters
from .resumable import begin, is_resumed, lines_of, read_outcomes, require_none_failed
from .study import Study, read_study
from .tsv import write_tsv
from .watch import Watch, watching

_OUTPUTS = (FEATURES, SETS, TRAITS, REPORT)
_TRAIT_COLUMNS = ["trait", "status", "family", "samples", "selected", "model", "message"]


def run(request: Request) -> None:
    inputs = input_paths(request)
    with locked(request.out), watching(inputs) as watch, recording() as warned:
        _run(request, inputs, watch, warned)


def _run(request: Request, inputs: list[Path], watch: Watch, warned: list[str]) -> None:
    folder, record = request.out, new_record(request, inputs)
    record["tables"] = [SETS]
    resumed = is_resumed(request, record, _OUTPUTS, inputs)
    if not resumed or not (folder / TRAITS).exists():
        with status(request, "Reading"):
            study = read_study(request, separately=True)
        say(request, *study.counts)
        models = _model_paths(list(study.traits.columns))
        with placed(study.X, request) as X:
            watch.require_unchanged()
            if not resumed:
                require_free([folder / path for path in models.values()], request.overwrite, inputs)
                begin(folder, record | {"models": models}, _OUTPUTS)
            failures = _fit_remaining(X, study, request, models, watch, warned)
        watch.require_unchanged()
        lines = study.counts + transform_lines(request)
        _write_report(request, Run("each trait", lines, warned, record), models, failures)
        _assemble(folder, models, failures)
    else:
        say(request, "This run was already complete")
    remove_unfinished(folder)
    _conclude(request)


def _model_paths(traits: list[str]) -> dict[str, str]:
    # The number keeps apart names that differ only in case or in characters unfit for a file.
    width = len(str(len(traits)))
    return {
        trait: f"{MODELS}/{number:0{width}}-{re.sub('[^A-Za-z0-9.-]+', '_', trait)[:80]}.npz"
        for number, trait in enumerate(traits, start=1)
    }


def _rows_path(folder: Path, model: str) -> Path:
    return unfinished(folder) / f"{Path(model).stem}.json"


def _fit_remaining(
    X: Any, study: Study, request: Request, models: dict[str, str], watch: Watch, warned: list[str]
) -> dict[str, str]:
    """Returns the cause for each trait that failed. A resumed run tries those again."""
    folder = request.out
    unfinished(folder).mkdir(exist_ok=True)
    remaining = [
        trait
        for trait, model in models.items()
        if not (_rows_path(folder, model).exists() and (folder / model).exists())
    ]
    n_done = len(models) - len(remaining)
    if n_done:
        say(request, f"Resuming: {n_done} of {len(models)} traits were already fitted")
    failures = {}
    for trait, outcome in tqdm(
        _outcomes(X, study, request, remaining),
        total=len(models),
        initial=n_done,
        unit="trait",
        disable=not shows_progress(request),
    ):
        watch.require_unchanged()
        if isinstance(outcome, Exception):
            failures[trait] = one_line(with_names(outcome, study.X))
        else:
            response, fitted = outcome
            _keep(trait, response, response.labelled(fitted), request, models[trait], warned)
    return failures


def _outcomes(
    X: Any, study: Study, request: Request, traits: list[str]
) -> Iterator[tuple[str, tuple[Response, Model] | Exception]]:
    samples = study.samples
    for first in range(0, len(traits), MAX_BATCH):
        responses, parameters = {}, []
        for trait in traits[first : first + MAX_BATCH]:
            try:
                if trait in samples.joined.faults:
                    raise ValueError(samples.joined.faults[trait])
                response = as_response(study.traits[[trait]], request)
                parameters.append(new_parameters(response, request, study))
            except ValueError as error:
                yield trait, error
            else:
                parameters[-1].n_jobs = request.threads
                responses[trait] = response
        ys = [response.y for response in responses.values()]
        fitted = fit_each(parameters, X, ys, samples.weights, **study.data)
        for (trait, response), outcome in zip(responses.items(), fitted, strict=True):
            yield trait, outcome if isinstance(outcome, Exception) else (response, outcome)


def _trait_line(**cells: Any) -> str:
    return lines_of(pd.DataFrame([cells]).reindex(columns=_TRAIT_COLUMNS))


def _keep(
    trait: str, response: Response, fitted: Model, request: Request, model: str, warned: list[str]
) -> None:
    table = feature_table(fitted, request.level, only_notable=True)
    table.insert(0, "trait", trait)
    if "response" not in table:
        table.insert(2, "response", None)  # only a trait of classes fills it
    line = _trait_line(
        trait=trait,
        status="fitted",
        family=response.family,
        samples=response.y.notna().sum(),
        selected=len(fitted.selected),
        model=model,
        message=" ".join([f"{response.description}.", *notes_on(fitted)]),
    )
    draft = unfinished(request.out) / "draft"
    fitted.parameters.n_jobs = None  # it is no part of the result
    save(fitted, draft)
    publish(draft, request.out / model)
    rows: dict[str, Any] = {"header": list(table), "features": lines_of(table), "trait": line}
    sets = sets_table(fitted, request.level)
    sets.insert(0, "trait", trait)
    rows |= {"sets_header": list(sets), "sets": lines_of(sets)}
    rows["report"] = trait_findings(response, fitted, request.level)
    # Those since the last trait, so that a resumed run reports them too.
    rows["warned"], warned[:] = list(warned), []
    draft.write_text(json.dumps(rows))
    publish(draft, _rows_path(request.out, model))


def _write_report(
    request: Request,
    run: Run,
    models: dict[str, str],
    failures: dict[str, str],
) -> None:
    folder = request.out
    found, warned = dict[str, Any](), set(run.warnings)
    for trait, model in models.items():
        if trait in failures:
            found[trait] = failures[trait]
            continue
        rows = json.loads(_rows_path(folder, model).read_text())
        found[trait] = rows["report"]
        warned.update(rows["warned"])
    page = traits_report(found, replace(run, warnings=sorted(warned)), request.level)
    (unfinished(folder) / REPORT).write_bytes(page.encode())
    publish(unfinished(folder) / REPORT, folder / REPORT)


def _assemble(folder: Path, models: dict[str, str], failures: dict[str, str]) -> None:
    drafts = unfinished(folder)
    with (
        create_text(drafts / FEATURES) as features,
        create_text(drafts / SETS) as sets,
        create_text(drafts / TRAITS) as traits,
    ):
        write_tsv(pd.DataFrame(columns=_TRAIT_COLUMNS), traits)
        for trait, model in models.items():
            if trait in failures:
                traits.write(_trait_line(trait=trait, status="failed", message=failures[trait]))
                continue
            rows = json.loads(_rows_path(folder, model).read_text())
            if not features.tell():
                write_tsv(pd.DataFrame(columns=rows["header"]), features)
                write_tsv(pd.DataFrame(columns=rows["sets_header"]), sets)
            features.write(rows["features"])
            sets.write(rows["sets"])
            traits.write(rows["trait"])
    for name in FEATURES, SETS, TRAITS:
        publish(drafts / name, folder / name)


def _conclude(request: Request) -> None:
    path = request.out / TRAITS
    traits = read_outcomes(path)
    fitted = traits[traits["status"] == "fitted"]
    if len(fitted):
        families = ", ".join(f"{n} {name}" for name, n in fitted["family"].value_counts().items())
        say(
            request,
            f"{len(fitted)} traits fitted ({families}); "
            f"{(fitted['selected'] != '0').sum()} have a selected feature",
            f"Wrote {path}, {REPORT}, {FEATURES}, {SETS} and {MODELS}/",
        )
    require_none_failed(traits, path)
