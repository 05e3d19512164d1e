"""The dense background, against dense algebra, quadrature and its invariances."""

import itertools

import cases
import mixed_model
import numpy as np
import pandas as pd
import pytest
from mixed_model import SHARES, gaussian_posterior, relationships, standardised
from scipy import linalg, sparse, special
from threadpoolctl import threadpool_limits

import bregsparse
from bregsparse import BregmanClassifier, BregmanRegressor, families

KINDS = pytest.mark.parametrize("kind", [BregmanRegressor, BregmanClassifier])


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


def polygenic(kind, n, p, seed=0):
    """X, y and the linear predictor, for any of the kinds of `cases`."""
    X, _, mean = trait(n, p, large=1.2, tiny=1.2, seed=seed)
    return X, cases.response(kind, mean, np.random.default_rng([seed, 1])), mean


@pytest.fixture(params=["dense", "matrix-free"])
def solver(request, monkeypatch):
    monkeypatch.setenv("BREGSPARSE_SOLVER", request.param)
    return request.param


def assert_matches_quadrature(model, weights, tolerance):
    shares = np.append(0, SHARES)
    assert model.background_share_ == pytest.approx(weights @ shares, abs=tolerance)
    assert model.background_probability_ == pytest.approx(1 - weights[0], abs=3 * tolerance)
    for level in (0.5, 0.95):
        ends = shares[np.searchsorted(weights.cumsum(), [(1 - level) / 2, (1 + level) / 2])]
        # The grids are 0.01 and up to 0.006 apart.
        assert model.background_share_interval(level) == pytest.approx(ends, abs=0.01 + tolerance)


def test_share_and_predictions_match_quadrature_over_the_mixed_model(solver):
    X, y, _ = trait(250, 80, large=0)
    covariate = np.random.default_rng(1).normal(size=250)
    y = y + 2 * covariate
    model = BregmanRegressor(background=True, max_features=0)
    model.fit(X, y, covariates=covariate[:, None])

    weights, expected = gaussian_posterior(relationships(X), np.column_stack([y**0, covariate]), y)
    # Fifteen random probes leave an error of the share's own standard deviation over √15.
    spread = np.sqrt(np.cov(np.append(0, SHARES), aweights=weights, ddof=0))
    tolerance = 0.003 if solver == "dense" else 3 * spread / np.sqrt(15)
    assert_matches_quadrature(model, weights, tolerance)
    predicted = model.predict(X, covariates=covariate[:, None])
    assert predicted == pytest.approx(expected, abs=0.03 if solver == "dense" else 3 * tolerance)


@pytest.mark.parametrize(("p", "tiny"), [(5000, 1.0), (100, 0.15)], ids=["vague", "doubtful"])
def test_a_share_that_the_data_leave_open_matches_quadrature(p, tiny):
    X, y, _ = trait(200, p, large=0, tiny=tiny)
    model = BregmanRegressor(background=True, max_features=0).fit(X, y)
    weights, expected = gaussian_posterior(relationships(X), np.ones((200, 1)), y)
    assert weights[0] > 0.025 and model.background_share_interval()[0] == 0
    assert_matches_quadrature(model, weights, 0.003)
    assert np.std(model.predict(X) - expected) < 0.12 * expected.std()


