"""Readers for matrices, genotypes and phenotype tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .genotypes import Genotypes
from .matrix import Matrix
from .notes import ReadingNote

if TYPE_CHECKING:
    from .genotype_formats import read_genotypes, read_plink
    from .join import Joined, data_columns, join_samples
    from .matrix_files import read_matrix
    from .summary_statistics import read_summary_statistics
    from .tables import read_table

__all__ = [
    "Genotypes",
    "Joined",
    "Matrix",
    "ReadingNote",
    "data_columns",
    "join_samples",
    "read_genotypes",
    "read_matrix",
    "read_plink",
    "read_summary_statistics",
    "read_table",
]

# Most of these modules import pandas, which a fit on arrays should not wait for.
_LAZY_MODULES = {
    "Joined": "join",
    "data_columns": "join",
    "join_samples": "join",
    "read_genotypes": "genotype_formats",
    "read_matrix": "matrix_files",
    "read_plink": "genotype_formats",
    "read_summary_statistics": "summary_statistics",
    "read_table": "tables",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
