import numpy as np
import pytest
import statsmodels.api as sm
from cases import TRUE, assert_same_model, problem
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.genmod import families as glm

from bregsparse import BregmanClassifier, BregmanRegressor, _core, families
from bregsparse._fit import core
from bregsparse._fit.task import Observations

LINKS = {
    "identity": glm.links.Identity(),
    "log": glm.links.Log(),
    "logit": glm.links.Logit(),
    "probit": glm.links.Probit(),
    "cloglog": glm.links.CLogLog(),
    "inverse": glm.links.InversePower(),
    "sqrt": glm.links.Sqrt(),
}
CUSTOM_POISSON = families.Custom(lambda x: x * np.log(x), lambda x: np.log(x) + 1, np.reciprocal)
# Each family with its ψ, ψ′ and variance 1/ψ″.
POISSON = (lambda x: x * np.log(x), lambda x: np.log(x) + 1, lambda x: x)
GAMMA = (lambda x: -np.log(x), lambda x: -1 / x, np.square)
FAMILIES = {
    "gaussian": (families.Gaussian(), lambda x: x**2 / 2, lambda x: x, np.ones_like),
    "bernoulli": (
        families.Bernoulli(),
        lambda x: x * np.log(x) + (1 - x) * np.log(1 - x),
        special.logit,
        lambda x: x * (1 - x),
    ),
    "poisson": (families.Poisson(), *POISSON),
    "gamma": (families.Gamma(), *GAMMA),
    "exponential": (families.Exponential(), *GAMMA),
    "linex": (
        families.Linex(-0.7),
        lambda x: np.exp(-0.7 * x),
        lambda x: -0.7 * np.exp(-0.7 * x),
        lambda x: np.exp(0.7 * x) / 0.49,
    ),
    "tweedie-1": (families.Tweedie(1), *POISSON),
    "tweedie-1.5": (
        families.Tweedie(),
        lambda x: -4 * x**0.5,
        lambda x: -2 / x**0.5,
        lambda x: x**1.5,
    ),
    "tweedie-3": (families.Tweedie(3), lambda x: 0.5 / x, lambda x: -0.5 / x**2, lambda x: x**3),
    "negative-binomial": (
        families.NegativeBinomial(2),
        lambda x: x * np.log(x) - (x + 2) * np.log(x + 2),
        lambda x: np.log(x / (x + 2)),
        lambda x: x + x**2 / 2,
    ),
    "quasi": (families.Quasi(np.square), *GAMMA),
    "custom": (CUSTOM_POISSON, *POISSON),
}


