"""Strata and late entry."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import assert_same_model
from cli_support import read_tsv, refusal, run
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalLogit

from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor, fit_many, load, sis

N = 180
pytestmark = pytest.mark.filterwarnings("ignore:time .* is beyond")


def study(n_strata, p=3):
    """The first two features matter, and all of them follow the strata's own effects."""
    rng = np.random.default_rng(n_strata)
    strata = rng.permutation(N) % n_strata
    level = rng.normal(size=n_strata)[strata]
    X = rng.normal(size=(N, p)) + level[:, None]
    eta = 1.5 * (X[:, 0] - X[:, 1]) + level
    starts = rng.integers(4, size=N) - 0.5 * (rng.random(N) < 0.5) + 0.5
    stops = starts + np.ceil(rng.exponential(4 * np.exp(-eta)))
    ys = {
        "cox": np.column_stack([stops, rng.random(N) < 0.8]),
        "binary": 1 * (rng.random(N) < expit(eta)),
        "gaussian": eta + rng.normal(size=N),
        "classes": np.digitize(eta + rng.logistic(size=N), [-1, 1]),
    }
    ys["late"] = np.column_stack([starts, ys["cox"]])
    return X, ys, strata


@pytest.mark.parametrize("n_strata", [1, 3, 45])
@pytest.mark.parametrize("kind", ["cox", "late"])
def test_cox_agrees_with_statsmodels(kind, n_strata):
    X, ys, strata = study(n_strata)
    y, weights = ys[kind], np.arange(N) % 3
    model = BregmanCox(unpenalized=[0, 1, 2]).fit(X, y, weights, strata=strata)
    rows = np.arange(N).repeat(weights)
    # statsmodels has a row at risk at its start too.
    entry = y[rows, 0] + 0.01 if kind == "late" else None
    expected = sm.PHReg(
        y[rows, -2], X[rows], y[rows, -1], entry=entry, strata=strata[rows], ties="efron"
    ).fit()
    assert_allclose(model.coef_, expected.params, atol=1e-5)
    assert_allclose(model.credible_intervals(), expected.conf_int(), atol=1e-4)


@pytest.mark.parametrize("n_strata", [2, 20, 90])
@pytest.mark.filterwarnings("ignore:Dropped")
def test_conditional_logistic_regression_agrees_with_statsmodels(n_strata):
    X, ys, strata = study(n_strata)
    y, weights = ys["binary"], 1 + (np.arange(N) % 5 == 0)
    model = BregmanClassifier(unpenalized=[0, 1, 2]).fit(X, y, weights, strata=strata)
    rows = np.arange(N).repeat(weights)
    expected = ConditionalLogit(y[rows], X[rows], groups=strata[rows]).fit(method="newton")
    assert_allclose(model.coef_[0], expected.params, atol=1e-4)
    assert_allclose(model.credible_intervals(), expected.conf_int(), atol=1e-3)


def test_each_stratum_has_breslows_hazard_among_those_who_have_entered():
    X, ys, strata = study(20)
    (starts, stops, events), weights = ys["late"].T, (np.arange(N) % 3) * 0.9
    model = BregmanCox().fit(X, ys["late"], weights, strata=strata)
    risks, asked = np.exp(model.predict(X)), [0, 2, 3.5, 9, 1e9]
    is_alike = strata[:, None] == strata
    at_risk = (is_alike & (starts < stops[:, None]) & (stops >= stops[:, None])) @ (weights * risks)
    steps = events * weights / np.maximum(at_risk, 1e-300)
    hazards = np.column_stack([is_alike @ (steps * (stops <= time)) for time in asked])
    with pytest.warns(UserWarning, match="beyond the last follow-up in stratum"):
        curves = model.predict_survival_function(X, asked, strata=strata)
    assert_allclose(curves, np.exp(-risks[:, None] * hazards), atol=1e-10)
    assert_allclose(model.predict_survival_function(X, strata=strata)(asked), curves)
    with pytest.raises(ValueError, match="needs strata too"):
        model.predict_survival_function(X)
    with pytest.raises(ValueError, match="stratum '20' was unseen"):
        model.predict_survival_function(X, strata=strata + 1)


