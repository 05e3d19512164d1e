"""The evidence, the score and the path over λ."""

import numpy as np
import pytest
from cases import KINDS, TRUE, estimator, problem
from numpy.testing import assert_allclose, assert_array_equal
from reference import log_size_prior
from scipy import special, stats

from bregsparse import BregmanRegressor, score_support


def precisions(model):
    return 2 * model.lam_ / model.coef_[model.selected_] ** 2


@pytest.mark.parametrize("dispersion", [1.0, 2.5])
@pytest.mark.parametrize("n_covariates", [0, 2])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_gaussian_evidence_has_its_closed_form(fit_intercept, n_covariates, dispersion):
    X, y = problem("gaussian", n=80)
    X, y = X * np.geomspace(0.1, 30, 20), y - 3 * (not fit_intercept)
    covariates = np.random.default_rng(1).normal(2, 5, size=(80, n_covariates))
    model = BregmanRegressor(dispersion=dispersion, fit_intercept=fit_intercept)
    model.fit(X, y, covariates=covariates if n_covariates else None)
    selected = model.selected_
    assert set(TRUE) <= set(selected)

    # y is normal given the fixed terms, which are integrated out under a flat prior.
    Z, S = np.hstack([np.ones((80, int(fit_intercept))), covariates]), X[:, selected]
    covariance = dispersion * np.eye(80) + S / precisions(model) @ S.T
    solved = np.linalg.solve(covariance, Z)
    gamma = np.linalg.solve(Z.T @ solved, solved.T @ y)
    expected = stats.multivariate_normal(Z @ gamma, covariance).logpdf(y)
    expected -= np.linalg.slogdet(Z.T @ solved / (2 * np.pi))[1] / 2
    assert_allclose(model.log_evidence_, expected, atol=1e-6)
    posterior_mean = S.T @ np.linalg.solve(covariance, y - Z @ gamma) / precisions(model)
    assert_allclose(model.coef_[selected], posterior_mean, rtol=1e-6)


@pytest.mark.parametrize("kind", ["binary", "poisson"])
def test_other_evidence_is_the_laplace_approximation(kind):
    X, y = problem(kind)
    model = estimator(kind, **({"dispersion": 1} if kind == "poisson" else {})).fit(X, y)
    terms = np.column_stack([np.ones(len(y)), X[:, model.selected_]])
    beta = np.ravel(model.coef_)[model.selected_]
    eta, d = terms @ np.append(model.intercept_, beta), 2 * model.lam_ / beta**2
    law = stats.poisson(np.exp(eta)) if kind == "poisson" else stats.bernoulli(special.expit(eta))
    assert_allclose(terms.T @ (y - law.mean()), np.append(0, d * beta), atol=1e-5)
    hessian = terms.T * law.var() @ terms + np.diag(np.append(0, d))
    expected = law.logpmf(y).sum() + stats.norm(0, d**-0.5).logpdf(beta).sum()
    expected -= np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2
    assert_allclose(model.log_evidence_, expected, atol=1e-4)


@pytest.mark.parametrize("screen", [None, 6])
@pytest.mark.parametrize("size_penalty", [0.0, 1.0, 2.0])
def test_the_prior_counts_every_varying_feature(size_penalty, screen):
    X, y = problem("gaussian")
    X[:, -2:] = 5
    model = BregmanRegressor(size_penalty=size_penalty, screen=screen, calibrate=False).fit(X, y)
    expected = size_penalty * log_size_prior(len(model.selected_), 18)
    assert_allclose(model.log_posterior_ - model.log_evidence_, expected, atol=1e-9)


def test_estimated_dispersion_is_the_residual_variance():
    X, y = problem("gaussian")
    model = BregmanRegressor().fit(X, y)
    residuals = y - model.predict(X, average=False)
    assert_allclose(model.dispersion_, residuals @ residuals / (150 - 4), rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_the_path_holds_the_chosen_mode(kind):
    model = estimator(kind).fit(*problem(kind))
    path = model.path_
    at = path.lam.tolist().index(model.lam_)
    assert (np.diff(path.lam) > 0).all()
    assert_allclose([path.log_posterior[at], path.log_posterior.max()], model.log_posterior_)
    assert path.log_evidence[at] == model.log_evidence_
    assert_allclose(path.coef[at], np.squeeze(model.coef_))
    for coef, size, support in zip(path.coef, path.size, path.supports, strict=True):
        assert_array_equal(np.flatnonzero(np.atleast_2d(coef).any(axis=0)), support)
        assert size == len(support)
    assert path.best_by_size[3].tolist() == TRUE
    assert all(len(support) == size for size, support in path.best_by_size.items())
    assert len(repr(path).splitlines()) == len(path.lam) + 1


def test_a_sequence_of_lambdas_chooses_among_the_single_fits():
    X, y = problem("gaussian")
    lambdas = [4.0, 0.6, 2.0, 5000.0]
    single = [BregmanRegressor(lam=lam).fit(X, y) for lam in sorted(lambdas)]
    model = BregmanRegressor(lam=np.array(lambdas)).fit(X, y)
    assert [fit.lam_ for fit in single] == model.path_.lam.tolist() == sorted(lambdas)
    assert_allclose(model.path_.coef, [fit.coef_ for fit in single], atol=1e-6)
    assert model.lam_ == max(single, key=lambda fit: fit.log_posterior_).lam_
    lengths = np.abs(model.path_.coef).sum(axis=1)
    assert (np.diff(lengths) < 0).all() and lengths[-1] == 0


@pytest.mark.parametrize("kind", ["gaussian", "binary", "poisson", "multinomial", "cox"])
def test_score_support_is_on_the_scale_of_the_fit(kind):
    X, y = problem(kind)
    model = estimator(kind, calibrate=False).fit(X, y)
    assert_allclose(score_support(model, X, y, model.selected_), model.log_posterior_, atol=1e-3)
    assert score_support(model, X, y, TRUE[:2]) < model.log_posterior_


def test_max_features_caps_the_support_and_warns():
    X, y = problem("gaussian")
    with pytest.warns(UserWarning, match="cap of 2"):
        assert len(BregmanRegressor(max_features=2).fit(X, y).selected_) == 2
    empty = BregmanRegressor(max_features=0, background=False).fit(X, y)
    assert_allclose(empty.predict(X), y.mean())
