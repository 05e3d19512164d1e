"""The false discovery rate of `discoveries`, on AR(1) designs and on real expression."""

from functools import partial

import numpy as np
from numpy.random import Generator

from .. import models, real, synthetic
from ..problem import Problem
from ..report import Row, Settings, at_most, mean, percent, skip_without_data, table

RATES = (0.05, 0.2)
NOTE = (
    "AR(1): six signals among 1,000 features of 300 samples. prostate: three random genes. Their z "
    "is between about 3 and 8, so that many are doubtful. Only the true feature itself counts as "
    "true, and an empty list has no false share."
)


def _planted(X: np.ndarray, k: int, family: str, rng: Generator) -> Problem:
    unit = (2.5 if family == "binomial" else 1) / np.sqrt(len(X))
    coef = synthetic.signals(X.shape[1], k, unit * rng.uniform(3, 8, k), rng)
    return synthetic.with_response(X, X @ coef, coef, family, rng)


def on_ar1(rho: float, family: str, rng: Generator) -> Problem:
    return _planted(synthetic.ar1_features(300, 1000, rho, rng), 6, family, rng)


def on_prostate(rng: Generator) -> Problem:
    return _planted(synthetic.standardise(real.features("prostate")), 3, "gaussian", rng)


CASES = {
    **{
        f"rho{rho}-{family}": partial(on_ar1, rho, family)
        for family in ("gaussian", "binomial")
        for rho in (0.5, 0.9)
    },
    "prostate": on_prostate,
}


def run(settings: Settings) -> None:
    rows: list[Row] = []
    for case in settings.chosen(CASES):
        with skip_without_data(case):
            shares: dict[float, list[float]] = {rate: [] for rate in RATES}
            found: dict[float, list[bool]] = {rate: [] for rate in RATES}
            for rng in settings.rngs(case, settings.count(200)):
                problem = CASES[case](rng)
                model = models.fit(problem)
                for rate in RATES:
                    listed = model.discoveries(rate)
                    shares[rate].append(problem.wrong(listed)[0] / max(len(listed), 1))
                    found[rate] += np.isin(problem.support, listed).tolist()
            rows += [
                {
                    "case": case,
                    "data sets": len(shares[rate]),
                    "false discovery rate": at_most(mean(shares[rate]), rate),
                    "standard error": np.std(shares[rate]) / np.sqrt(len(shares[rate])),
                    "% found": percent(found[rate]),
                }
                for rate in RATES
            ]
    table("Discoveries", rows, NOTE)
