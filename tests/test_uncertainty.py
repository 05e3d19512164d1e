"""The shape and meaning of what a fitted model says about its posterior."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import KINDS, TRUE, estimator, fit, means, problem, response, signal
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from bregsparse import BregmanClassifier, BregmanRegressor
from bregsparse._model import linear_predictor


def doubtful(kind):
    """A problem where column 0 is a rival of the true column 1."""
    X, y = problem(kind)
    X[:, 0] = X[:, 1] + 1e-2 * np.random.default_rng(1).normal(size=len(X))
    return X, y


@pytest.mark.parametrize("kind", KINDS)
def test_shapes(kind):
    X, y = problem(kind)
    model = fit(kind, X, y)
    outputs = (3,) if kind in ("joint", "multinomial") else ()
    assert model.coef_.shape == (*((1,) if kind == "binary" else outputs), 20)
    assert np.shape(model.intercept_) == model.coef_.shape[:-1]
    assert model.selected_.tolist() == TRUE
    assert np.delete(model.coef_, TRUE, axis=-1).any() == 0
    assert np.flatnonzero(model.inclusion_probabilities_ > 0.9).tolist() == TRUE
    assert [members.tolist() for members in model.credible_sets()] == [[j] for j in TRUE]
    assert model.credible_intervals().shape == (*outputs, 20, 2)
    assert model.conditional_effects().shape == (*outputs, 20)
    assert model.sample_posterior(7).shape == (7, *outputs, 20)
    intervals = model.predict_interval(X[:5])
    assert intervals.shape == (5, *outputs, 2)
    centres = means(model, X[:5])[..., 1] if kind == "binary" else means(model, X[:5])
    assert (intervals[..., 0] < centres).all() and (centres < intervals[..., 1]).all()


@pytest.mark.parametrize("n", [6, 9, 40])
@pytest.mark.parametrize("level", [0.8, 0.99])
def test_unpenalized_intervals_are_students(n, level):
    X, y = problem("gaussian", n=n)
    X = X[:, TRUE] * [1, 100, 0.01] + 5
    model = BregmanRegressor(unpenalized=[0, 1, 2]).fit(X, y)
    expected = sm.OLS(y, sm.add_constant(X)).fit().conf_int(1 - level)[1:]
    assert_allclose(model.credible_intervals(level), expected, rtol=1e-5)
    assert_array_equal(model.inclusion_probabilities_, 1)
    assert len(model.selected_) == 0


@pytest.mark.parametrize(("kind", "column"), [("mean", "mean"), ("observation", "obs")])
def test_unpenalized_prediction_intervals_are_students(kind, column):
    X, y = problem("gaussian", n=14)
    X = X[:, TRUE]
    model = BregmanRegressor(unpenalized=[0, 1, 2]).fit(X, y)
    table = sm.OLS(y, sm.add_constant(X)).fit().get_prediction().summary_frame(alpha=0.1)
    expected = table[[f"{column}_ci_lower", f"{column}_ci_upper"]].to_numpy()
    errors = (model.predict_interval(X, 0.9, kind) - expected) / np.diff(expected)
    assert np.abs(errors).max() < 0.05


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_are_the_quantiles_of_the_draws(kind):
    model = fit(kind, *doubtful(kind))
    draws, probabilities = model.sample_posterior(20_000), model.inclusion_probabilities_
    assert 0.1 < probabilities[0] < 0.9
    is_in = (draws != 0).reshape(20_000, -1, 20).any(axis=1)
    assert_allclose(is_in.mean(axis=0), probabilities, atol=0.03)
    for j in [0, *TRUE]:
        values = draws[..., j]
        for conditional, kept in ((False, values), (True, values[is_in[:, j]])):
            ends = model.credible_intervals(0.8, conditional)[..., j, :]
            tolerance = 0.04 * np.diff(ends).max()
            assert_allclose(ends, np.quantile(kept, [0.1, 0.9], axis=0).T, atol=tolerance)
        assert_allclose(model.conditional_effects()[..., j], kept.mean(axis=0), atol=tolerance)
    assert not model.credible_intervals()[..., probabilities < 0.02, :].any()


@pytest.mark.parametrize("kind", KINDS)
def test_without_averaging_predictions_come_from_coef(kind):
    X, y = doubtful(kind)
    X += 2
    data = {"covariates": np.random.default_rng(2).normal(3, 2, size=(150, 2))}
    model = estimator(kind, unpenalized=[9]).fit(X, y, **data)
    eta = X @ model.coef_.T + data["covariates"] @ model.covariate_coef_.T + model.intercept_
    expected = {
        "poisson": np.exp,
        "gamma": np.exp,
        "binary": lambda eta: special.expit(eta * [-1, 1]),
        "multinomial": lambda eta: special.softmax(eta, axis=1),
        "cox": lambda eta: eta - eta.mean(),
    }.get(kind, np.asarray)(eta)
    assert_allclose(means(model, X, average=False, **data), expected, atol=1e-9)
    mode = estimator(kind, unpenalized=[9], posterior=False).fit(X, y, **data)
    assert_allclose(means(mode, X, **data), expected, atol=1e-9)
    with pytest.raises(ValueError, match="posterior=True"):
        mode.credible_sets()
    assert not hasattr(mode, "inclusion_probabilities_")


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "binary"])
def test_predictions_average_means_over_the_copies_of_a_feature(kind):
    X, y = problem(kind, n=400, p=8)
    X[:, 2] = X[:, 1]
    model = estimator(kind, size_penalty=5).fit(X, y)
    new = np.random.default_rng(3).normal(size=(30, 8))
    each = [means(model, rows, average=False) for rows in (new, new[:, [0, 2, 1, *range(3, 8)]])]
    assert_allclose(means(model, new), np.mean(each, axis=0), rtol=0.01, atol=0.01)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_classifiers_outputs_agree(link):
    X, y = doubtful("binary")
    model = BregmanClassifier(link=link).fit(X, y)
    probabilities = model.predict_proba(X / 2)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(model.decision_function(X / 2), special.logit(probabilities[:, 1]), atol=1e-6)
    assert_array_equal(model.predict(X / 2), probabilities[:, 1] > 0.5)


@pytest.mark.parametrize("seed", range(20))
def test_averaged_probabilities_never_exceed_one(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 30))
    X[:, 1:12] = X[:, :1] + 0.05 * X[:, 1:12]
    model = BregmanClassifier().fit(X, X[:, 0] + 0.3 * rng.normal(size=100) > 0)
    assert 1 - 1e-12 < model.predict_proba(50 * X).max() <= 1


def test_confident_predictions_keep_their_order():
    X, y = problem("binary")
    model = fit("binary", X, y)
    expected = 30 * X @ model.coef_[0] + model.intercept_
    assert_allclose(model.decision_function(30 * X, average=False), expected)


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "gamma", "joint"])
def test_observation_intervals_hold_new_observations(kind):
    X, _ = problem(kind, n=700)
    y = response(kind, signal(X), np.random.default_rng(4))
    intervals = fit(kind, X[:400], y[:400]).predict_interval(X[400:], 0.8, "observation")
    low, high = intervals[..., 0], intervals[..., 1]
    assert np.mean((low <= y[400:]) & (y[400:] <= high)) > 0.73
    assert np.mean((low < y[400:]) & (y[400:] < high)) < 0.87


@pytest.mark.parametrize("kind", ["poisson", "multinomial"])
def test_predictions_do_not_depend_on_the_other_rows(kind, monkeypatch):
    X, y = doubtful(kind)
    model = fit(kind, X, y)
    expected = means(model, X[:9]), model.predict_interval(X[:9])
    monkeypatch.setattr(linear_predictor, "_CHUNK", 1)
    assert_allclose(means(model, X[4:9]), expected[0][4:])
    assert_allclose(model.predict_interval(X[4:9]), expected[1][4:])


def test_draws_follow_the_seed():
    model = fit("gaussian", *problem("gaussian"))
    assert_array_equal(model.sample_posterior(5), model.sample_posterior(5))
    assert (model.sample_posterior(5, random_state=1) != model.sample_posterior(5)).any()


def test_bad_arguments_are_named():
    X, y = problem("cox")
    model = fit("cox", X, y)
    for cause, call in {
        "level": lambda: model.credible_intervals(95),
        "min_correlation": lambda: model.credible_sets(min_correlation=2),
        "n must": lambda: model.sample_posterior(0),
        "kind must": lambda: model.predict_interval(X, kind="new"),
        '"mean" only': lambda: model.predict_interval(X, kind="observation"),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()


def test_the_progress_bar_shows_only_when_asked_for(capsys):
    X, y = problem("gaussian")
    BregmanRegressor().fit(X, y)
    assert tuple(capsys.readouterr()) == ("", "")
    BregmanRegressor(verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert "passes over X" in err and not out


@pytest.mark.parametrize("kind", ["gaussian", "binary", "cox"])
def test_a_model_is_small_and_lets_go_of_x(kind):
    X, y = problem(kind, n=300, p=5000)
    model, reference, size = fit(kind, X, y), weakref.ref(X), X.nbytes
    del X
    gc.collect()
    assert reference() is None
    assert len(pickle.dumps(model)) < size / 30


def test_extreme_levels_give_their_own_intervals():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 1)), rng.normal(size=100)
    model = BregmanRegressor(unpenalized=[0]).fit(X, y)
    exact = sm.OLS(y, sm.add_constant(X)).fit().get_prediction()
    for level in 0.999, 0.9999, 0.99999:
        widths = np.diff(model.predict_interval(X[:3], level))
        assert_allclose(widths, np.diff(exact.conf_int(alpha=1 - level)[:3]), rtol=0.05)
    with pytest.raises(ValueError, match=r"at most 0\.99999"):
        model.predict_interval(X, 0.999999)


def test_draws_of_chosen_features_and_the_limit_on_all():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 3000))).add_prefix("g")
    model = BregmanRegressor(unpenalized="g9").fit(X, 2 * X["g5"] + rng.normal(size=60))
    draws = model.sample_posterior(50, features=["g9", 0, "g5"])
    assert_allclose(draws, model.sample_posterior(50)[:, [9, 0, 5]])
    with pytest.raises(ValueError, match=r"24\.0 GB.*features="):
        model.sample_posterior(10**6)
