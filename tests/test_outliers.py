import numpy as np
import pandas as pd
import pytest
from cli_support import run
from numpy.testing import assert_allclose

from bregsparse import BregmanRegressor, fit_many, load, score_support, sis

N = 200
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 300))
signal = X[:, :3].sum(axis=1)
y = signal + rng.normal(size=N)


def spoiled(values, errors):
    values = np.array(values, dtype=float)
    values[list(errors)] = list(errors.values())
    return values


@pytest.mark.parametrize("errors", [{17: -999}, {17: 100}, {3: -999, 17: -999, 150: 100}])
def test_the_fit_is_that_of_the_other_rows(errors, tmp_path):
    rows = f"rows? {', '.join(map(str, errors))} "
    with pytest.warns(UserWarning, match=f"y at {rows}"):
        model = BregmanRegressor().fit(X, spoiled(y, errors))
    clean = BregmanRegressor().fit(np.delete(X, list(errors), 0), np.delete(y, list(errors)))
    assert model.selected_.tolist() == [0, 1, 2] and clean.outliers_.size == 0
    assert_allclose(model.coef_, clean.coef_)
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").outliers_.tolist() == model.outliers_.tolist() == list(errors)
    assert "17" in model.summary().notes[0]


def test_it_can_be_turned_off():
    model = BregmanRegressor(trim_outliers=False).fit(X, spoiled(y, {17: -999}))
    assert model.outliers_.size == model.selected_.size == 0


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_other_responses_and_entry_points():
    bad, age = spoiled(y, {17: 100}), rng.normal(0, 500, N)
    counts = spoiled(rng.poisson(np.exp(1 + signal / 3)), {17: 9999})
    for model in [
        BregmanRegressor().fit(X, bad + age, covariates=age),
        BregmanRegressor().fit(X, bad + age, offset=age),
        BregmanRegressor().fit(X, np.c_[signal + rng.normal(size=N), bad]),
        BregmanRegressor(background=True).fit(X, bad),
        BregmanRegressor("poisson").fit(X, counts),
    ]:
        assert model.outliers_.tolist() == [17] and model.selected_.tolist() == [0, 1, 2]
    assert sorted(sis(X, bad, 3)) == [0, 1, 2]
    model = BregmanRegressor(calibrate=False).fit(X, bad)
    assert_allclose(score_support(model, X, bad, [0, 1, 2]), model.log_posterior_)


def test_each_of_many_traits_has_its_own():
    Y = pd.DataFrame({"clean": y, "ldl": spoiled(y, {0: -999, 5: np.nan})})
    with pytest.warns(UserWarning, match="trait 'ldl' at row 0 "):
        models = fit_many(BregmanRegressor(), X, Y)
    assert [model.outliers_.tolist() for model in models] == [[], [0]]


@pytest.mark.parametrize("options", ["--trait t", "--all-traits"])
def test_the_command_names_the_sample(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = pd.Index([f"s{i}" for i in range(N)], name="sample")
    pd.DataFrame(X[:, :20], ids).add_prefix("g").to_csv("x.csv")
    pd.DataFrame({"t": spoiled(y, {17: 100, 2: np.nan})}, ids).to_csv("y.csv")
    assert "sample 's17'" in run(f"fit --x x.csv --y y.csv {options} --out run").output
    written = "report.html" if options == "--trait t" else "traits.tsv"
    assert "s17" in (tmp_path / "run" / written).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: signal + rng.standard_t(2, N),
        lambda rng: signal + rng.lognormal(0, 2, N),
        lambda rng: np.exp(signal + rng.normal(size=N)),
        lambda rng: rng.lognormal(0, 1.5, N) * (rng.random(N) < 0.2),
        lambda rng: rng.poisson(0.05, N),
    ],
    ids=["t2", "lognormal", "exponentiated", "mostly zero", "rare counts"],
)
def test_heavy_and_skewed_tails_are_kept(draw):
    for seed in range(20):
        model = BregmanRegressor(posterior=False).fit(X, draw(np.random.default_rng(seed)))
        assert model.outliers_.size == 0


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_cauchy_noise_is_seldom_trimmed():
    """It does give the odd value that no rule could tell from an error, as 38,457 beside 62."""
    noises = (np.random.default_rng(seed).standard_cauchy(N) for seed in range(300))
    models = fit_many(BregmanRegressor(posterior=False), X, (signal + np.array(list(noises))).T)
    assert sum(model.outliers_.size > 0 for model in models) <= 3


@pytest.mark.filterwarnings("ignore:.*set aside")
@pytest.mark.parametrize("n_carriers", [1, 2, 5])
def test_carriers_of_a_rare_variant_or_covariate_are_kept(n_carriers):
    variant = (np.arange(N) < n_carriers).astype(float)
    G, trait = np.c_[X, variant], y + 80 * variant
    model = BregmanRegressor().fit(G, trait)
    assert model.outliers_.size == 0 and 300 in model.selected_
    assert BregmanRegressor().fit(X, trait, covariates=variant).outliers_.size == 0
    assert BregmanRegressor().fit(G, spoiled(trait, {17: -999})).outliers_.tolist() == [17]


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_a_singleton_explains_nothing_where_every_sample_has_one():
    model = BregmanRegressor().fit(np.c_[X, np.eye(N)], spoiled(y, {17: -999, 30: -999}))
    assert model.outliers_.tolist() == [17, 30] and model.selected_.tolist() == [0, 1, 2]


def test_an_extreme_y_that_its_features_predict_is_kept():
    wild = X * np.where(np.arange(N) == 17, 60, 1)[:, None]
    model = BregmanRegressor().fit(wild, y - signal + wild[:, :3].sum(axis=1))
    assert model.outliers_.size == 0
