"""The fitted attributes of anything that selects among the columns of X."""

import numpy as np

from ._schema import Schema


class Selection:
    @property
    def _schema(self) -> Schema:
        raise NotImplementedError

    @property
    def selected_(self) -> np.ndarray:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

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
