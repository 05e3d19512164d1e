from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal

from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor
from bregsparse.io import read_plink
from bregsparse.report.table import feature_table

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 60)) * rng.uniform(0.8, 1.6, 60) + 3
X[:, 7] = X[:, 0]
signal = (X[:, :2] - 3) @ [1.0, -1.0]
noise = rng.normal(size=150)
y = signal + noise
covariates = pd.DataFrame({"age": rng.normal(50, 9, 150), "sex": rng.choice(["f", "m"], 150)})
FITS = {
    "gaussian": (BregmanRegressor, y),
    "responses": (BregmanRegressor, pd.DataFrame({"u": y, "v": rng.normal(-signal)})),
    "binary": (BregmanClassifier, np.where(y > 0, "case", "control")),
    "classes": (BregmanClassifier, np.array(["low", "mid", "top"])[np.digitize(y, [-1, 1])]),
    "cox": (BregmanCox, np.c_[rng.exponential(np.exp(-signal)), np.ones(150)]),
}


def notes(model):
    return " ".join(model.summary().notes)


@pytest.mark.parametrize("kind", FITS)
def test_the_table_agrees_with_the_fitted_attributes(kind):
    estimator, response = FITS[kind]
    model = estimator(unpenalized=[9]).fit(X, response, covariates=covariates)
    table = feature_table(model._model, 0.9)
    averaged, given = model.credible_intervals(0.9), model.credible_intervals(0.9, True)
    n_outputs = model.coef_.size // 60
    expected = {
        "selected": np.tile(model.support_, n_outputs),
        "coef": model.coef_,
        "pip": np.tile(model.inclusion_probabilities_, n_outputs),
        "lower": averaged[..., 0],
        "upper": averaged[..., 1],
        "coef_if_included": model.conditional_effects(),
        "lower_if_included": given[..., 0],
        "upper_if_included": given[..., 1],
    }
    has_response = n_outputs > 1 or kind == "binary"
    assert list(table) == ["feature", *["response"] * has_response, *expected, "credible_set"]
    for name, values in expected.items():
        assert_allclose(table[name], np.reshape(values, (n_outputs, 60)).T.ravel(), err_msg=name)
    assert list(table["credible_set"].dropna()[::n_outputs]) == [1, 2, 1]
    if n_outputs > 1:
        assert list(table["response"][:n_outputs]) in (["u", "v"], ["low", "mid", "top"])

    is_notable = (table["pip"] >= 0.1) | table["credible_set"].notna()
    notable = feature_table(model._model, 0.9, only_notable=True)
    pd.testing.assert_frame_equal(notable, table[is_notable].reset_index(drop=True))
    rows = model.summary(0.9).to_frame()
    assert set(rows["feature"]) == {*notable["feature"], "age", "sex=m"}
    assert_allclose(rows["coef"][rows["role"] == "covariate"], model.covariate_coef_.T.ravel())
    roles = dict(zip(rows["feature"], rows["role"], strict=True))
    assert [roles[name] for name in ("x0", "x7", "x9")] == ["selected", "candidate", "unpenalized"]
    assert "sex=m" in str(model.summary())


def test_a_covariate_has_the_interval_of_least_squares():
    import statsmodels.api as sm

    model = BregmanRegressor(max_features=0, background=False)
    model.fit(X, y, covariates=covariates[["age"]])
    expected = sm.OLS(y, sm.add_constant(covariates["age"])).fit().conf_int().loc["age"]
    assert_allclose(model.summary().to_frame().loc[0, ["lower", "upper"]].tolist(), expected, 1e-3)


def test_genotypes_bring_their_sites_and_alleles(tmp_path):
    dosages = np.random.default_rng(1).binomial(2, 0.4, (150, 5)).astype(float)
    properties = {"chromosome": list("1122X"), "bp_position": [5, 6, 7, 8, 9]}
    properties |= {"allele_1": list("ACGTA"), "allele_2": list("CATGG")}
    to_bed(tmp_path / "g.bed", dosages, properties=properties)
    model = BregmanRegressor().fit(
        read_plink(tmp_path / "g"), 2 * dosages[:, 2] + noise, covariates=covariates
    )
    sites = feature_table(model._model)[
        ["chromosome", "position", "counted_allele", "other_allele"]
    ]
    assert sites.loc[2].tolist() == ["2", 7, "G", "T"]
    assert "2:7 G" in str(model.summary())
    assert model.summary().to_frame()["position"].isna().tolist()[-2:] == [True, True]


