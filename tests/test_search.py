"""The search and the posterior against brute force, and on problems known to be hard."""

import numpy as np
import pytest
import reference
from cases import assert_within_errors, known_fault, with_faults
from scipy.special import expit, softmax

from bregsparse import BregmanClassifier, BregmanRegressor, score_support
from bregsparse.datasets import simulate

pytestmark = pytest.mark.filterwarnings("ignore:the support reached its cap")
# The model whose score `score_support` and `reference` compute.
PLAIN = {"background": False, "calibrate": False}


@pytest.mark.parametrize("seed", with_faults(range(40), [22], "the chains miss a hidden pair"))
def test_mode_and_probabilities_match_enumeration(seed):
    X, signal, rng = reference.small_problem(seed)
    y, dispersion = signal + rng.standard_normal(len(X)), 1.0 if seed % 3 == 0 else None
    model = BregmanRegressor(**PLAIN, dispersion=dispersion or "auto").fit(X, y)
    scores = {lam: reference.enumerate_gaussian(X, y, lam, dispersion) for lam in (0.25, 0.5, 1)}
    _, best = max((score, support) for each in scores.values() for support, score in each.items())
    assert tuple(model.selected_) == best
    exact = reference.inclusion_probabilities(scores[model.lam_], X.shape[1])
    assert_within_errors(model.inclusion_probabilities_, exact, model.inclusion_errors_, 0.02)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_other_families_match_the_scores_of_all_supports(family, seed):
    X, signal, rng = reference.small_problem(seed)
    X = X[:, :7]
    if family == "binomial":
        y, model = rng.random(len(X)) < expit(2 * signal), BregmanClassifier()
    else:
        y, model = rng.poisson(np.exp(signal.clip(-3, 3))), BregmanRegressor("poisson")
    model.set_params(**PLAIN, lam=0.5).fit(X, y)
    supports = [tuple(s.tolist()) for each in reference.all_supports(X.shape[1], 7) for s in each]
    scores = {support: score_support(model, X, y, list(support)) for support in supports}
    assert model.log_posterior_ == pytest.approx(max(scores.values()), abs=0.01)
    exact = reference.inclusion_probabilities(scores, X.shape[1])
    assert_within_errors(model.inclusion_probabilities_, exact, model.inclusion_errors_, 0.02)


@pytest.mark.parametrize("case", ["M1", "M2", "M3"])
def test_the_truth_seldom_outscores_the_mode(case):
    model = BregmanClassifier() if case == "M2" else BregmanRegressor(dispersion=1.0)
    model.set_params(**PLAIN, fit_intercept=False, posterior=False)
    if case == "M3":
        model.set_params(family="poisson")
    losses = 0
    for seed in range(100):
        X, y, coef = simulate(case, n=100, p=500, random_state=seed)
        truth = score_support(model, X, y, np.flatnonzero(coef))
        losses += truth > model.fit(X, y).log_posterior_ + 1e-6
    assert losses <= 2


@pytest.mark.parametrize(
    ("n", "p", "k", "r2", "least"),
    [(200, 1000, 25, 0.95, 24), (1000, 5000, 100, 0.95, 98), (30, 10, 10, 0.99, 10)],
)
def test_many_signals_are_found(n, p, k, r2, least):
    for rng in map(np.random.default_rng, range(3)):
        X, support = rng.standard_normal((n, p)), rng.choice(p, k, replace=False)
        y = X[:, support] @ rng.choice([-1, 1], k) + rng.normal(0, np.sqrt(k / r2 - k), n)
        model = BregmanRegressor(posterior=False).fit(X, y)
        assert np.isin(support, model.selected_).sum() >= least


@pytest.mark.parametrize("seed", range(5))
def test_features_that_hide_each_other_are_found(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, 5000))
    X[:, 4000] = 0.8 * X[:, 17] + 0.6 * X[:, 4000]
    y = 2 * (X[:, 17] - X[:, 4000]) + rng.standard_normal(200)
    assert {17, 4000} <= set(BregmanRegressor().fit(X, y).selected_)


