"""`bregsparse screen`"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from .._association.associations import SeveralEffectsError, associations, variant_table
from .._fit.screening import sis, usual_size
from ..io import Genotypes, Matrix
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
    top, lines = request.top or usual_size(len(study.X)), [*study.counts, response.description]
    settings = {
        "family": family_of(response, request),
        "sample_weight": study.samples.weights,
        "n_jobs": request.threads,
        **study.samples.adjustments,
    }
    with placed(study.X, request) as X, naming_samples(study.X), status(request, "Screening"):
        if request.background == "no":
            best = sis(X, response.y, top, iterate=request.iterate, **settings)
            table = _described(study.X, best, response.y, settings)
        else:
            background: Any = True if request.background == "yes" else "auto"
            table = associations(X, response.y, background=background, **settings)
            share = table.attrs["background_share"]
            lines.append(
                f"A background has {share:.0%} of the variance" if share else "No background"
            )
            table = table.dropna(subset="p").sort_values("p", kind="stable").head(top)
    table.insert(1, "rank", np.arange(len(table)) + 1)
    return table, lines


def _described(
    X: Matrix | Genotypes, best: np.ndarray, y: Any, settings: dict[str, Any]
) -> pd.DataFrame:
    """The best features, with their effects if each has just one."""
    chosen = X[:, best]
    if isinstance(chosen, Matrix) and chosen.feature_names is None:
        chosen = Matrix(chosen.values, chosen.sample_names, [f"x{j}" for j in best])
    if len(best):
        with suppress(SeveralEffectsError):
            return associations(chosen, y, background=False, **settings)
    if isinstance(chosen, Genotypes):
        return variant_table(chosen)
    return pd.DataFrame({"feature": chosen.feature_names})
