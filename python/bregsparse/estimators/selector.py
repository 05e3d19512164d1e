"""scikit-learn's feature-selector interface, for any storage of X."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags

from .._input.features import as_features
from .._model.schema import Schema


class Selector(SelectorMixin, BaseEstimator):
    @property
    @abstractmethod
    def _schema(self) -> Schema: ...

    @property
    @abstractmethod
    def selected_(self) -> np.ndarray: ...

    @abstractmethod
    def __sklearn_is_fitted__(self) -> bool: ...

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    @property
    def n_features_in_(self) -> int:
        return self._schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        labels = self._schema.labels
        if labels is None or labels.dtype != object:
            raise AttributeError("X had no feature names")
        return labels

    @property
    def support_(self) -> np.ndarray:
        """The mask of the selected features."""
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self.selected_] = True
        return mask

    def _get_support_mask(self) -> np.ndarray:
        return self.support_

    def transform(self, X: Any) -> Any:
        """The selected columns of X. Transformed as in the fit, or else sparse if X is."""
        schema, features = self._schema, as_features(X)
        reader = schema.reader(features, self.selected_, type(self).__name__)
        if hasattr(features.values, "tocsc") and schema.transform is None:
            return features.values[:, reader.positions]
        columns = reader.read()
        return (
            columns.astype(np.float32)
            if getattr(features.values, "dtype", None) == "f4"
            else columns
        )

    def inverse_transform(self, X: Any) -> Any:
        """X with columns of zeros in place of the features that were not selected."""
        if len(self.selected_) == 0 and np.shape(X)[1:] == (0,):
            return np.zeros((np.shape(X)[0], self.n_features_in_))
        return super().inverse_transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "impute", False) is True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