def on_factors(seed, p):
    """Sixty samples of columns that six factors drive, and a y that follows the first factor."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(60, 6))
    X = factors @ rng.normal(size=(6, p)) + rng.normal(size=(60, p))
    return X, factors[:, 0] + 0.3 * rng.normal(size=60)


@pytest.mark.parametrize("p", with_faults([200, 1500], [1500], "too few pairs are tried"))
def test_the_best_of_all_pairs_seldom_outscores_the_mode_among_related_columns(p):
    n_beaten = 0
    for seed in range(40):
        X, y = on_factors(seed, p)
        correlations = np.corrcoef(X.T, y)
        np.fill_diagonal(correlations, 0)
        with_y, mutual = correlations[-1, :-1], correlations[:-1, :-1]
        explained = np.add.outer(with_y**2, with_y**2) - 2 * mutual * np.outer(with_y, with_y)
        explained = np.triu(explained / (1 - mutual**2), 1)
        pair = list(np.unravel_index(explained.argmax(), explained.shape))
        model = BregmanRegressor(**PLAIN, posterior=False).fit(X, y)
        n_beaten += score_support(model, X, y, pair) > model.log_posterior_ + 1e-6
        assert n_beaten <= 3


@pytest.mark.parametrize("seed", [82, 250, 314])
def test_a_heavy_support_that_is_found_late_counts_in_the_probabilities(seed):
    X, y = on_factors(seed, 250)
    model = BregmanClassifier().fit(X, y + 0.5 * np.random.default_rng(seed).normal(size=60) > 0)
    share_of_draws = (model.sample_posterior(4000) != 0).mean(axis=0)
    assert (share_of_draws - model.inclusion_probabilities_).max() < 0.2


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_a_copy_outside_the_first_working_set_shares_its_signal(noise):
    """The copied feature has no marginal correlation with y, so the first pass misses both."""
    rng = np.random.default_rng(1)
    X = rng.standard_normal((500, 20_000))
    X[:, 1] = 0.5 * X[:, 0] + np.sqrt(0.75) * X[:, 1]
    X[:, 15_000] = X[:, 1] + noise * rng.standard_normal(500)
    y = X[:, 0] - 0.5 * X[:, 1] + rng.standard_normal(500)
    model = BregmanRegressor().fit(X, y)
    shares = model.inclusion_probabilities_[[1, 15_000]]
    assert shares == pytest.approx([0.5, 0.5], abs=0.005 + 10 * noise)
    assert [members.tolist() for members in model.credible_sets()] == [[0], [1, 15_000]]


@known_fault("sampling error leaves exact copies with unequal probabilities")
def test_many_signals_with_copies_share_evenly():
    """4^12 supports are equally good: far too many to list."""
    rng = np.random.default_rng(2)
    X = rng.standard_normal((400, 1000))
    X[:, :48] = np.repeat(X[:, :12], 4, axis=1)
    model = BregmanRegressor().fit(X, X[:, :48:4].sum(axis=1) + rng.standard_normal(400))
    assert model.selected_.tolist() == list(range(0, 48, 4))
    assert np.array_equal(model.credible_sets(), np.arange(48).reshape(12, 4))
    assert model.inclusion_probabilities_[:48] == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("seed", range(170, 175))
def test_copies_in_other_units_share_evenly(seed):
    rng = np.random.default_rng(seed)
    signal, X = rng.normal(size=(300, 1)), rng.normal(size=(300, 300))
    X[:, :14] = signal * rng.uniform(0.5, 2, 14) + rng.normal(size=14)
    model = BregmanRegressor().fit(X, signal[:, 0] + rng.normal(size=300))
    assert model.inclusion_probabilities_[:14] == pytest.approx(1 / 14, abs=0.005)


def test_the_chains_match_a_posterior_that_factorises():
    """Blocks of near-copies are exactly orthogonal, so each has a posterior of its own."""
    rng = np.random.default_rng(0)
    n, n_blocks, width = 600, 8, 6
    basis = np.linalg.qr(rng.normal(size=(n, 500)))[0] * np.sqrt(n)
    X, signals = basis[:, n_blocks:].copy(), basis[:, :n_blocks]
    X[:, : n_blocks * width] = np.repeat(signals, width, axis=1) + 0.07 * X[:, : n_blocks * width]
    y = signals @ np.full(n_blocks, 0.5) + rng.normal(size=n)
    model = BregmanRegressor(dispersion=1.0, fit_intercept=False).fit(X, y)

    z = (y @ X / np.linalg.norm(X, axis=0))[: n_blocks * width].reshape(n_blocks, width)
    exact = softmax(z**2 / 2 - np.log(np.abs(z)), axis=1).ravel()
    assert exact.max() < 0.9
    assert model.inclusion_probabilities_[: len(exact)] == pytest.approx(exact, abs=0.03)


def test_many_signals_keep_a_support_of_every_small_size():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 400))
    model = BregmanRegressor(posterior=False).fit(X, X[:, :60].sum(axis=1) + rng.normal(size=600))
    assert set(range(30)) <= set(model.path_.best_by_size)
