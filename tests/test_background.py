"""background=True, against dense algebra, quadrature and its invariances."""

import itertools

import numpy as np
import pytest
from bregsparse._fit.background import MAX_BINARY_ROWS, MAX_GAUSSIAN_ROWS
from bregsparse._fit.background._tails import heavy_tailed_fit
from scipy import linalg, optimize, sparse, special
from threadpoolctl import threadpool_limits

import bregsparse
from bregsparse import BregmanClassifier, BregmanRegressor, families

KINDS = pytest.mark.parametrize("kind", [BregmanRegressor, BregmanClassifier])


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def trait(n, p, *, large=1.5, tiny=1.0, kind=BregmanRegressor, seed=0):
    """Column 0 has a large effect, and all columns together the variance tiny²."""
    rng = np.random.default_rng(seed)
    X = rng.binomial(2, 0.4, (n, p)).astype(float)
    mean = standardised(X) @ (rng.normal(0, tiny / np.sqrt(p), p) + large * (np.arange(p) == 0))
    if kind is BregmanClassifier:
        return X, (rng.random(n) < special.expit(mean)).astype(int), mean
    return X, rng.normal(mean), mean


def linear(model, X, **arguments):
    return getattr(model, "decision_function", model.predict)(X, **arguments)


def restricted_likelihood(K, terms, y, g):
    precision = linalg.inv(np.eye(len(y)) + g * K)
    information = terms.T @ precision @ terms
    coef = linalg.solve(information, terms.T @ precision @ y)
    errors = y - terms @ coef
    volume = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(information)[1]
    fit = (len(y) - terms.shape[1]) * np.log(errors @ precision @ errors)
    return (volume - fit) / 2, terms @ coef + g * K @ precision @ errors


def test_share_and_predictions_match_quadrature_over_the_mixed_model():
    X, y, _ = trait(250, 80, large=0)
    covariate = np.random.default_rng(1).normal(size=250)
    y = y + 2 * covariate
    model = BregmanRegressor(background=True, max_features=0)
    model.fit(X, y, covariates=covariate[:, None])

    K, terms = standardised(X) @ standardised(X).T / 80, np.column_stack([y**0, covariate])
    shares = np.linspace(0.01, 0.99, 50)
    fits = [restricted_likelihood(K, terms, y, h / (1 - h)) for h in shares]
    weights = special.softmax([evidence for evidence, _ in fits])
    assert model.background_share_ == pytest.approx(weights @ shares, abs=0.003)
    expected = weights @ [fitted for _, fitted in fits]
    assert model.predict(X, covariates=covariate[:, None]) == pytest.approx(expected, abs=0.03)


def test_one_search_serves_unrelated_samples_however_vague_the_share():
    X, y, _ = trait(300, 5000, large=0)
    model = BregmanRegressor(background=True, max_features=0, posterior=False).fit(X, y)

    K, shares = standardised(X) @ standardised(X).T / 5000, np.linspace(0.01, 0.99, 50)
    fits = [restricted_likelihood(K, np.ones((300, 1)), y, h / (1 - h)) for h in shares]
    weights = special.softmax([evidence for evidence, _ in fits])
    assert weights.max() < 0.05
    expected = weights @ [fitted for _, fitted in fits]
    assert np.std(model.predict(X) - expected) < 0.12 * expected.std()
    plain = BregmanRegressor(max_features=0, posterior=False).fit(X, y)
    assert model.n_passes_ == 2 * plain.n_passes_ + 2


@KINDS
def test_single_precision_agrees_with_double_in_any_units_and_storage(kind, monkeypatch):
    X, y, _ = trait(400, 2600, tiny=3, kind=kind)
    rescaled = (X + 1e4) * np.geomspace(1e-60, 1e60, 2600)
    stored = (np.asfortranarray(X), X.astype(np.uint8), sparse.csc_array(X), rescaled)
    singles = [linear(kind(background=True).fit(other, y), other) for other in stored]
    monkeypatch.setattr("bregsparse._fit.background._kinship._LEAST_SINGLE_WORK", np.inf)
    double = linear(kind(background=True).fit(X, y), X)
    for single in singles:
        assert 0 < np.abs(single - double).max() < 1e-4


