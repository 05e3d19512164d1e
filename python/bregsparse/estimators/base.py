"""What the three estimators share: fitting, the fitted attributes and the uncertainty."""

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._checks import count, probability, require_small_result
from .._fit.fitting import fit
from .._input.columns import column_positions
from .._input.features import Features, as_features
from .._input.parameters import Parameters, snapshot
from .._input.settings import seed_of
from .._model.discoveries import discoveries
from .._model.model import Model
from .._model.path import Path
from .._model.prediction import predict_interval
from .._model.schema import Schema
from .._model.scores import score_weights
from .._store import model_file
from .._store.parameters import own_code_error
from ..report.summary import Summary, summarize
from .selector import Selector

if TYPE_CHECKING:
    import pandas as pd


class BregmanEstimator(Selector, Parameters):
    """A subclass takes its constructor from its kind of `Parameters`, and adds predictions."""

    _fitted_model: Model

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
        clusters: Any = None,
        kinship: Any = None,
    ) -> Self:
        """Find the sparse mode, choose λ, and weigh the other supports.

        Parameters
        ----------
        X : (n, p) array, memory map, sparse matrix, data frame, AnnData, Dask array, or what
            `bregsparse.io` reads. It is neither changed nor kept.
        y : the response
        sample_weight : (n,) frequencies: 2 means "seen twice", so their scale matters
        offset : (n,) a known part of the linear predictor
        covariates : (n, q) array or data frame, categorical columns included; always in the model
        strata : (n,) labels, as of matched sets or centres. Two classes and survival times are
            compared within strata alone; for any other y they are a categorical covariate.
        clusters : (n,) labels that the repeated measurements of one subject share
        kinship : (n, n) relationships of the samples, in place of those that X gives the background
        """
        return self._adopt(
            fit(
                snapshot(self),
                X,
                y,
                sample_weight,
                offset=offset,
                covariates=covariates,
                strata=strata,
                clusters=clusters,
                kinship=kinship,
            )
        )

    def _adopt(self, model: Model) -> Self:
        self._fitted_model = model
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted_model")

    @property
    def _model(self) -> Model:
        self._require_fitted()
        return self._fitted_model

    @property
    def _schema(self) -> Schema:
        return self._model.schema

    @staticmethod
    def _paired(X: Any, y: Any, sample_weight: Any) -> Features:
        features = as_features(X)
        features.require_same_order(y=y, sample_weight=sample_weight)
        return features

    def _shaped(self, by_output: np.ndarray) -> Any:
        """Drops the leading axis of outputs where scikit-learn's linear models have none."""
        return by_output if self._model.is_multioutput else by_output[0]

    def _mode_by_output(self) -> np.ndarray:
        return self._model.in_outputs(self._model.mode.coef)

    @property
    def coef_(self) -> np.ndarray:
        """The sparse mode, in the units of X."""
        return self._shaped(self._model.on_features(self._mode_by_output(), self._model.mode))

    @property
    def intercept_(self) -> Any:
        return self._shaped(self._model.intercepts(self._mode_by_output(), self._model.mode))

    @property
    def covariate_coef_(self) -> np.ndarray:
        """The mode's coefficient for each of `covariate_names_`; 0 for a redundant one."""
        return self._shaped(self._model.on_covariates(self._mode_by_output(), self._model.mode))

    @property
    def covariate_names_(self) -> list[str]:
        return self._model.covariate_names

    @property
    def reference_levels_(self) -> dict[str, str]:
        """For each categorical covariate, the level that its effects are measured against."""
        return self._model.reference_levels

    @property
    def outliers_(self) -> np.ndarray:
        """The rows set aside as gross errors in y, ascending. Only a regressor has any."""
        return self._model.outliers.indices

    @property
    def selected_(self) -> np.ndarray:
        """The selected columns, ascending. Unpenalised ones are never among them."""
        return self._model.selected

    @property
    def lam_(self) -> float:
        return self._model.lam

    @property
    def log_evidence_(self) -> float:
        """log m(y | λ, support) at the mode."""
        return float(self._model.mode.evidence[0])

    @property
    def log_posterior_(self) -> float:
        """The mode's score: its log evidence plus the log prior of its support."""
        return float(self._model.mode.score[0])

    @property
    def dispersion_(self) -> float:
        return float(self._model.mode.dispersion[0])

    @property
    def converged_(self) -> bool:
        return self._model.solution.converged

    @property
    def n_passes_(self) -> int:
        """How often the fit read all of X."""
        return self._model.solution.n_passes

    @property
    def path_(self) -> Path:
        return Path(self._model)

    @property
    def inclusion_probabilities_(self) -> np.ndarray:
        """One for each feature; 1 if it is unpenalised."""
        probabilities = self._model.posterior.probabilities.astype(np.float64)
        probabilities[self._model.fixed.unpenalized] = 1.0
        return probabilities

    @property
    def inclusion_errors_(self) -> np.ndarray:
        """The standard error of each inclusion probability; NaN if the model's file has none."""
        errors = self._model.posterior.errors
        return np.full(self.n_features_in_, np.nan) if errors is None else errors.astype(np.float64)

    @property
    def any_feature_probability_(self) -> float:
        """The posterior probability that some feature has an effect beyond the background."""
        return self._model.posterior.any_feature_probability

    def discoveries(self, fdr: float = 0.05) -> np.ndarray:
        """The longest list of columns, best first, whose expected share of false ones is ≤ `fdr`.

        A stand-in for a true feature counts as false, so for correlated features see
        `credible_sets` too. Unpenalised columns are never listed.
        """
        return discoveries(self._model.posterior.probabilities, probability(fdr, "fdr"))

    @property
    def background_probability_(self) -> float:
        """The posterior probability that there is a background."""
        return self._model.solution.share.probability

    @property
    def background_share_(self) -> float:
        """The background's share of the variance that the other terms leave: its posterior mean."""
        return self._model.solution.share.mean

    def background_share_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Equal-tailed. It reaches 0 where there may be no background."""
        return self._model.solution.share.interval(probability(level, "level"))

    def credible_sets(self, level: float = 0.95, min_correlation: float = 0.5) -> list[np.ndarray]:
        """For each signal, the features that may be it.

        Each set holds a feature of the model with probability at least `level`, and every two of
        its members are correlated by at least `min_correlation` in absolute value.
        """
        if not 0 <= min_correlation <= 1:
            raise ValueError(f"min_correlation must be between 0 and 1, not {min_correlation!r}")
        return self._model.posterior.credible_sets(probability(level, "level"), min_correlation)

    def sets_table(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each credible set, with its lead, size, probability, purity and members.

        For genotypes it adds where the members lie.
        """
        from ..report.sets import sets_table  # a fit to arrays does not wait for pandas

        return sets_table(self._model, level)

    def log_bayes_factors(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each credible set and a column for each feature, as `coloc.bf_bf` takes."""
        from ..report.sets import log_bayes_factors

        return log_bayes_factors(self._model, level)

    def score_weights(self) -> np.ndarray:
        """(p,), or (outputs, p): each feature's weight in the mean of the linear predictor.

        They average over supports, and include the background.
        """
        weights = score_weights(self._model)
        return weights if self._model.is_multioutput else weights[0]

    def credible_intervals(self, level: float = 0.95, conditional: bool = False) -> np.ndarray:
        """Equal-tailed intervals: (p, 2), or (outputs, p, 2).

        By default they average over supports, so a doubtful feature's may be [0, 0].
        `conditional=True` gives them given inclusion, and NaN for a feature too improbable to
        have been fitted.
        """
        model, fill = self._model, np.nan if conditional else 0.0
        ends = model.intervals(probability(level, "level"), conditional)
        intervals = np.moveaxis(model.on_features(ends, model.posterior.supports, fill), 0, -1)
        return intervals if model.is_multioutput else intervals[0]

    def conditional_effects(self) -> np.ndarray:
        """Each feature's posterior mean given inclusion: (p,), or (outputs, p); NaN if unfitted."""
        model, posterior = self._model, self._model.posterior
        effects = model.on_features(model.conditional_means(), posterior.supports, np.nan)
        return effects if model.is_multioutput else effects[0]

    def sample_posterior(
        self, n: int = 1000, random_state: Any = None, *, features: Any = None
    ) -> np.ndarray:
        """Draws of the coefficients: (n, p), or (n, outputs, p).

        `features` (names, indices or a mask) keeps those columns alone, in the order given.
        """
        model, posterior, n = self._model, self._model.posterior, count(n, "n")
        p, columns = self.n_features_in_, None
        if features is None:
            require_small_result(
                (n, model.solution.outputs.shape[1], p),
                f"{n:,} draws of all {p:,} features",
                "name the ones that you need, as with features=model.selected_",
            )
        else:
            columns = column_positions(features, p, model.schema.labels, "features")
        seed = seed_of(self.random_state) if random_state is None else random_state
        coef, _, _ = posterior.draw(n, np.random.default_rng(seed))
        draws = model.on_features(model.in_outputs(coef), posterior.supports, columns=columns)
        return draws if model.is_multioutput else draws[:, 0]

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: str = "mean",
        *,
        offset: Any = None,
        covariates: Any = None,
        strata: Any = None,
    ) -> np.ndarray:
        """Intervals for the mean or for a new "observation": (n, 2), or (n, outputs, 2).

        A classifier's mean is the probability of the second class, or of each if there are more
        than two; Cox's is the log relative hazard. Intervals for the mean allow for features too
        faint to detect, and so are wider than `sample_posterior` alone would make them.
        """
        intervals = predict_interval(
            self._model, X, level, kind, offset=offset, covariates=covariates, strata=strata
        )
        return intervals if self._model.is_multioutput else intervals[:, 0]

    def summary(self, level: float = 0.95) -> Summary:
        """The selected and probable features as a table, with notes on anything to beware of."""
        return summarize(self._model, probability(level, "level"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned file that `bregsparse.load` reads. It holds no pickle."""
        if not type(self).__module__.startswith(f"{__package__}."):
            raise own_code_error(self)
        model_file.save(self._model, path)