@pytest.mark.filterwarnings("ignore:.*does not respect the domain")
@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", FAMILIES)
def test_conformance(name, link):
    family, psi, dpsi, variance = FAMILIES[name]
    rng, n, g = np.random.default_rng(0), 60, LINKS[link]
    # Between 0 and 1 lies in the domain of every family and link.
    X, weights = rng.uniform(-1, 1, (n, 2)), rng.integers(1, 4, n).astype(float)
    y, mu = 0.45 + X @ [0.1, -0.1] + rng.uniform(-0.15, 0.15, n), rng.uniform(0.1, 0.9, n)

    divergences = psi(y) - psi(mu) - (y - mu) * dpsi(mu)
    assert np.abs(family.terms(y, y)[0]).max() < 1e-14
    assert (family.terms(y, mu)[0] > 0).all()
    assert_allclose(family.divergence(y, mu), divergences.sum())
    assert_allclose(family.variance(mu), variance(mu))

    def expand(y, eta):
        data = Observations(y[:, None], weights, np.zeros((n, 1)))
        loss, (residual,), curvature = _core.expand(data, family.loss(link), eta[:, None])
        return loss, np.array(residual), np.array(curvature)

    eta, step = g(mu), 1e-6 * rng.uniform(0.5, 1, n)
    loss, residual, curvature = expand(y, eta)
    assert_allclose(loss, weights @ divergences)
    rise = expand(y, eta + step)[0] - expand(y, eta - step)[0]
    assert_allclose(-2 * residual @ step, rise, rtol=1e-5)
    # The expected curvature is the observed one where y equals its mean.
    bend = expand(mu, eta - step)[1] - expand(mu, eta + step)[1]
    assert_allclose(2 * curvature * step, bend, rtol=1e-5)

    # statsmodels' GLM needs only the link and the variance to find the same fit.
    reference = glm.Gaussian(g, check_link=False)
    reference.variance = variance
    offset = rng.uniform(0, 0.03, n)
    expected = sm.GLM(y, sm.add_constant(X), reference, offset=offset, freq_weights=weights)
    expected = expected.fit(scale=0.01, tol_criterion="params", atol=1e-11)
    model = BregmanRegressor(family, link=link, unpenalized=[0, 1], dispersion=0.01)
    model.fit(X, y, weights, offset=offset)
    assert_allclose(np.append(model.intercept_, model.coef_), expected.params, atol=1e-6)
    assert_allclose(model.credible_intervals(), expected.conf_int()[1:], atol=1e-5)
    assert_allclose(model.predict(X, offset=offset), expected.fittedvalues, atol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_classifier_links_agree_with_statsmodels(link):
    X, y = problem("binary")
    X = X[:, :3]
    model = BregmanClassifier(link=link, unpenalized=[0, 1, 2]).fit(X, y)
    expected = sm.GLM(y, sm.add_constant(X), glm.Binomial(LINKS[link])).fit(tol=1e-13)
    assert_allclose(model.predict_proba(X)[:, 1], expected.fittedvalues, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "family", "builtin", "dispersion"),
    [
        ("poisson", CUSTOM_POISSON, "poisson", 1.0),
        ("poisson", families.Quasi(lambda mu: mu), "poisson", 1.0),
        ("gamma", families.Quasi(np.square), "gamma", "auto"),
    ],
)
def test_callables_give_the_built_in_fit(kind, family, builtin, dispersion):
    X, y = problem(kind, n=80, p=10)
    model = BregmanRegressor(family, link="log", dispersion=dispersion).fit(X, y)
    expected = BregmanRegressor(builtin, dispersion=dispersion).fit(X, y)
    assert model.selected_.tolist() == TRUE
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.predict(X), expected.predict(X), rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "cause"),
    [
        (families.Custom(np.sqrt, lambda x: x**-0.5 / 2, lambda x: -(x**-1.5) / 4), "convex"),
        (families.Custom(np.square, lambda x: x, lambda x: 1), "dpsi is not the derivative"),
        (families.Custom(np.square, lambda x: 2 * x, lambda x: 1), "d2psi is not the derivative"),
        (families.Custom(lambda x: x[:2], np.exp, np.exp), "psi must give one value"),
        (families.Quasi(lambda mu: -mu), "variance must be positive"),
    ],
)
def test_callables_are_checked(family, cause):
    with pytest.raises(ValueError, match=cause):
        BregmanRegressor(family).fit(*problem("gamma"))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("calls_before", [0, 20, 60])
def test_exceptions_of_callables_arrive_intact(calls_before, n_jobs, monkeypatch):
    monkeypatch.setattr(core, "_LEAST_THREADED_SIZE", 0)
    error, calls = LookupError("the user's own"), []

    def variance(mu):
        calls.append(None)
        if len(calls) > calls_before:
            raise error
        return mu**2

    with pytest.raises(LookupError) as caught:
        BregmanRegressor(families.Quasi(variance), link="log", n_jobs=n_jobs).fit(*problem("gamma"))
    assert caught.value is error
    assert caught.traceback[-1].name == "variance"


def correlated(n=150):
    X, y = problem("gaussian", n=n)
    covariance = 0.7 ** np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    return (
        X,
        y + np.linalg.cholesky(covariance) @ np.random.default_rng(1).normal(size=n),
        covariance,
    )


@pytest.mark.parametrize("dropped", [0, 20])
def test_mahalanobis_is_generalized_least_squares(dropped):
    X, y, covariance = correlated()
    X, kept, offset = X[:, :5], np.arange(150) >= dropped, X[:, 7]
    family = families.Mahalanobis(np.linalg.inv(covariance))
    model = BregmanRegressor(family, unpenalized=range(5)).fit(X, y, kept, offset=offset)
    expected = sm.GLS((y - offset)[kept], sm.add_constant(X[kept]), covariance[kept][:, kept]).fit()
    assert_allclose(np.append(model.intercept_, model.coef_), expected.params)
    assert_allclose(model.credible_intervals(), expected.conf_int()[1:], atol=1e-5)
    assert_allclose(model.dispersion_, expected.scale)
    assert_allclose(family.divergence(y, 0 * y), y @ np.linalg.solve(covariance, y) / 2)


