"""`bregsparse screen`"""

import numpy as np
import pandas as pd

from .._fit.screening import sis, usual_size
from ..io import Genotypes
from .console import say, status
from .inputs import input_paths, naming_samples
from .options import Request
from .outputs import require_free, write_table
from .resources import placed
from .response import as_response, family_of
from .study import read_study
from .watch import watching


def run(request: Request) -> None:
    inputs = input_paths(request)
    if request.out:
        require_free([request.out], request.overwrite, inputs)
    with watching(inputs) as watch:
        table, lines = _ranking(request)
        watch.require_unchanged()
    write_table(table, request.out, request.overwrite)
    say(request, *lines)


def _ranking(request: Request) -> tuple[pd.DataFrame, list[str]]:
    with status(request, "Reading"):
        study = read_study(request)
    response = as_response(study.traits, request)
    with placed(study.X, request) as X, naming_samples(study.X), status(request, "Screening"):
        best = sis(
            X,
            response.y,
            request.top or usual_size(len(study.X)),
            family=family_of(response, request),
            iterate=request.iterate,
            sample_weight=study.samples.weights,
            n_jobs=request.threads,
            **study.samples.adjustments,
        )
    if isinstance(study.X, Genotypes):
        variants = study.X.take_variants(best).variants.rename(columns={"id": "feature"})
        table = variants[["feature", *variants.columns.drop("feature")]]
    else:
        names = study.X.feature_names
        table = pd.DataFrame({"feature": [f"x{j}" for j in best] if names is None else names[best]})
    table.insert(1, "rank", np.arange(len(table)) + 1)
    return table, [*study.counts, response.description]