@pytest.mark.filterwarnings("ignore:sample weights are frequencies")
def test_heavy_weights_keep_double_precision(monkeypatch):
    X, y, _ = trait(200, 20)
    model, weights = BregmanRegressor(background=True), np.full(200, 1e4)
    expected = model.fit(X, y, weights).predict(X)
    monkeypatch.setattr("bregsparse._fit.background._kinship._LEAST_SINGLE_WORK", 0)
    assert np.array_equal(model.fit(X, y, weights).predict(X), expected)


def test_inclusion_probabilities_match_enumeration_over_supports_and_g():
    X, y, _ = trait(120, 4, large=0.6, tiny=0.15, seed=2)
    model = BregmanRegressor(background=True, lam=0.5, dispersion=1.0, calibrate=False).fit(X, y)

    Z, shares = standardised(X), np.append(0, np.linspace(0.0125, 0.9875, 40))
    masses, supports = np.zeros(16), np.array(list(itertools.product([False, True], repeat=4)))
    for h, prior in zip(shares, np.append(0.1, np.full(40, 0.9 / 40)), strict=True):
        W = linalg.inv(np.eye(120) + h / (1 - h) * Z @ Z.T / 4)
        given = BregmanRegressor(families.Mahalanobis(W), lam=0.5, dispersion=1.0, calibrate=False)
        scores = [bregsparse.score_support(given, X, y, np.flatnonzero(s)) for s in supports]
        masses += prior * np.exp(np.array(scores) - model.log_posterior_)
    expected = masses @ supports / masses.sum()
    assert model.inclusion_probabilities_ == pytest.approx(expected, abs=0.06)


def test_binary_fit_matches_laplace_in_the_space_of_features():
    X, y, _ = trait(300, 30, large=0, tiny=2, kind=BregmanClassifier)
    model = BregmanClassifier(background=True, max_features=0).fit(X, y)

    terms, shares, fits = np.column_stack([y**0, standardised(X)]), np.linspace(0.02, 0.98, 49), []
    for h in shares:
        prior = np.append(0, np.full(30, 30 * (1 - h) / h / (np.pi**2 / 3)))

        def objective(coef, prior=prior):
            eta = terms @ coef
            loss = np.logaddexp(0, eta).sum() - y @ eta + prior @ coef**2 / 2
            return loss, terms.T @ (special.expit(eta) - y) + prior * coef

        mode = optimize.minimize(objective, np.zeros(31), jac=True, method="L-BFGS-B")
        mean = special.expit(terms @ mode.x)
        hessian = (terms.T * mean * (1 - mean)) @ terms + np.diag(prior)
        volume = np.log(prior[1:]).sum() - np.linalg.slogdet(hessian)[1]
        fits.append((volume / 2 - mode.fun, terms @ mode.x))
    weights = special.softmax([evidence for evidence, _ in fits])
    assert model.background_share_ == pytest.approx(weights @ shares, abs=0.005)
    expected = weights @ [eta for _, eta in fits]
    assert model.decision_function(X) == pytest.approx(expected, rel=0.03, abs=0.03)


def test_heavy_tailed_fit_matches_enumeration():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 11))
    y = rng.normal(X[:, 0] * 0.8)

    def exact(variances):
        covariance = np.eye(30) + (X * variances) @ X.T
        dual = linalg.solve(covariance, y)
        return -(np.linalg.slogdet(covariance)[1] + y @ dual) / 2, variances * (dual @ X)

    groups = np.array(list(itertools.product([10, 1], repeat=11)))
    evidences, means = zip(*(exact(1 / (2 * sizes)) for sizes in groups), strict=True)
    logs = np.log(groups / 11).sum(axis=1) + evidences
    coef, gain = heavy_tailed_fit(X, y, 1.0)
    assert coef == pytest.approx(special.softmax(logs) @ means, abs=0.003)
    assert gain == pytest.approx(special.logsumexp(logs) - exact(np.full(11, 1 / 11))[0], abs=0.03)


