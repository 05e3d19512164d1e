"""Awkward but ordinary arrays."""

import numpy as np
import pandas as pd
import pytest
from cases import KINDS, TRUE, assert_same_model, estimator, fit, means, problem, signal
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bregsparse import BregmanClassifier, BregmanRegressor, sis

every_kind = pytest.mark.parametrize("kind", KINDS)
pytestmark = [
    pytest.mark.filterwarnings("ignore:the support reached its cap"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def assert_finite(model, X):
    for values in (model.coef_, model.log_posterior_, model.credible_intervals(), means(model, X)):
        assert np.isfinite(values).all()


def named(X):
    return pd.DataFrame(X, index=[f"s{i}" for i in range(len(X))]).add_prefix("g")


@every_kind
@pytest.mark.parametrize("store", [np.array, sparse.csc_array, sparse.csr_array])
def test_constant_columns_change_nothing(kind, store):
    X, y = problem(kind)
    weights = np.arange(150) % 3
    constants = np.column_stack([np.zeros(150), np.full(150, 0.1), np.where(weights, 7.7, X[:, 1])])
    model = fit(kind, store(np.hstack([X, constants])), y, sample_weight=weights)
    expected = fit(kind, X, y, sample_weight=weights)
    assert not model.coef_[..., 20:].any() and not model.inclusion_probabilities_[20:].any()
    assert_allclose(model.coef_[..., :20], expected.coef_, atol=1e-6)
    assert_allclose(model.log_posterior_, expected.log_posterior_)


@every_kind
@pytest.mark.parametrize("shift", [0, 2, -2])
def test_of_equal_columns_the_first_is_selected(kind, shift):
    X, y = problem(kind)
    X[:, 12] = X[:, 4] + shift
    model = fit(kind, X, y)
    assert model.selected_.tolist() == TRUE
    assert_allclose(model.inclusion_probabilities_[[4, 12]], 0.5, atol=0.02)
    assert [members.tolist() for members in model.credible_sets()] == [[1], [4, 12], [7]]


@every_kind
@pytest.mark.parametrize(
    "distort",
    [
        lambda X: (46.231 + 1e-3 * X).astype(np.float32),
        lambda X: np.asfortranarray(46.231 + 1e-3 * X, np.float32),
        lambda X: X * np.resize([1e8, 1e-8], 20),
        lambda X: X + 1e6,
        lambda X: sparse.csr_array(X + 1e6),
    ],
)
def test_extreme_scales_give_the_standardized_support(kind, distort):
    X, y = problem(kind)
    model = fit(kind, distort(X), y)
    assert model.selected_.tolist() == TRUE
    assert_allclose(means(model, distort(X)), means(fit(kind, X, y), X), rtol=0.01, atol=0.02)


@pytest.mark.parametrize("kind", ["gaussian", "joint", "gamma"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_predictions_scale_with_y(kind, unit):
    X, y = problem(kind)
    model, expected = fit(kind, X, unit * y), fit(kind, X, y)
    assert_allclose(model.coef_ / (1 if kind == "gamma" else unit), expected.coef_, atol=1e-6)
    assert_allclose(model.predict(X) / unit, expected.predict(X), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", ["gaussian", "joint", "gamma"])
def test_noise_free_y_gives_its_columns(kind):
    X, _ = problem(kind, n=60, p=200)
    eta = 5 + signal(X)
    y = {"gaussian": eta, "joint": np.column_stack([eta, X[:, 4]]), "gamma": np.exp(eta)}[kind]
    model = fit(kind, X, y)
    assert model.selected_.tolist() == TRUE
    assert_allclose(model.predict(X), y, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("gaussian", 0),
        ("gaussian", 0.1),
        ("joint", 7),
        ("poisson", 0),
        ("poisson", 3),
        ("gamma", 2),
    ],
)
def test_constant_y_gives_the_empty_model(kind, value):
    X, y = problem(kind)
    model = fit(kind, X, np.full_like(y, value))
    assert len(model.selected_) == 0
    assert_allclose(model.predict(X), value, atol=1e-8)
    assert_finite(model, X)


@pytest.mark.parametrize("kind", ["binary", "multinomial", "cox"])
@pytest.mark.parametrize("margin", [0, 1])
def test_separation_gives_finite_coefficients_and_a_note(kind, margin):
    X, _ = problem(kind, n=60)
    y = np.digitize(X[:, 1], [0] if kind == "binary" else [-0.5, 0.5])
    X[:, 1] += margin * y
    model = fit(kind, X, np.column_stack([np.exp(X[:, 1]), np.ones(60)]) if kind == "cox" else y)
    assert model.selected_.tolist() == [1]
    assert_finite(model, X)
    assert "separat" in str(model.summary())


def test_one_class_is_refused():
    X, y = problem("binary")
    with pytest.raises(ValueError, match="only one class, 'case'"):
        BregmanClassifier().fit(X, ["case"] * 150)
    with pytest.raises(ValueError, match="only one class"):
        BregmanClassifier().fit(X, y, sample_weight=y)


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
def test_a_class_of_one_sample(kind):
    X, y = problem("binary")
    y = y * (kind == "multinomial")
    y[0] = 2
    model = fit(kind, X, y)
    assert_finite(model, X)
    assert model.predict_proba(X)[:, -1].mean() < 0.02


@every_kind
def test_five_samples_or_one_feature(kind):
    X, y = problem(kind)
    assert_finite(fit(kind, X[:5], y[:5]), X)
    assert fit(kind, X[:, [1]], y).selected_.tolist() == [0]


@every_kind
def test_empty_and_mismatched_input_is_named(kind):
    X, y = problem(kind)
    for cause, arguments in {
        "0 sample": (X[:0], y[:0]),
        "0 feature": (X[:, :0], y),
        "150 rows but y has 149": (X, y[1:]),
        "2D array": (X[:, 0], y),
        "150 rows but sample_weight has 3": (X, y, [1, 2, 3]),
        "'g0' of X is not numeric": (named(X).assign(g0="a"), y),
    }.items():
        with pytest.raises(ValueError, match=cause):
            estimator(kind).fit(*arguments)


@every_kind
def test_everything_works_on_the_empty_model(kind):
    _, y = problem(kind)
    # Noise is selected now and then, so it gets three tries.
    for X in np.random.default_rng(5).normal(size=(3, 150, 200)):
        model = fit(kind, X, y)
        if len(model.selected_) == 0:
            break
    assert len(model.selected_) == 0 and not model.coef_.any()
    assert model.lam_ == 0.5
    assert model.credible_sets() == []
    assert model.transform(X).shape == (150, 0)
    assert np.ptp(means(model, X, average=False), axis=0).max() == 0
    assert np.isfinite(model.predict_interval(X[:2])).all() and np.isfinite(model.score(X, y))
    assert model.sample_posterior(3).shape[-1] == model.path_.coef.shape[-1] == 200
    assert_finite(model, X)
    assert str(model.summary())


@pytest.mark.parametrize("dispersion", ["auto", 1.0])
def test_counts_over_twenty_orders_of_magnitude(dispersion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1000))
    mu = np.exp(5 * X[:, :10].sum(axis=1))
    y = np.where(mu < 1e15, rng.poisson(np.minimum(mu, 1e15)), mu.round())
    try:
        assert_finite(BregmanRegressor("poisson", dispersion=dispersion).fit(X, y), X)
    except ValueError as error:
        assert "orders of magnitude" in str(error)


@every_kind
def test_ten_rows_repeated_ten_times(kind):
    X, y = problem(kind, n=10, p=50)
    assert_finite(fit(kind, X.repeat(10, axis=0), y.repeat(10, axis=0)), X)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["control", "case"]),
        np.array(["no", "a far longer label"], dtype=object),
        np.array([False, True]),
        np.array([1, 2]),
        np.array([-1.0, 1.0]),
        pd.Categorical(["low", "high"], ["low", "unused", "high"]),
        pd.array(["x", "y"], dtype="string"),
        pd.array([False, True], dtype="boolean"),
    ],
)
def test_predictions_come_in_the_labels_of_y(labels):
    X, y = problem("binary")
    model = BregmanClassifier().fit(X, pd.Series(labels[y]))
    expected = fit("binary", X, y)
    assert model.predict(X).tolist() == list(labels[expected.predict(X)])
    assert model.score(X, pd.Series(labels[y])) == expected.score(X, y)


