"""The sampled posterior: its errors, prior weights, copies, and the warnings of a shortfall."""

import numpy as np
import pandas as pd
import pytest
import reference
from cases import KINDS, TRUE, assert_within_errors, estimator, known_fault, means, problem
from numpy.testing import assert_allclose
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from bregsparse import BregmanClassifier, BregmanRegressor
from bregsparse._fit import joint_responses
from bregsparse._model.solution import SHORTFALLS

# The model that `reference` enumerates.
PLAIN = {"background": False, "calibrate": False, "lam": 0.5}


def enumerable(seed):
    X, signal, rng = reference.small_problem(seed)
    y = rng.normal(signal)
    return X, y, reference.enumerate_gaussian(X, y, 0.5), rng


@known_fault("the errors leave out supports that every chain misses")
def test_the_errors_are_neither_too_small_nor_too_large():
    deviates = []
    for X, y, scores, _ in map(enumerable, [1, 5, 19, 23, 37]):
        exact = reference.inclusion_probabilities(scores, X.shape[1])
        is_doubtful = (exact > 0.05) & (exact < 0.95)
        for seed in range(12):
            model = BregmanRegressor(**PLAIN, random_state=seed).fit(X, y)
            assert model.converged_ and model.inclusion_errors_.max() < 0.02
            misses = (model.inclusion_probabilities_ - exact)[is_doubtful]
            deviates += list(np.abs(misses) / model.inclusion_errors_[is_doubtful].clip(1e-9))
    assert len(deviates) > 100
    assert np.mean(np.less(deviates, 2)) > 0.88
    assert 0.35 < np.median(deviates) < 0.9


def test_effort_narrows_the_errors():
    X, y, scores, _ = enumerable(23)
    usual, careful = (BregmanRegressor(**PLAIN, effort=effort).fit(X, y) for effort in (1, 25))
    assert careful.inclusion_errors_.max() < 0.5 * usual.inclusion_errors_.max()
    exact = reference.inclusion_probabilities(scores, X.shape[1])
    assert_within_errors(careful.inclusion_probabilities_, exact, careful.inclusion_errors_)


@known_fault("the chains seldom add two features of which neither helps alone")
def test_a_pair_that_helps_only_jointly_has_its_mass():
    X, y, scores, _ = enumerable(22)
    exact = reference.inclusion_probabilities(scores, X.shape[1])
    for seed in range(12):
        model = BregmanRegressor(**PLAIN, random_state=seed).fit(X, y)
        assert_within_errors(model.inclusion_probabilities_, exact, model.inclusion_errors_)


@pytest.mark.parametrize("seed", [1, 5, 19, 23, 37])
def test_prior_weights_match_enumeration(seed):
    X, y, scores, rng = enumerable(seed)
    weights = rng.lognormal(0, 1.5, X.shape[1])
    logs = np.log(weights / weights.mean())
    scores = {support: score + logs[list(support)].sum() for support, score in scores.items()}
    model = BregmanRegressor(**PLAIN, prior_weights=7 * weights).fit(X, y)
    assert tuple(model.selected_) == max(scores, key=scores.get)
    exact = reference.inclusion_probabilities(scores, X.shape[1])
    assert_within_errors(model.inclusion_probabilities_, exact, model.inclusion_errors_, 0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_copies_share_a_signal_by_their_prior_weights(kind):
    X, y = problem(kind)
    X[:, [0, 2]] = X[:, [1]]
    frame = pd.DataFrame(X).add_prefix("g")
    model = estimator(kind, prior_weights={"g0": 0, "g2": 3}).fit(frame, y)
    assert model.selected_.tolist() == [2, 4, 7] and model.inclusion_probabilities_[0] == 0
    assert_within_errors(
        model.inclusion_probabilities_[1:3], [0.25, 0.75], model.inclusion_errors_[1:3]
    )


def test_a_prior_weight_of_zero_is_as_if_the_column_were_gone():
    X, y = problem("gaussian")
    model = BregmanRegressor(background=True, prior_weights=np.arange(20) > 1).fit(X, y)
    expected = BregmanRegressor(background=True).fit(X[:, 2:], y)
    assert_allclose(model.log_posterior_, expected.log_posterior_)
    assert_allclose(model.predict(X), expected.predict(X[:, 2:]), atol=0.02)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.ones(19), "each of 20 features"),
        (np.arange(20) - 1, "negative"),
        (np.zeros(20), "all 0"),
        (np.full(20, np.nan), "prior_weights"),
        ({"absent": 2}, "absent"),
    ],
)
def test_bad_prior_weights_are_named(weights, cause):
    X, y = problem("gaussian")
    with pytest.raises(ValueError, match=cause):
        BregmanRegressor(prior_weights=weights).fit(pd.DataFrame(X).add_prefix("g"), y)


def block_of_copies(width, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, width + 500))
    X[:, :width] = rng.normal(size=(100, 1)) + noise * X[:, :width]
    return X, rng.normal(X[:, 0])


@pytest.mark.parametrize("background", [False, "auto"])
def test_thousands_of_exact_copies_share_one_set(background):
    model = BregmanRegressor(background=background).fit(*block_of_copies(2000, 0))
    shares = model.inclusion_probabilities_[:2000]
    assert shares.sum() == pytest.approx(1, abs=0.02) and shares.min() > 0.5 / 2000
    (members,) = model.credible_sets()
    assert members.max() < 2000 and 1850 < len(members) <= 1950