def test_concordance_counts_the_pairs_at_risk_together():
    X, ys, strata = study(3)
    X, (starts, stops, events), weights = X.round(), ys["late"].T, np.arange(N) % 3 + 0.5
    model = BregmanCox(posterior=False).fit(X, ys["late"], strata=strata)
    risks, times = model.predict(X), stops[:, None]
    outlives = (times < stops) | ((times == stops) & (events == 0))
    pairs = outlives * (starts < times) * (strata[:, None] == strata)
    agreement = (1 + np.sign(risks[:, None] - risks)) / 2
    expected = np.average(agreement, weights=pairs * np.outer(events * weights, weights))
    assert_allclose(model.score(X, ys["late"], weights, strata=strata), expected)


def test_splitting_follow_up_into_episodes_changes_no_effect():
    X, ys, _ = study(1)
    starts, stops, events = ys["late"].T
    middles = (starts + stops) / 2
    episodes = pd.DataFrame(
        {"died": np.r_[0 * events, events] == 1, "from": np.r_[starts, middles]}
    ).assign(to=np.r_[middles, stops])
    model = BregmanCox(unpenalized=[0, 1, 2])
    assert_allclose(model.fit(np.r_[X, X], episodes).coef_, model.fit(X, ys["late"]).coef_, 1e-6)


def test_a_conditional_model_predicts_with_one_intercept_that_matches_the_cases():
    X, ys, strata = study(20, p=40)
    model = BregmanClassifier(posterior=False).fit(X, ys["binary"], strata=strata)
    probabilities = model.predict_proba(X)[:, 1]
    assert_allclose(probabilities.mean(), ys["binary"].mean())
    assert_allclose(probabilities, expit(X @ model.coef_[0] + model.intercept_))
    assert_array_equal(model.predict_proba(X, strata=strata + 99)[:, 1], probabilities)
    assert "1 against 0 within strata" in str(model.summary())


@pytest.mark.parametrize(
    ("kind", "estimator"), [("binary", BregmanClassifier), ("cox", BregmanCox)]
)
def test_what_is_constant_within_strata_has_no_effect(kind, estimator):
    X, ys, strata = study(20, p=40)
    X[:, 5] = np.bincount(strata, ys["gaussian"])[strata]
    covariates = pd.DataFrame({"age": np.sqrt(strata), "dose": X[:, 39]})
    model = estimator().fit(X[:, :39], ys[kind], covariates=covariates, strata=strata)
    assert model.selected_.tolist() == [0, 1]
    assert np.ravel(model.covariate_coef_)[0] == 0
    assert "earlier covariates: age" in " ".join(str(model.summary()).split())
    family = {"binary": "bernoulli"}.get(kind, kind)
    assert set(sis(X, ys[kind], 2, family=family, strata=strata)) == {0, 1}


def test_features_that_differ_mostly_between_pairs_are_found():
    rng, pairs = np.random.default_rng(0), np.arange(300) // 2
    X = rng.normal(size=(300, 5000))
    liabilities = (1.5 * X[:, :2].sum(axis=1) + rng.gumbel(size=300)).reshape(-1, 2)
    y = (liabilities == liabilities.max(axis=1, keepdims=True)).ravel()
    X[:, :50] += 10 * rng.normal(size=(150, 50))[pairs]
    model = BregmanClassifier().fit(X, y, covariates=X[:, -1], strata=pairs)
    assert model.selected_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("kind", "estimator"), [("gaussian", BregmanRegressor), ("classes", BregmanClassifier)]
)
def test_for_other_responses_strata_are_a_covariate(kind, estimator):
    X, ys, strata = study(3, p=40)
    age = pd.DataFrame({"age": np.arange(N) % 7})
    both = age.assign(strata=strata.astype(str))
    model = estimator().fit(X, ys[kind], covariates=age, strata=strata)
    expected = estimator().fit(X, ys[kind], covariates=both)
    assert_same_model(model, expected)
    assert model.covariate_names_ == ["age", "strata=1", "strata=2"]
    predictions = model.predict(X, covariates=age, strata=strata * 1.0)
    assert_array_equal(predictions, expected.predict(X, covariates=both))
    with pytest.raises(ValueError, match="needs strata too"):
        model.predict(X, covariates=age)


