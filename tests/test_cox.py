import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import TRUE, assert_same_model, problem
from numpy.testing import assert_allclose, assert_array_equal
from sksurv.metrics import as_integrated_brier_score_scorer, integrated_brier_score
from sksurv.util import Surv

from bregsparse import BregmanCox


def test_ties_and_zero_times_agree_with_statsmodels():
    X, y = problem("cox")
    rng = np.random.default_rng(1)
    X, weights = X[:, TRUE] + 4, rng.integers(4, size=150)
    offset, covariate = rng.normal(0, 0.3, 150), rng.normal(size=150)
    assert y[y[:, 0] == 0, 1].sum() > 1
    model = BregmanCox(unpenalized=[0, 1, 2]).fit(
        X, y, weights, offset=offset, covariates=covariate
    )
    rows = np.arange(150).repeat(weights)
    terms = np.column_stack([X, covariate])[rows]
    expected = sm.PHReg(y[rows, 0], terms, y[rows, 1], offset=offset[rows], ties="efron").fit()
    assert_allclose(np.append(model.coef_, model.covariate_coef_), expected.params, atol=1e-6)
    assert_allclose(model.credible_intervals(), expected.conf_int()[:3], atol=1e-5)


def test_survival_curves_follow_breslows_hazard():
    X, y = problem("cox")
    (times, events), weights = y.T, np.random.default_rng(1).integers(4, size=150)
    data = {"offset": X[:, 0] / 3, "covariates": X[:, 2]}
    model = BregmanCox().fit(X, y, weights, **data)
    risks = np.exp(model.predict(X, **data))
    assert_array_equal(model.event_times_, np.unique(times[events * weights > 0]))
    steps = events * weights / [(weights * risks)[times >= time].sum() for time in times]
    asked = [-1, 0, 0.25, 1, 1e9]
    expected = np.exp(-np.outer(risks, [steps[times <= time].sum() for time in asked]))
    assert_allclose(model.predict_survival_function(X, asked, **data), expected, atol=1e-10)
    assert model.predict_survival_function(X, **data).shape == (150, len(model.event_times_))


@pytest.mark.parametrize("n", [2, 17, 150])
def test_concordance_counts_every_pair(n):
    X, y = problem("cox")
    X, y[:2] = X.round(), [[0.1, 1], [0.1, 0]]
    model, weights = BregmanCox(posterior=False).fit(X, y), np.arange(n) % 3 + 0.5
    (times, events), risks = y[:n].T, model.predict(X[:n])
    outlives = (times[:, None] < times) | ((times[:, None] == times) & (events == 0))
    pairs = outlives * np.outer(events * weights, weights)
    expected = np.average((1 + np.sign(risks[:, None] - risks)) / 2, weights=pairs)
    assert_allclose(model.score(X[:n], y[:n], weights), expected)


def test_every_form_of_y_and_any_clock_give_the_same_model():
    X, y = problem("cox")
    times, events = y.T
    expected = BregmanCox().fit(X, y)
    assert expected.selected_.tolist() == TRUE
    for form in (
        np.rec.fromarrays([events == 1, times], names="died,days"),
        np.rec.fromarrays([times, events], names="time,event"),
        pd.DataFrame({"time": times, "event": events == 1}),
        pd.DataFrame({"status": events, "time": times}),
        pd.DataFrame({"died": events == 1, "days": times}),
        np.column_stack([1e6 * times**2, events]),
    ):
        assert_same_model(BregmanCox().fit(X, form), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda y: y[:, 0], "two columns"),
        (lambda y: y * [1, 0], "no events"),
        (lambda y: y - [1, 0], "must not be negative, but row"),
        (lambda y: y + np.array([0, 1]), r"1 \(observed\) or 0"),
    ],
)
def test_bad_survival_data_is_named(change, cause):
    X, y = problem("cox")
    with pytest.raises(ValueError, match=cause):
        BregmanCox().fit(X, change(y))


def test_a_column_named_censored_is_not_taken_for_events():
    X, y = problem("cox")
    with pytest.raises(ValueError, match="'censored' may mark the censored samples"):
        BregmanCox().fit(X, pd.DataFrame({"time": y[:, 0], "censored": y[:, 1] == 0}))


def test_scikit_survivals_brier_scorer_takes_the_curves():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 10))
    y = Surv.from_arrays(rng.random(120) < 0.8, rng.exponential(np.exp(-X[:, 0])))
    times = np.linspace(y["time"].min(), np.median(y["time"]), 7)
    scorer = as_integrated_brier_score_scorer(BregmanCox(), times).fit(X, y)
    at_times = scorer.estimator_.predict_survival_function(X, times)
    assert_allclose(-scorer.score(X, y), integrated_brier_score(y, y, at_times, times))
    curves = scorer.estimator_.predict_survival_function(X)
    assert curves[0](0) == 1 and isinstance(curves.mean(), float)
    assert type(1 - curves) is type(curves[:, :3]) is np.ndarray


def test_default_curves_too_large_to_hold_are_refused():
    rng = np.random.default_rng(0)
    y = np.c_[rng.exponential(size=3000), np.ones(3000)]
    model, new = BregmanCox().fit(rng.normal(size=(3000, 1)), y), np.zeros((100_000, 1))
    with pytest.raises(ValueError, match=r"2\.4 GB.*pass the times"):
        model.predict_survival_function(new)
    assert model.predict_survival_function(new, [1]).shape == (100_000, 1)
