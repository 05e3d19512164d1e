"""Predictions of samples that their model never saw, and how good they are."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._input.response.survival import Survival
from .survival import concordance

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Outcomes:
    """What the predictions are judged by."""

    # (n, columns): the responses, the class's index, or `Survival.columns`.
    y: np.ndarray
    # Zero for a sample that is not scored.
    weights: np.ndarray
    # Numbers from 0; only samples of one stratum are compared.
    strata: np.ndarray
    classes: np.ndarray | None
    is_survival: bool

    def scores(self, predictions: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        """Of one fold. Folds are never pooled: their intercepts err against their own samples."""
        y, weights, predicted = self.y[rows], self.weights[rows], predictions[rows]
        if self.is_survival:
            return {"concordance": _concordance(Survival.of_columns(y), predicted[:, 0], weights)}
        if self.classes is None:
            mean = np.average(self.y, axis=0, weights=self.weights)
            variances = np.average((self.y - mean) ** 2, axis=0, weights=self.weights)
            errors = np.average((y - predicted) ** 2, axis=0, weights=weights)
            r2 = 1 - errors / np.where(variances > 0, variances, np.nan)
            return {"r2": float(r2.mean()), "mean_squared_error": float(errors.mean())}

        codes, n_classes = y[:, 0].astype(np.intp), len(self.classes)
        areas = [
            _area(codes == k, predicted[:, k], self.strata[rows], weights)
            for k in range(n_classes == 2, n_classes)
        ]
        own = np.maximum(predicted[np.arange(len(codes)), codes], np.finfo(float).eps)
        return {
            "auc": float(np.nan if np.isnan(areas).all() else np.nanmean(areas)),
            "accuracy": float(np.average(predicted.argmax(axis=1) == codes, weights=weights)),
            "log_loss": float(np.average(-np.log(own), weights=weights)),
        }


def _concordance(survival: Survival, risks: np.ndarray, weights: np.ndarray) -> float:
    try:
        return concordance(survival, risks, weights)
    except ValueError:
        return np.nan  # no pair to compare


def _area(is_case: np.ndarray, risks: np.ndarray, strata: np.ndarray, weights: np.ndarray) -> float:
    """Under the ROC curve: the concordance if all cases fail at once and no control does."""
    never = np.full(len(risks), -np.inf)
    return _concordance(
        Survival(np.zeros(len(risks)), 1.0 * is_case, strata, never), risks, weights
    )


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """The result of `cross_validate`.

    Attributes
    ----------
    folds : (n,) each sample's fold, from 0
    predictions : (n, outputs) held-out means, class probabilities or log relative hazards
    baseline_predictions : the same from the intercept, offset and covariates alone
    selection_frequencies : (p,) the share of folds that selected each feature
    fold_scores : a data frame with a row for each fold, and a column for each measure
    scores : a data frame with a row for each measure: `score`, `standard_error` and `baseline`
    """

    folds: np.ndarray
    predictions: np.ndarray
    baseline_predictions: np.ndarray
    selection_frequencies: np.ndarray
    outcomes: Outcomes = field(repr=False)

    @cached_property
    def scored_rows(self) -> dict[int, np.ndarray]:
        """Of each fold."""
        rows = np.flatnonzero(self.outcomes.weights)
        return {int(fold): rows[self.folds[rows] == fold] for fold in np.unique(self.folds[rows])}

    def _by_fold(self, predictions: np.ndarray) -> "pd.DataFrame":
        import pandas as pd

        scores = [self.outcomes.scores(predictions, rows) for rows in self.scored_rows.values()]
        return pd.DataFrame(scores, pd.Index(list(self.scored_rows), name="fold"))

    @cached_property
    def fold_scores(self) -> "pd.DataFrame":
        return self._by_fold(self.predictions)

    @cached_property
    def scores(self) -> "pd.DataFrame":
        import pandas as pd

        sizes = np.array([self.outcomes.weights[rows].sum() for rows in self.scored_rows.values()])

        def mean(scores: pd.DataFrame) -> pd.Series:
            return (
                scores.mul(sizes, axis=0).sum(min_count=1) / scores.notna().mul(sizes, axis=0).sum()
            )

        return pd.DataFrame(
            {
                "score": mean(self.fold_scores),
                "standard_error": self.fold_scores.sem(),
                "baseline": mean(self._by_fold(self.baseline_predictions)),
            }
        )

    def __repr__(self) -> str:
        table = self.scores.to_string(float_format="{:.3g}".format)
        return f"{len(self.scored_rows)}-fold cross-validation\n{table}"