@every_kind
def test_a_frame_is_read_by_name_at_predict(kind):
    X, y = problem(kind)
    frame = named(X)
    model = fit(kind, frame, y)
    expected = means(model, frame)
    assert_array_equal(means(model, frame.iloc[:, ::-1].assign(extra=1.0)), expected)
    assert_array_equal(means(model, X), expected)
    assert_array_equal(model.transform(frame.iloc[:, ::-1]), X[:, TRUE])
    with pytest.raises(ValueError, match="no column named 'g4'"):
        model.predict(frame.drop(columns="g4"))
    with pytest.raises(ValueError, match="several columns of X are named 'g4'"):
        model.predict(frame.rename(columns={"g5": "g4"}))
    with pytest.raises(ValueError, match="has 19 features"):
        model.predict(X[:, 1:])


@every_kind
def test_categorical_covariates(kind):
    X, y = problem(kind)
    covariates = pd.DataFrame({"site": np.resize([*"bac"], 150), "age": X[:, 0] ** 2})
    model = fit(kind, X, y, covariates=covariates)
    coded = pd.get_dummies(covariates, drop_first=True, dtype=float)
    expected = fit(kind, X, y, covariates=coded)
    assert model.covariate_names_ == ["site=b", "site=c", "age"]
    assert_same_model(model, expected)
    one = means(model, X[2:3], covariates=covariates.iloc[2:3, ::-1])
    assert_allclose(one, means(expected, X, covariates=coded)[2:3], atol=1e-3)
    with pytest.raises(ValueError, match="level 'z', unseen"):
        model.predict(X, covariates=covariates.assign(site="z"))
    with pytest.raises(ValueError, match="lack 'age'"):
        model.predict(X, covariates=covariates[["site"]])