@KINDS
@pytest.mark.parametrize(
    "options", [{}, {"posterior": False}, {"screen": 20}, {"fit_intercept": False}], ids=str
)
def test_finds_the_large_effect_and_predicts_with_the_tiny_ones(kind, options):
    X, y, mean = trait(900, 150, large=2, tiny=1.5, kind=kind)
    X = standardised(X)
    model = kind(background=True, **options).fit(X[:400], y[:400])
    assert model.selected_.tolist() == [0]
    errors = [np.mean((linear(model, X, average=a) - mean)[400:] ** 2) for a in (True, False)]
    assert errors[0] < 0.75 * errors[1]
    assert linear(model, X, average=False) == pytest.approx(
        X @ model.coef_.ravel() + model.intercept_, abs=1e-6
    )


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_other_links_agree_with_logit(link):
    X, y, _ = trait(300, 60, tiny=1.5, kind=BregmanClassifier)
    logit, other = (BregmanClassifier(background=True, link=k).fit(X, y) for k in (None, link))
    assert np.abs(other.predict_proba(X) - logit.predict_proba(X)).mean() < 0.04
    assert other.background_share_ == pytest.approx(logit.background_share_, abs=0.12)


def test_sparse_truth_keeps_its_signals():
    X, y, coef = bregsparse.datasets.simulate("M1", n=100, p=500, random_state=0)
    model = BregmanRegressor(background=True).fit(X, y)
    assert model.selected_.tolist() == np.flatnonzero(coef).tolist()
    assert [s.tolist() for s in model.credible_sets()] == [[j] for j in model.selected_]


def test_relatedness_causes_no_selections():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(20, 1000)), 20, axis=0) + 0.5 * rng.normal(size=(400, 1000))
    y = rng.normal(X[:, 0] + X @ rng.normal(0, 0.06, 1000))
    assert len(BregmanRegressor().fit(X, y).selected_) > 3
    assert BregmanRegressor(background=True).fit(X, y).selected_.tolist() == [0]


def test_intervals_cover_new_samples():
    X, y, mean = trait(1300, 400)
    model = BregmanRegressor(background=True).fit(X[:300], y[:300])
    for kind, truth in (("mean", mean), ("observation", y)):
        low, high = model.predict_interval(X[300:], 0.9, kind).T
        assert np.mean((low < truth[300:]) & (truth[300:] < high)) == pytest.approx(0.9, abs=0.06)


@KINDS
def test_weights_are_repeats_and_row_order_is_nothing(kind):
    X, y, _ = trait(400, 100, large=0.3, kind=kind)
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 3, 400)
    rows = rng.permutation(np.repeat(np.arange(400), weights))
    weighted = kind(background=True).fit(X, y, weights)
    repeated = kind(background=True).fit(X[rows], y[rows])
    assert linear(weighted, X) == pytest.approx(linear(repeated, X), abs=1e-5)
    assert weighted.background_share_ == pytest.approx(repeated.background_share_)


@KINDS
def test_storage_units_and_constant_columns_change_nothing(kind):
    X, y, _ = trait(120, 150, kind=kind)
    expected = linear(kind(background=True).fit(X, y), X)
    rescaled = np.column_stack([X * np.geomspace(1e-3, 1e3, 150) + 1e4, np.full(120, 0.1)])
    for other in (X.astype(np.int8), sparse.csr_array(X), rescaled):
        assert linear(kind(background=True).fit(other, y), other) == pytest.approx(
            expected, abs=1e-5
        )


@KINDS
def test_unpenalized_columns_are_covariates_and_no_part_of_the_background(kind):
    X, y, _ = trait(120, 150, kind=kind)
    inside = kind(background=True, unpenalized=[0]).fit(X, y)
    apart = kind(background=True).fit(X[:, 1:], y, covariates=X[:, :1])
    assert linear(inside, X) == pytest.approx(
        linear(apart, X[:, 1:], covariates=X[:, :1]), abs=1e-5
    )


