"""Cross-validation of permuted labels, which must do no better than chance."""

import numpy as np
from numpy.random import Generator

import bregsparse

from .. import models, real
from ..problem import Problem
from ..report import Row, Settings, at_most, mean, skip_without_data, table

N_SCREENED, N_REPLICATES = 50, 3
# name: the real set, and what is done to it
CASES = {
    "screening": ("prostate", "screen"),
    "screening-cox": ("aml-survival", "screen"),
    "replicates": ("colon", "replicate"),
    "replicates-cox": ("nki70", "replicate"),
}
NOTE = (
    "Five folds; the AUC or the concordance, for which chance is 0.5. Screening keeps "
    f"{N_SCREENED} features, and leaks if it is done once on all samples. Each subject has "
    f"{N_REPLICATES} replicates with noise of 0.3 standard deviations, which leak if they are not "
    "named as clusters. The target is two standard errors."
)


def _score(problem: Problem, **options: int) -> float:
    estimator = models.estimator(problem, **options)
    result = bregsparse.cross_validate(estimator, problem.X, **problem.per_sample())
    return result.scores["score"].iloc[0]


def _scores(name: str, treatment: str, rng: Generator) -> tuple[float, float]:
    """Done rightly, and with the leak."""
    problem = real.load(name)
    problem.y = rng.permutation(problem.y)
    if treatment == "screen":
        right = _score(problem, screen=N_SCREENED)
        family = "cox" if problem.family == "cox" else "bernoulli"
        problem.X = problem.X[:, bregsparse.sis(problem.X, problem.y, N_SCREENED, family=family)]
        return right, _score(problem)
    subjects = np.arange(len(problem.y)).repeat(N_REPLICATES)
    problem = problem.rows(subjects)
    problem.X = rng.normal(problem.X, 0.3 * problem.X.std(axis=0))
    leaky = _score(problem)
    problem.clusters = subjects
    return _score(problem), leaky


def run(settings: Settings) -> None:
    rows: list[Row] = []
    for case in settings.chosen(CASES):
        with skip_without_data(case):
            rngs = settings.rngs(case, settings.count(30))
            right, leaky = np.transpose([_scores(*CASES[case], rng) for rng in rngs])
            error = right.std(ddof=1) / np.sqrt(len(rngs)) if len(rngs) > 1 else np.nan
            rows.append(
                {
                    "case": f"{case} ({CASES[case][0]})",
                    "permutations": len(rngs),
                    "score": mean(right),
                    "distance from 0.5": at_most(abs(mean(right) - 0.5), 2 * error),
                    "with the leak": mean(leaky),
                }
            )
    table("Cross-validation of permuted labels", rows, NOTE)
