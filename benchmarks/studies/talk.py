"""The three simulation tables of Goh and Dey, beside the oracle and the peers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import bregsparse

from .. import models, synthetic
from ..problem import Problem
from ..report import Row, Settings, at_most, below, percent, table
from ..runner import peer_fits

DATA_SETS, PEER_DATA_SETS = 1000, 200
COLUMNS = ("MSE_est", "MSE_pred", "FPR%", "FNR%", "wrong features")
# The published rows, by design and p.
CASES = {
    "M1-100": (0.0019, 0.1070, 0.0, 0.0),
    "M1-500": (0.0004, 0.1052, 0.0, 0.0),
    "M2-100": (0.0238, 0.0110, 0.6495, 0.0),
    "M2-500": (0.0017, 0.0026, 0.0342, 0.0),
    "M3-100": (0.0049, 1.5019, 0.0638, 0.0),
    "M3-500": (0.0011, 1.5134, 0.0263, 0.0),
}
PREDICTION_TARGET = {"M1": 1.10, "M2": np.nan, "M3": 1.15}
FNR_TARGET = {"M1-100": 0, "M1-500": 0, "M2-100": 10, "M2-500": 20, "M3-100": 0.5, "M3-500": 0.5}
GUARD_FNR_ALLOWANCE = 4  # points, on M2
PEERS = {
    "lasso (CV)": "glmnet.lasso_cv",
    "lasso (EBIC)": "glmnet.path",
    "adaptive lasso (EBIC)": "glmnet.adaptive",
    "elastic net (CV)": "glmnet.enet_cv",
    "MCP (EBIC)": "skglm.mcp",
    "SCAD (EBIC)": "skglm.scad",
    "abess (EBIC)": "abess.ebic",
}
MEAN = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}
CUMULANT: dict[str, Callable] = {
    "gaussian": lambda eta: eta**2 / 2,
    "binomial": lambda eta: np.logaddexp(0, eta),
    "poisson": np.exp,
}


def problems(settings: Settings, case: str, count: int) -> Iterator[Problem]:
    design, p = case.split("-")
    return (synthetic.talk(design, int(p), rng) for rng in settings.rngs(case, count))


def oracle(problem: Problem) -> np.ndarray:
    """Maximum likelihood on the true support."""
    X, y, family = problem.X[:, problem.support], problem.y, problem.family
    coef = np.zeros(problem.X.shape[1])
    coef[problem.support] = minimize(
        lambda beta: np.mean(CUMULANT[family](X @ beta) - y * (X @ beta)),
        np.zeros(X.shape[1]),
        jac=lambda beta: X.T @ (MEAN[family](X @ beta) - y) / len(y),
    ).x
    return coef


def errors(problem: Problem, coef: Any) -> list[float]:
    """One value for each of COLUMNS."""
    coef, mean, k = coef.ravel(), MEAN[problem.family], len(problem.support)
    false, missed = problem.wrong(np.flatnonzero(coef))
    return [
        np.mean((coef - problem.coef) ** 2),
        np.mean((mean(problem.X @ coef) - mean(problem.X @ problem.coef)) ** 2),
        100 * false / (len(coef) - k),
        100 * missed / k,
        false + missed,
    ]


def peer_errors(settings: Settings, case: str) -> dict[str, np.ndarray]:
    shared = list(problems(settings, case, settings.peer_count(PEER_DATA_SETS)))
    found = {}
    for name, method in PEERS.items() if shared else ():
        pairs = zip(shared, peer_fits(method, shared), strict=True)
        found[name] = np.array([errors(problem, fit.coef) for problem, fit in pairs])
    return found


def _row(name: str, values: np.ndarray) -> Row:
    means = dict(zip(COLUMNS, values.mean(axis=0), strict=True))
    return {"method": name, "data sets": len(values), **means}


def _our_row(
    case: str, guard: bool, values: np.ndarray, best: np.ndarray, peers: dict[str, np.ndarray]
) -> Row:
    _, prediction, fpr, fnr, _ = values.mean(axis=0)
    design = case[:2]
    row = _row("bregsparse" if guard else "bregsparse, calibrate=False", values) | {
        "FPR%": at_most(fpr, 0.07),
        "FNR%": at_most(fnr, FNR_TARGET[case] + GUARD_FNR_ALLOWANCE * (guard and design == "M2")),
        "MSE_pred / oracle": at_most(prediction / best[:, 1].mean(), PREDICTION_TARGET[design]),
    }
    if peers:
        rival = min((peer[:, -1] for peer in peers.values()), key=np.mean)
        row["wrong, on the peers' data sets"] = below(values[: len(rival), -1].mean(), rival.mean())
    return row


def run(settings: Settings) -> None:
    for case in settings.chosen(CASES):
        known = {} if case.startswith("M2") else {"dispersion": 1.0}
        results, outscored = [], []
        for problem in problems(settings, case, settings.count(DATA_SETS)):
            plain = models.fit(problem, posterior=False, **models.PLAIN, **known)
            guarded = models.fit(problem, **known)
            results.append(
                [errors(problem, c) for c in (oracle(problem), plain.coef_, guarded.coef_)]
            )
            truth = bregsparse.score_support(plain, problem.X, problem.y, problem.support)
            differs = any(problem.wrong(plain.selected_))
            outscored.append(differs and truth > plain.log_posterior_ + 1e-6)
        best, unguarded, default = np.swapaxes(results, 0, 1)
        peers = peer_errors(settings, case)
        published = dict(zip(COLUMNS, CASES[case], strict=False))
        rows = [
            _row("oracle", best),
            _our_row(case, False, unguarded, best, peers),
            _our_row(case, True, default, best, peers),
            {"method": "published", "data sets": 1000, **published},
            *(_row(name, values) for name, values in peers.items()),
        ]
        table(
            f"{case[:2]}: n = 100, p = {case[3:]}, ρ = 0.5",
            rows,
            "No intercept, and φ = 1. Data sets in which the true support outscores the returned "
            f"one: {below(percent(outscored), 1, '%')}.",
        )