def test_offset_and_units_of_y():
    X, y, _ = trait(120, 150)
    offset = np.random.default_rng(1).normal(0, 1e3, 120)
    expected = 1e3 * BregmanRegressor(background=True).fit(X, y).predict(X) + offset
    model = BregmanRegressor(background=True).fit(X, 1e3 * y + offset, offset=offset)
    assert model.predict(X, offset=offset) == pytest.approx(expected, abs=0.01)


def test_binary_offset_moves_only_the_intercept():
    X, y, _ = trait(120, 150, kind=BregmanClassifier)
    expected = BregmanClassifier(background=True).fit(X, y).decision_function(X)
    model = BregmanClassifier(background=True).fit(X, y, offset=np.full(120, 3.0))
    assert model.decision_function(X, offset=3.0) == pytest.approx(expected, abs=1e-4)


def test_thread_counts_give_the_same_bits():
    X, y, _ = trait(800, 1320)
    predictions = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            predictions.append(
                BregmanRegressor(background=True, n_jobs=threads).fit(X, y).predict(X)
            )
    assert np.array_equal(*predictions)


@pytest.mark.parametrize("slope", [0.0, 2.0])
def test_a_noise_free_response_is_fitted_exactly(slope):
    X, _, _ = trait(60, 150)
    y = 3 + slope * X[:, 5]
    assert BregmanRegressor(background=True).fit(X, y).predict(X) == pytest.approx(y, abs=1e-3)


@KINDS
def test_without_candidates_the_mean_is_predicted(kind):
    X, y = np.ones((40, 3)), np.arange(40) % 4 == 0
    expected = 0.25 if kind is BregmanRegressor else special.logit(0.25)
    model = kind(background=True).fit(X, y.astype(int))
    assert linear(model, X) == pytest.approx(expected, abs=1e-3)
    assert model.background_share_ == 0


@pytest.mark.parametrize("unpenalized", [None, [0]])
def test_separated_classes(unpenalized):
    X = np.random.default_rng(0).normal(size=(60, 100))
    y = X[:, 0] > 0
    assert BregmanClassifier(background=True, unpenalized=unpenalized).fit(X, y).score(X, y) > 0.95


def test_a_saved_model_predicts_alike(tmp_path):
    X, y, _ = trait(120, 150)
    model = BregmanRegressor(background=True).fit(X, y)
    model.save(tmp_path / "model")
    loaded = bregsparse.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert np.array_equal(loaded.predict(X), model.predict(X))


def test_nan_is_named_in_fit_and_predict():
    X, y, _ = trait(120, 600)
    model = BregmanRegressor(background=True).fit(X, y)
    X[7, 590] = np.nan
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=r"NaN at row 7, column 590"):
            call(X)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (BregmanRegressor("poisson"), np.arange(30), "Gaussian family"),
        (BregmanRegressor(link="log"), np.arange(30), "identity link"),
        (BregmanRegressor(families.Mahalanobis(np.eye(30))), np.arange(30), "Gaussian family"),
        (BregmanRegressor(), np.arange(60).reshape(30, 2), "several responses"),
        (BregmanClassifier(), np.arange(30) % 3, "more than two classes"),
    ],
)
def test_other_responses_are_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(background=True).fit(trait(30, 5)[0], y)


@pytest.mark.parametrize("screen", [None, 1])
@pytest.mark.parametrize(
    ("kind", "limit"), [(BregmanRegressor, MAX_GAUSSIAN_ROWS), (BregmanClassifier, MAX_BINARY_ROWS)]
)
def test_too_many_samples_are_refused_before_x_is_read(kind, limit, screen):
    X, y = np.full((limit + 1, 2), np.nan), np.arange(limit + 1) % 2
    with pytest.raises(ValueError, match=f"at most {limit:,} samples"):
        kind(background=True, screen=screen).fit(X, y)
