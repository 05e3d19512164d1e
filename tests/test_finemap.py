"""`finemap` against fits to the genotypes, closed forms, and LD that is noisy or wrong."""

import warnings

import numpy as np
import pandas as pd
import pytest
from benchmarks.loci import z_scores
from numpy.testing import assert_allclose
from scipy import special

from bregsparse import BregmanRegressor, finemap, plot
from bregsparse._fit.summary_statistics.precision import Precision

pytestmark = pytest.mark.filterwarnings("error")
N, P, CAUSAL = 4000, 120, [25, 84]


def haplotypes(n, p, rng, switch=0.03):
    """Blocks of twenty variants, each of which copies the last but for a few samples."""
    alleles = rng.random((n, p)) < 0.4
    is_copied = (rng.random((n, p)) > switch) & (np.arange(p) % 20 > 0)
    for j in range(1, p):
        alleles[:, j] = np.where(is_copied[:, j], alleles[:, j - 1], alleles[:, j])
    return alleles ^ (np.arange(p) % 3 == 0)


def genotypes(n, p, rng):
    return haplotypes(n, p, rng).astype(float) + haplotypes(n, p, rng)


def study(seed, sizes=(14, -9), n=N, p=P):
    rng = np.random.default_rng(seed)
    X = genotypes(n, p, rng)
    y = X[:, CAUSAL] / X[:, CAUSAL].std(axis=0) @ sizes / np.sqrt(n) + rng.normal(size=n)
    return X, y, z_scores(X, y), genotypes(300, p, rng)


X, Y, Z, PANEL = study(0)
R = np.corrcoef(X.T)


def holders(found):
    """For each set, the causal variants in it."""
    return [np.intersect1d(members, CAUSAL).tolist() for members in found.credible_sets()]


@pytest.mark.parametrize(("n", "p"), [(400, 120), (150, 240)])
def test_the_study_s_own_ld_gives_the_fit_to_its_genotypes(n, p):
    X, y, z, _ = study(1, (9, -7), n, p)
    weights = np.random.default_rng(0).uniform(0.5, 2, p)
    model = BregmanRegressor(prior_weights=weights, calibrate=False).fit(X, y)
    for scores, ld in [(z, X), (z, np.corrcoef(X.T)), (z.round(3), np.corrcoef(X.T).round(5))]:
        found = finemap(scores, ld, n, prior_weights=weights)
        assert_allclose(found.inclusion_probabilities_, model.inclusion_probabilities_, atol=0.02)
        assert_allclose(found.coef_, model.coef_ * X.std(axis=0) / y.std(), atol=0.005)
        assert found.panel_size_ == np.inf and not len(found.suspects_)


def test_a_lone_signal_is_placed_as_sharply_from_a_panel():
    _, _, z, panel = study(2, (7, 0))
    found = finemap(z, panel[:60], N, background=False)
    expected = special.softmax(-(N - 2) / 2 * np.log1p(-(z**2) / (z**2 + N - 2)) - np.log(abs(z)))
    assert 0.2 < expected.max() < 0.9
    assert_allclose(found.inclusion_probabilities_, expected, atol=0.03)


def test_a_panel_s_noise_makes_no_false_sets():
    safe, exact = [], []
    for seed in range(6):
        _, _, z, panel = study(seed, (40, -15))
        with warnings.catch_warnings(action="ignore"):
            safe += holders(finemap(z, panel, N))
            exact += holders(finemap(z, np.corrcoef(panel.T), N, panel_size=10**6))
    assert safe.count([]) <= 1 and len(safe) >= 11
    assert exact.count([]) <= 3  # the z-scores show the noise that the caller denied


def test_a_matrix_with_its_panel_s_size_is_that_panel():
    matrix = finemap(Z, np.corrcoef(PANEL.T), N, panel_size=300)
    assert_allclose(
        matrix.inclusion_probabilities_, finemap(Z, PANEL, N).inclusion_probabilities_, atol=0.01
    )


def test_a_wide_locus_is_not_mistaken_for_wrong_ld():
    _, _, z, panel = study(3, n=2000, p=1000)
    z[26] *= -1
    with pytest.warns(UserWarning, match="x26 look swapped"):
        found = finemap(z, panel[:100], 2000)
    assert found.suspects_.tolist() == [26] and [] not in holders(found)


@pytest.mark.parametrize("variant", [25, 27])
@pytest.mark.parametrize("ld", [R, PANEL], ids=["own", "panel"])
def test_a_flipped_allele_is_named_and_mended(variant, ld):
    with pytest.warns(UserWarning, match=f"x{variant} look swapped"):
        found = finemap(np.where(np.arange(P) == variant, -Z, Z), ld, N)
    assert found.suspects_.tolist() == found.flipped_.tolist() == [variant]
    assert_allclose(
        found.inclusion_probabilities_, finemap(Z, ld, N).inclusion_probabilities_, atol=0.01
    )


