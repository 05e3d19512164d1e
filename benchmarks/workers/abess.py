"""abess, over a range of sizes that holds the truth."""

from typing import Any

import abess
import numpy as np

from ..problem import Problem
from .common import Call, Result, features

MODELS = {
    "gaussian": abess.LinearRegression,
    "binomial": abess.LogisticRegression,
    "poisson": abess.PoissonRegression,
    "mgaussian": abess.MultiTaskRegression,
    "multinomial": abess.MultinomialRegression,
    "cox": abess.CoxPHSurvivalAnalysis,
}


def _model(problem: Problem, **options: Any) -> Any:
    if problem.family != "cox":
        options["fit_intercept"] = problem.intercept
    options.setdefault("support_size", range(problem.max_size + 1))
    return MODELS[problem.family](thread=1, **options)


def ebic(problem: Problem, **options: Any) -> Call:
    X = features(problem)

    def call() -> Result:
        model = _model(problem, **options).fit(X, problem.y)
        return {"coef": model.coef_, "intercept": np.asarray(model.intercept_, float)}

    return call


def cv(problem: Problem) -> Call:
    return ebic(problem, cv=5)


def of_size(problem: Problem) -> Call:
    return ebic(problem, support_size=[problem.max_size])


def predict(problem: Problem) -> Call:
    model = _model(problem).fit(problem.X, problem.y)
    return lambda: {"prediction": model.predict(problem.X)}