@pytest.mark.parametrize("posterior", [True, False])
def test_the_empty_model(posterior):
    model = BregmanRegressor(posterior=posterior).fit(X, np.ones(150))
    summary = model.summary()
    assert summary.to_frame().empty and summary.facts["Selected"] == "0"
    assert "No feature" in str(summary) and "No feature" in summary._repr_html_()
    assert "too few" not in str(summary)
    assert_array_equal(feature_table(model._model)["coef"], np.zeros(60))


def test_the_mode_alone_has_no_uncertainty():
    model = BregmanRegressor(posterior=False).fit(X, y)
    table = feature_table(model._model)
    assert table.drop(columns=["feature", "selected", "coef"]).isna().all(axis=None)
    assert "posterior=False" in notes(model) and "nan" not in str(model.summary())


def test_names_stay_text():
    frame = pd.DataFrame(X[:, :2], columns=["<script>", "two\nlines\x1b[2J"])
    summary = BregmanClassifier().fit(frame, np.where(y > 0, "<b>", "<i>")).summary()
    page = summary._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    assert r"two\nlines\x1b[2J" in str(summary)


def test_a_long_credible_set_is_cut_only_in_print():
    summary = BregmanRegressor(background=False).fit(np.tile(X[:, :1], 30), y).summary()
    assert len(summary.to_frame()) >= 29
    assert str(summary).count("candidate") == 15 and "more rows" in str(summary)


def test_the_background_share():
    wide = np.random.default_rng(2).normal(size=(150, 200))
    model = BregmanRegressor(background=True).fit(wide, wide.sum(axis=1) + noise)
    assert model.background_share_ > 0.5
    assert model.summary().facts["Background"].startswith(f"{model.background_share_:.0%}")


def test_an_ordinary_fit_needs_no_notes():
    assert BregmanRegressor(calibrate=False).fit(X, y).summary().notes == []
    assert BregmanClassifier(calibrate=False).fit(X, y > 0).summary().notes == []


def test_separation():
    labels = X[:, 1] > 3
    apart = X + 3 * np.outer(labels, np.arange(60) == 1)
    assert "are separated" in notes(BregmanClassifier().fit(apart, labels))
    labels[0] = ~labels[0]
    assert "nearly separated" in notes(BregmanClassifier().fit(apart[:, 1:2], labels))


@pytest.mark.parametrize(("n", "is_too_few"), [(8, True), (10, True), (40, False)])
def test_too_few_samples_for_even_a_perfect_feature(n, is_too_few):
    wide, labels = np.random.default_rng(n).normal(size=(n, 2000)), np.arange(n) % 2
    assert ("too few" in notes(BregmanClassifier().fit(wide, labels))) == is_too_few
    assert ("too few" in notes(BregmanRegressor().fit(wide[:, 1:], wide[:, 0]))) == is_too_few
    wide[:, 0] = labels
    assert (len(BregmanClassifier().fit(wide, labels).selected_) == 0) == is_too_few


def test_the_size_cap():
    with pytest.warns(UserWarning, match="cap"):
        model = BregmanRegressor(max_features=1).fit(X, y)
    assert "size cap of 1" in notes(model) and "max_features" in notes(model)


def test_the_guard():
    heavy = np.random.default_rng(0).lognormal(sigma=1.5, size=(60, 1000))
    assert "raised the cost" in notes(BregmanRegressor().fit(heavy[:, 1:], heavy[:, 0]))


def test_overdispersion():
    counts = np.random.default_rng(0).negative_binomial(1, 1 / (1 + np.exp(1 + signal / 2)))
    model = BregmanRegressor("poisson").fit(X, counts)
    assert "overdispersed" in notes(model) and f"{model.theta_:.3g}" in notes(model)
    assert "overdispersed" not in notes(model.set_params(dispersion=1).fit(X, counts))


def test_a_redundant_covariate():
    model = BregmanRegressor().fit(X, y, covariates=covariates.assign(months=12 * covariates.age))
    assert "earlier covariates: months" in notes(model)


def test_non_convergence():
    model = BregmanRegressor().fit(X, y)
    solution = replace(model._model.solution, shortfalls=["search"])
    model._fitted_model = replace(model._model, solution=solution)
    assert "did not converge" in notes(model)


def test_a_subclass_with_other_parameters_has_a_summary():
    class Counts(BregmanRegressor):
        def __init__(self, lam="auto"):
            super().__init__(family="poisson", lam=lam)

    rng = np.random.default_rng(0)
    model = Counts().fit(rng.normal(size=(40, 5)), rng.poisson(2, 40))
    assert "poisson, log link" in str(model.summary())