@pytest.mark.parametrize(
    ("kind", "estimator", "method"),
    [
        ("late", BregmanCox, "predict_survival_function"),
        ("binary", BregmanClassifier, "predict_proba"),
        ("gaussian", BregmanRegressor, "predict"),
    ],
)
def test_many_traits_and_saved_models_keep_their_strata(kind, estimator, method, tmp_path):
    X, ys, strata = study(20, p=40)
    labels, y = [f"centre {stratum}" for stratum in strata], ys[kind]
    expected = estimator().fit(X, y, strata=labels)
    model, _ = fit_many(estimator(), X, np.stack([y, y[::-1]], axis=1), strata=labels)
    model.save(tmp_path / "model")
    ours, theirs = (getattr(each, method) for each in (load(tmp_path / "model"), expected))
    assert_allclose(ours(X, strata=labels), theirs(X, strata=labels), rtol=1e-10)


def test_bad_strata_and_starts_are_named():
    X, ys, strata = study(3)
    y, classifier = ys["binary"], BregmanClassifier()
    for estimator, response, data, cause in [
        (classifier, y, {"strata": strata[1:]}, "strata has 179 rows"),
        (classifier, y, {"strata": X}, "one label for each sample"),
        (classifier, y, {"strata": np.where(y, np.nan, 1)}, "strata is missing at row"),
        (classifier, y, {"strata": y}, "no stratum holds both classes"),
        (classifier, y, {"strata": strata, "sample_weight": 1.5}, "whole numbers"),
        (BregmanClassifier(link="probit"), y, {"strata": strata}, "logit link"),
        (BregmanRegressor(), y, {"strata": np.arange(N)}, "180 strata are too many"),
        (BregmanCox(), ys["cox"], {"strata": np.arange(N)}, "one sample .* in its stratum"),
        (BregmanCox(), ys["late"][:, [1, 0, 2]], {}, "start must come before the stop"),
    ]:
        with pytest.raises(ValueError, match=cause):
            estimator.fit(X, response, **data)
    with pytest.raises(ValueError, match="fitted without strata"):
        classifier.fit(X, y).predict(X, strata=strata)


def test_the_command_takes_strata_and_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, ys, strata = study(20, p=40)
    ids = pd.Index([f"s{i}" for i in range(N)], name="id")
    X = pd.DataFrame(X, ids).add_prefix("g")
    X.to_csv("X.csv")
    table = pd.DataFrame(ys["late"], ids, ["entry", "days", "died"])
    table = table.assign(case=ys["binary"], level=ys["gaussian"], centre=strata)
    table.assign(centre=table["centre"].mask(ids == "s0")).to_csv("y.csv")
    X, table, strata = X[1:], table[1:], strata[1:]
    fit = "fit --x X.csv --y y.csv --strata centre"
    predict = "predict --x X.csv --covariates y.csv"

    run(f"{fit} --start entry --time days --event died --out cox")
    run(f"{predict} --model cox --survival-at 4 --out cox.tsv")
    model = BregmanCox().fit(X, table[["entry", "days", "died"]], strata=strata)
    expected = model.predict_survival_function(X, [4], strata=strata)[:, 0]
    assert_allclose(read_tsv("cox.tsv")["survival_4"], expected, rtol=1e-6)

    run(f"{fit} --all-traits --trait case,level --out both")
    run(f"{predict} --model both --trait level --out level.tsv")
    model = BregmanRegressor().fit(X, table["level"], strata=strata)
    assert_allclose(read_tsv("level.tsv")["prediction"], model.predict(X, strata=strata), 1e-6)
    run("predict --x X.csv --model both --trait case --out case.tsv")
    model = BregmanClassifier().fit(X, table["case"], strata=strata)
    assert_allclose(read_tsv("case.tsv")["probability_1"][1:], model.predict_proba(X)[:, 1], 1e-6)

    assert "--start needs --time" in refusal(f"{fit} --trait case --start entry --out no", 2)
