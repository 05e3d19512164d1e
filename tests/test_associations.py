import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from genotype_support import random_dosages, write_bed
from numpy.testing import assert_allclose
from scipy import special, stats

from bregsparse import associations
from bregsparse.io import join_samples, read_genotypes, read_table

COLUMNS = ["beta", "se", "p"]


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_effects_agree_with_plink2(plink2, family):
    rng, n = np.random.default_rng(0), 600
    dosages, age = random_dosages(n, 80, missing=0.03), rng.normal(size=n)
    dosages[:, 0] = 1
    y = 0.5 * age + 0.5 * np.nan_to_num(dosages[:, 7] - 1) + rng.logistic(size=n)
    if family == "bernoulli":
        y = 1 + (y > 0)
    dosages[:, 1] = (y == y.max()) & (np.arange(n) % 50 == 0)  # only cases carry it
    names = {"allele_1": ["G"] * 80, "allele_2": ["A"] * 80, "chromosome": ["1"] * 80}
    G = read_genotypes(write_bed("g", dosages, **names))
    pd.DataFrame({"#IID": G.sample_names, "y": y, "age": age}).to_csv("t", sep="\t", index=False)
    flags = "--pheno t --pheno-name y --covar t --covar-name age --glm omit-ref hide-covar"
    plink2(f"--bfile g {flags} cols=+beta,+a1freq")
    kind = "linear" if family == "gaussian" else "logistic.hybrid"
    expected = pd.read_csv(f"plink2.y.glm.{kind}", sep="\t")

    found = associations(G, y, family=family, covariates=age[:, None])
    assert found[COLUMNS].iloc[0].isna().all()
    assert_allclose(found["frequency"], expected["A1_FREQ"], atol=1e-5)
    assert_allclose(found["beta"], expected["BETA"], rtol=2e-3, atol=1e-4)
    if family == "gaussian":
        assert_allclose(found[["se", "p"]], expected[["SE", "P"]], rtol=1e-4)
    else:  # PLINK's test is Wald's
        assert_allclose(found["se"][2:], expected["SE"][2:], rtol=5e-3)
        exact = sm.Logit(y - 1, np.column_stack([dosages[:, 2], age, np.ones(n)]), missing="drop")
        assert found["se"][2] == pytest.approx(exact.fit(disp=False).bse[0], rel=1e-4)
        assert_allclose(np.log10(found["p"][2:]), np.log10(expected["P"][2:]), rtol=0.1, atol=0.03)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "gamma", "poisson", "cox"])
def test_families_agree_with_statsmodels(family):
    rng, n = np.random.default_rng(1), 400
    X, Z, offset = rng.normal(5, 2, (n, 3)), rng.normal(size=(n, 2)), rng.normal(0, 0.3, n)
    eta, log = 0.1 * X[:, 0] + 0.3 * Z[:, 0] + offset - 0.5, sm.families.links.Log()
    y, theirs = {
        "gaussian": (eta + rng.normal(size=n), sm.families.Gaussian()),
        "bernoulli": (1.0 * (eta > rng.logistic(size=n)), sm.families.Binomial()),
        "gamma": (rng.gamma(5, np.exp(eta) / 5), sm.families.Gamma(log)),
        "poisson": (rng.poisson(np.exp(eta)), sm.families.Poisson()),
        "cox": (np.column_stack([rng.exponential(np.exp(-eta)), rng.random(n) < 0.7]), None),
    }[family]
    found = associations(X, y, family=family, covariates=Z, offset=offset, background=False)
    for j, row in found.iterrows():
        terms = np.column_stack([X[:, j], Z])
        if theirs is None:
            fit = sm.PHReg(y[:, 0], terms, y[:, 1], offset=offset).fit()
        else:
            fit = sm.GLM(y, sm.add_constant(terms, prepend=False), theirs, offset).fit()
        assert row["beta"] == pytest.approx(fit.params[0], abs=0.03 * fit.bse[0])
        assert row["se"] == pytest.approx(fit.bse[0], rel=0.08)
        assert np.log(row["p"]) == pytest.approx(np.log(fit.pvalues[0]), rel=0.15, abs=0.05)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_a_weight_is_a_repeated_row(family):
    rng = np.random.default_rng(2)
    X, weights = rng.normal(size=(90, 4)), rng.integers(0, 4, 90)
    y, rows = 1.0 * (X[:, 0] > rng.normal(size=90)), np.repeat(np.arange(90), weights)
    weighted = associations(X, y, family=family, sample_weight=weights, background=False)
    repeated = associations(X[rows], y[rows], family=family, background=False)
    assert_allclose(weighted[COLUMNS], repeated[COLUMNS], rtol=1e-5)


