from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import DATA, SIGNALS, read_tsv, run, selected, write_study
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from bregsparse import (
    BregmanClassifier,
    BregmanCox,
    BregmanRegressor,
    cross_validate,
    families,
    fit_many,
    load,
)

rng = np.random.default_rng(0)
N = 150
X = 3 + 2 * rng.normal(size=(N, 40))
frame = pd.DataFrame(X).add_prefix("g")
age = rng.normal(size=(N, 1)) + X[:, [7]] / 2
eta = (X[:, :3] - 3) @ [0.7, -0.6, 0.5] + 0.5 * (age[:, 0] - 1.5)
y = eta + rng.normal(size=N)
times = np.c_[rng.exponential(np.exp(-eta)), rng.random(N) < 0.8]
CASES = {
    "gaussian": (BregmanRegressor(background=True), y, {}),
    "no intercept": (BregmanRegressor(fit_intercept=False, posterior=False), y + 1.05, {}),
    "counts": (
        BregmanRegressor("poisson"),
        *(rng.poisson(np.exp(2 + eta / 3)), {"offset": np.full(N, 2.0)}),
    ),
    "gamma": (BregmanRegressor("gamma"), rng.gamma(9, np.exp(eta / 3)), {}),
    "mahalanobis": (BregmanRegressor(families.Mahalanobis(np.eye(N) + 0.01)), y, {}),
    "responses": (BregmanRegressor(), np.c_[y, rng.normal(size=N) - 9 * eta], {}),
    "binary": (BregmanClassifier(), y > 0.5, {}),
    "matched": (BregmanClassifier(), y > 0, {"strata": np.arange(N) // 6}),
    "classes": (BregmanClassifier(), np.digitize(y, [-1, 1]), {}),
    "cox": (BregmanCox(), times, {"strata": np.arange(N) % 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_panel_predicts_from_its_own_columns_nearly_as_the_whole_model_does(case, tmp_path):
    estimator, response, data = CASES[case]
    data = data | {"covariates": age}
    whole = clone(estimator).set_params(posterior=True).fit(frame, response, **data)
    panel = clone(estimator).set_params(n_features_to_select=6).fit(frame, response, **data)
    panel.save(tmp_path / "model.npz")
    panel = load(tmp_path / "model.npz")
    assert len(panel.selected_) == 6 and {0, 1, 2} < set(panel.selected_)
    assert np.atleast_2d(panel.coef_).any(axis=0).tolist() == panel.support_.tolist()
    assert_allclose(np.ravel(panel.score_weights()), panel.coef_.ravel())
    assert_allclose(panel.inclusion_probabilities_, whole.inclusion_probabilities_)

    assay, method = frame.iloc[:, panel.selected_[::-1]], "predict"
    method += "_proba" * hasattr(panel, "predict_proba")
    found, expected = getattr(panel, method)(assay, **data), getattr(whole, method)(frame, **data)
    assert np.sqrt(np.mean((found - expected) ** 2)) < 0.2 * expected.std()
    ends = panel.predict_interval(assay, **data)
    middle = found[:, 1] if case in ("binary", "matched") else found
    assert np.mean((ends[..., 0] <= middle) & (middle <= ends[..., 1])) > 0.97
    if case == "counts":
        assert found.sum() == pytest.approx(response.sum(), rel=0.02)
    if case == "cox":
        curves = [m.predict_survival_function(frame, [0.5], **data) for m in (panel, whole)]
        assert np.abs(curves[0] - curves[1]).mean() < 0.04


def test_the_choice_is_that_of_forward_selection_by_brute_force():
    rng = np.random.default_rng(1)
    Z = rng.normal(size=(N, 25)) + rng.normal(size=(N, 1))
    Z = (Z - Z.mean(axis=0)) / Z.std(axis=0)
    response = Z @ rng.normal(size=25) + 3 * rng.normal(size=N)
    whole = BregmanRegressor().fit(Z, response)
    b = whole.predict(np.eye(25)) - whole.predict(np.zeros((1, 25)))
    covariance, chosen = Z.T @ Z / N + 25 / N * np.eye(25), []

    def weights(columns):
        return np.linalg.solve(covariance[np.ix_(columns, columns)], covariance[columns] @ b)

    for _ in range(7):
        rest = ([*chosen, j] for j in range(25) if j not in chosen)
        chosen = max(rest, key=lambda columns: weights(columns) @ covariance[columns] @ b)
    panel = BregmanRegressor(n_features_to_select=7).fit(Z, response)
    assert panel.selected_.tolist() == sorted(chosen)
    assert_allclose(panel.coef_[chosen], weights(chosen), rtol=1e-4)


def test_a_proxy_of_two_true_features_takes_no_place():
    Z = X.copy()
    Z[:, 9] = X[:, 0] + X[:, 1] + X[:, 9] / 3
    response = X[:, 0] + X[:, 1] + 0.3 * (y - eta)
    assert BregmanRegressor(n_features_to_select=2).fit(Z, response).selected_.tolist() == [0, 1]


def test_intervals_allow_for_the_features_left_out():
    rng = np.random.default_rng(2)
    Z = rng.normal(size=(2200, 30))
    response = Z[:, :5].sum(axis=1) + rng.normal(size=2200)
    model = BregmanRegressor(n_features_to_select=2).fit(Z[:200], response[:200])
    low, high = model.predict_interval(Z[200:], kind="observation").T
    assert np.mean((low < response[200:]) & (response[200:] < high)) == pytest.approx(
        0.95, abs=0.03
    )


def test_storage_and_weights_do_not_matter():
    weights, estimator = np.arange(N) % 3, BregmanRegressor(n_features_to_select=2)
    expected = clone(estimator).fit(X.repeat(weights, axis=0), y.repeat(weights))
    (found,) = fit_many(estimator, sparse.csr_array(X), y[:, None], weights)
    assert_allclose(found.coef_, expected.coef_, atol=0.01)
    assert_allclose(found.predict(found.transform(X)), found.predict(X))


def test_only_candidates_are_chosen_even_on_noise():
    Z = np.c_[X[:, 10:15], np.ones(N), age]
    estimator = BregmanRegressor(n_features_to_select=3, unpenalized=[0], prior_weights={1: 0})
    assert estimator.fit(Z, y, covariates=age).selected_.tolist() == [2, 3, 4]
    assert "no evidence" in " ".join(estimator.summary().notes)
    for size, message in (4, "only 3 features can be selected"), (0, "n_features_to_select"):
        with pytest.raises(ValueError, match=message):
            estimator.set_params(n_features_to_select=size).fit(Z, y, covariates=age)


def test_each_fold_chooses_its_own_panel():
    result = cross_validate(BregmanRegressor(n_features_to_select=5), X, y)
    assert result.selection_frequencies.sum() == pytest.approx(5)
    assert np.count_nonzero(result.selection_frequencies) > 5


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix, _ = write_study()
    run(f"fit {DATA} --trait subtype --select 5 --out run")
    assert len(selected("run")) == 5 and set(SIGNALS) < set(selected("run"))
    assert "The panel" in Path("run/report.html").read_text(encoding="utf-8")
    matrix[selected("run")].to_csv("assay.csv")
    for name in "X", "assay":
        run(f"predict --model run --x {name}.csv --out {name}.tsv")
    pd.testing.assert_frame_equal(read_tsv("X.tsv"), read_tsv("assay.tsv"))
