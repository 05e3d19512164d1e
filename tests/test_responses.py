"""Several responses, and several classes."""

import numpy as np
import pytest
import statsmodels.api as sm
from cases import TRUE, assert_same_probabilities, fit, problem, signal
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

from bregsparse import BregmanClassifier, BregmanRegressor


def extras(n=150):
    rng = np.random.default_rng(1)
    return rng.integers(4, size=n), rng.normal(0, 0.3, (n, 3)), rng.normal(size=(n, 2))


def test_joint_fit_agrees_with_statsmodels():
    X, Y = problem("joint")
    X, (weights, offset, covariates) = X[:, TRUE], extras()
    model = BregmanRegressor(unpenalized=[0, 1, 2])
    model.fit(X, Y, weights, offset=offset, covariates=covariates)
    terms = sm.add_constant(np.hstack([X, covariates])).repeat(weights, axis=0)
    fits = [sm.OLS(y.repeat(weights), terms).fit() for y in (Y - offset).T]
    coef = np.column_stack([model.intercept_, model.coef_, model.covariate_coef_])
    assert_allclose(coef, [each.params for each in fits], atol=1e-8)
    assert_allclose(model.credible_intervals(), [each.conf_int()[1:4] for each in fits], atol=1e-3)
    residuals = np.array([each.resid for each in fits])
    assert_allclose(model.covariance_, residuals @ residuals.T / fits[0].df_resid, rtol=0.05)


def test_rescaling_one_response_changes_nothing():
    X, Y = problem("joint")
    (weights, offset, covariates), units = extras(), np.array([1e6, 1, -1e-6])
    expected = BregmanRegressor().fit(X, Y, weights, offset=offset, covariates=covariates)
    model = BregmanRegressor()
    model.fit(X, (Y + 50) * units, weights, offset=offset * units, covariates=covariates)
    assert set(TRUE) <= set(model.selected_)
    assert_allclose(model.coef_ / units[:, None], expected.coef_, atol=1e-6)
    assert_same_probabilities(model, expected)


def test_more_responses_than_samples():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 50))
    coef = rng.normal(size=(45, 3))
    model = BregmanRegressor().fit(X, X[:, TRUE] @ coef.T + 0.5 * rng.normal(size=(30, 45)))
    assert model.selected_.tolist() == TRUE
    assert np.abs(model.coef_[:, TRUE] - coef).mean() < 0.15
    assert np.linalg.eigvalsh(model.covariance_).min() > 0


@pytest.mark.parametrize("extra", ["constant", "copy", "exact"])
def test_a_degenerate_response_spoils_nothing(extra):
    X, Y = problem("joint")
    column = {"constant": np.full(150, 0.3), "copy": Y[:, 0], "exact": signal(X)}[extra]
    model = BregmanRegressor().fit(X, np.column_stack([Y, column]))
    assert model.selected_.tolist() == TRUE
    assert_allclose(model.coef_[:3], BregmanRegressor().fit(X, Y).coef_, atol=0.05)


def test_a_single_column_is_one_response():
    X, y = problem("gaussian")
    model = BregmanRegressor().fit(X, y[:, None])
    assert_array_equal(model.predict(X), BregmanRegressor().fit(X, y).predict(X)[:, None])


def test_several_responses_are_gaussian_only():
    X, Y = problem("joint")
    with pytest.raises(ValueError, match="fit_many"):
        BregmanRegressor("poisson").fit(X, Y**2)


def test_multinomial_agrees_with_statsmodels():
    X, y = problem("multinomial")
    X, (weights, _, covariates) = X[:, TRUE], extras()
    model = BregmanClassifier(unpenalized=[0, 1, 2]).fit(X, y, weights, covariates=covariates)
    terms = sm.add_constant(np.hstack([X, covariates]))
    expected = sm.MNLogit(y.repeat(weights), terms.repeat(weights, axis=0)).fit(disp=False)
    assert_allclose(
        model.predict_proba(X, covariates=covariates), expected.predict(terms), atol=1e-6
    )
    assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)
    draws = model.sample_posterior(20_000)
    assert_allclose((draws[:, 1:] - draws[:, :1]).std(axis=0), expected.bse[1:4].T, rtol=0.03)


def test_multinomial_with_an_offset_maximizes_the_likelihood():
    X, y = problem("multinomial")
    X, (weights, offset, _) = X[:, TRUE], extras()
    model = BregmanClassifier(unpenalized=[0, 1, 2]).fit(X, y, weights, offset=offset)

    def logs(coef):
        return special.log_softmax(sm.add_constant(X) @ coef.reshape(4, 3) + offset, axis=1)

    best = optimize.minimize(lambda coef: -weights @ logs(coef)[range(150), y], np.zeros(12))
    assert_allclose(model.predict_proba(X, offset=offset), np.exp(logs(best.x)), atol=1e-5)


@pytest.mark.parametrize("calibrate", [False, True])
def test_relabelling_classes_changes_nothing(calibrate):
    X, y = problem("multinomial")
    weights, offset, covariates = extras()
    expected, model = (BregmanClassifier(calibrate=calibrate) for _ in range(2))
    expected.fit(X, y, weights, offset=offset, covariates=covariates)
    labels, order = np.array(["c", "a", "b"]), [1, 2, 0]
    model.fit(X, labels[y], weights, offset=offset[:, order], covariates=covariates)
    assert set(TRUE) <= set(model.selected_)
    assert_allclose(model.coef_, expected.coef_[order], atol=1e-6)
    assert_allclose(model.log_posterior_, expected.log_posterior_)
    assert_same_probabilities(model, expected)


def test_swapping_two_classes_flips_the_signs():
    X, y = problem("binary")
    assert_allclose(fit("binary", X, 1 - y).coef_, -fit("binary", X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
def test_class_weights_set_the_shares_of_the_classes(kind):
    X, y = problem(kind)
    counts = np.bincount(y)
    for class_weight, shares in (
        ("balanced", np.ones(len(counts))),
        ({0: 3}, counts * [3, 1, 1][: len(counts)]),
    ):
        model = BregmanClassifier(class_weight=class_weight, max_features=0, background=False)
        model.fit(X, y)
        assert_allclose(model.predict_proba(X[:1])[0], shares / shares.sum(), atol=1e-6)
