"""Continuous, positive and count responses, one or several."""

from typing import Any

import numpy as np

from ..._checks import as_floats, number, require_rows
from ...families import as_family
from ...families._links import null_intercept
from ..parameters import RegressorParameters
from ..samples import as_offset
from .base import Response

MAX_RESPONSES = 2000


def numeric_response(
    parameters: RegressorParameters, y: Any, weights: np.ndarray, offset: Any
) -> Response:
    names = [str(name) for name in y.columns] if hasattr(y, "columns") else None
    family, y = as_family(parameters.family), as_floats(y, "y")
    require_rows(y, len(weights), "y")
    if y.ndim > 2 or y.size == 0:
        raise ValueError(f"y must have shape (n,) or (n, responses), not {y.shape}")
    columns = y.reshape(len(y), -1)
    is_given = not (isinstance(parameters.dispersion, str) and parameters.dispersion == "auto")
    dispersion = family.usual_dispersion
    if is_given:
        dispersion = number(parameters.dispersion, 'dispersion, unless "auto",')
    loss = family.fitting_loss(parameters.link, is_given)
    n_responses = columns.shape[1]
    if n_responses > 1 and (is_given or not loss.is_least_squares):
        raise ValueError(
            "several responses need the Gaussian family, the identity link and "
            'dispersion="auto"; use fit_many to fit them one by one'
        )
    if n_responses > MAX_RESPONSES:
        raise ValueError(
            f"a joint fit takes at most {MAX_RESPONSES} responses, not {n_responses}; "
            "use fit_many to fit them one by one"
        )
    largest = np.abs(y).max()
    if largest > 1e100 or 0 < largest < 1e-100:
        raise ValueError(f"y's largest value, {largest:g}, is too extreme to square; rescale y")
    first = columns[:, 0]
    family.check_response(first)

    offset = as_offset(offset, len(y), n_responses)
    total = weights.sum()
    shares, seen = weights / total, columns[weights > 0]
    is_constant = bool((seen == seen[0]).all())
    mean = float(seen[0, 0] if is_constant else shares @ first)
    variance = float(shares @ (first - mean) ** 2)
    unit = variance**0.5 or abs(mean) or 1.0
    if loss.link != "identity":
        unit = (abs(mean) or 1.0) ** {"inverse": -1, "sqrt": 0.5}.get(loss.link, 0)
    total_loss = None
    if loss.is_least_squares:
        total_loss = 0.5 * variance * total
    elif dispersion is None and not is_constant:
        total_loss = float(weights @ family.terms(first, mean)[0])
    if is_constant and loss.link == "identity" and mean in family.bounds:
        raise ValueError(f"y is always {mean:g}, which no mean of {family!r} can equal")
    return Response(
        loss=loss,
        y=columns,
        weights=weights,
        offset=offset,
        dispersion=dispersion,
        null_intercepts=np.full(
            n_responses, null_intercept(loss.link, mean, offset[:, 0], weights)
        ),
        unit=float(unit),
        total_loss=total_loss,
        is_constant=is_constant,
        log_normalizer=n_responses * family.log_normalizer(first, weights, dispersion),
        whitener=family.whitener,
        is_column=y.ndim == 2,
        names=names,
    )