# The core follows Laplace's evidence by its slope alone, and gives a row's outputs one curvature.
@pytest.mark.parametrize(
    ("kind", "tolerance"),
    [("poisson", 0.01), ("cox", 0.03), ("binary", 0.03), ("multinomial", 0.04)],
)
def test_other_families_come_near_laplace_in_the_space_of_features(kind, tolerance):
    X, _, mean = trait(150, 20, large=0, tiny=1.3)
    rng = np.random.default_rng(1)
    y, model = cases.response(kind, mean, rng), cases.estimator(kind, max_features=0)
    if kind == "poisson":
        model.set_params(dispersion=1)
    if kind == "cox":
        y[:, 0] = rng.exponential(np.exp(-mean))
    model.set_params(background=True).fit(X, y)

    loss, noise, n_outputs = {
        "binary": (mixed_model.bernoulli_loss, np.pi**2 / 3, 1),
        "poisson": (mixed_model.poisson_loss, 1 / y.mean(), 1),
        "cox": (mixed_model.cox_loss, np.pi**2 / 6, 1),
        "multinomial": (mixed_model.multinomial_loss, np.pi**2 / 3, 3),
    }[kind]
    share, expected = mixed_model.laplace_posterior(loss, X, y, noise, n_outputs)
    eta = np.log(model.predict(X)) if kind == "poisson" else linear(model, X)
    if kind == "multinomial":
        eta, expected = (e - e.mean(axis=1, keepdims=True) for e in (eta, expected))
    assert model.background_share_ == pytest.approx(share, abs=tolerance)
    assert np.std(eta.ravel() - expected.ravel()) < 2 * tolerance * expected.std()


def test_several_responses_get_the_mixed_model_of_each_at_one_share():
    X, _, _ = trait(200, 40)
    rng = np.random.default_rng(1)
    Y = rng.normal(standardised(X) @ rng.normal(0, 40**-0.5, (40, 3))) @ rng.normal(size=(3, 3))
    model = BregmanRegressor(background=True, max_features=0).fit(X, Y)
    low, high = model.background_share_interval(0.99)
    assert 0 < low < 0.5 < high
    g, K = model.background_share_ / (1 - model.background_share_), relationships(X)
    for y, predicted in zip(Y.T, model.predict(X).T, strict=True):
        _, expected = mixed_model.restricted_likelihood(K, np.ones((200, 1)), y, g)
        assert predicted == pytest.approx(expected, abs=0.02 * y.std())


@pytest.mark.parametrize("kind", cases.KINDS)
def test_by_default_every_family_finds_a_background_that_is_there(kind):
    X, y, mean = polygenic(kind, 600, 150)
    model = cases.estimator(kind).fit(X[:400], y[:400])
    plain = cases.estimator(kind, background=False, posterior=False).fit(X[:400], y[:400])
    assert model.background_probability_ > 0.8 and plain.background_probability_ == 0
    assert 0 in model.selected_ and len(model.selected_) <= len(plain.selected_)

    def accuracy(model):
        eta = linear(model, X[400:]).reshape(200, -1)[:, -1]
        return np.corrcoef(np.log(eta) if kind in ("poisson", "gamma") else eta, mean[400:])[0, 1]

    assert accuracy(model) > accuracy(plain) + 0.02


@pytest.mark.parametrize("kind", cases.KINDS)
def test_by_default_clean_data_get_the_model_without_one(kind):
    X, y = cases.problem(kind, n=200, p=500)
    model, plain = (cases.estimator(kind, background=b).fit(X, y) for b in ("auto", False))
    assert model.background_probability_ < 0.8 and model.background_share_interval()[0] == 0
    assert cases.bits(model) == cases.bits(plain) and model.n_passes_ == plain.n_passes_


@pytest.mark.parametrize(
    "kind",
    cases.with_faults(
        cases.KINDS, ["binary", "joint", "cox"], "with so few samples, the probes move the share"
    ),
)
def test_the_two_solvers_fit_one_model(kind, monkeypatch):
    X, y, _ = polygenic(kind, 250, 100)
    X[:, 1] = X[:, 0] + np.random.default_rng(2).normal(0, 0.05, 250)
    models = []
    for name in ("dense", "matrix-free"):
        monkeypatch.setenv("BREGSPARSE_SOLVER", name)
        models.append(cases.estimator(kind, background=True).fit(X, y))
    dense, free = models
    assert free.n_passes_ > 2 * dense.n_passes_
    np.testing.assert_equal(free.credible_sets(), dense.credible_sets())
    assert free.inclusion_probabilities_ == pytest.approx(dense.inclusion_probabilities_, abs=0.05)
    assert free.background_share_ == pytest.approx(dense.background_share_, abs=0.02)
    expected = cases.means(dense, X)
    assert np.std(cases.means(free, X) - expected) < 0.03 * expected.std()


