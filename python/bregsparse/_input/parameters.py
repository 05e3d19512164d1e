"""The parameters of each kind of model as the user gave them, with their defaults.

The estimators inherit their constructors from these classes, and document them.
"""

from dataclasses import dataclass, field, fields
from typing import Any

from ..families import Family


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    lam: Any = "auto"
    tau: float = 1e-5
    size_penalty: float = 1.0
    calibrate: bool = True
    unpenalized: Any = None
    max_features: int | None = None
    n_features_to_select: int | None = None
    screen: int | None = None
    feature_transform: str | None = None
    impute: bool = False
    posterior: bool = True
    background: str | bool = "auto"
    effort: float = 1.0
    prior_weights: Any = None
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class GLMParameters(Parameters):
    link: str | None = None
    fit_intercept: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class RegressorParameters(GLMParameters):
    family: str | Family = field(default="gaussian", kw_only=False)
    dispersion: str | float = "auto"
    trim_outliers: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierParameters(GLMParameters):
    class_weight: Any = None


@dataclass(kw_only=True, eq=False, repr=False)
class CoxParameters(Parameters):
    pass


KINDS: dict[str, type[Parameters]] = {
    "regressor": RegressorParameters,
    "classifier": ClassifierParameters,
    "cox": CoxParameters,
}


def kind_of(parameters: Parameters) -> str:
    return next(name for name, kind in KINDS.items() if isinstance(parameters, kind))


def estimator_name(parameters: Parameters) -> str:
    return f"Bregman{kind_of(parameters).title()}"


def as_dict(parameters: Parameters) -> dict[str, Any]:
    names = sorted(entry.name for entry in fields(KINDS[kind_of(parameters)]))
    return {name: getattr(parameters, name) for name in names}


def snapshot(parameters: Parameters) -> Parameters:
    """A plain copy of an estimator's parameters, which a later `set_params` leaves alone."""
    return KINDS[kind_of(parameters)](**as_dict(parameters))
