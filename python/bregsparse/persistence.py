"""Saves and loads fitted estimators, without pickle. docs/model-file.md describes the file."""

import os
import zipfile
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from . import _archive, _core, families
from ._consistency import check_model, require
from ._estimator import BregmanEstimator
from ._model import Model
from ._settings import Settings
from .classifier import Classifier
from .cox import Cox
from .regressor import Regressor

FORMAT = "bregsparse model"
VERSION = 1
# The model's name in the folder that `bregsparse fit` writes.
FILE_NAME = "model.npz"

Kinds = dict[str, type[BregmanEstimator]]
PLAIN_KINDS: Kinds = {"regressor": Regressor, "classifier": Classifier, "cox": Cox}
_FAMILIES: dict[str, type[families.Family]] = {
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


class _Refusal(ValueError):
    """The file is sound as far as is known, but not one that this release reads."""


def _public_kinds() -> Kinds:
    from .estimators import BregmanClassifier, BregmanCox, BregmanRegressor

    return {"regressor": BregmanRegressor, "classifier": BregmanClassifier, "cox": BregmanCox}


def save(estimator: BregmanEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to exactly this path, whole or not at all."""
    kinds = PLAIN_KINDS if type(estimator) in PLAIN_KINDS.values() else _public_kinds()
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": _core.VERSION,
        "estimator": _name_of(estimator, kinds),
        "parameters": {
            name: _plain_parameter(value) for name, value in estimator._parameters().items()
        },
        "model": _plain(estimator._model),
    }
    _archive.write(header, Path(path))


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator in a file that `save` wrote, or in a folder that `bregsparse fit` wrote.

    Nothing in the file is run as code. A damaged, foreign or newer file raises ValueError.
    """
    return load_as(path, _public_kinds())


def load_as(path: str | os.PathLike[str], kinds: Kinds) -> BregmanEstimator:
    path = Path(path, FILE_NAME) if os.path.isdir(path) else Path(path)
    with open(path, "rb") as file:
        try:
            if file.read(4) != b"PK\x03\x04":
                raise _Refusal("is not a bregsparse model: it is no zip archive")
            if not zipfile.is_zipfile(file):
                raise ValueError("its end is missing, as if it was cut short")
            with zipfile.ZipFile(file) as archive:
                return _read(archive, kinds)
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except Exception as error:
            # zipfile, zlib, json and NumPy raise a dozen types between them for bad bytes.
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged: {cause}") from error


def _read(archive: zipfile.ZipFile, kinds: Kinds) -> BregmanEstimator:
    header = _archive.read_header(archive)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise _Refusal(f"is not a bregsparse model: it lacks a model's {_archive.HEADER}")
    version = _typed(header["version"], int, "version")
    if version > VERSION:
        raise _Refusal(
            f"has format version {version}, from bregsparse {header.get('written_by')}, but this "
            f"release reads up to version {VERSION}; upgrade bregsparse"
        )
    require(version > 0, f"there is no format version {version}")
    header = _archive.with_arrays(header, archive)
    parameters = {name: _parameter(value) for name, value in header["parameters"].items()}
    estimator = kinds[header["estimator"]](**parameters)
    Settings.of(estimator)
    families.as_family(parameters.get("family", "gaussian"))
    model = estimator._fitted_model = _typed(header["model"], Model, "model")
    check_model(model)
    for kind, part in ((Classifier, model.classes), (Cox, model.baseline)):
        require(isinstance(estimator, kind) == (part is not None), "its model is of another kind")
    return estimator


def _name_of(value: object, known: dict[str, Any]) -> str:
    for name, kind in known.items():
        if type(value) is kind:
            return name
    raise ValueError(
        f"cannot save a model that uses {type(value).__name__}: that is your own Python code, and "
        "a model file holds only data. Use a built-in one, or keep this model with pickle"
    )


def _plain(value: Any) -> Any:
    """Dataclasses as dicts, so their fields' names are part of the format; the tests pin them."""
    if not is_dataclass(value):
        return value
    return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}


@cache
def _annotations(record: type) -> dict[str, Any]:
    from .background import Background

    return get_type_hints(record, localns={"Background": Background})


def _typed(value: Any, hint: Any, name: str) -> Any:
    """The inverse of `_plain`, which holds each value to its field's annotation."""
    if get_origin(hint) is UnionType:
        (kind,) = set(get_args(hint)) - {NoneType}
        return None if value is None else _typed(value, kind, name)
    if get_origin(hint) is list and isinstance(value, list):
        return [_typed(item, get_args(hint)[0], name) for item in value]
    if isinstance(hint, type) and is_dataclass(hint) and isinstance(value, dict):
        hints = _annotations(hint)
        odd = sorted(hints.keys() ^ value.keys())
        require(not odd, f"{name} has missing or unknown parts: {', '.join(odd)}")
        return hint(**{key: _typed(value[key], hints[key], f"{name}/{key}") for key in hints})
    require(type(value) is hint or (type(value), hint) == (int, float), f"{name} has a wrong type")
    return value


def _plain_parameter(value: Any) -> Any:
    if isinstance(value, families.Family):
        name = _name_of(value, _FAMILIES)
        arguments = {"W": value.W} if isinstance(value, families.Mahalanobis) else _plain(value)
        return {"family": name, "arguments": arguments}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if isinstance(value, dict):
        # JSON's keys are text, but a class label may be anything.
        return {"keys": np.array(list(value)), "values": list(value.values())}
    return np.asarray(value, dtype=object).tolist() if np.ndim(value) else value


def _parameter(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "family" in value:
        return _FAMILIES[value["family"]](**value["arguments"])
    return dict(zip(value["keys"].tolist(), value["values"], strict=True))
