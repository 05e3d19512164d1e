"""A dense background: beside the few large effects, every feature has a tiny one."""

from ._fit import MAX_BINARY_ROWS, MAX_GAUSSIAN_ROWS, require_supported, solve_with_background

__all__ = [
    "MAX_BINARY_ROWS",
    "MAX_GAUSSIAN_ROWS",
    "require_supported",
    "solve_with_background",
]
