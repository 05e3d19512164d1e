"""Continuous, positive and count responses, one or several."""

from typing import Any

import numpy as np

from ._checks import as_floats, number, require_rows
from ._estimator import BregmanEstimator
from ._links import inverse_link, level
from ._prediction import as_offset
from ._responses import MAX_RESPONSES
from ._target import Target
from .families import Family, as_family


class Regressor(BregmanEstimator):
    """Sparse regression under any Bregman divergence, with inclusion probabilities.

    With a two-dimensional y (Gaussian only), features enter for all responses together and the
    residual covariance is estimated.

    Parameters
    ----------
    family : a name ("gaussian", "poisson", "gamma", ...) or an object from `bregsparse.families`
    link : None for the family's usual one, or "identity", "log", "logit", "probit", "cloglog",
        "inverse" or "sqrt"
    lam : "auto" for a grid chosen from the data; or a number, or a sequence to choose from
    tau : the prior's τ, on standardised columns
    size_penalty : the power of the prior on supports; 0 leaves the plain marginal likelihood
    dispersion : "auto", or a known φ
    calibrate : raise the bar for features where heavy tails or a tiny sample would fool it
    fit_intercept : whether to fit one
    unpenalized : columns of X, by name or index, that are always in and never count as selected
    max_features : the largest support; at most n/2, and by default at most 1000
    screen : keep this many features by `sis` first; None searches them all
    posterior : False finds the mode alone, and predicts with it
    background : also give every feature a tiny effect, as for polygenic traits and relatives
    n_jobs : threads; None for all cores. The result is the same for any number.
    random_state : seeds the guard's permutations and the posterior's draws
    verbose : show a progress bar
    """

    def __init__(
        self,
        family: str | Family = "gaussian",
        *,
        link: str | None = None,
        lam: Any = "auto",
        tau: float = 1e-5,
        size_penalty: float = 1.0,
        dispersion: str | float = "auto",
        calibrate: bool = True,
        fit_intercept: bool = True,
        unpenalized: Any = None,
        max_features: int | None = None,
        screen: int | None = None,
        posterior: bool = True,
        background: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.family = family
        self.link = link
        self.lam = lam
        self.tau = tau
        self.size_penalty = size_penalty
        self.dispersion = dispersion
        self.calibrate = calibrate
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized
        self.max_features = max_features
        self.screen = screen
        self.posterior = posterior
        self.background = background
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _target(self, y: Any, weights: np.ndarray, offset: Any) -> Target:
        family, y = as_family(self.family), as_floats(y, "y")
        require_rows(y, len(weights), "y")
        if y.ndim > 2 or y.size == 0:
            raise ValueError(f"y must have shape (n,) or (n, responses), not {y.shape}")
        columns = y.reshape(len(y), -1)
        is_given = not (isinstance(self.dispersion, str) and self.dispersion == "auto")
        dispersion = family.usual_dispersion
        if is_given:
            dispersion = number(self.dispersion, 'dispersion, unless "auto",')
        loss = family.fitting_loss(self.link, is_given)
        n_responses = columns.shape[1]
        if n_responses > 1 and (is_given or not loss.is_least_squares):
            raise ValueError(
                "several responses need the Gaussian family, the identity link and "
                'dispersion="auto"; use fit_many to fit them one by one'
            )
        if n_responses > MAX_RESPONSES:
            raise ValueError(
                f"a joint fit takes at most {MAX_RESPONSES} responses, not {n_responses}; "
                "use fit_many to fit them one by one"
            )
        largest = np.abs(y).max()
        if largest > 1e100 or 0 < largest < 1e-100:
            raise ValueError(f"y's largest value, {largest:g}, is too extreme to square; rescale y")
        first = columns[:, 0]
        family.check_response(first)

        offset = as_offset(offset, len(y), n_responses)
        total = weights.sum()
        shares, seen = weights / total, columns[weights > 0]
        is_constant = bool((seen == seen[0]).all())
        mean = float(seen[0, 0] if is_constant else shares @ first)
        variance = float(shares @ (first - mean) ** 2)
        unit = variance**0.5 or abs(mean) or 1.0
        if loss.link != "identity":
            unit = (abs(mean) or 1.0) ** {"inverse": -1, "sqrt": 0.5}.get(loss.link, 0)
        total_loss = None
        if loss.is_least_squares:
            total_loss = 0.5 * variance * total
        elif dispersion is None and not is_constant:
            total_loss = float(weights @ family.terms(first, mean)[0])
        if is_constant and loss.link == "identity" and mean in family.bounds:
            raise ValueError(f"y is always {mean:g}, which no mean of {family!r} can equal")
        return Target(
            loss=loss,
            y=columns,
            weights=weights,
            offset=offset,
            dispersion=dispersion,
            level=np.full(n_responses, level(loss.link, mean, offset[:, 0], weights)),
            unit=float(unit),
            total_loss=total_loss,
            is_constant=is_constant,
            log_normalizer=n_responses * family.log_normalizer(first, weights, dispersion),
            whitener=family.whitener,
            is_column=y.ndim == 2,
        )

    @property
    def theta_(self) -> float:
        """The fitted θ of counts with variance μ + μ²/θ; infinite if none was needed or fitted."""
        shape = float(self._model.mode.shape[0])
        return 1 / shape if shape > 0 else getattr(self.family, "theta", None) or np.inf

    @property
    def covariance_(self) -> np.ndarray:
        """The residual covariance of the responses."""
        outputs = self._model.solution.outputs
        return self.dispersion_ * outputs.T @ outputs

    def _draw_means(self, eta: np.ndarray) -> np.ndarray:
        return np.clip(inverse_link(self._model.link, eta), *as_family(self.family).bounds)

    def _draw_observations(
        self, means: np.ndarray, dispersion: np.ndarray, shape: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        variances = (self._model.solution.outputs**2).sum(axis=0)
        return as_family(self.family).sample(means, dispersion * variances, shape, rng)

    def predict(
        self, X: Any, *, offset: Any = None, covariates: Any = None, average: bool = True
    ) -> np.ndarray:
        """The mean of y, averaged over the posterior, background included.

        `average=False` uses `coef_` and the unpenalised terms alone.
        """
        predictor = self._predictor(X, offset, covariates, average)
        if self._model.link == "identity":
            means = self._draw_means(predictor.linear())
        else:
            means = predictor.mean(self._draw_means)
        return means if self._model.is_multioutput else means[:, 0]

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        covariates: Any = None,
    ) -> float:
        """R² of `predict`."""
        from sklearn.metrics import r2_score

        features = self._paired(X, y, sample_weight)
        predictions = self.predict(features, offset=offset, covariates=covariates)
        fitted, given = self._model.output_names, [str(name) for name in getattr(y, "columns", [])]
        if fitted is not None and given != fitted and sorted(given) == sorted(fitted):
            predictions = predictions[:, [fitted.index(name) for name in given]]
        return float(r2_score(y, predictions, sample_weight=sample_weight))
