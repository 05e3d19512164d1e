"""X in whatever form the user has it, as a design for the core together with its names."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import Design
from .._extras import is_instance
from ..io.genotypes import Genotypes
from ..io.matrix import Matrix
from .arrays import local_design


@dataclass(frozen=True)
class Features:
    design: Design
    # The array, sparse matrix, genotypes or distributed blocks behind the design.
    values: Any
    labels: np.ndarray | None = None
    sample_ids: Any = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape

    def columns(self, indices: np.ndarray) -> np.ndarray:
        """Dense float64 copies."""
        return self.design.columns(np.asarray(indices, dtype=np.intp))

    def products(self, vectors: np.ndarray) -> np.ndarray:
        """Xᵀ `vectors`, wherever X is held."""
        is_remote = hasattr(self.values, "remote_design")
        return (self.values if is_remote else self.design).products(vectors)

    def persist(self) -> None:
        """Starts to load lazy blocks, which a fit would else compute for each column it reads."""
        if hasattr(self.values, "remote_design"):
            self.values.persist()

    def require_same_order(self, **others: Any) -> None:
        """Refuses pandas objects whose index lists other samples than X's, or another order."""
        named = [("X", self.sample_ids)] if self.sample_ids is not None else []
        named += [(name, other.index) for name, other in others.items() if _is_pandas(other)]
        for name, ids in named[1:]:
            if fault := _mismatch(*named[0], ids):
                raise ValueError(
                    f"the index of {name} {fault}; "
                    f"align it with {name}.loc[...], or pass {name}.to_numpy() to pair by position"
                )


def _is_pandas(value: Any) -> bool:
    if not hasattr(value, "index"):
        return False
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "pandas", "Series")


def _mismatch(owner: str, first: Any, second: Any) -> str | None:
    """Why samples with the second ids cannot be paired with the first by position."""
    import pandas as pd

    first = pd.Index(first)
    if first.equals(second) or len(first) != len(second):
        return None
    ours, theirs = (np.array([str(label) for label in ids], object) for ids in (first, second))
    differs, is_shared = ours != theirs, pd.Index(theirs).isin(ours)
    reordered = f"lists the samples of {owner} in another order"
    if any(ids.equals(pd.RangeIndex(len(ids))) for ids in (first, second)):
        return reordered if differs.any() and set(ours) == set(theirs) else None
    if (differs & is_shared).any():
        return reordered
    # Whole numbers beside names are row numbers, such as a fold keeps of a default index.
    if not differs.any() or (first.dtype.kind in "iu") != (second.dtype.kind in "iu"):
        return None
    row = differs.argmax()
    return f"holds other samples than {owner}, such as {theirs[row]!r} for {ours[row]!r}"


def as_features(X: Any, columns_only: bool = False) -> Features:
    """With `columns_only` there can be no pass over X, and genotypes are decoded only as needed."""
    if isinstance(X, Features):
        return X
    if columns_only and isinstance(X, Genotypes) and X.packed is None:
        features = Features(Design.remote(_Decoder(X), X.shape), X, X.feature_names, X.sample_names)
    else:
        features = _convert(X)
    for size, unit in zip(features.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {unit} (shape={features.shape}) while a minimum of 1 is required."
            )
    return features


@dataclass(frozen=True)
class _Decoder:
    genotypes: Genotypes

    def gather(self, features: list[int]) -> np.ndarray:
        return self.genotypes.take_variants(features).to_numpy()

    def scan(self, request: bytes) -> list[bytes]:
        raise TypeError("these features were opened for their columns only")


def _convert(X: Any) -> Features:
    if type(X) is np.ndarray:
        return _from_values(X)
    if isinstance(X, Genotypes):
        return Features(X.design(), X, X.feature_names, X.sample_names)
    if isinstance(X, Matrix):
        return _from_values(X.values, X.feature_names, X.sample_names)
    if is_instance(X, "pandas", "DataFrame"):
        return _from_values(_pandas_values(X), _labels(X.columns), X.index)
    if is_instance(X, "polars", "DataFrame"):
        kinds = zip(X.columns, X.dtypes, strict=True)
        _refuse_text([n for n, kind in kinds if not (kind.is_numeric() or str(kind) == "Boolean")])
        return _from_values(X.to_numpy(), np.array(X.columns, dtype=object))
    if is_instance(X, "anndata", "AnnData") or is_instance(X, "anndata", "Raw"):
        if X.X is None:
            raise ValueError("the AnnData object has no X")
        return _from_values(X.X, _labels(X.var_names), X.obs_names)
    return _from_values(X)


def _labels(index: Any) -> np.ndarray:
    if index.dtype.kind in "iu":
        return np.asarray(index)
    return np.asarray(index if index.inferred_type == "string" else index.map(str), dtype=object)


def _refuse_text(names: list[Any]) -> None:
    if names:
        raise ValueError(
            f"column {names[0]!r} of X is not numeric; pass categorical data as covariates="
        )


def _pandas_values(frame: Any) -> Any:
    import pandas as pd

    kinds = set(frame.dtypes.to_numpy())
    if kinds and all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in kinds):
        return frame.sparse.to_coo()
    if len(kinds) == 1 and all(
        isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds
    ):
        return frame.to_numpy()
    if any(kind.kind not in "biuf" for kind in kinds):
        frame = frame.infer_objects()
        _refuse_text([name for name, kind in frame.dtypes.items() if kind.kind not in "biuf"])
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def _from_values(values: Any, labels: np.ndarray | None = None, ids: Any = None) -> Features:
    if is_instance(values, "dask.array", "Array") or hasattr(values, "remote_design"):
        from .dask_blocks import Spread  # Dask is optional

        blocks = values if isinstance(values, Spread) else Spread(values)
        labels = blocks.feature_names if labels is None else labels
        ids = blocks.sample_names if ids is None else ids
        return Features(blocks.remote_design(), blocks, labels, ids)
    if hasattr(values, "to_memory"):  # a sparse matrix that AnnData has left on disk
        values = values.to_memory()
    return Features(*local_design(values), labels, ids)
