"""Quick versions of the calibration studies. The bounds allow for so few data sets."""

import numpy as np
import pytest
from benchmarks import models, synthetic
from benchmarks.studies import noise
from scipy.special import expit

from bregsparse import BregmanClassifier, BregmanRegressor

MEANS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}
EFFECTS = {"gaussian": 0.4, "binomial": 1.0, "poisson": 0.3}
REAL_DATA = ("leukemia", "oaks", "pairs", "triples")


@pytest.mark.parametrize("rho", [0.5, 0.95])
@pytest.mark.parametrize("family", MEANS)
def test_probabilities_sets_and_intervals_cover(family, rho):
    confident, sets, coefficients, means, observations = [], [], [], [], []
    for rng in map(np.random.default_rng, range(25)):
        X = synthetic.ar1_features(320, 500, rho, rng)
        coef = synthetic.signals(500, 4, EFFECTS[family] * rng.uniform(1, 2.5, 4), rng)
        problem = synthetic.with_response(X, X @ coef, coef, family, rng)
        train, test = problem.rows(np.s_[:300]), problem.rows(np.s_[300:])
        model = models.fit(train)
        confident += list(coef[model.inclusion_probabilities_ > 0.9] != 0)
        sets += [coef[members].any() for members in model.credible_sets()]
        coefficients += list(models.interval_hits(model, train))
        means += list(models.within(MEANS[family](test.X @ coef), model.predict_interval(test.X)))
        observed = model.predict_interval(test.X, kind="observation")
        observations += list(models.within(test.y, observed))
    assert len(sets) > 50 and len(confident) > 15
    for hits in (confident, sets, coefficients, means, observations):
        assert np.mean(hits) >= 0.87


def test_half_of_the_intervals_of_level_one_half_cover():
    """At this level, too wide shows as clearly as too narrow."""
    coefficients, observations = [], []
    for rng in map(np.random.default_rng, range(100)):
        X, coef = rng.normal(size=(120, 50)), synthetic.signals(50, 4, 1.0, rng)
        y = rng.normal(X @ coef)
        model = BregmanRegressor().fit(X[:100], y[:100])
        coefficients += list(models.within(coef, model.credible_intervals(0.5))[coef != 0])
        observed = model.predict_interval(X[100:], 0.5, "observation")
        observations += list(models.within(y[100:], observed))
    # Three standard errors.
    assert np.mean(coefficients) == pytest.approx(0.5, abs=0.075)
    assert np.mean(observations) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("family", MEANS)
def test_sets_and_probabilities_mean_what_they_say_among_rivals(family):
    """The one effect is equally likely at each of twenty near-copies, as the prior has it."""
    covered, stated, best_is_true, best = [], [], [], []
    for rng in map(np.random.default_rng, range(100)):
        X, coef = rng.normal(size=(100, 100)), np.zeros(100)
        X[:, :20] = rng.normal(size=(100, 1)) + 0.15 * X[:, :20]
        coef[rng.integers(20)] = 2.2 * EFFECTS[family]
        model = models.fit(synthetic.with_response(X, X @ coef, coef, family, rng))
        probabilities = model.inclusion_probabilities_
        best.append(probabilities.max())
        best_is_true.append(coef[probabilities.argmax()] != 0)
        for members in model.credible_sets(0.6):
            covered.append(coef[members].any())
            stated.append(probabilities[members].sum())
    assert len(covered) > 85 and np.mean(stated) < 0.75
    for hits, chances in ((covered, stated), (best_is_true, best)):
        error = np.sqrt(np.sum(np.multiply(chances, np.subtract(1, chances))))
        assert abs(np.sum(hits) - np.sum(chances)) < 3 * error


@pytest.mark.parametrize("case", [case for case in noise.CASES if case != "rare-variants"])
def test_awkward_noise_seldom_gives_false_features(case, request):
    """Every other data set has three signals."""
    if case.startswith(REAL_DATA):
        request.getfixturevalue("shared_data")
    problems = (noise.CASES[case](seed % 2 * 3, np.random.default_rng(seed)) for seed in range(25))
    false = [each.wrong(models.fit(each, posterior=False).selected_)[0] for each in problems]
    assert np.count_nonzero(false) <= 4


def test_without_the_guard_heavy_tails_fool_the_score():
    problems = [noise.CASES["log-normal"](0, np.random.default_rng(seed)) for seed in range(10)]
    fits = [BregmanRegressor(calibrate=False).fit(each.X, each.y) for each in problems]
    assert sum(len(fit.selected_) > 0 for fit in fits) >= 6


def test_separation_leaves_the_sign_certain():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 200))
    model = BregmanClassifier().fit(X, X[:, 5] > 0)
    lower, upper = model.credible_intervals()[5]
    assert 0 < lower < model.coef_[0, 5] < upper
    assert (model.sample_posterior(2000)[:, 5] > 0).mean() > 0.99
    assert model.predict_interval(X[X[:, 5] > 1])[:, 0].min() > 0.9
