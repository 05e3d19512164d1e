"""scikit-learn's feature-selector interface, for any storage of X."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags

from ._features import as_features
from ._selection import Selection


class Selector(Selection, SelectorMixin, BaseEstimator):
    def _get_support_mask(self) -> np.ndarray:
        return self.support_

    def transform(self, X: Any) -> Any:
        """The selected columns of X. A sparse X stays sparse."""
        schema, features = self._schema, as_features(X)
        reader = schema.reader(features, self.selected_, type(self).__name__)
        if hasattr(features.values, "tocsc"):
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
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
