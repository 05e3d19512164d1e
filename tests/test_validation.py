from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import sklearn
from cli_support import DATA, read_tsv, refusal, run, write_study
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import metrics, model_selection
from sklearn.base import clone
from statsmodels.duration.survfunc import SurvfuncRight

from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor, cross_validate, plot, scorer

matplotlib.use("agg")
rng = np.random.default_rng(0)
N = 120
X = rng.normal(size=(N, 40))
clinic = pd.DataFrame({"age": rng.normal(size=N), "sex": rng.choice(["f", "m"], N)})
eta = 1.5 * X[:, 0] - X[:, 1] + clinic["age"].to_numpy()
y = eta + rng.normal(size=N)
times = np.c_[rng.exponential(np.exp(-eta)), rng.random(N) < 0.7]
weights, centres = rng.integers(1, 3, N), np.arange(N) % 2
CASES = {
    "gaussian": (
        BregmanRegressor(feature_transform="rank", screen=10),
        *(y, {"covariates": clinic, "strata": centres}),
    ),
    "counts": (
        BregmanRegressor("poisson"),
        rng.poisson(np.exp(eta / 2)),
        {"offset": clinic["age"] / 2},
    ),
    "binary": (BregmanClassifier(), y > 0, {"covariates": clinic}),
    "classes": (BregmanClassifier(), np.digitize(y, [-1, 1]), {}),
    "cox": (BregmanCox(), times, {"covariates": clinic, "strata": centres}),
}


def part(data, rows):
    return {name: values[rows] for name, values in data.items()}


@pytest.mark.parametrize("case", CASES)
def test_a_fold_is_predicted_by_a_fit_to_the_other_rows(case):
    estimator, response, data = CASES[case]
    result = cross_validate(estimator, X, response, weights, folds=3, **data)
    out = result.folds == 1
    model = clone(estimator).fit(X[~out], response[~out], weights[~out], **part(data, ~out))
    expected = getattr(model, "predict_proba", model.predict)(X[out], **part(data, out))
    assert_allclose(result.predictions[out], expected.reshape(out.sum(), -1), atol=0.02)

    scores, found = result.fold_scores.loc[1], result.predictions[out]
    given = {"sample_weight": weights[out]}
    if case == "cox":
        own = model.score(X[out], times[out], weights[out], **part(data, out))
        assert scores["concordance"] == pytest.approx(own, abs=0.01)
    elif case in ("binary", "classes"):
        risks = found[:, 1] if case == "binary" else found
        area = metrics.roc_auc_score(response[out], risks, multi_class="ovr", **given)
        assert scores["auc"] == pytest.approx(area)
        assert scores["log_loss"] == pytest.approx(metrics.log_loss(response[out], found, **given))
    else:
        error = metrics.mean_squared_error(response[out], found, **given)
        assert scores["mean_squared_error"] == pytest.approx(error)
    score, _, baseline = result.scores.iloc[0]
    assert score > baseline + 0.1 and result.selection_frequencies[0] == 1
    assert not hasattr(estimator, "coef_")


def test_a_fold_has_no_say_in_its_own_model():
    estimator = BregmanRegressor(feature_transform="rank", impute=True, screen=5, background=True)
    folds, gappy = np.arange(N) % 3, np.where(X > 2, np.nan, X)
    before = cross_validate(estimator, gappy, y, folds=folds).predictions[0]
    gappy[3::3] += 5
    after = cross_validate(estimator, gappy, np.where(folds, y, -y), folds=folds).predictions[0]
    assert_allclose(before, after)


def test_folds_keep_clusters_and_matched_sets_whole_and_spread_the_classes():
    sets, families, is_case = np.arange(N) // 3, np.arange(N) // 2 % 55, np.arange(N) % 3 == 0
    empty = BregmanClassifier(max_features=0)
    folds = cross_validate(empty, X, is_case, strata=sets, clusters=families, folds=3).folds
    assert all((pd.Series(folds).groupby(unit).nunique() == 1).all() for unit in (sets, families))
    is_rare = np.arange(N) < 10
    result = cross_validate(empty, X, is_rare)
    assert np.bincount(result.folds[is_rare]).tolist() == [2] * 5
    assert np.bincount(result.folds).tolist() == [24] * 5
    assert result.scores.loc["auc", "score"] == 0.5


