import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from cases import KINDS, TRUE, bits, estimator, problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor, SISSelector, families


class UncensoredCox(BregmanCox):
    """Reads the checks' one-dimensional y as times that all end in an event."""

    @staticmethod
    def _survival(y):
        if y is None:
            return None
        times = np.exp(np.tanh(np.asarray(y).real.astype(float) / 10))
        return np.column_stack([times, np.ones(len(times))])

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._survival(y), sample_weight)

    def score(self, X, y):
        return super().score(X, self._survival(y))


@pytest.mark.filterwarnings("ignore:the support reached its cap")
@parametrize_with_checks([BregmanRegressor(), BregmanClassifier(), UncensoredCox(), SISSelector()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_pickle_clone_and_refit(kind):
    X, y = problem(kind)
    model = estimator(kind).fit(X, y)
    expected = bits(model)
    assert bits(pickle.loads(pickle.dumps(model))) == expected
    with pytest.raises(NotFittedError):
        clone(model).predict(X)
    assert bits(clone(model).fit(X, y)) == expected
    model.fit(pd.DataFrame(X[:100, :9], columns=[*"abcdefghi"]), y[:100], covariates=X[:100, -1])
    assert model.n_features_in_ == 9
    assert bits(model.fit(X, y)) == expected
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("kind", ["gaussian", "binary", "cox"])
def test_grid_search_over_a_pipeline(kind):
    X, y = problem(kind, p=60)
    family = {"binary": "bernoulli"}.get(kind, kind)
    steps = make_pipeline(StandardScaler(), SISSelector(family=family), estimator(kind))
    search = GridSearchCV(steps, {"sisselector__k": [1, 10]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {"sisselector__k": 10}
    assert search.best_estimator_.get_feature_names_out().tolist() == ["x1", "x4", "x7"]


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("selector", [BregmanRegressor(), SISSelector(3)])
def test_set_output(selector, output):
    X, y = problem("gaussian")
    frame = pd.DataFrame(X, index=np.arange(150) + 7).add_prefix("gene")
    selected = clone(selector).set_output(transform=output).fit_transform(frame, y)
    assert type(selected).__module__.startswith(output)
    assert list(selected.columns) == ["gene1", "gene4", "gene7"]
    assert_array_equal(selected.to_numpy(), X[:, TRUE])
    assert output == "polars" or selected.index.equals(frame.index)


def test_as_a_selector_before_another_model():
    X, y = problem("gaussian")
    steps = make_pipeline(BregmanRegressor(), LinearRegression()).fit(X, y)
    assert_allclose(steps[-1].coef_, LinearRegression().fit(X[:, TRUE], y).coef_)
    assert_array_equal(steps[0].get_support(indices=True), TRUE)


@pytest.mark.parametrize("kind", ["poisson", "binary", "cox"])
def test_metadata_routing_reaches_fit_and_score(kind):
    X, y = problem(kind)
    data = {"offset": X[:, 0] / 5, "covariates": X[:, 1:3]}
    with sklearn.config_context(enable_metadata_routing=True):
        requests = {"offset": True, "covariates": True}
        model = estimator(kind).set_fit_request(**requests).set_score_request(**requests)
        scores = cross_validate(model, X, y, cv=KFold(2), params=data, error_score="raise")
    first, second = ({k: v[rows] for k, v in data.items()} for rows in np.s_[:75, 75:])
    expected = estimator(kind).fit(X[75:], y[75:], **second).score(X[:75], y[:75], **first)
    assert scores["test_score"][0] == expected


@pytest.mark.parametrize("name", ["offset", "covariates"])
def test_metadata_that_cross_validation_drops_is_missed(name):
    X, y = problem("gaussian")
    with pytest.raises(ValueError, match=f"fitted with {name}"):
        cross_validate(BregmanRegressor(), X, y, params={name: X[:, 0]}, error_score="raise")
    with pytest.raises(ValueError, match=f"fitted without {name}"):
        BregmanRegressor().fit(X, y).predict(X, **{name: X[:, 0]})


@pytest.mark.parametrize(
    "family", [families.Tweedie(1.3), families.Mahalanobis(np.eye(150)), families.Quasi(np.square)]
)
def test_family_objects_clone_and_pickle(family):
    X, y = problem("gamma")
    link = "log" if isinstance(family, families.Quasi) else None
    model = clone(BregmanRegressor(family, link=link, posterior=False)).fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.family == family
    assert_array_equal(copy.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("family", "cauchy"),
        ("link", "cubic"),
        ("lam", "best"),
        ("lam", []),
        ("lam", [1, -1]),
        ("tau", 0),
        ("size_penalty", np.nan),
        ("dispersion", "pearson"),
        ("calibrate", "no"),
        ("fit_intercept", None),
        ("unpenalized", [20]),
        ("unpenalized", ["age"]),
        ("max_features", 2.5),
        ("screen", 0),
        ("n_jobs", 0),
        ("random_state", -1),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        BregmanRegressor(**{name: value}).fit(*problem("gaussian"))


def test_a_bare_array_after_named_columns_warns():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = BregmanRegressor().fit(pd.DataFrame(X).add_prefix("g"), X[:, 0] + X[:, 1] ** 2)
    for method in model.predict, model.transform:
        with pytest.warns(UserWarning, match="does not have valid feature names") as caught:
            method(X)
    assert len(caught) == 1


def test_other_samples_ids_are_refused_but_row_numbers_are_not():
    values = np.random.default_rng(0).normal(size=(40, 3))
    X = pd.DataFrame(values, [f"s{i}" for i in range(40)])
    y = pd.Series(values[:, 0] + values[:, 1] ** 2)
    for ids in [f"t{i}" for i in range(40)], [*X.index[:-1], "other"]:
        with pytest.raises(ValueError, match="index of y holds other samples than X"):
            BregmanRegressor().fit(X, y.set_axis(ids))
    with pytest.raises(ValueError, match="'200' for '100'"):
        BregmanRegressor().fit(X.set_axis(range(100, 140)), y.set_axis(range(200, 240)))
    assert len(cross_val_score(BregmanRegressor(), X, y, cv=2, error_score="raise")) == 2
