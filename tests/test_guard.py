"""The guard, where rows are not independent samples."""

import numpy as np
import pandas as pd
import pytest
from cases import (
    KINDS,
    TRUE,
    assert_same_model,
    bits,
    estimator,
    fit,
    problem,
    response,
)

from bregsparse import fit_many


def replicated(kind, seed, effect=0.0):
    """Sixty subjects, each with one y and four noisy readings of its features."""
    rng = np.random.default_rng(seed)
    X, subjects = rng.normal(size=(60, 200)), np.arange(240) // 4
    y = response(kind, effect * X[:, 0], rng)
    return rng.normal(X[subjects], 0.1), y[subjects], subjects


@pytest.mark.filterwarnings("ignore:the support reached its cap")
@pytest.mark.parametrize("kind", ["gaussian", "binary", "poisson", "cox"])
def test_clusters_keep_replicates_from_passing_for_samples(kind):
    model = estimator(kind, background=False, posterior=False, max_features=6)
    n_fooled = np.zeros(2)
    for X, y, subjects in (replicated(kind, seed) for seed in range(20)):
        n_fooled += [len(model.fit(X, y, clusters=c).selected_) > 0 for c in (None, subjects)]
    assert n_fooled[0] >= 16 and n_fooled[1] < n_fooled[0] / 2
    X, y, subjects = replicated(kind, 0, effect=2.5)
    assert 0 in model.fit(X, y, clusters=subjects).selected_


@pytest.mark.parametrize("kind", ["gaussian", "binary", "poisson", "cox"])
def test_replicates_in_clusters_seldom_give_false_features(kind):
    model, n_fooled = estimator(kind, posterior=False), 0
    for X, y, subjects in (replicated(kind, seed) for seed in range(20)):
        n_fooled += len(model.fit(X, y, clusters=subjects).selected_) > 0
        assert n_fooled <= 3


@pytest.mark.filterwarnings("ignore:the support reached its cap")
def test_clusters_go_by_their_members_and_not_their_labels():
    X, y, subjects = replicated("gaussian", 0, effect=1.0)
    expected = estimator("gaussian", background=False, max_features=4).fit(X, y, clusters=subjects)
    order = np.random.default_rng(0).permutation(240)
    labels = pd.Categorical([f"s{-subject}" for subject in subjects[order]])
    model = estimator("gaussian", background=False, max_features=4).fit(
        X[order], y[order], clusters=labels
    )
    assert_same_model(model, expected)
    (many,) = fit_many(
        estimator("gaussian", background=False, max_features=4), X, y[:, None], clusters=subjects
    )
    assert bits(many) == bits(expected)


def test_a_cluster_for_each_row_changes_nothing():
    X, y = problem("binary", n=50, p=100)
    assert bits(fit("binary", X, y, clusters=np.arange(50))) == bits(fit("binary", X, y))


@pytest.mark.parametrize("labels", [np.arange(149), [None, *range(149)], np.zeros((150, 2))])
def test_bad_clusters_are_named(labels):
    with pytest.raises(ValueError, match="clusters"):
        fit("gaussian", *problem("gaussian"), clusters=labels)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_that_come_three_times_give_no_more_features(kind):
    n_false = 0
    for seed in range(3):
        X, y = problem(kind, p=100, seed=seed)
        selected = estimator(kind, posterior=False).fit(X.repeat(3, 0), y.repeat(3, 0)).selected_
        assert set(TRUE) <= set(selected)
        n_false += len(selected) > 3
        assert n_false <= 1
