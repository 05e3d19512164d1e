"""The posterior: a mixture over supports, each with a Gaussian on its coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .signals import Signals
from .supports import Supports


def _skewed(draws: np.ndarray, mode: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Where a draw is 1 + u times the mode along its direction, and u < 0, makes it exp(u)."""
    direction = np.linalg.solve(root, np.linalg.solve(root.T, mode))
    stretch = ((draws - mode) * direction).sum(axis=1, keepdims=True) / (mode * direction).sum()
    shrink = np.minimum(stretch, 0)
    return (draws - shrink * mode) * np.exp(shrink)


@dataclass(frozen=True)
class Posterior:
    supports: Supports
    weights: np.ndarray
    # For each member of each support, the covariance of its coefficients: (members, b, b), where
    # b is 1 if the linear predictors are independent and alike.
    covariances: np.ndarray
    # Only the supports with a draw weight keep their whole covariance: RᵀR times the dispersion,
    # with the rows of the triangles R packed one after another in `roots`.
    draw_weights: np.ndarray
    roots: np.ndarray
    # For each support, whether the background is part of it.
    has_background: np.ndarray
    # Each feature's inclusion probability, and that one's standard error where it is known.
    probabilities: np.ndarray
    errors: np.ndarray | None
    signals: Signals
    # With an estimated dispersion the Gaussians are Student's t, with n less the terms as their
    # degrees of freedom. None if the dispersion is known.
    n_samples: float | None
    # Near separation the likelihood rules out small coefficients and hardly limits large ones,
    # so on the side toward zero the Gaussians are taken on the log scale.
    is_skewed: bool = False

    def _degrees_of_freedom(self) -> np.ndarray:
        n_samples = 1e9 if self.n_samples is None else self.n_samples
        return np.maximum(n_samples - np.diff(self.supports.starts), 1.0)

    def mean(self) -> np.ndarray:
        """(terms, linear predictors)"""
        supports = self.supports
        mean = np.zeros((supports.n_terms, supports.coef.shape[1]))
        np.add.at(mean, supports.members, self.weights[supports.owners, None] * supports.coef)
        return mean

    @property
    def background_weight(self) -> float:
        return float(self.weights @ self.has_background)

    @property
    def any_feature_probability(self) -> float:
        """That the support is not empty."""
        # The supports are a sample, and the features' own probabilities are known more exactly.
        least, most = self.probabilities.max(), min(self.probabilities.sum(), 1.0)
        return float(np.clip(self.weights @ (self.supports.sizes > 0), least, most))

    def choose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of the support."""
        return rng.choice(len(self.supports), count, p=self.draw_weights / self.draw_weights.sum())

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return self.draw_on(self.choose(count, rng), rng)

    def draw_on(self, chosen: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Coefficients (draws, terms, linear predictors), with each draw's dispersion and shape."""
        supports, block = self.supports, self.covariances.shape[1]
        n_predictors = supports.coef.shape[1]
        freedom = self._degrees_of_freedom()[chosen]
        dispersion = supports.dispersion[chosen]
        if self.n_samples is not None:
            dispersion = dispersion * freedom / rng.chisquare(freedom)

        orders = np.diff(supports.starts) * block
        lengths = np.where(self.draw_weights > 0, orders * (orders + 1) // 2, 0)
        ends = np.cumsum(lengths)
        coef = np.zeros((len(chosen), supports.n_terms, n_predictors))
        for index in np.unique(chosen):
            draws = np.flatnonzero(chosen == index)
            span, order = supports.span(index), orders[index]
            root = np.zeros((order, order))
            root[np.tril_indices(order)] = self.roots[ends[index] - lengths[index] : ends[index]]
            noise = rng.standard_normal((len(draws), n_predictors // block, order)) @ root
            noise = noise.transpose(0, 2, 1).reshape(len(draws), order // block, n_predictors)
            noise *= np.sqrt(dispersion[draws])[:, None, None]
            values = supports.coef[span] + noise
            if self.is_skewed and order > supports.n_fixed:
                values = _skewed(values, supports.coef[span], root)
            coef[np.ix_(draws, supports.members[span])] = values
        return coef, dispersion, supports.shape[chosen]

    def term_probabilities(self) -> np.ndarray:
        """The inclusion probability of each term of `supports`."""
        features = self.probabilities[self.supports.features]
        return np.concatenate([np.ones(self.supports.n_fixed), features])

    def _marginals(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each member of each support: its share of its term, its means and its spreads."""
        supports = self.supports
        weights = self.weights[supports.owners]
        shares = weights / np.bincount(supports.members, weights)[supports.members]
        if self.covariances.shape[1] == 1:
            variances = self.covariances[:, 0] * (outputs**2).sum(axis=0)
        else:
            variances = np.einsum("ao,jab,bo->jo", outputs, self.covariances, outputs)
        return shares[:, None], supports.coef @ outputs, np.sqrt(variances)

    def _sum_by_term(self, values: np.ndarray) -> np.ndarray:
        supports = self.supports
        sums = [np.bincount(supports.members, column, supports.n_terms) for column in values.T]
        return np.column_stack(sums)

    def conditional_means(self, outputs: np.ndarray) -> np.ndarray:
        """(terms, outputs): each term's mean, given that it is in the model."""
        shares, means, _ = self._marginals(outputs)
        return self._sum_by_term(shares * means)

    def mean_chi2(self, outputs: np.ndarray, feature: int) -> float:
        """The feature's largest squared z, averaged over the supports that hold it; else 0."""
        shares, means, spreads = self._marginals(outputs)
        term = self.supports.n_fixed + np.flatnonzero(self.supports.features == feature)
        own = np.isin(self.supports.members, term)
        return float(shares[own, 0] @ ((means[own] / spreads[own]) ** 2).max(axis=1))

    def undetected_variance(self, outputs: np.ndarray, n_candidates: int) -> np.ndarray:
        """(outputs,): what features too faint to detect may add to a linear predictor.

        They are taken to be as dense, between z = 0 and the threshold of detection, as the
        detected ones are between the threshold and twice it.
        """
        shares, means, spreads = self._marginals(outputs)
        threshold = 2 * np.log(max(n_candidates, 1)) + 4
        is_near = ((means / spreads) ** 2).max(axis=1, keepdims=True) < 4 * threshold
        variances = self._sum_by_term(shares * is_near * spreads**2)
        counted = self.term_probabilities()[:, None] * variances
        return threshold / 3 * counted[self.supports.n_fixed :].sum(axis=0)

    def intervals(self, outputs: np.ndarray, level: float, conditional: bool) -> np.ndarray:
        """(terms, outputs, 2): equal-tailed, with the point mass at zero unless `conditional`."""
        shares, means, spreads = self._marginals(outputs)
        members, tail = self.supports.members, (1 - level) / 2
        freedoms, kinds = np.unique(self._degrees_of_freedom(), return_inverse=True)
        kinds = kinds[self.supports.owners, None]
        freedom, quantile = freedoms[kinds], -special.stdtrit(freedoms, tail)[kinds]
        # Wallace's transformation turns Student's t into a normal deviate, far faster than the t
        # distribution itself. It is scaled here to be exact at this level.
        stretch = special.ndtri(tail) ** 2 / np.log1p(quantile**2 / freedom)
        included = 1.0 if conditional else self.term_probabilities()[:, None]

        def cdf(point: np.ndarray) -> np.ndarray:
            t = (point[members] - means) / spreads
            if self.is_skewed:
                ratio = np.maximum(point[members] / np.where(means == 0, 1, means), 1e-100)
                is_shrunk = (ratio < 1) & (members[:, None] >= self.supports.n_fixed)
                t = np.where(is_shrunk, means * np.log(ratio) / spreads, t)
            deviate = np.sqrt(stretch * np.log1p(t * t / freedom))
            return included * self._sum_by_term(shares * special.ndtr(np.copysign(deviate, t)))

        centre = self._sum_by_term(shares * means)
        reach = np.abs(means - centre[members]) + 2 * quantile * spreads
        width = np.zeros_like(centre)
        np.maximum.at(width, members, reach)
        below_zero = cdf(np.zeros_like(centre))
        ends = []
        for probability in (tail, 1 - tail):
            is_above_zero = probability > below_zero + (1 - included)
            wanted = np.where(is_above_zero, probability - (1 - included), probability)
            low, high = centre - width, centre + width
            for _ in range(30):
                middle = (low + high) / 2
                is_short = cdf(middle) < wanted
                low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
            ends.append(np.where(is_above_zero | (probability < below_zero), (low + high) / 2, 0.0))
        return np.stack(ends, axis=-1)

    def credible_sets(self, level: float, min_correlation: float = 0.5) -> list[np.ndarray]:
        return self.signals.credible_sets(level, min_correlation)