def test_rare_variants_in_an_unbalanced_trait_get_nearly_exact_p_values():
    n, n_cases, n_carriers = 10_000, 100, 40
    y, counts = 1.0 * (np.arange(n) < n_cases), np.arange(2, 9)
    X = np.zeros((n, len(counts)))
    for j, count in enumerate(counts):
        X[n_cases - count : n_cases - count + n_carriers, j] = 1
    found = associations(X, y, family="bernoulli", background=False)["p"]
    at_least, beyond = (stats.hypergeom.sf(counts - k, n, n_cases, n_carriers) for k in (1, 0))
    assert (beyond < found).all() and (found < at_least).all()


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    """Sibships of ten. The first three chromosomes have tiny effects, and the fourth has none."""
    rng = np.random.default_rng(3)
    parents = rng.beta(0.7, 0.7, (50, 1200)).repeat(10, axis=0)
    dosages = rng.binomial(2, parents).astype(float)
    chromosomes = np.repeat(list("1234"), 300)
    G = read_genotypes(
        write_bed(tmp_path_factory.mktemp("g") / "g", dosages, chromosome=chromosomes)
    )
    return G, stats.zscore(dosages)[:, :900] @ rng.normal(0, 0.06, 900), rng


def inflation(p):
    return np.mean(stats.chi2.isf(p, 1))


def test_a_background_is_generalised_least_squares_without_the_own_chromosome(families):
    G, eta, rng = families
    y, Z = eta + rng.normal(size=500), stats.zscore(G.to_numpy())
    found = associations(G, y)
    share = found.attrs["background_share"]
    V = share * Z[:, :900] @ Z[:, :900].T / 1200 + (1 - share * 0.75) * np.eye(500)
    fit = sm.GLS(y, sm.add_constant(G.to_numpy()[:, 1000]), V).fit()
    assert_allclose(
        found[COLUMNS].iloc[1000], [fit.params[1], fit.bse[1], fit.pvalues[1]], rtol=1e-3
    )
    assert inflation(found["p"][900:]) == pytest.approx(1, abs=0.25)
    assert inflation(associations(G, y, background=False)["p"][900:]) > 2


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_a_background_removes_the_inflation_of_other_families(families, family):
    G, eta, _ = families
    rng = np.random.default_rng(4)
    y = (
        rng.poisson(np.exp(eta / 3))
        if family == "poisson"
        else rng.random(500) < special.expit(eta)
    )
    found = associations(G, y, family=family)
    assert found.attrs["background_share"] > 0
    assert inflation(found["p"][900:]) == pytest.approx(1, abs=0.3)


def test_what_has_no_single_effect_or_no_other_chromosome_is_refused(families):
    G, eta, _ = families
    with pytest.raises(ValueError, match="one response, or two classes"):
        associations(G, np.arange(500) % 3, family="multinomial")
    with pytest.raises(ValueError, match="a second chromosome"):
        associations(G[:, :300], eta, background=True)


def test_the_weight_of_mice_maps_to_chromosome_11(shared_data):
    folder = shared_data / "mice_hs"
    tables = (read_table(folder / f"{name}.tsv") for name in ("phenotypes", "covariates"))
    G = read_genotypes(folder / "mice")
    data = join_samples(G, next(tables), ["Obesity.EndNormalBW"], next(tables), ["GENDER"])
    found = associations(data.X, data.traits.iloc[:, 0], covariates=data.covariates)
    best = found.loc[found["p"].idxmin()]
    assert best["chromosome"] == "11" and 1e-10 < best["p"] < 1e-7
