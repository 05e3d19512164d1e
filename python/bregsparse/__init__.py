"""Sparse regression with calibrated uncertainty and no tuning (Goh and Dey, 2018)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, families, io, plot
    from ._core import VERSION as __version__
    from ._icm import icm
    from .estimators import BregmanClassifier, BregmanCox, BregmanRegressor, SISSelector
    from .many import fit_many
    from .persistence import load
    from .scoring import score_support
    from .screening import sis

__all__ = [
    "BregmanClassifier",
    "BregmanCox",
    "BregmanRegressor",
    "SISSelector",
    "__version__",
    "datasets",
    "families",
    "fit_many",
    "icm",
    "io",
    "load",
    "plot",
    "score_support",
    "sis",
]

# scikit-learn takes most of a second to import, so nothing is loaded until it is used.
_HOMES = {
    "BregmanClassifier": "estimators",
    "BregmanCox": "estimators",
    "BregmanRegressor": "estimators",
    "SISSelector": "estimators",
    "fit_many": "many",
    "icm": "_icm",
    "load": "persistence",
    "score_support": "scoring",
    "sis": "screening",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("._core", __name__).VERSION
    if name in _HOMES:
        globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return globals()[name]
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
