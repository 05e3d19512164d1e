"""Sparse regression with calibrated uncertainty and no tuning (Goh and Dey, 2018)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, families, io, plot
    from ._association.associations import associations
    from ._core import VERSION as __version__
    from ._fit.icm import icm
    from ._fit.scoring import score_support
    from ._fit.screening import sis
    from .estimators.classifier import BregmanClassifier
    from .estimators.cox import BregmanCox
    from .estimators.finemap import finemap
    from .estimators.loading import load
    from .estimators.many import fit_many
    from .estimators.regressor import BregmanRegressor
    from .estimators.sis_selector import SISSelector
    from .estimators.validation import cross_validate, scorer

__all__ = [
    "BregmanClassifier",
    "BregmanCox",
    "BregmanRegressor",
    "SISSelector",
    "__version__",
    "associations",
    "cross_validate",
    "datasets",
    "families",
    "finemap",
    "fit_many",
    "icm",
    "io",
    "load",
    "plot",
    "score_support",
    "scorer",
    "sis",
]

# scikit-learn takes most of a second to import, so nothing is loaded until it is used.
_HOMES = {
    "BregmanClassifier": "estimators.classifier",
    "BregmanCox": "estimators.cox",
    "BregmanRegressor": "estimators.regressor",
    "SISSelector": "estimators.sis_selector",
    "associations": "_association.associations",
    "cross_validate": "estimators.validation",
    "finemap": "estimators.finemap",
    "fit_many": "estimators.many",
    "icm": "_fit.icm",
    "load": "estimators.loading",
    "score_support": "_fit.scoring",
    "scorer": "estimators.validation",
    "sis": "_fit.screening",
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