def test_a_level_of_one_sample_is_left_out():
    lonely = clinic.assign(sex=["x", *clinic["sex"][1:]])
    with pytest.warns(UserWarning, match="leaves out 1 of the samples"):
        result = cross_validate(BregmanRegressor(), X, y, covariates=lonely)
    assert np.flatnonzero(np.isnan(result.predictions)).tolist() == [0]
    assert result.scores.loc["r2", "score"] > 0.6


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"folds": 1}, "folds must be"),
        ({"folds": 3, "clusters": centres}, "2 samples or clusters are too few"),
        ({"folds": centres, "clusters": np.arange(N) // 2}, "row 1 from its cluster"),
        ({"clusters": centres[1:]}, "clusters"),
        ({"folds": y > 0}, "without fold 0, y has only one class"),
    ],
)
def test_bad_folds(given, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(BregmanClassifier(), X, y > 0, **given)


def test_the_area_under_the_drawn_curve_is_the_score():
    result = cross_validate(BregmanClassifier(), X, y > 0)
    false, true = plot.roc(result, Figure().add_subplot()).lines[0].get_data()
    assert metrics.auc(false, true) == pytest.approx(result.scores.loc["auc", "score"], abs=0.003)
    predicted, observed = plot.calibration(result, Figure().add_subplot()).lines[0].get_data()
    assert observed.mean() == pytest.approx((y > 0).mean()) and (np.diff(predicted) > 0).all()


def test_kaplan_meier_curves_allow_for_late_entry():
    starts = times[:, 0] * np.linspace(0, 0.5, N)
    result = cross_validate(BregmanCox(), X, np.c_[starts, times], folds=centres)
    risks = pd.Series(result.predictions[:, 0]).groupby(centres).rank()
    low = (risks <= 20).to_numpy()
    expected = SurvfuncRight(*times[low].T, entry=starts[low])
    steps, shares = plot.kaplan_meier(result, Figure().add_subplot()).lines[0].get_data()
    assert_allclose(shares[steps.searchsorted(expected.surv_times)], expected.surv_prob, atol=1e-12)


def test_named_scorers_get_the_covariates():
    split = model_selection.PredefinedSplit(centres)
    expected = cross_validate(BregmanClassifier(), X, y > 0, folds=centres, covariates=clinic)
    with sklearn.config_context(enable_metadata_routing=True):
        model = BregmanClassifier().set_fit_request(covariates=True)
        scoring = {name: scorer(name) for name in ("roc_auc", "neg_log_loss", "accuracy")}
        given = {"cv": split, "params": {"covariates": clinic}, "error_score": "raise"}
        found = model_selection.cross_validate(model, X, y > 0, scoring=scoring, **given)
        with pytest.raises(ValueError, match=r"bregsparse\.scorer"):
            model_selection.cross_val_score(model, X, y > 0, scoring="roc_auc", **given)
    assert_allclose(found["test_roc_auc"], expected.fold_scores["auc"], atol=0.005)
    assert_allclose(-found["test_neg_log_loss"], expected.fold_scores["log_loss"], atol=0.005)


@pytest.mark.parametrize(
    ("flags", "parts"),
    [
        ("--trait status --case normal --covariate-names sex", ["AUC", "Sensitivity", "Observed"]),
        ("--time days --event died --strata sex", ["Concordance", "Kaplan-Meier"]),
        ("--trait reads --exposure depth --weights copies", ["R²", "Predicted"]),
    ],
)
def test_the_command(tmp_path, monkeypatch, flags, parts):
    monkeypatch.chdir(tmp_path)
    _, table = write_study()
    assert "3-fold cross-validation" in run(f"fit {DATA} {flags} --cv 3 --out run").stdout
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert all(part in page for part in parts)
    held_out = read_tsv("run/cv.tsv").set_index("sample")
    assert set(held_out.index) == set(table.index) and set(held_out["fold"]) == {0, 1, 2}
    if "status" in flags:
        assert (held_out["prediction"] == table["status"][held_out.index]).mean() > 0.75
    run(f"fit {DATA} {flags} --out run --overwrite")
    assert not Path("run/cv.tsv").exists()
    assert "exclude each other" in refusal(f"fit {DATA} --all-traits --cv 3 --out other", 2)
