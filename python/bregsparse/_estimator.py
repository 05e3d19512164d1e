"""What the three estimators share: fitting, the fitted attributes and the uncertainty."""

import inspect
import os
import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ._checks import count, flag, frequency_weights, probability, warn_of_odd_scale
from ._engine import Solution, running
from ._features import Features, as_features
from ._fixed import unpenalized_indices
from ._job import Job
from ._model import Model, Path
from ._prediction import Predictor
from ._schema import Schema
from ._selection import Selection
from ._settings import Settings
from ._solve import solve
from ._target import Target

if TYPE_CHECKING:
    from .summary import Summary


class BregmanEstimator(Selection):
    """Subclasses turn y into a `Target`, and linear predictors into predictions."""

    size_penalty: float
    fit_intercept: bool
    unpenalized: Any
    n_jobs: int | None
    random_state: Any
    verbose: bool
    _fitted_model: Model

    def _target(self, y: Any, weights: np.ndarray, offset: Any) -> Target:
        raise NotImplementedError

    def _parameters(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names = sorted(inspect.signature(type(self)).parameters)
        return {name: getattr(self, name) for name in names}

    def _has_intercept(self) -> bool:
        return flag(self.fit_intercept, "fit_intercept")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        covariates: Any = None,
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
        """
        features = as_features(X)
        job = self._job(features, y, sample_weight, offset=offset, covariates=covariates)
        with running(job.settings, features) as run:
            (solution,) = solve(features, [job], run)
        if isinstance(solution, Exception):
            raise solution
        return self._adopt(features, job, solution, y)

    def _job(
        self,
        features: Features,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        covariates: Any = None,
    ) -> Job:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        settings = Settings.of(self)
        features.require_same_order(
            y=y, sample_weight=sample_weight, offset=offset, covariates=covariates
        )
        weights = frequency_weights(sample_weight, features.shape[0])
        target = self._target(y, weights, offset)
        if sample_weight is not None:
            warn_of_odd_scale(weights, is_measured=target.dispersion is None)
        return Job.build(
            features,
            target,
            settings,
            unpenalized=unpenalized_indices(self.unpenalized, features),
            covariates=covariates,
            has_intercept=self._has_intercept(),
            has_offset=offset is not None,
        )

    def _adopt(self, features: Features, job: Job, solution: Solution, y: Any) -> Self:
        used = [job.fixed.unpenalized, solution.modes.features]
        if solution.posterior is not None:
            used.append(solution.posterior.supports.features)
        if solution.background is not None:
            used = [np.arange(features.shape[1])]
        is_multioutput = solution.outputs.shape[1] > 1 or job.target.is_column
        has_names = is_multioutput and job.target.classes is None and hasattr(y, "columns")
        model = Model(
            schema=Schema.of(features, np.concatenate(used)),
            fixed=job.fixed,
            solution=solution.shifted(job.log_constant),
            link=job.task.loss.link,
            has_offset=job.has_offset,
            n_samples=float(job.task.observations.weights.sum()),
            is_multioutput=is_multioutput,
            classes=job.target.classes,
            output_names=[str(name) for name in y.columns] if has_names else None,
        )
        self._fitted_model = self._complete(model, features, job)
        if not solution.converged:
            from sklearn.exceptions import ConvergenceWarning

            message = "the fit did not converge; the mean may lie on the edge of its domain"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if 0 < solution.max_size == solution.modes.sizes[solution.chosen] < solution.n_candidates:
            message = (
                f"the support reached its cap of {solution.max_size} features; more may matter"
            )
            warnings.warn(message, stacklevel=3)
        return self

    def _complete(self, model: Model, features: Features, job: Job) -> Model:
        """Adds what only this kind of estimator keeps."""
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted_model")

    @property
    def _model(self) -> Model:
        self._require_fitted()
        return self._fitted_model

    @property
    def _schema(self) -> Schema:
        return self._model.schema

    def _predictor(self, X: Any, offset: Any, covariates: Any, average: bool) -> Predictor:
        return Predictor(self._model, type(self).__name__, X, offset, covariates, average)

    @staticmethod
    def _paired(X: Any, y: Any, sample_weight: Any) -> Features:
        features = as_features(X)
        features.require_same_order(y=y, sample_weight=sample_weight)
        return features

    def _rng(self, random_state: Any = None) -> np.random.Generator:
        return np.random.default_rng(
            Settings.of(self).seed if random_state is None else random_state
        )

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
        coding = self._model.fixed.coding
        return [] if coding is None else coding.encoded_names

    @property
    def selected_(self) -> np.ndarray:
        """The selected columns, ascending. Unpenalised ones are never among them."""
        return self._model.solution.modes.selected(self._model.solution.chosen)

    @property
    def lam_(self) -> float:
        return float(self._model.solution.lambdas[self._model.solution.chosen])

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
        """How often the search read all of X."""
        return self._model.solution.n_passes

    @property
    def path_(self) -> Path:
        return Path(self._model)

    @property
    def inclusion_probabilities_(self) -> np.ndarray:
        """One for each feature: 1 if it is unpenalised, 0 if the search had no cause to try it."""
        posterior = self._model.posterior
        probabilities = np.zeros(self.n_features_in_)
        probabilities[posterior.features] = posterior.probabilities
        probabilities[self._model.fixed.unpenalized] = 1.0
        return probabilities

    @property
    def background_share_(self) -> float:
        """The background's share of the variance that the selected features leave."""
        background = self._model.solution.background
        return 0.0 if background is None else background.share

    def credible_sets(self, level: float = 0.95, min_correlation: float = 0.5) -> list[np.ndarray]:
        """For each signal, the features that may be it.

        Each set holds a feature of the model with probability at least `level`, and every two of
        its members are correlated by at least `min_correlation` in absolute value.
        """
        if not 0 <= min_correlation <= 1:
            raise ValueError(f"min_correlation must be between 0 and 1, not {min_correlation!r}")
        return self._model.posterior.credible_sets(probability(level, "level"), min_correlation)

    def credible_intervals(self, level: float = 0.95, conditional: bool = False) -> np.ndarray:
        """Equal-tailed intervals: (p, 2), or (outputs, p, 2).

        By default they average over supports, so a doubtful feature's may be [0, 0].
        `conditional=True` gives them given inclusion, and NaN for a feature too improbable to
        have been fitted.
        """
        model, posterior = self._model, self._model.posterior
        ends = posterior.intervals(model.solution.outputs, probability(level, "level"), conditional)
        fill = np.nan if conditional else 0.0
        intervals = model.on_features(ends.transpose(1, 2, 0), posterior.supports, fill)
        intervals = intervals.transpose(0, 2, 1)
        return intervals if model.is_multioutput else intervals[0]

    def conditional_effects(self) -> np.ndarray:
        """Each feature's posterior mean given inclusion: (p,), or (outputs, p); NaN if unfitted."""
        model, posterior = self._model, self._model.posterior
        means = posterior.conditional_means(model.solution.outputs)
        effects = model.on_features(means.T, posterior.supports, np.nan)
        return effects if model.is_multioutput else effects[0]

    def sample_posterior(self, n: int = 1000, random_state: Any = None) -> np.ndarray:
        """Draws of the coefficients: (n, p), or (n, outputs, p)."""
        model, posterior = self._model, self._model.posterior
        coef, _, _ = posterior.draw(count(n, "n"), self._rng(random_state))
        draws = model.on_features(model.in_outputs(coef), posterior.supports)
        return draws if model.is_multioutput else draws[:, 0]

    def _draw_means(self, eta: np.ndarray) -> np.ndarray:
        """From (..., outputs) linear predictors to what `predict_interval` is about."""
        return eta

    def _draw_observations(
        self, means: np.ndarray, dispersion: np.ndarray, shape: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        raise ValueError(f'{type(self).__name__} has intervals of kind="mean" only')

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: str = "mean",
        *,
        offset: Any = None,
        covariates: Any = None,
    ) -> np.ndarray:
        """Intervals for the mean or for a new "observation": (n, 2), or (n, outputs, 2).

        A classifier's mean is the probability of the second class, or of each if there are more
        than two; Cox's is the log relative hazard. Intervals for the mean allow for features too
        faint to detect, and so are wider than `sample_posterior` alone would make them.
        """
        if kind not in ("mean", "observation"):
            raise ValueError(f'kind must be "mean" or "observation", not {kind!r}')
        rng = self._rng()

        def transform(eta: np.ndarray, dispersion: np.ndarray, shape: np.ndarray) -> np.ndarray:
            means = self._draw_means(eta)
            return (
                means if kind == "mean" else self._draw_observations(means, dispersion, shape, rng)
            )

        predictor = self._predictor(X, offset, covariates, average=True)
        intervals = predictor.interval(probability(level, "level"), transform, rng, kind == "mean")
        return intervals if self._model.is_multioutput else intervals[:, 0]

    def summary(self, level: float = 0.95) -> "Summary":
        """The selected and probable features as a table, with notes on anything to beware of."""
        from .summary import summarize

        return summarize(self, probability(level, "level"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned file that `bregsparse.load` reads. It holds no pickle."""
        from .persistence import save

        save(self, path)
