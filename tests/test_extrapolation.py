import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor

rng = np.random.default_rng(0)
X, age = rng.normal(size=(150, 20)), rng.normal(50, 9, 150)
y = X[:, 3] + rng.normal(size=150) / 2
survival = np.c_[rng.exponential(np.exp(-2 * X[:, 3])), rng.random(150) < 0.8]


def moved(column, value):
    new = X[:4].copy()
    new[2, column] = value
    return new


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "response"),
    [(BregmanRegressor(), y), (BregmanClassifier(), y > 0), (BregmanCox(), survival)],
)
def test_distant_samples_are_named(model, response):
    model.fit(X, response, covariates=age)
    model.predict(rng.normal(size=(5000, 20)), covariates=rng.normal(50, 9, 5000))
    model.predict(moved(model.inclusion_probabilities_.argmin(), 30), covariates=age[:4])
    with pytest.warns(UserWarning, match="x3 lies far outside .* row 2 "):
        model.predict(moved(3, -30), covariates=age[:4])
    with pytest.warns(UserWarning, match="covariate0 lies far outside .* rows 0, 1, 2, 3 "):
        model.predict(X[:4], covariates=12 * age[:4])


@pytest.mark.parametrize("link", ["log", "inverse"])
@pytest.mark.parametrize("average", [True, False])
def test_a_mean_stops_at_five_times_the_largest_seen(link, average):
    amounts = rng.gamma(50, 1 / (50 * (5 - X[:, 3])))
    model = BregmanRegressor("gamma", link=link).fit(X, amounts)
    with pytest.warns(UserWarning) as caught:
        means = model.predict(moved(3, 30), average=average)
    assert "row 2 is held" in str(caught[-1].message)
    assert_allclose(means[2], 5 * amounts.max())
    assert_allclose(np.delete(means, 2), model.predict(X[[0, 1, 3]], average=average))


def test_the_ceiling_is_on_the_rate_and_not_the_count():
    model = BregmanRegressor("poisson").fit(X, rng.poisson(np.exp(y)), offset=0)
    assert_allclose(model.predict(X, offset=np.log(1000)), 1000 * model.predict(X, offset=0))


@pytest.mark.filterwarnings("ignore:.*the prediction for")
def test_rates_predicted_from_raw_counts(shared_data):
    counts = pd.read_csv(shared_data / "oaks_counts" / "X.csv.gz", index_col=0).to_numpy()
    table = pd.read_csv(shared_data / "oaks_counts" / "y.csv")
    mildew, depth = table["E_alphitoides"].to_numpy(), table["readsTOTfun"].to_numpy()
    for seed in range(6):
        train, test = np.split(np.random.default_rng(seed).permutation(len(depth)), [87])
        model = BregmanRegressor("poisson")
        model.fit(counts[train], mildew[train], offset=np.log(depth[train]))
        assert model.predict(counts[test], offset=0).max() < 10 * (mildew / depth)[train].max()


@pytest.mark.filterwarnings("error")
def test_survival_beyond_follow_up():
    model, last = BregmanCox().fit(X, survival), survival[:, 0].max()
    model.predict_survival_function(X, [last])
    with pytest.warns(UserWarning, match=f"beyond the last follow-up in training, {last:g}"):
        model.predict_survival_function(X, [1, 1.01 * last])
