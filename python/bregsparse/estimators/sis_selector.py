"""Sure independence screening as a step in a pipeline."""

from typing import Any, Self

import numpy as np

from .._fit.screening import sis, usual_size
from .._input.features import as_features
from .._model.schema import Schema
from ..families import Family
from .selector import Selector


class SISSelector(Selector):
    """`sis` as a step in a scikit-learn pipeline.

    `k=None` keeps n / log n features. After `fit`, `ranking_` holds the kept indices, best first,
    and `selected_` holds them ascending.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        family: str | Family = "gaussian",
        iterate: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.family = family
        self.iterate = iterate
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        features = as_features(X)
        k = usual_size(features.shape[0]) if self.k is None else self.k
        self.ranking_ = sis(
            features, y, k, family=self.family, iterate=self.iterate, n_jobs=self.n_jobs
        )
        self._fitted_schema = Schema.of(features, self.ranking_)
        return self

    @property
    def _schema(self) -> Schema:
        self._require_fitted()
        return self._fitted_schema

    @property
    def selected_(self) -> np.ndarray:
        self._require_fitted()
        return np.sort(self.ranking_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ranking_")
