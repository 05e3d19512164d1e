"""The benchmarks' reference sampler, against enumeration."""

import pytest
import reference
from benchmarks import sampler


@pytest.mark.parametrize("seed", [1, 4, 5])  # at 4, no scored support leads to a hidden pair
def test_chains_match_enumeration(seed):
    X, eta, rng = reference.small_problem(seed)
    y = rng.normal(eta)
    exact = reference.inclusion_probabilities(reference.enumerate_gaussian(X, y, 0.5), X.shape[1])
    chains = sampler.Posterior(X, y, 0.5).chains(4000, rng)
    error = chains.std(axis=0, ddof=1) / len(chains) ** 0.5
    assert error.max() < 0.02
    assert (abs(chains.mean(axis=0) - exact) < 4 * error + 0.002).all()
