"""Saves and loads a model, without pickle."""

import os
import zipfile
from pathlib import Path

from .. import _core
from .._input.parameters import kind_of
from .._model.model import Model
from . import archive
from .consistency import check_model, require
from .parameters import read_parameters, write_parameters
from .record import MODEL
from .upgrade import VERSION, upgrade

FORMAT = "bregsparse model"
# The model's name in the folder that `bregsparse fit` writes.
FILE_NAME = "model.npz"


class _Refusal(ValueError):
    """The file is sound as far as is known, but not one that this release reads."""


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Writes to exactly this path, whole or not at all."""
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": _core.VERSION,
        "estimator": kind_of(model.parameters),
        "parameters": write_parameters(model.parameters),
        "model": MODEL.write(model),
    }
    archive.write(header, Path(path))


def load(path: str | os.PathLike[str]) -> Model:
    """From a file of any version so far, or from a folder that `bregsparse fit` wrote."""
    path = Path(path, FILE_NAME) if os.path.isdir(path) else Path(path)
    with open(path, "rb") as file:
        try:
            if file.read(4) != b"PK\x03\x04":
                raise _Refusal("is not a bregsparse model: it is no zip archive")
            if not zipfile.is_zipfile(file):
                raise ValueError("its end is missing, as if it was cut short")
            with zipfile.ZipFile(file) as zipped:
                return _read(zipped)
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except Exception as error:
            # zipfile, zlib, json and NumPy raise a dozen types between them for bad bytes.
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged: {cause}") from error


def _read(zipped: zipfile.ZipFile) -> Model:
    header = archive.read_header(zipped)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise _Refusal(f"is not a bregsparse model: it lacks a model's {archive.HEADER}")
    version = header["version"]
    require(type(version) is int and version > 0, f"there is no format version {version}")
    if version > VERSION:
        raise _Refusal(
            f"has format version {version}, from bregsparse {header.get('written_by')}, but this "
            f"release reads up to version {VERSION}; upgrade bregsparse"
        )
    header = archive.with_arrays(header, zipped)
    upgrade(header)
    parameters = read_parameters(header["estimator"], header["parameters"])
    model = MODEL.read(header["model"], "model", parameters=parameters)
    check_model(model)
    return model
