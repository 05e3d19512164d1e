import numpy as np
import pandas as pd
import pytest
from cli_support import DATA, SIGNALS, read_tsv, refusal, run, selected, write_study
from numpy.testing import assert_allclose
from scipy import sparse, stats

from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor, fit_many, load

rng = np.random.default_rng(0)
levels = rng.normal(size=(100, 30))
counts = rng.poisson(8 * np.exp(levels) * rng.uniform(0.5, 2, (100, 1))).astype(float)
y = 2 * levels[:, 0] - levels[:, 1] + 0.5 * rng.normal(size=100)
gappy = np.where(rng.random(counts.shape) < 0.1, np.nan, counts)
BY_HAND = {
    None: lambda x: x,
    "log1p": np.log1p,
    "log-cpm": lambda x: np.log2(1 + 1e6 * x / np.nansum(x, axis=1, keepdims=True)),
    "rank": lambda x: stats.norm.ppf(
        (stats.rankdata(x, axis=0, nan_policy="omit") - 0.5) / (~np.isnan(x)).sum(axis=0)
    ),
}


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("X", [counts, gappy], ids=["whole", "gappy"])
@pytest.mark.parametrize("name", BY_HAND)
def test_the_model_is_that_of_the_transformed_matrix(name, X, storage, tmp_path):
    ready = BY_HAND[name](X)
    ready = np.where(np.isnan(ready), np.nanmean(ready, axis=0), ready)
    expected, given = BregmanRegressor().fit(ready, y), storage(X)
    BregmanRegressor(feature_transform=name, impute=X is gappy).fit(given, y).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    # A few rows, whose own ranks and means are not those of training.
    assert_allclose(model.predict(given[:7]), expected.predict(ready[:7]), atol=1e-2)
    assert_allclose(sparse.csr_array(given).toarray(), X)


@pytest.mark.parametrize(
    ("kind", "response"), [(BregmanClassifier, y > 0), (BregmanCox, np.c_[np.exp(-y), y < 9])]
)
def test_every_estimator_takes_it(kind, response):
    found = kind(feature_transform="log1p").fit(counts, response)
    assert_allclose(found.coef_, kind().fit(np.log1p(counts), response).coef_, atol=1e-6)
    assert_allclose(found.transform(counts), np.log1p(counts[:, found.selected_]))


def test_weights_are_repeated_rows():
    weights = np.resize([0, 1, 2], 100)
    estimator = BregmanRegressor(feature_transform="rank", impute=True)
    (weighted,) = fit_many(estimator, gappy, y[:, None], weights)
    estimator.fit(gappy.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(*(model.predict(gappy, average=False) for model in (weighted, estimator)))


def test_ranks_of_many_samples_are_interpolated_and_bounded():
    X = np.random.default_rng(1).lognormal(size=(3000, 3))
    scores = BY_HAND["rank"](X)
    model = BregmanRegressor(feature_transform="rank").fit(X, scores[:, 0] + np.resize(y, 3000))
    assert np.abs(model.transform(X)[:, 0] - scores[:, 0]).max() < 0.05
    assert model.transform(np.full((1, 3), 1e9))[0, 0] == pytest.approx(scores.max())


def test_a_library_is_the_features_of_the_fit():
    frame = pd.DataFrame(counts).add_prefix("g")
    model = BregmanRegressor(feature_transform="log-cpm").fit(frame, y)
    deeper = (3 * frame).assign(other=1e6).iloc[:, ::-1]
    assert_allclose(model.predict(deeper), model.predict(frame))
    with pytest.raises(ValueError, match=r"'g29'.*log-cpm needs all"):
        model.predict(frame.drop(columns="g29"))


@pytest.mark.parametrize("storage", [np.array, sparse.csc_array])
@pytest.mark.parametrize(
    ("name", "X", "message"),
    [
        ("log1p", levels, "negative at row"),
        ("log-cpm", counts * (np.arange(100) != 4)[:, None], "no counts at row 4"),
        ("rank", gappy, "NaN"),
        ("log2", counts, "must be None or one of"),
    ],
)
def test_bad_input(name, X, message, storage):
    with pytest.raises(ValueError, match=message):
        BregmanRegressor(feature_transform=name).fit(storage(X), y)


def test_new_samples_are_checked_too():
    model = BregmanRegressor(feature_transform="log1p").fit(counts, y)
    for X, message in (levels, "negative"), (gappy, "NaN"):
        with pytest.raises(ValueError, match=message):
            model.predict(X)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, _ = write_study()
    fit = f"fit {DATA} --trait height --transform log1p --out run"
    assert "sample 's0', feature 'g0'" in refusal(fit)
    X = np.expm1(X + 5)
    X.iloc[:3, 3] = X.iloc[:60, 0] = np.nan
    X.to_csv("X.csv")
    said = run(f"{fit} --impute --max-missing 0.2").stdout
    assert "1 dropped" in said and "log(1 + x)" in said and selected("run") == SIGNALS
    run("predict --model run --x X.csv --out new.tsv")
    assert_allclose(read_tsv("new.tsv")["prediction"], load("run").predict(X))