def test_thousands_of_near_copies_match_the_closed_form_for_one_effect():
    X, y = block_of_copies(2000, 0.05)
    with pytest.warns(UserWarning, match="cap of 1"):
        model = BregmanRegressor(**PLAIN, max_features=1).fit(X, y)
    exact = special.softmax(
        reference.gaussian_scores(X[:, :2000], y, np.arange(2000)[:, None], 0.5)
    )
    assert np.abs(model.inclusion_probabilities_[:2000] - exact).sum() < 0.05
    (members,) = model.credible_sets()
    assert 0.93 < exact[members].sum() < 0.97


def test_improbable_features_have_their_odds_of_joining_the_mode():
    X, y = problem("gaussian", n=100, p=1500)
    model = BregmanRegressor(**PLAIN).fit(X, y)
    assert model.selected_.tolist() == TRUE
    others = np.delete(np.arange(1500), TRUE)
    larger = reference.gaussian_scores(X, y, np.array([[*TRUE, j] for j in others]), 0.5)
    odds = np.exp(larger - reference.gaussian_scores(X, y, np.array([TRUE]), 0.5))
    ratios = model.inclusion_probabilities_[others][odds > 0] / odds[odds > 0]
    assert len(ratios) > 30
    assert_allclose(np.quantile(ratios, [0.25, 0.75]), 1, atol=0.3)


def test_a_rare_variant_with_many_cases_is_certain():
    rng = np.random.default_rng(0)
    X, y = (rng.random((50_000, 20)) < 0.002).astype(np.int8), rng.random(50_000) < 0.01
    X[:, 3], y[:100] = np.arange(50_000) < 100, np.arange(100) < 30
    model = BregmanClassifier().fit(X, y)
    assert model.inclusion_probabilities_[3] >= 0.999
    assert [members.tolist() for members in model.credible_sets()] == [[3]]


def test_a_rare_variant_is_certain_among_many_with_as_many_carriers():
    """Their scores take few values, which must not make unequal rows look equal."""
    n, p = 20_000, 800
    X = np.zeros((n, p), np.int8, order="F")
    X[np.random.default_rng(0).integers(n, size=(100, p - 1)), np.arange(1, p)] = 1
    X[170:270, 0] = 1
    model = BregmanClassifier().fit(X, np.arange(n) < 200)
    assert model.inclusion_probabilities_[0] >= 0.999


@pytest.mark.parametrize("kind", KINDS)
def test_probabilities_draws_and_predictions_are_of_one_posterior(kind):
    X, y = problem(kind, n=60, p=100)
    X[:, 20:50] = X[:, TRUE].repeat(10, axis=1) + 0.25 * X[:, 20:50]
    model = estimator(kind, background=False).fit(X, y)
    probabilities, draws = model.inclusion_probabilities_, model.sample_posterior(10_000)
    assert ((probabilities > 0.05) & (probabilities < 0.95)).sum() >= 3
    is_in = (draws != 0).reshape(10_000, -1, 100).any(axis=1)
    assert_allclose(is_in.mean(axis=0), probabilities, atol=0.025)
    for members in model.credible_sets(0.8):
        assert is_in[:, members].any(axis=1).mean() > 0.78
    if kind in ("gaussian", "joint", "cox"):
        slopes = means(model, np.eye(100)) - means(model, np.zeros((1, 100)))
        assert_allclose(slopes.T, draws.mean(axis=0), atol=0.03)
        effects = probabilities * np.nan_to_num(model.conditional_effects())
        assert_allclose(slopes.T, effects, atol=0.03)


def assert_falls_short(cause, model, *data):
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(*data)
    assert any(SHORTFALLS[cause] in str(warning.message) for warning in caught)
    assert not model.converged_
    assert SHORTFALLS[cause] in " ".join(str(model.summary()).split())


def test_too_little_effort_for_the_posterior_is_said():
    X, y = block_of_copies(5, 0.1)
    model = BregmanRegressor(effort=1e-9)
    assert_falls_short("posterior", model, X, y)
    expected = BregmanRegressor().fit(X, y).inclusion_probabilities_
    assert_within_errors(model.inclusion_probabilities_, expected, model.inclusion_errors_)


def test_too_little_effort_for_the_search_is_said():
    model = BregmanRegressor(effort=1e-12, posterior=False)
    assert_falls_short("search", model, *problem("gaussian"))


def test_rivals_that_the_working_set_cannot_hold_are_said(monkeypatch):
    monkeypatch.setenv("BREGSPARSE_SOLVER", "matrix-free")
    X, y = block_of_copies(500, 0.02)
    model = BregmanRegressor(background=True, effort=0.01)
    assert_falls_short("working_set", model, X, 3 * X[:, 0] + y)


def test_a_mode_on_the_edge_of_the_domain_is_said():
    X, _ = problem("gaussian")
    y = np.random.default_rng(0).poisson(np.maximum(4 * X[:, 0], 0))
    model = BregmanRegressor("poisson", link="sqrt", background=False)
    assert_falls_short("coefficients", model, X, y)


def test_a_covariance_that_does_not_settle_is_said(monkeypatch):
    monkeypatch.setattr(joint_responses, "_MAX_ROUNDS", 1)
    assert_falls_short("covariance", BregmanRegressor(), *problem("joint"))
