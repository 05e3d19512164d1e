import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from bregsparse import BregmanClassifier, BregmanRegressor

rng = np.random.default_rng(0)
X, noise = rng.normal(size=(300, 30)), rng.normal(size=300)


@pytest.mark.parametrize("span", [5, 20])
def test_powers_of_a_year_are_powers_of_the_centred_year(span):
    year = 2020.0 - rng.integers(span + 1, size=300)
    centred = year - (2020 - span / 2)
    raw, plain = (np.c_[t, t**2, t**3] for t in (year, centred))
    y = X[:, 0] + 30 * (centred / span) ** 3 + noise
    for model, response in (BregmanClassifier(), y > 0), (BregmanRegressor(), y):
        predict = getattr(model, "predict_proba", model.predict)
        model.fit(X, response, covariates=plain)
        expected = predict(X, covariates=plain), model.log_evidence_, model.covariate_coef_[..., 2]
        model.fit(X, response, covariates=raw)
        assert_allclose(predict(X, covariates=raw), expected[0], atol=1e-4)
        # The change of variables has a determinant of one.
        assert_allclose(model.log_evidence_, expected[1], atol=1e-3)
        assert_allclose(model.covariate_coef_[..., 2], expected[2], rtol=1e-4)
    mode = model.intercept_ + X @ model.coef_ + raw @ model.covariate_coef_
    assert_allclose(mode, model.predict(X, covariates=raw, average=False), atol=1e-4)

    fit = sm.OLS(y, np.c_[np.ones(300), X[:, 0], plain]).fit()
    middle = 2020 - span / 2
    expansion = np.array([[1, -2 * middle, 3 * middle**2], [0, 1, -3 * middle], [0, 0, 1]])
    errors = np.sqrt(np.diag(expansion @ fit.cov_params()[2:, 2:] @ expansion.T))
    table = model.summary().to_frame().query("role == 'covariate'")
    assert_allclose(table["coef"], expansion @ fit.params[2:], rtol=0.01)
    assert_allclose(table["upper"] - table["lower"], 2 * 1.96 * errors, rtol=0.05)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_ordered_covariate_is_measured_against_its_first_level(library):
    levels, codes = ["unseen", "low", "mid", "high"], rng.integers(1, 4, 300)
    dose = pd.DataFrame({"dose": pd.Categorical.from_codes(codes, levels, ordered=True)})
    if library == "polars":
        dose = pl.DataFrame({"dose": pl.Series(dose["dose"].tolist(), dtype=pl.Enum(levels))})
    model = BregmanRegressor().fit(X, codes + noise / 100, covariates=dose)
    assert model.covariate_names_ == ["dose=mid", "dose=high"]
    assert_allclose(model.covariate_coef_, [1, 2], atol=0.01)
    assert model.reference_levels_ == {"dose": "low"}
    assert model.summary().facts["Reference levels"] == "dose=low"
    assert (
        model.set_params(fit_intercept=False).fit(X, noise, covariates=dose).reference_levels_ == {}
    )
