import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bregsparse import BregmanClassifier, BregmanRegressor


@pytest.fixture(scope="module")
def data():
    """Features 0 and 1 are close rivals, and 20 stands alone."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40))
    X[:, 1] = X[:, 0] + 0.05 * rng.normal(size=300)
    return X, 0.25 * (X[:, 0] + X[:, 1]) + X[:, 20] + rng.normal(size=300)


def test_the_table_of_sets(data):
    X, y = data
    model = BregmanRegressor().fit(X, y)
    table = model.sets_table()
    assert [sorted(members.split(",")) for members in table["members"]] == [["x0", "x1"], ["x20"]]
    assert_allclose(table["purity"], [np.corrcoef(X[:, :2].T)[0, 1], 1], atol=1e-5)
    assert (table["probability"] > 0.99).all() and list(table["size"]) == [2, 1]
    assert table["lead"][0] == f"x{model.inclusion_probabilities_[:2].argmax()}"
    empty = BregmanRegressor().fit(X, X[::-1, 5])
    assert list(empty.sets_table()) == list(table) and empty.log_bayes_factors().shape == (0, 40)


def test_bayes_factors_follow_the_likelihood_ratios(data):
    X, y = data
    factors = BregmanRegressor(background=False).fit(X, y).log_bayes_factors().to_numpy()

    def log_likelihood(*columns):
        terms = np.column_stack([np.ones(300), X[:, columns]])
        return -150 * np.log(np.linalg.lstsq(terms, y)[1][0])

    ratios = np.array([log_likelihood(j, 20) for j in (0, 1)]) - log_likelihood(20)
    assert factors.shape == (2, 40) and np.isfinite(factors).all()
    assert_allclose(special.softmax(factors[0])[:2], special.softmax(ratios), atol=0.03)
    assert_allclose(factors[0, :2], ratios - np.log(300) / 2, atol=2)
    assert factors[1].argmax() == 20 and special.softmax(factors[1])[20] > 0.999


@pytest.mark.parametrize("posterior", [True, False])
def test_score_weights_give_the_linear_predictor(posterior):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 150)) * rng.uniform(1, 5, 150)
    eta = X[:, 3] + stats.zscore(X) @ rng.normal(0, 0.2, 150)
    model = BregmanRegressor(background=True, posterior=posterior).fit(
        X, eta + rng.normal(size=200)
    )
    assert model.score_weights().all()
    assert np.ptp(model.predict(X) - X @ model.score_weights()) < 1e-5
    if posterior:
        model = BregmanClassifier().fit(X, eta + rng.logistic(size=200) > 0)
        assert model.score_weights().argmax() == 3


def test_a_panel_scores_with_its_own_features(data):
    X, y = data
    model = BregmanRegressor(n_features_to_select=3, background=True).fit(X, y)
    assert np.count_nonzero(model.score_weights()) == 3
    assert np.ptp(model.predict(X) - X @ model.score_weights()) < 1e-8