def test_without_an_intercept_every_level_has_its_own_mean():
    X, y = problem("gaussian")
    site = np.resize([*"abc"], 150)
    model = BregmanRegressor(fit_intercept=False, max_features=0, background=False)
    model.fit(X, y, covariates=site)
    assert_allclose(model.predict(X[:3], covariates=site[:3]), y.reshape(50, 3).mean(axis=0))


@every_kind
def test_redundant_covariates_change_nothing(kind):
    X, y = problem(kind)
    redundant = np.column_stack([X[:, 1], np.full(150, 0.1), 3 - X[:, 1]])
    model = fit(kind, X, y, covariates=redundant)
    assert model.selected_.tolist() == [4, 7]
    assert_same_model(model, fit(kind, X, y, covariates=X[:, 1]))


@every_kind
@pytest.mark.parametrize("name", ["y", "sample_weight", "offset", "covariates"])
def test_an_index_in_another_order_is_refused(kind, name):
    X, y = problem(kind)
    frame = named(X)
    values = y if name == "y" else np.ones(150)
    shuffled = (pd.Series if values.ndim == 1 else pd.DataFrame)(values, frame.index)[::-1]
    with pytest.raises(ValueError, match=f"index of {name} .* another order"):
        estimator(kind).fit(frame, **{"y": y, name: shuffled})


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_score_refuses_an_index_in_another_order(name):
    X, y = problem("gaussian")
    frame = named(X)
    with pytest.raises(ValueError, match="another order"):
        fit("gaussian", frame, y).score(frame, **{"y": y, name: pd.Series(y**2, frame.index)[::-1]})


@every_kind
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_located(kind, value, word):
    X, y = problem(kind)
    bad_x, bad_y = X.copy(), y.astype(float)
    bad_x[33, 4], bad_y[33] = value, value
    for store in (np.array, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array):
        with pytest.raises(ValueError, match=f"{word} at row 33, column 4"):
            fit(kind, store(bad_x), y)
    with pytest.raises(ValueError, match=f"{word} at row 33, column 4"):
        fit(kind, X, y).predict(bad_x)
    with pytest.raises(ValueError, match=f"y holds {word} at row 33"):
        fit(kind, X, bad_y)
    for name in ("sample_weight", "offset", "covariates"):
        column = np.abs(bad_x[:, [4] * 3 if (name, kind) == ("offset", "multinomial") else 4])
        with pytest.raises(ValueError, match=f"{word} at row 33"):
            fit(kind, X, y, **{name: column})


