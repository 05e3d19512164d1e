import numpy as np
import pandas as pd
import pytest
from cases import assert_same_model, bits, estimator, means, problem, response, signal
from numpy.testing import assert_allclose

from bregsparse import BregmanClassifier, BregmanRegressor, fit_many
from bregsparse._fit import batches, core


def traits(kind, count=4, p=60):
    X, _ = problem(kind, p=p)
    rng = np.random.default_rng(1)
    Y = [response(kind, signal(np.roll(X, -t, axis=1)), rng) for t in range(count)]
    return X, np.stack(Y, axis=1).astype(float)


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "binary", "multinomial", "joint", "cox"])
def test_each_trait_gets_the_model_of_its_own_samples(kind, monkeypatch):
    monkeypatch.setattr(batches, "MAX_BATCH", 3)
    X, Y = traits(kind)
    rng = np.random.default_rng(2)
    Y[:20, 1], Y[::7, 3] = np.nan, np.nan
    data = {"sample_weight": rng.integers(1, 3, 150), "covariates": rng.choice([*"bcd"], 150)}
    # The first level occurs only among samples that the second trait lacks.
    data["covariates"][:20] = "a"
    if kind != "multinomial":
        data["offset"] = rng.normal(0, 0.2, 150)
    models = fit_many(estimator(kind), X, Y, **data)
    for model, y in zip(models, np.moveaxis(Y, 1, 0), strict=True):
        rows = ~np.isnan(y).reshape(150, -1).any(axis=1)
        expected = estimator(kind).fit(X[rows], y[rows], **{k: v[rows] for k, v in data.items()})
        assert len(expected.selected_) > 0
        assert_same_model(model, expected)
        assert_allclose(model.covariate_coef_, expected.covariate_coef_, atol=1e-6)


@pytest.mark.parametrize("solver", ["dense", "matrix-free"])
@pytest.mark.parametrize("kind", ["gaussian", "binary", "cox"])
def test_each_trait_gets_the_background_of_its_own_samples(kind, solver, monkeypatch):
    monkeypatch.setenv("BREGSPARSE_SOLVER", solver)
    X, _ = problem(kind, p=40)
    rng = np.random.default_rng(1)
    etas = [signal(X) + X @ rng.normal(0, tiny, 40) for tiny in (0.3, 0.3, 0.0)]
    Y = np.stack([response(kind, eta, rng) for eta in etas], axis=1).astype(float)
    Y[:20, 1] = np.nan
    models = fit_many(estimator(kind, background=True), X, Y)
    assert models[0].background_share_ > models[2].background_share_ + 0.2
    for model, y in zip(models, np.moveaxis(Y, 1, 0), strict=True):
        rows = ~np.isnan(y).reshape(150, -1).any(axis=1)
        expected = estimator(kind, background=True).fit(X[rows], y[rows])
        assert_same_model(model, expected, 1e-4)
        assert_allclose(model.background_share_, expected.background_share_, atol=1e-4)
        assert_allclose(means(model, X), means(expected, X), atol=0.05)


def test_masked_and_structured_traits():
    X, Y = traits("cox", 2)
    Y[:30, 0, 0] = np.nan
    expected = fit_many(estimator("cox"), X, Y)
    masked = np.ma.array(np.nan_to_num(Y), mask=np.isnan(Y))
    for form in (masked, np.rec.fromarrays([Y[..., 1] == 1, Y[..., 0]], names="died,days")):
        assert list(map(bits, fit_many(estimator("cox"), X, form))) == list(map(bits, expected))


def test_a_failing_trait_is_reported_and_the_others_finish():
    X, Y = traits("binary", 2)
    labels = np.array(["control", "case"], dtype=object)[Y.astype(int)]
    frame = pd.DataFrame({"a": labels[:, 0], "same": "case", "none": None, "b": labels[:, 1]})
    frame.loc[:4, "b"] = None
    with pytest.warns(UserWarning) as caught:
        first, same, none, last = fit_many(BregmanClassifier(), X, frame)
    assert same is None and none is None
    messages = [str(warning.message) for warning in caught]
    assert "'same'" in messages[0] and "one class" in messages[0]
    assert "'none'" in messages[1] and "missing for every sample" in messages[1]
    assert_same_model(first, BregmanClassifier().fit(X, labels[:, 0]))
    assert_same_model(last, BregmanClassifier().fit(X[5:], labels[5:, 1]))


@pytest.mark.parametrize("screen", [None, 10])
def test_a_trait_that_fails_in_the_solver_spares_the_others(screen):
    X, Y = traits("poisson", 2)
    # With no intercept and this offset, the identity link has no valid mean for the first row.
    offset, Y[0, 1] = np.append(-1.0, np.full(149, 4.0)), np.nan
    model = BregmanRegressor("poisson", link="identity", fit_intercept=False, screen=screen)
    with pytest.warns(UserWarning, match="trait 0 was not fitted"):
        failed, fitted = fit_many(model.set_params(max_features=0), X, Y, offset=offset)
    assert failed is None and fitted.n_features_in_ == 60


def test_a_fault_that_all_traits_share_is_an_error():
    X, Y = traits("gaussian")
    with pytest.raises(ValueError, match="Y has 149 rows"):
        fit_many(BregmanRegressor(), X, Y[1:])
    with pytest.raises(ValueError, match="another order"):
        fit_many(BregmanRegressor(), pd.DataFrame(X), pd.DataFrame(Y)[::-1])
    with pytest.raises(ValueError, match="covariates has 3 rows"):
        fit_many(BregmanRegressor(), X, Y, covariates=X[:3])
    X[3, 5] = np.nan
    with pytest.raises(ValueError, match="row 3, column 5"):
        fit_many(BregmanRegressor(), X, Y)


def test_threads_change_no_bit():
    X, Y = traits("gaussian", 12, p=600)
    assert X.size * 12 > core._LEAST_THREADED_SIZE
    one, two = (fit_many(BregmanRegressor(n_jobs=n), X, Y) for n in (1, 2))
    assert list(map(bits, one)) == list(map(bits, two))