def test_an_unknown_solver_or_choice_is_refused(monkeypatch):
    X, y, _ = trait(30, 5)
    with pytest.raises(ValueError, match='"auto", True or False'):
        BregmanRegressor(background="yes").fit(X, y)
    monkeypatch.setenv("BREGSPARSE_SOLVER", "sparse")
    with pytest.raises(ValueError, match="BREGSPARSE_SOLVER"):
        BregmanRegressor().fit(X, y)


def sibships(seed=0):
    """Forty families of five, whose kinship is not the one that X gives."""
    rng = np.random.default_rng(seed)
    K = np.kron(np.eye(40), 0.5 + 0.5 * np.eye(5))
    return (
        rng.normal(size=(200, 50)),
        rng.multivariate_normal(np.zeros(200), np.eye(200) + 3 * K),
        K,
    )


def test_a_given_kinship_matches_quadrature_in_any_units():
    X, y, K = sibships()
    weights, _ = gaussian_posterior(K / (1 - K.mean()), np.ones((200, 1)), y, prior=1 / 3)
    for given in (K, sparse.csr_array(1e3 * K), pd.DataFrame(K).iloc[:, ::-1]):
        model = BregmanRegressor(max_features=0).fit(X, y, kinship=given)
        assert_matches_quadrature(model, weights, 0.005)
    # Nothing relates new samples to these.
    assert model.predict(X) == pytest.approx(y.mean())


@KINDS
def test_a_given_kinship_tells_apart_rows_that_are_equal_in_x(kind):
    X, y, _ = trait(600, 60, large=0, tiny=2, kind=kind)
    few = np.random.default_rng(1).binomial(2, 0.4, (600, 2)).astype(float)
    jittered = few + np.random.default_rng(2).normal(0, 1e-5, few.shape)
    tied, apart = (kind().fit(x, y, kinship=relationships(X)) for x in (few, jittered))
    assert apart.background_share_ > 0.2
    assert tied.background_share_ == pytest.approx(apart.background_share_, abs=0.02)


@pytest.mark.parametrize(
    "kind", cases.with_faults(cases.KINDS, ["gamma"], "the two fits settle on different shares")
)
def test_the_kinship_of_x_gives_the_posterior_that_x_does(kind):
    X, y, _ = polygenic(kind, 150, 100)
    model = cases.estimator(kind, background=True).fit(X, y, kinship=relationships(X))
    expected = cases.estimator(kind, background=True).fit(X, y)
    assert model.selected_.tolist() == expected.selected_.tolist()
    assert model.coef_ == pytest.approx(expected.coef_, rel=0.01)
    assert model.background_share_ == pytest.approx(expected.background_share_, abs=0.006)
    cases.assert_same_probabilities(model, expected)


def test_a_kinship_loses_the_rows_of_weight_zero():
    X, y, K = sibships()
    kept = np.arange(200) >= 50
    model = BregmanRegressor().fit(X, y, kept, kinship=K)
    expected = BregmanRegressor().fit(X[kept], y[kept], kinship=K[kept][:, kept])
    assert model.background_share_ == pytest.approx(expected.background_share_, abs=0.003)


def test_a_bad_kinship_is_named():
    X, y, K = sibships()
    for cause, bad in {
        "200 × 200": K[:, :-1],
        "symmetric": np.triu(K),
        "semidefinite": K - 0.6 * np.eye(200),
        "tell them apart": np.ones((200, 200)),
        "NaN|finite": np.where(K == 1, np.nan, K),
    }.items():
        with pytest.raises(ValueError, match=f"kinship.*({cause})"):
            BregmanRegressor().fit(X, y, kinship=bad)
    with pytest.raises(ValueError, match="background not False"):
        BregmanRegressor(background=False).fit(X, y, kinship=K)


