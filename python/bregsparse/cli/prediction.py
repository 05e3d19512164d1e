"""`bregsparse predict`"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._model.model import Model
from .._model.prediction import predict, predict_interval, predict_survival
from .._store.model_file import FILE_NAME, load
from ..io import Genotypes, Joined, Matrix, ReadingNote, join_samples
from ..io.names import preview
from ..report.table import output_names
from .console import collecting, say, status
from .inputs import input_paths, naming_samples, read_features, read_sample_table, with_columns
from .options import Request
from .outputs import MODELS, require_free, write_table
from .record import read_record
from .sex import SEX, with_sex
from .watch import watching


def run(request: Request) -> None:
    path = _model_path(request)
    inputs = [path, *input_paths(request)]
    if request.out:
        require_free([request.out], request.overwrite, inputs)
    with watching(inputs) as watch, collecting(ReadingNote) as notes:
        table, counts = _predict(request, path)
        watch.require_unchanged()
    write_table(table, request.out, request.overwrite)
    say(request, *notes, counts)


def _predict(request: Request, path: Path) -> tuple[pd.DataFrame, str]:
    model = load(path)
    _take_settings_of_fit(request, model, path)
    _require_same_kind(request, model)

    with status(request, "Reading"):
        labels = model.schema.labels
        X = read_features(request, feature_names=None if labels is None else labels.tolist())
        if X.feature_names is None and labels is not None and labels.dtype == object:
            raise ValueError(
                f"the model finds its features by name, but {request.x} has no names; "
                "list them in a file given to --feature-names"
            )
        joined, tables = _joined(X, request, model)
        if model.fixed.coding is not None and SEX in model.fixed.coding.given_names:
            joined = with_sex(joined)
        samples = with_columns(joined, request, tables)
    X = samples.joined.X
    with naming_samples(X):
        columns = _predictions(model, X, request, samples.adjustments)
    return pd.DataFrame({"sample": X.sample_names} | columns), samples.joined.describe()


def _model_path(request: Request) -> Path:
    models = (read_record(request.model) or {}).get("models")
    if models is None:
        if request.trait is not None:
            raise ValueError("--trait picks a model in the folder of an --all-traits run")
        return request.model / FILE_NAME if request.model.is_dir() else request.model
    if request.trait not in models:
        raise ValueError(f"choose a model with --trait: {preview(models, limit=30)}")
    path = request.model / models[request.trait]
    if not path.exists():
        raise ValueError(f"{request.model} has no model of {request.trait!r}: it was not fitted")
    return path


def _take_settings_of_fit(request: Request, model: Model, path: Path) -> None:
    """By default the missing marks and the columns of offset and strata are those of the fit."""
    record = None
    if path.name == FILE_NAME or path.parent.name == MODELS:
        record = read_record(path.parent if path.name == FILE_NAME else path.parent.parent)
    settings = record["settings"] if record else {}
    if not request.na and not request.not_na:
        request.na, request.not_na = settings.get("na", ()), settings.get("not_na", ())
    is_covariate = model.fixed.coding is not None and model.fixed.coding.has_strata
    if is_covariate or (model.is_stratified and request.survival_at):
        request.strata = request.strata or settings.get("strata")
        if not request.strata:
            raise ValueError("the model has strata; name their column with --strata")
    if not model.has_offset or request.offset or request.exposure:
        return
    request.offset, request.exposure = settings.get("offset"), settings.get("exposure")
    if not request.offset and not request.exposure:
        raise ValueError("the model has an offset; name its column with --offset or --exposure")


def _require_same_kind(request: Request, model: Model) -> None:
    # A plain matrix names no alleles, so a swap between it and PLINK's files would pass unseen.
    if model.schema.variants is not None and request.x:
        raise ValueError(
            "the model was fitted to genotypes, so it needs --bfile, --pfile, --bgen or --vcf"
        )
    if model.schema.variants is None and not request.x:
        raise ValueError("the model was fitted to a matrix that names no alleles, so it needs --x")


def _joined(
    X: Matrix | Genotypes, request: Request, model: Model
) -> tuple[Joined, list[pd.DataFrame]]:
    names = [] if model.fixed.coding is None else model.fixed.coding.given_names
    names = [name for name in names if name != SEX]
    needed = [name for name in (*names, request.offset, request.exposure, request.strata) if name]
    if not needed:
        if request.covariates and not model.is_stratified:
            raise ValueError("the model has no covariates and no offset; leave out --covariates")
        if isinstance(X, Matrix) and X.sample_names is None:
            X = Matrix(X.values, [str(row + 1) for row in range(len(X))], X.feature_names)
        return join_samples(X), []
    if not request.covariates:
        raise ValueError(f"the model needs {preview(needed, limit=12)}; give them in --covariates")
    table = read_sample_table(request, request.covariates, X)
    return join_samples(X, covariates=table if names else None, covariate_names=names), [table]


def _suffixes(model: Model) -> list[str]:
    outputs = output_names(model)
    return [f"_{name}" for name in outputs] if len(outputs) > 1 else [""]


def prediction_columns(model: Model, means: np.ndarray) -> dict[str, np.ndarray]:
    by_output = list(zip(_suffixes(model), means.T, strict=True))
    if model.classes is None:
        return {f"prediction{suffix}": values for suffix, values in by_output}
    columns = {"prediction": model.classes[means.argmax(axis=1)]}
    return columns | {f"probability{suffix}": values for suffix, values in by_output}


def _predictions(
    model: Model, X: Matrix | Genotypes, request: Request, adjustments: dict[str, Any]
) -> dict[str, np.ndarray]:
    means = predict(model, X, average=not request.selected_only, **adjustments)
    columns = prediction_columns(model, means)
    if request.interval:
        ends = predict_interval(model, X, request.level, request.interval, **adjustments)
        # Of two classes, the interval is the second one's.
        for k, suffix in enumerate(_suffixes(model)[-ends.shape[1] :]):
            columns |= {f"lower{suffix}": ends[:, k, 0], f"upper{suffix}": ends[:, k, 1]}
    if times := request.survival_at:
        if model.baseline is None:
            raise ValueError("--survival-at needs a survival model")
        curves = predict_survival(model, X, times, **adjustments)
        columns |= {f"survival_{time:.15g}": curves[:, k] for k, time in enumerate(times)}
    return columns
