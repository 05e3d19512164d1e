from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax

from bregsparse import BregmanRegressor, score_support
from bregsparse._model.discoveries import discoveries


@pytest.mark.parametrize(
    ("fdr", "found"), [(0.005, []), (0.06, [2, 0]), (0.2, [2, 0, 3]), (0.9, [2, 0, 3, 4])]
)
def test_the_list_is_the_longest_within_the_rate(fdr, found):
    assert discoveries(np.array([0.9, 0.0, 0.99, 0.6, 0.1]), fdr).tolist() == found


def test_twins_and_unpenalised_columns_are_no_discoveries():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 20))
    X[:, 3] = X[:, 2]
    model = BregmanRegressor(unpenalized=[0]).fit(X, X[:, :3].sum(axis=1) + rng.normal(size=100))
    assert model.discoveries().tolist() == [1]
    assert sorted(model.discoveries(0.35)) == [1, 2, 3]
    with pytest.raises(ValueError, match="fdr"):
        model.discoveries(5)


@pytest.mark.parametrize("effect", [0.0, 0.3, 0.45])
def test_the_probability_of_any_feature_is_that_of_enumeration(effect):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 6)) + rng.normal(size=(60, 1))
    y = effect * X[:, 0] + rng.normal(size=60)
    model = BregmanRegressor(background=False, calibrate=False, lam=0.5).fit(X, y)
    supports = [list(s) for k in range(7) for s in combinations(range(6), k)]
    exact = 1 - softmax([score_support(model, X, y, support) for support in supports])[0]
    assert model.any_feature_probability_ == pytest.approx(exact, abs=0.02)