@pytest.mark.parametrize("kind", ["gaussian", "joint"])
@pytest.mark.parametrize("name", ["offset", "covariates"])
def test_a_known_term_that_dwarfs_the_signals_hides_none(kind, name):
    X, y = problem(kind)
    known = 1e6 * X[:, 0]
    model = fit(kind, X, (y.T + known).T, **{name: known})
    expected = fit(kind, X, y, **{name: known * (name == "covariates")})
    assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    assert len(fit(kind, X, (0 * y.T + known).T, **{name: known}).selected_) == 0


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_y_too_extreme_to_square_is_refused(unit):
    X, y = problem("gaussian")
    with pytest.raises(ValueError, match="rescale y"):
        fit("gaussian", X, unit * y)


@pytest.mark.parametrize("kind", ["gaussian", "binary"])
@pytest.mark.parametrize("name", ["X", "y", "covariates"])
def test_masked_values_are_missing(kind, name):
    X, y = problem(kind)
    data = {"X": X, "y": y, "covariates": X[:, 0]}
    data[name] = np.ma.array(data[name])
    data[name][33] = np.ma.masked
    with pytest.raises(ValueError, match="row 33"):
        estimator(kind).fit(**data)


def test_covariates_as_a_list_or_a_sparse_matrix():
    X, y = problem("gaussian")
    model = fit("gaussian", X, y, covariates=[["a", 20], ["b", 30], ["a", 45]] * 50)
    assert model.covariate_names_ == ["covariate0=b", "covariate1"]
    coded = sparse.csr_array([[0, 20], [1, 30], [0, 45]] * 50)
    assert_same_model(fit("gaussian", X, y, covariates=coded), model)


def test_odd_weights_are_named():
    X, y = problem("gaussian")
    with pytest.raises(ValueError, match="not be negative, but row 2 holds -1"):
        fit("gaussian", X, y, sample_weight=np.resize([1, 1, -1], 150))
    with pytest.warns(UserWarning, match="weights are frequencies"):
        fit("gaussian", X, y, sample_weight=np.full(150, 0.1))
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="sum of the weights"):
        fit("gaussian", X, y, sample_weight=np.full(150, 1 / 300))


def test_large_whole_weights_are_named_only_on_a_measured_y(recwarn):
    X, y = problem("gaussian")
    depths = np.arange(150) + 100
    BregmanClassifier(max_features=0).fit(X, y > np.median(y), depths)
    assert not recwarn.list
    with pytest.warns(UserWarning, match="weights are frequencies"):
        BregmanRegressor(max_features=0).fit(X, y, depths)


def test_nan_in_a_list_of_labels_is_no_class():
    X, _ = problem("gaussian")
    with pytest.raises(ValueError, match=r"missing \(NaN\) at row 149"):
        BregmanClassifier().fit(X, ["case", "control"] * 74 + ["case", np.nan])


def test_the_empty_selection_inverts_to_zeros():
    X, _ = problem("gaussian")
    model = BregmanRegressor().fit(X, np.ones(150))
    assert_array_equal(model.inverse_transform(model.transform(X)), np.zeros_like(X))


def test_a_number_that_is_a_name_and_another_index_is_refused():
    X, y = problem("gaussian")
    frame = pd.DataFrame(X, columns=np.arange(20) + 2)
    with pytest.raises(ValueError, match="one column's name and another's index"):
        BregmanRegressor(unpenalized=[12]).fit(frame, y)
    model = BregmanRegressor(unpenalized=["12"]).fit(frame, y)
    assert np.flatnonzero(model.coef_).tolist() == [*TRUE, 10]
    assert_array_equal(sis(frame, y, 10, iterate=True), sis(X, y, 10, iterate=True))


def test_score_finds_responses_by_name():
    X, y = problem("gaussian")
    Y = pd.DataFrame({"a": y, "b": X[:, 0] - 3 * y})
    model = BregmanRegressor().fit(X, Y)
    assert_allclose(model.score(X, Y[["b", "a"]]), model.score(X, Y))