def test_a_z_that_no_sign_mends_is_left_out():
    with pytest.warns(UserWarning, match="x28 contradicts"):
        found = finemap(np.where(np.arange(P) == 28, 0.5, Z), R, N)
    assert found.suspects_.tolist() == [28] and not len(found.flipped_)
    assert holders(found) == [[25], [84]]


def test_a_causal_variant_with_half_the_samples_keeps_its_signal():
    z, n = Z.copy(), np.full(P, N)
    z[20:30], n[20:30] = z_scores(X[::2, 20:30], Y[::2]), N // 2
    found = finemap(z, R, n)
    assert len(found.credible_sets()) == 2 and not len(found.suspects_)
    assert holders(found) == [[25], [84]]


def test_missing_and_constant_variants_are_left_out():
    z, panel = Z.copy(), PANEL.copy()
    z[3], panel[:, 7] = np.nan, 1
    with np.errstate(invalid="ignore"):
        matrix = np.corrcoef(panel.T)
    for ld in panel, matrix:
        found = finemap(z, ld, N, panel_size=300)
        assert holders(found) == [[25], [84]] and not found.inclusion_probabilities_[[3, 7]].any()


ORDER = np.random.default_rng(0).permutation(P)
NAMES = [f"rs{j}" for j in range(P)]


@pytest.mark.parametrize(
    ("z", "ld", "n", "cause"),
    [
        (Z, R**2, N, "r², whose signs are lost"),
        (Z, R[1:, 1:], N, "120 × 120"),
        (Z, R[1:], N, "not square"),
        (Z, np.triu(R), N, "not symmetric"),
        (Z, np.cov(X.T), N, "diagonal"),
        (Z, np.where(abs(R) > 0.8, R, 0), N, "positive semidefinite"),
        (Z[ORDER], R, N, "another order"),
        (Z[ORDER], PANEL, N, "another order"),
        (np.where(ORDER % 2, Z, -Z), PANEL, N, "alleles may be swapped"),
        (pd.Series(Z, NAMES[::-1]), pd.DataFrame(R, columns=NAMES), N, "variants in another order"),
        (Z, PANEL[:5], N, "needs 20 samples"),
        (Z, R, 1, "number of samples"),
        (Z, R, [N, N], "one for each"),
        (Z * np.inf, R, N, "finite"),
        (Z * np.nan, R, N, "no variant"),
    ],
)
def test_wrong_input_is_refused_with_its_cause(z, ld, n, cause):
    with pytest.raises(ValueError, match=cause):
        finemap(z, ld, n)


def test_ld_from_a_formula_and_a_single_variant_are_sound():
    lags = abs(np.subtract.outer(np.arange(80), np.arange(80)))
    noise = np.linalg.cholesky(0.9**lags) @ np.random.default_rng(0).normal(size=80)
    assert holders(finemap(9 * 0.9 ** lags[25] + noise, 0.9**lags, 10**5)) == [[25]]
    assert finemap([6.0], [[1.0]], 1000).inclusion_probabilities_[0] > 0.99
    assert finemap(noise, 0.9**lags, 10**5, panel_size=200).credible_sets() == []


def test_the_result_has_the_posterior_s_interface_and_no_predictions():
    found = finemap(pd.Series(Z, NAMES), R, N, panel_size=N)
    assert found.sets_table()["lead"].tolist() == ["rs25", "rs84"]
    assert found.log_bayes_factors().idxmax(axis=1).tolist() == ["rs25", "rs84"]
    shares = (found.sample_posterior(4000) != 0).mean(axis=0)
    assert_allclose(shares, found.inclusion_probabilities_, atol=0.04)
    assert not hasattr(found, "predict")

    from matplotlib.figure import Figure

    above, _ = plot.locus(found, Figure().add_subplot())
    assert above.get_legend().get_texts()[0].get_text() == "rs25"
    assert plot.intervals(found, Figure().add_subplot()).get_yticklabels()


def test_the_precision_is_the_inverse():
    rng = np.random.default_rng(0)
    factor, variances, z = rng.normal(size=(8, 20)), rng.uniform(0.1, 1, 20), rng.normal(size=20)
    inverse = np.linalg.inv(factor.T @ factor + np.diag(variances))
    precision = Precision(factor, variances)
    assert_allclose(precision @ z, inverse @ z)
    assert_allclose(precision.diagonal, inverse.diagonal())
    assert_allclose(precision.freedom, np.trace(factor @ inverse @ factor.T))
