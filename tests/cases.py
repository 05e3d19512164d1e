"""One small problem for each kind of estimator, and what it means for two fits to agree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from scipy.special import expit

from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor

KINDS = ["gaussian", "poisson", "gamma", "binary", "multinomial", "joint", "cox"]
TRUE = [1, 4, 7]


def known_fault(reason):
    """Marks a test that states what should hold, and that the core does not always meet."""
    return pytest.mark.xfail(reason=reason, raises=AssertionError)


def with_faults(values, faulty, reason):
    """Parameters of a test, of which the `faulty` ones are a known fault."""
    return [pytest.param(v, marks=known_fault(reason)) if v in faulty else v for v in values]


def estimator(kind, **parameters):
    if kind in ("binary", "multinomial"):
        return BregmanClassifier(**parameters)
    if kind == "cox":
        return BregmanCox(**parameters)
    return BregmanRegressor("gaussian" if kind == "joint" else kind, **parameters)


def response(kind, eta, rng):
    n = len(eta)
    if kind == "gaussian":
        return 3 + eta + rng.normal(size=n)
    if kind == "poisson":
        return rng.poisson(np.exp(1 + eta / 2)).astype(float)
    if kind == "gamma":
        return rng.gamma(4, np.exp(eta / 2) / 4)
    if kind == "binary":
        return rng.binomial(1, expit(1.5 * eta))
    if kind == "multinomial":
        return (np.outer(eta, [-1.2, 0, 1.2]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    if kind == "joint":
        return np.outer(eta, [1, -0.5, 2]) + rng.normal(size=(n, 3)) + rng.normal(size=(n, 1))
    # Rounding makes ties, and times of zero.
    return np.column_stack([rng.exponential(np.exp(-eta)).round(1), rng.random(n) < 0.8])


def signal(X):
    columns = np.asarray(X, float)[:, TRUE]
    return (columns - columns.mean(axis=0)) / columns.std(axis=0) @ [1.0, -1.0, 1.0]


def problem(kind, n=150, p=20, seed=0):
    """X and y, where the columns `TRUE` clearly matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, response(kind, signal(X), rng)


def fit(kind, X, y, **data):
    return estimator(kind).fit(X, y, **data)


def means(model, X, **data):
    """The model's prediction as numbers."""
    return getattr(model, "predict_proba", model.predict)(X, **data)


def assert_same_model(model, expected, tolerance=1e-6):
    assert_array_equal(model.selected_, expected.selected_)
    assert model.lam_ == expected.lam_
    assert_allclose(model.coef_, expected.coef_, rtol=tolerance, atol=tolerance)
    assert_allclose(model.intercept_, expected.intercept_, rtol=tolerance, atol=tolerance)
    assert_allclose(model.log_evidence_, expected.log_evidence_, rtol=tolerance, atol=tolerance)
    assert_same_probabilities(model, expected)


def assert_within_errors(probabilities, expected, errors, slack=0.01):
    """Within four standard errors. The slack is for rare supports, which all chains may miss."""
    assert_array_less(np.abs(probabilities - expected), 4 * errors + slack)


def assert_same_probabilities(model, expected, order=slice(None)):
    """Rounding can send the chains another way, so both have their errors."""
    errors = np.hypot(model.inclusion_errors_, expected.inclusion_errors_[order])
    theirs = expected.inclusion_probabilities_[order]
    assert_within_errors(model.inclusion_probabilities_, theirs, errors)


def bits(model):
    """Every fitted number, for comparisons that allow no rounding."""
    arrays = [model.coef_, model.intercept_, model.inclusion_probabilities_]
    arrays += [model.path_.log_posterior, model.sample_posterior(2)]
    return b"".join(np.asarray(array).tobytes() for array in arrays)
