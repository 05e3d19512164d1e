"""Optional dependencies."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of this package provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}, which cannot be imported ({error}); "
            f'in a clone of bregsparse, run: pip install ".[{extra}]"'
        ) from error


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional library, without importing that."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