def test_repeated_rows_are_no_trait_without_noise():
    X, y, _ = trait(150, 400, large=0)
    rows = np.random.default_rng(1).integers(150, size=150)
    model = BregmanRegressor(background=True, max_features=0)
    for repeated in (rows, np.arange(150).repeat(2)):
        once = np.unique(repeated)
        weights, _ = gaussian_posterior(
            relationships(X[repeated])[np.ix_(*[np.unique(repeated, return_index=True)[1]] * 2)],
            np.ones((len(once), 1)),
            y[once],
        )
        assert_matches_quadrature(model.fit(X[repeated], y[repeated]), weights, 0.003)


@cases.known_fault("the few strengths that are searched stand poorly for the others")
def test_inclusion_probabilities_match_enumeration_over_supports_and_g():
    X, y, _ = trait(120, 4, large=0.6, tiny=0.15, seed=2)
    model = BregmanRegressor(background=True, lam=0.5, dispersion=1.0, calibrate=False).fit(X, y)

    Z, shares = standardised(X), np.append(0, np.linspace(0.0125, 0.9875, 40))
    masses, supports = np.zeros(16), np.array(list(itertools.product([False, True], repeat=4)))
    for h, prior in zip(shares, np.append(0.1, np.full(40, 0.9 / 40)), strict=True):
        W = linalg.inv(np.eye(120) + h / (1 - h) * Z @ Z.T / 4)
        given = BregmanRegressor(families.Mahalanobis(W), lam=0.5, dispersion=1.0)
        scores = [bregsparse.score_support(given, X, y, np.flatnonzero(s)) for s in supports]
        masses += prior * np.exp(np.array(scores) - model.log_posterior_)
    expected = masses @ supports / masses.sum()
    assert model.inclusion_probabilities_ == pytest.approx(expected, abs=0.06)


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
    assert len(BregmanRegressor(background=False, posterior=False).fit(X, y).selected_) > 3
    assert BregmanRegressor().fit(X, y).selected_.tolist() == [0]


def test_intervals_cover_new_samples():
    X, y, mean = trait(1300, 400)
    model = BregmanRegressor(background=True).fit(X[:300], y[:300])
    for kind, truth in (("mean", mean), ("observation", y)):
        low, high = model.predict_interval(X[300:], 0.9, kind).T
        assert np.mean((low < truth[300:]) & (truth[300:] < high)) == pytest.approx(0.9, abs=0.06)


@KINDS
@pytest.mark.parametrize("n", [400, 1000])
def test_weights_are_repeats_and_row_order_is_nothing(kind, n):
    X, y, _ = trait(n, 100, large=0.3, kind=kind)
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 3, n)
    rows = rng.permutation(np.repeat(np.arange(n), weights))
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
    model = BregmanClassifier(background=True, unpenalized=unpenalized).fit(X, y)
    assert model.score(X, y) > 0.95
    assert "separated" in str(model.summary())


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


def test_the_identity_as_mahalanobis_matrix_changes_nothing():
    X, y, _ = trait(120, 150)
    model = BregmanRegressor(families.Mahalanobis(np.eye(120)), background=True).fit(X, y)
    expected = BregmanRegressor(background=True).fit(X, y)
    assert model.background_share_ == pytest.approx(expected.background_share_, abs=0.003)
    assert model.predict(X) == pytest.approx(expected.predict(X), abs=0.02)


def test_many_samples_need_no_matrix_of_their_pairs():
    """That matrix would take 7 GB."""
    X, y, mean = trait(30_000, 40, tiny=0.1)
    model = BregmanRegressor(background=True).fit(X, y)
    assert 0 in model.selected_ and model.background_probability_ > 0.95
    assert np.std(model.predict(X) - mean) < np.std(model.predict(X, average=False) - mean)
