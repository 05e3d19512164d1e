"""A plain sampler over all supports, for the Gaussian score of docs/method.md.

It shares nothing with the package but that definition. A step empties one of k + 1 places, the
last of which is empty already, and fills it with any feature or none. It proposes from least
squares, and Metropolis's correction by the exact score makes the posterior its target.
Supports without a score would cut some others off, so a chain may pass through them, uncounted.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack
from scipy.special import betaln

Support = tuple[int, ...]
CHAINS, BURN_IN = 8, 0.2
COLLAPSE_COST = 1.5  # keeps the chains among scored supports most of the time


class Posterior:
    def __init__(self, X: np.ndarray, y: np.ndarray, lam: float, tau: float = 1e-5) -> None:
        self.n, self.p = X.shape
        self.columns = np.ascontiguousarray(((X - X.mean(axis=0)) / X.std(axis=0)).T)
        self.moments = self.columns @ ((y - y.mean()) / y.std())
        self.lam, self.tau = lam, tau
        k = np.arange(min(self.n // 2, self.p) + 1)
        many = betaln(k + 1, 2 * self.p - k) - betaln(1, 2 * self.p) - 14
        self.log_prior = np.append(np.logaddexp(-k * np.log(self.p), many), -np.inf)

    def score(self, support: Support) -> float:
        """Up to a constant; −inf if the columns are collinear or a coefficient collapses."""
        n, k = self.n, len(support)
        if not k:
            return np.log(n / (n - 1)) / 2
        columns, moments = self.columns[list(support)], self.moments[list(support)]
        gram, identity = columns @ columns.T, np.eye(k)
        factor, coef, failed = lapack.dposv(gram, moments)
        if failed or factor.diagonal().min() ** 2 < 1e-9 * n:
            return -np.inf
        for _ in range(1000):  # ICM
            squares = coef * coef
            if squares.min() < self.tau**2:
                return -np.inf
            rss = n + coef @ (gram @ coef - 2 * moments)
            phi, precision = rss / (n - k - 1), 2 * self.lam / (self.tau**2 + squares)
            factor, updated, _ = lapack.dposv(gram + identity * (phi * precision), moments)
            step, coef = updated - coef, updated
            if (step * step) @ precision < 1e-8:
                break
        prior = (np.log(precision) - precision * squares).sum() / 2 + self.log_prior[k]
        volume = (k + 1) * np.log(phi) / 2 - np.log(factor.diagonal()).sum()
        return -n / 2 * np.log(rss / n) + prior + volume

    def _feature_cost(self, z2: np.ndarray) -> np.ndarray:
        """Roughly, in the evidence. A coefficient with z² < 8λ collapses, as a rule."""
        weak = (z2 < 8 * self.lam) * np.float32(COLLAPSE_COST)
        return np.log((z2 + 1) / (2 * self.lam)) / 2 + self.lam + weak

    def rough_score(self, support: Support) -> float:
        """From least squares, for a support that has no score."""
        n, k = self.n, len(support)
        columns, moments = self.columns[list(support)], self.moments[list(support)]
        inverse = np.linalg.inv(columns @ columns.T + 1e-6 * np.eye(k))
        coef = inverse @ moments
        rss = n - coef @ moments
        z2 = coef**2 / inverse.diagonal() * (n - k - 1) / rss
        return -n / 2 * np.log(rss / n) - self._feature_cost(z2).sum() + self.log_prior[k]

    def proposal(self, rest: Support, gram: np.ndarray) -> np.ndarray:
        """Approximate odds of each feature's joining `rest`, and last of none."""
        n, k, members = self.n, len(rest), list(rest)
        moments, variances, rss = self.moments.astype(np.float32), np.float32(n), n
        if k:
            columns = self.columns[members]
            whitener = lapack.dtrtri(lapack.dpotrf(columns @ columns.T, lower=1)[0], lower=1)[0]
            loadings = whitener.astype(np.float32) @ gram[members]
            fitted = whitener @ self.moments[members]
            moments -= fitted.astype(np.float32) @ loadings
            variances = np.maximum(n - np.einsum("ij,ij->j", loadings, loadings), 1e-4 * n)
            rss = float(n - fitted @ fitted)
        explained = np.minimum(moments * moments / (variances * rss), 0.999)
        z2 = (n - k - 2) * explained / (1 - explained)
        log_odds = np.append(-n / 2 * np.log1p(-explained) - self._feature_cost(z2), 0.0)
        log_odds[:-1] += self.log_prior[k + 1] - self.log_prior[k] + np.log((k + 1) / (k + 2))
        odds = np.exp(np.maximum(log_odds - log_odds.max(), -30))
        odds[members] = 0
        return odds

    def chains(self, steps: int, rng: Generator) -> np.ndarray:
        """Each chain's inclusion frequencies. Each starts from one random feature."""
        single = self.columns.astype(np.float32)
        gram, score = single @ single.T, cache(self.score)

        @lru_cache(2000)
        def proposal(rest: Support) -> tuple[np.ndarray, np.ndarray]:
            odds = self.proposal(rest, gram)
            return odds, odds.cumsum()

        @cache
        def target(support: Support) -> float:
            """With the chance of choosing one given place."""
            value = score(support) if score(support) > -np.inf else self.rough_score(support)
            return value - np.log(len(support) + 1)

        visits = np.zeros((CHAINS, self.p + 1))  # the last column counts the steps
        for counts in visits:
            support: Support = (int(rng.integers(self.p)),)
            for step, (where, which, luck) in enumerate(rng.random((steps, 3)).tolist()):
                place = int(where * (len(support) + 1))
                rest, old = support[:place] + support[place + 1 :], (*support, self.p)[place]
                odds, cumulative = proposal(rest)
                new = int(cumulative.searchsorted(which * cumulative[-1], side="right"))
                new = min(new, self.p)  # rounding can pass the end
                if new != old:
                    other = rest if new == self.p else tuple(sorted((*rest, new)))
                    if np.log(luck * odds[new] / odds[old]) < target(other) - target(support):
                        support = other
                if step >= BURN_IN * steps and score(support) > -np.inf:
                    counts[[*support, self.p]] += 1
        return visits[:, :-1] / visits[:, -1:]
