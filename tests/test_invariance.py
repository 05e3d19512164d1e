"""Changes to the data that must not change the model, on random problems with doubtful signals."""

import numpy as np
import pytest
from cases import KINDS, assert_same_model, assert_same_probabilities, fit, response
from numpy.testing import assert_allclose
from scipy import sparse


@pytest.fixture(params=[(kind, seed) for kind in KINDS for seed in range(4)], ids=str)
def case(request):
    """Seed 3 has some hundreds of rows, and columns that share two factors."""
    kind, seed = request.param
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n, p = rng.integers(50, 90), rng.integers(10, 80)
    n, effects = (n, [0.9, -0.6, 0.3]) if seed < 3 else (6 * n + 150, [0.35, -0.25, 0.1])
    X = rng.standard_t(5, size=(n, p))
    X[:, 1:] += 0.5 * X[:, :-1]
    if seed == 3:
        X += rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))
    y = response(kind, X[:, [0, 4, 8]] @ effects, rng)
    data = {"covariates": rng.normal(size=n)} if seed else {}
    if seed == 2:
        data["offset"] = rng.normal(0, 0.2, (n, 3) if kind == "multinomial" else n)
    return kind, X, y, data, rng


def fit_rows(kind, X, y, data, rows, **more):
    return fit(kind, X[rows], y[rows], **{k: v[rows] for k, v in data.items()}, **more)


def test_row_order(case):
    kind, X, y, data, rng = case
    assert_same_model(fit_rows(kind, X, y, data, rng.permutation(len(X))), fit(kind, X, y, **data))


def test_weights_are_repeats(case):
    kind, X, y, data, rng = case
    weights = rng.choice(4, len(X), p=[0.1, 0.7, 0.15, 0.05])
    repeated = fit_rows(kind, X, y, data, rng.permutation(np.arange(len(X)).repeat(weights)))
    assert_same_model(fit(kind, X, y, sample_weight=weights, **data), repeated)


@pytest.mark.parametrize("n", [100, 400, 1000])
@pytest.mark.parametrize("kind", ["gaussian", "binary", "poisson"])
def test_weights_just_below_one_cross_no_threshold(kind, n):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, 150)) + rng.normal(size=(n, 4)) @ rng.normal(size=(4, 150))
    y = response(kind, (X[:, 0] - X[:, 1] + X[:, 2]) * 5 / np.sqrt(n), rng)
    assert_same_model(fit(kind, X, y, sample_weight=np.full(n, 1 - 1e-9)), fit(kind, X, y), 1e-4)


def test_rows_of_weight_zero(case):
    kind, X, y, data, rng = case
    rows = np.append(rng.integers(len(X), size=9), np.arange(len(X)))
    weights, padded = np.arange(len(rows)) >= 9, X[rows]
    padded[:9] = 1e9
    model = fit(
        kind, padded, y[rows], sample_weight=weights, **{k: v[rows] for k, v in data.items()}
    )
    assert_same_model(model, fit(kind, X, y, **data))


def test_column_order_and_units(case):
    kind, X, y, data, rng = case
    p = X.shape[1]
    order, units = rng.permutation(p), rng.choice([-1, 1], p) * 10 ** rng.uniform(-6, 6, p)
    model = fit(kind, (X[:, order] + rng.normal(0, 100, p)) * units, y, **data)
    expected = fit(kind, X, y, **data)
    assert_allclose(model.coef_ * units, expected.coef_[..., order], atol=1e-6)
    assert_allclose(model.log_posterior_, expected.log_posterior_, atol=1e-5)
    assert_same_probabilities(model, expected, order)


def test_storage(case):
    kind, X, y, data, _ = case
    X = np.where(np.abs(X) > 0.5, X, 0).astype(np.float32)
    expected = fit(kind, X.astype(float), y, **data)
    for store in (np.asfortranarray, sparse.csr_array):
        assert_same_model(fit(kind, store(X), y, **data), expected)