@pytest.mark.parametrize("scale", [1e-16, 1, 1e16])
def test_mahalanobis_selects_as_on_whitened_data(scale):
    X, y, covariance = correlated()
    W = np.linalg.inv(covariance)
    root = np.linalg.cholesky(W).T
    model = BregmanRegressor(families.Mahalanobis(scale * W), calibrate=False).fit(X, y)
    expected = BregmanRegressor(fit_intercept=False, calibrate=False)
    expected.fit(root @ X, root @ y, covariates=root.sum(axis=1))
    assert model.selected_.tolist() == TRUE
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    jacobian = np.linalg.slogdet(root)[1]
    assert_allclose(model.log_evidence_, expected.log_evidence_ + jacobian, atol=1e-5)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_theta_agrees_with_statsmodels(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = rng.poisson(rng.gamma(1.5, np.exp(1 + X @ [0.5, -0.5]) / 1.5))
    model = BregmanRegressor(family, unpenalized=[0, 1]).fit(X, y)
    expected = sm.NegativeBinomial(y, sm.add_constant(X)).fit(disp=False, method="newton").params
    assert_allclose([model.intercept_, *model.coef_, 1 / model.theta_], expected, rtol=1e-4)
    given = BregmanRegressor(families.NegativeBinomial(model.theta_), unpenalized=[0, 1]).fit(X, y)
    assert_allclose(given.log_evidence_, model.log_evidence_, atol=1e-3)


def test_underdispersed_counts_are_poisson():
    X, y = problem("binary")
    model = BregmanRegressor("poisson").fit(X, y)
    assert model.theta_ == np.inf
    assert_same_model(model, BregmanRegressor("poisson", dispersion=1).fit(X, y), 1e-5)


def test_proportions_with_trials_as_weights_are_the_single_trials():
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(50, 20)), rng.integers(1, 9, 50)
    successes = rng.binomial(trials, special.expit(X[:, TRUE] @ [1.5, -1.5, 1.5]))
    model = BregmanRegressor("binomial", calibrate=False).fit(X, successes / trials, trials)
    single = np.concatenate([np.arange(t) < s for t, s in zip(trials, successes, strict=True)])
    expected = BregmanClassifier(calibrate=False).fit(X.repeat(trials, axis=0), single)
    assert model.selected_.tolist() == TRUE
    assert_allclose(model.coef_, expected.coef_[0], atol=1e-6)


@pytest.mark.parametrize(
    ("family", "value"),
    [
        ("poisson", -1),
        ("negative_binomial", -1),
        ("binomial", 2),
        ("gamma", 0),
        ("exponential", -1),
        ("tweedie", -1),
        (families.Tweedie(3), 0),
        ("linex", 1000),
        (CUSTOM_POISSON, -1),
        (CUSTOM_POISSON, -1000),
        (families.Quasi(lambda mu: mu), -1),
        (families.Quasi(np.square), 0),
    ],
)
def test_a_response_outside_the_domain_names_its_row(family, value):
    X, y = problem("gaussian")
    y = special.expit(y - 3)
    y[17] = value
    with pytest.raises(ValueError, match=f"row 17 holds {value}"):
        BregmanRegressor(family).fit(X, y)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: families.Tweedie(0.5), "power"),
        (lambda: families.Linex(0), "c must"),
        (lambda: families.NegativeBinomial(-1), "theta"),
        (lambda: families.Quasi(2), "callable"),
        (lambda: families.Mahalanobis(np.ones((2, 3))), "square"),
        (lambda: families.Mahalanobis([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: families.Mahalanobis([[1, 2], [2, 1]]), "positive definite"),
    ],
)
def test_bad_family_parameters_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize(
    "name", ["gaussian", "poisson", "gamma", "tweedie-1.5", "negative-binomial"]
)
def test_simulated_observations_have_the_familys_moments(name):
    family, *_, variance = FAMILIES[name]
    mu = np.full(100_000, 2.0)
    y = family.sample(mu, np.array([1.5]), np.zeros(1), np.random.default_rng(0))
    assert_allclose([y.mean(), y.var()], [2, 1.5 * variance(2.0)], rtol=0.04)
