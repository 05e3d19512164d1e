"""The p-values behind the Manhattan and QQ plots of a fit's report."""

import warnings

import pandas as pd

from .._association.associations import associations
from .._input.samples import frequency_weights
from .._model.model import Model
from .._warn import warn
from ..io import Genotypes
from .console import status
from .inputs import with_names
from .options import Request
from .response import Response, family_of
from .study import Study

# A mixed model's tests grow with the cube of the samples, and beyond this would dwarf the fit.
_MOST_RELATED_SAMPLES = 3000


def _has_background(model: Model) -> bool:
    return model.solution.share.probability > 0.5


def _is_wanted(request: Request, study: Study, response: Response, model: Model) -> bool:
    if request.manhattan or request.no_report:
        return request.manhattan == "yes"
    # Any other model takes a fit for each variant, and the tests ignore clusters and a given GRM.
    is_quick = (response.family, model.link) in [("gaussian", "identity"), ("binomial", "logit")]
    is_quick &= not _has_background(model) or len(study.X) <= _MOST_RELATED_SAMPLES
    is_alike = study.samples.clusters is None and study.kinship is None
    is_single = not (model.is_multioutput or model.is_stratified)
    return isinstance(study.X, Genotypes) and is_quick and is_alike and is_single


def own_tests(
    request: Request, study: Study, response: Response, model: Model
) -> pd.DataFrame | None:
    """They allow for a background only if the fit found one. A failure does not lose the fit."""
    if not _is_wanted(request, study, response, model):
        return None
    if request.manhattan and (request.clusters or request.grm or request.transform or request.link):
        warn("the Manhattan plot's tests ignore --clusters, --grm, --transform and --link")
    weights = study.samples.weights
    if len(model.outliers):
        weights = frequency_weights(weights, len(study.X)).copy()
        weights[model.outliers.indices] = 0
    try:
        # The fit has warned of the same data already.
        with status(request, "Testing each feature"), warnings.catch_warnings(action="ignore"):
            return associations(
                study.X,
                response.y,
                family=family_of(response, request),
                background="auto" if _has_background(model) else False,
                sample_weight=weights,
                n_jobs=request.threads,
                **study.samples.adjustments,
            )
    except ValueError as error:
        warn(f"the report has no Manhattan plot: {with_names(error, study.X)}")
        return None
