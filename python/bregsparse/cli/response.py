"""From a trait's values to its family and the parameters of its fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._input.parameters import (
    ClassifierParameters,
    CoxParameters,
    Parameters,
    RegressorParameters,
    as_dict,
)
from .._model.model import Model
from ..families import BY_NAME, Family
from ..io.names import preview, same_label
from .inputs import split_names
from .options import Request
from .study import Study
from .survival import describe_events, observed_events

_CLASS_FAMILIES = ("binomial", "bernoulli", "multinomial")
_MOST_CODES = 10


@dataclass(frozen=True)
class Response:
    y: Any
    family: str
    is_labels: bool
    # Which family, and why.
    description: str
    # With --case, y is 0 or 1, and these are the labels that the two stand for.
    classes: np.ndarray | None = None

    def labelled(self, model: Model) -> Model:
        return model if self.classes is None else replace(model, classes=self.classes)


def as_response(traits: pd.DataFrame, request: Request) -> Response:
    response = _as_response(traits, request)
    if request.case and response.classes is None and not getattr(request, "all_traits", False):
        raise ValueError("--case needs a trait of two classes, and names one of them")
    return response


def _as_response(traits: pd.DataFrame, request: Request) -> Response:
    if request.time:
        times, column = _numbers(traits.iloc[:, :-1]), traits[request.event]
        events = observed_events(column, request)
        spans = np.column_stack([times.to_numpy(dtype=float), events])
        return Response(spans, "cox", False, f"Family: cox ({describe_events(column, events)})")
    if traits.shape[1] > 1:
        family = request.family or "gaussian"
        if family != "gaussian":
            raise ValueError("only gaussian traits are fitted jointly; add --all-traits")
        reason = f"{traits.shape[1]} traits jointly"
        return Response(_numbers(traits), family, False, f"Family: gaussian ({reason})")

    trait = traits.iloc[:, 0]
    if isinstance(trait.dtype, pd.CategoricalDtype):
        trait = trait.astype(object)
    values = trait.dropna().unique()
    if len(values) < 2:
        found = f"is always {values[0]}" if len(values) else "is missing for every sample"
        raise ValueError(f"trait {trait.name!r} {found}")
    is_text = not pd.api.types.is_numeric_dtype(trait)
    is_whole = not is_text and bool(np.isfinite(values).all()) and not (values % 1).any()
    family, reason = request.family, "as given"
    if family is None:
        family, reason = _infer(trait.dropna(), is_text, is_whole)
    is_labels = family in _CLASS_FAMILIES and (is_text or is_whole)
    if not is_labels:
        if family == "multinomial":
            raise ValueError(f"trait {trait.name!r} holds fractions, not class labels")
        y = _numbers(traits).iloc[:, 0]
        return Response(y, family, False, f"Family: {family} ({reason})")

    if family != "multinomial" and len(values) > 2:
        raise ValueError(f"trait {trait.name!r} has {len(values)} classes, but {family} takes two")
    if is_whole and trait.dtype.kind == "f":
        trait = trait.astype("Int64").astype(object)  # the label is 1, not 1.0
    description = f"Family: {family} ({reason})"
    if len(values) > 2:
        return Response(trait, family, True, description)
    labels, classes = sorted(trait.dropna().unique()), None
    cases = [label for label in labels if any(same_label(case, label) for case in request.case)]
    if len(cases) == 1:
        labels.sort(key=lambda label: label in cases)
        classes = np.array(labels, dtype=object if isinstance(cases[0], str) else None)
        trait = trait.map({label: code for code, label in enumerate(labels)})
    description += f"; a positive effect favours {labels[1]} over {labels[0]}"
    return Response(trait, family, True, description, classes)


def _infer(trait: pd.Series, is_text: bool, is_whole: bool) -> tuple[str, str]:
    values = trait.unique()
    if len(values) == 2 and (is_text or is_whole):
        return "binomial", "inferred from two distinct values"
    if is_text:
        return "multinomial", f"inferred from {len(values)} labels"
    if not is_whole or values.min() < 0:
        return "gaussian", "inferred from continuous values"
    # Rounded measurements, such as heights, are whole too, but they stay away from zero.
    family, reason, other = "gaussian", "whole numbers above 0", "poisson for counts"
    if values.min() == 0 and trait.median() > max(10, values.max() / 3):
        # Counts that reach zero are small or have a long tail; a score out of 100 is neither.
        reason = "whole numbers mostly far above 0"
    elif values.min() == 0:
        family, reason, other = "poisson", "whole numbers from 0", "gaussian for measurements"
    if len(values) <= _MOST_CODES:
        other += ", or multinomial for labels"
    return family, f"inferred from {reason}; use --family {other}"


def _numbers(traits: pd.DataFrame) -> pd.DataFrame:
    for name, column in traits.items():
        if not pd.api.types.is_numeric_dtype(column):
            found = preview(column.dropna().unique())
            raise ValueError(f"trait {name!r} must hold numbers here, but it holds {found}")
    return traits


def family_of(response: Response, request: Request) -> str | Family:
    if request.family_parameter is None:
        return response.family
    kind: Any = type(BY_NAME[response.family])
    return kind(request.family_parameter)


def new_parameters(response: Response, request: Request, study: Study) -> Parameters:
    parameters: Parameters
    if response.family == "cox":
        parameters = CoxParameters()
    elif response.is_labels:
        parameters = ClassifierParameters()
    else:
        parameters = RegressorParameters(
            family_of(response, request), trim_outliers=not request.keep_outliers
        )
    known = () if study.X.feature_names is None else study.X.feature_names
    settings = {
        "link": request.link,
        "background": {"yes": True, "no": False}.get(request.background),
        "effort": request.effort,
        "prior_weights": study.prior_weights,
        "class_weight": "balanced" if request.balance_classes else None,
        "dispersion": request.dispersion,
        "unpenalized": split_names(request.unpenalized, known) or None,
        "feature_transform": request.transform,
        "impute": request.impute,
        "screen": request.screen,
        "max_features": request.max_features,
        "n_features_to_select": request.select,
        "lam": list(request.lam) or None,
        "size_penalty": request.size_penalty,
        "random_state": request.seed,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    if unknown := sorted(settings.keys() - as_dict(parameters).keys()):
        flag = "--balance-classes" if unknown[0] == "class_weight" else f"--{unknown[0]}"
        raise ValueError(f"{flag} does not apply to the {response.family} family")
    vars(parameters).update(settings)
    return parameters
