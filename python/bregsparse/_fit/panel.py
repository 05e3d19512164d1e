"""Chooses exactly k features, and projects the whole posterior on them.

Fitting y on the chosen features would overfit the choice. The posterior's linear predictor η = Xb
is already shrunk, so the panel's coefficients w minimise (b − w)ᵀΣ(b − w), the mean squared
difference from η on new samples (Piironen, Paasiniemi and Vehtari, 2020). The standardised
features' covariance Σ is the samples' own, given the fixed terms, plus αI. This needs nothing of
the loss but its level, and so serves every family.
"""

from dataclasses import replace

import numpy as np

from .. import _core
from .._input.features import Features
from .._model.panel import Panel
from .._model.solution import Solution
from .problem import Problem

# α is this over n, as if so many more samples had shown no correlation. Without it, the choice
# among thousands of features follows chance correlations with η.
_PRIOR_SAMPLES = 25
_N_DRAWS = 400
_BLOCK_ENTRIES = 1 << 20
# Of a feature's variance: less is left only if the fixed terms hold the feature already.
_REDUNDANT = 1e-9


class _Space:
    """The training rows, scaled by the roots of their shares of the weight."""

    def __init__(self, features: Features, problem: Problem) -> None:
        task, p = problem.task, features.shape[1]
        self._features, self._rows, weights = features, task.rows, task.observations.weights
        self.alpha, self.roots = _PRIOR_SAMPLES / weights.sum(), np.sqrt(weights / weights.sum())
        self.fixed = problem.fixed_columns[task.rows]
        level = np.ones((len(weights), int(task.centred)))
        # Orthonormal: the fixed terms, and the levels that a conditional loss ignores.
        self.basis = self.roots[:, None] * np.hstack([level, task.covariate_basis])
        self.centres, self.scales, self.variances = np.zeros((3, p))
        for block in np.array_split(np.arange(p), 1 + features.shape[0] * p // _BLOCK_ENTRIES):
            values = features.columns(block)[task.rows]
            if task.centred:
                # About one of its own values, a constant column is exactly zero.
                self.centres[block] = values[0] + self.roots**2 @ (values - values[0])
            values = self.roots[:, None] * (values - self.centres[block])
            self.scales[block] = np.linalg.norm(values, axis=0)
            self.variances[block] = ((self.basis.T @ values) ** 2).sum(axis=0)
        is_varying = self.scales > 0
        self.scales[~is_varying] = 1.0
        self.variances = is_varying - self.variances / self.scales**2
        self.variances[task.excluded] = 0

    def columns(self, features: np.ndarray) -> np.ndarray:
        """Standardised, but not scaled by the roots."""
        values = self._features.columns(features)[self._rows]
        return (values - self.centres[features]) / self.scales[features]

    def residual(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns) in this space, less what the fixed terms explain."""
        values = self.roots[:, None] * values
        return values - self.basis @ (self.basis.T @ values)

    def products(self, residuals: np.ndarray) -> np.ndarray:
        """(p, columns): with every standardised feature, in one pass."""
        vectors = np.zeros((self._features.shape[0], residuals.shape[1]))
        vectors[self._rows] = self.roots[:, None] * residuals
        centring = np.outer(self.centres, vectors.sum(axis=0))
        return (self._features.products(vectors) - centring) / self.scales[:, None]


def _forward(space: _Space, covariances: np.ndarray, size: int) -> np.ndarray:
    """Adds whichever feature brings the panel nearest, given (p, linear predictors) Σb."""
    n, covariances = len(space.roots), covariances.copy()
    variances = np.where(space.variances > _REDUNDANT, space.variances + space.alpha, np.nan)
    # Each chosen feature has one more row, of √α, which makes Σ a plain Gram matrix.
    basis, chosen = np.zeros((size, n + size)), np.empty(size, dtype=np.intp)
    for step in range(size):
        chosen[step] = best = np.nanargmax((covariances**2).sum(axis=1) / variances)
        if step == size - 1:
            break
        own = basis[step]
        own[:n] = space.residual(space.columns(chosen[[step]]))[:, 0]
        own[n + step] = np.sqrt(space.alpha)
        own -= (basis[:step] @ own) @ basis[:step]
        own /= (length := np.linalg.norm(own))
        overlaps = space.products(own[:n, None])
        covariances -= overlaps * (covariances[best] / length)
        variances = np.maximum(variances - overlaps[:, 0] ** 2, space.alpha)
        variances[best] = np.nan
    return chosen


def _gram(space: _Space, features: np.ndarray) -> np.ndarray:
    columns = space.residual(space.columns(features))
    return columns.T @ columns + space.alpha * np.eye(len(features))


def _chosen(space: _Space, covariances: np.ndarray, solution: Solution, size: int) -> np.ndarray:
    """Ascending."""
    assert solution.posterior is not None
    candidates = np.flatnonzero(space.variances > _REDUNDANT)
    if size > len(candidates):
        raise ValueError(
            f"n_features_to_select is {size}, but only {len(candidates)} features can be selected"
        )
    order = np.argsort(-solution.posterior.probabilities[candidates], kind="stable")

    def explained(features: np.ndarray) -> float:
        own = covariances[features]
        return float(np.vdot(own, np.linalg.solve(_gram(space, features), own)))

    # A greedy choice may waste a place on a proxy of several true features.
    return np.sort(max(_forward(space, covariances, size), candidates[order[:size]], key=explained))


def _at_best_level(problem: Problem, eta: np.ndarray) -> np.ndarray:
    """What the intercepts must gain: under a curved link, a smoother η has another mean."""
    from scipy import optimize

    task, data = problem.task, problem.task.observations

    def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
        expansion = _core.expand(data, task.loss, eta + data.offset + shift)
        if expansion is None:
            return np.inf, np.zeros(len(shift))
        return expansion[0], -np.sum(expansion[1], axis=1)

    with np.errstate(invalid="ignore"):
        return optimize.minimize(loss, np.zeros(eta.shape[1]), jac=True, method="BFGS").x


def _on_fixed_terms(space: _Space, values: np.ndarray) -> np.ndarray:
    """(fixed terms, columns): least squares, beside the levels that a conditional loss ignores."""
    fixed = space.roots[:, None] * space.fixed
    # The basis lists those levels before the covariates.
    levels = space.basis[:, : space.basis.shape[1] - fixed.shape[1]]
    fixed = fixed - levels @ (levels.T @ fixed)
    return np.linalg.lstsq(fixed, space.roots[:, None] * values, rcond=None)[0]


def project(features: Features, problem: Problem, solution: Solution, size: int) -> Panel:
    posterior, space = solution.posterior, _Space(features, problem)
    assert posterior is not None
    supports, mean, n_fixed = posterior.supports, posterior.mean(), posterior.supports.n_fixed
    values = features.columns(supports.features)[problem.task.rows]
    terms = np.hstack([space.fixed, (values - supports.centres) / supports.scales])
    eta, effects = terms @ mean, np.zeros((features.shape[1], mean.shape[1]))
    effects[supports.features] = mean[n_fixed:] / supports.scales[:, None]
    unknown = 0.0
    if (background := solution.background) is not None:
        share = posterior.background_weight
        eta += share * background.predict(features.columns, features.shape[0])[problem.task.rows]
        effects += share * background.coef.T
        unknown = share * background.spread**2
    effects *= space.scales[:, None]

    covariances = space.products(space.residual(eta)) + space.alpha * effects
    chosen = _chosen(space, covariances, solution, size)
    columns, gram = space.columns(chosen), _gram(space, chosen)

    def projected(eta: np.ndarray, own_effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of the fixed terms and the panel, and the part of η that is lost."""
        covariances = space.residual(columns).T @ space.residual(eta) + space.alpha * own_effects
        own = np.linalg.solve(gram, covariances)
        rest = eta - columns @ own
        return np.vstack([_on_fixed_terms(space, rest), own]), space.residual(rest)

    coef, lost = projected(eta, effects[chosen])
    if problem.fixed.has_intercept and not problem.task.loss.is_least_squares:
        coef[0] += _at_best_level(problem, np.hstack([space.fixed, columns]) @ coef)

    # The projection is linear, so that of each term carries the posterior's draws over.
    units = np.zeros((size, supports.n_terms))
    units[:, n_fixed:] = (chosen[:, None] == supports.features) * space.scales[chosen, None]
    units[:, n_fixed:] /= supports.scales
    mapping, leftovers = projected(terms, units)
    draws = posterior.draw(_N_DRAWS, np.random.default_rng(problem.settings.seed))[0]
    deviations = (draws - mean) / np.sqrt(_N_DRAWS)
    uncertain = (deviations * (leftovers.T @ leftovers @ deviations)).sum(axis=(0, 1))
    mode = solution.modes.only(solution.chosen)
    own = replace(
        mode,
        features=chosen,
        centres=space.centres[chosen],
        scales=space.scales[chosen],
        starts=np.array([0, len(coef)]),
        members=np.arange(len(coef)),
        coef=coef,
    )
    spreads = np.sqrt((lost**2).sum(axis=0) + np.maximum(uncertain, 0) + unknown)
    return Panel(own, mapping @ deviations, spreads)
