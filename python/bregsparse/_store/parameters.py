"""A model's parameters as the file holds them."""

from dataclasses import asdict
from typing import Any

import numpy as np

from .. import families
from .._extras import is_instance
from .._input.parameters import KINDS, Parameters, as_dict

_FAMILIES: dict[str, Any] = {
    "bernoulli": families.Bernoulli,
    "exponential": families.Exponential,
    "gamma": families.Gamma,
    "gaussian": families.Gaussian,
    "linex": families.Linex,
    "mahalanobis": families.Mahalanobis,
    "negative_binomial": families.NegativeBinomial,
    "poisson": families.Poisson,
    "tweedie": families.Tweedie,
}


def own_code_error(value: object) -> ValueError:
    return ValueError(
        f"cannot save a model that uses {type(value).__name__}: that is your own Python code, and "
        "a model file holds only data. Use a built-in one, or keep this model with pickle"
    )


def write_parameters(parameters: Parameters) -> dict[str, Any]:
    return {name: _write(value) for name, value in as_dict(parameters).items()}


def read_parameters(kind: str, record: dict[str, Any]) -> Parameters:
    """One that the record lacks takes its default."""
    return KINDS[kind](**{name: _read(value) for name, value in record.items()})


def _write_family(family: Any) -> dict[str, Any]:
    for name, kind in _FAMILIES.items():
        if type(family) is kind:
            arguments = {"W": family.W} if kind is families.Mahalanobis else asdict(family)
            return {"family": name, "arguments": arguments}
    raise own_code_error(family)


def _write(value: Any) -> Any:
    if isinstance(value, families.Family):
        return _write_family(value)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if is_instance(value, "pandas", "Series"):
        value = value.to_dict()
    if isinstance(value, dict):
        # JSON's keys are text, but a class label may be anything.
        return {"keys": np.array(list(value)), "values": list(value.values())}
    return np.asarray(value, dtype=object).tolist() if np.ndim(value) else value


def _read(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "family" in value:
        return _FAMILIES[value["family"]](**value["arguments"])
    return dict(zip(value["keys"].tolist(), value["values"], strict=True))
