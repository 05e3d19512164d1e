"""The plain function that fits, under both the estimators and the command."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .._input.features import Features, as_features
from .._input.parameters import Parameters
from .._input.response.survival import Survival
from .._input.transforms import transformed
from .._model.extrapolation import FeatureRanges, linear_bounds
from .._model.model import Model
from .._model.schema import Schema
from .._model.solution import SHORTFALLS, Solution
from .._model.survival import breslow_baseline
from .._warn import warn
from ..families._loss import LossName
from .core import running
from .dispatch import solve
from .outliers import trimmed_problem
from .panel import project
from .problem import Problem
from .task import Observations


def fit(parameters: Parameters, X: Any, y: Any, sample_weight: Any = None, **data: Any) -> Model:
    """`data` holds the keyword arguments of the estimators' `fit`."""
    features = transformed(as_features(X), parameters, sample_weight)
    (outcome,) = fit_problems(
        features, [trimmed_problem(parameters, features, y, sample_weight, **data)]
    )
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def fit_problems(
    features: Features, problems: list[Problem], quiet: bool = False
) -> list[Model | Exception]:
    """They share passes over X, and the first one's settings. One that fails gives its error."""
    settings = problems[0].settings
    with running(
        replace(settings, verbose=settings.verbose and not quiet), features, len(problems)
    ) as run:
        solutions = solve(features, problems, run)
    outcomes: list[Model | Exception] = []
    for problem, solution in zip(problems, solutions, strict=True):
        try:
            outcomes.append(
                solution
                if isinstance(solution, Exception)
                else _as_model(features, problem, solution)
            )
        except ValueError as error:
            outcomes.append(error)
    return outcomes


def _as_model(features: Features, problem: Problem, solution: Solution) -> Model:
    response, solution = problem.response, solution.shifted(problem.log_constant)
    selected, averaged, panel = solution.modes.selected(solution.chosen), solution.posterior, None
    if (size := problem.settings.panel_size) is not None:
        panel = project(features, problem, solution, size)
        selected, averaged = panel.supports.features, None
    used = [problem.fixed.unpenalized, solution.modes.features, selected]
    if solution.posterior is not None:
        used.append(solution.posterior.supports.features)
    if solution.background is not None:
        used = [np.arange(features.shape[1])]
    model = Model(
        parameters=problem.parameters,
        schema=Schema.of(features, np.concatenate(used)),
        fixed=problem.fixed,
        solution=solution,
        link=response.loss.link,
        has_offset=problem.has_offset,
        n_samples=float(problem.task.observations.weights.sum()),
        is_multioutput=solution.outputs.shape[1] > 1 or response.is_column,
        classes=response.classes,
        output_names=response.names,
        outliers=problem.outliers,
        feature_ranges=FeatureRanges.of(features, problem.task.rows, selected, averaged),
        linear_bounds=linear_bounds(response),
        panel=panel,
    )
    if response.is_conditional:
        model = _with_level(model, features, problem)
    _warn_about(model)
    return model


def _with_level(model: Model, features: Features, problem: Problem) -> Model:
    """Adds what a conditional loss leaves unfitted and predictions need."""
    posterior, task = None if model.panel else model.solution.posterior, problem.task
    supports = model.mode if posterior is None else posterior.supports
    coef = supports.coef if posterior is None else posterior.mean()
    data, labels = task.observations, problem.response.strata
    eta = (data.offset + task.terms(features, supports) @ coef)[:, 0]
    if (background := model.solution.background) is not None and not model.panel:
        dense = background.predict(features.columns, features.shape[0])[task.rows, 0]
        eta += dense * (posterior.background_weight if posterior else 1.0)
    if task.loss.name == LossName.COX:
        survival = Survival.of_columns(data.y)
        labels = None if labels is None else labels[task.rows]
        return replace(model, baseline=breslow_baseline(survival, data.weights, eta, labels))
    return replace(model, pooled_intercept=_pooled_intercept(data, eta))


def _pooled_intercept(data: Observations, eta: np.ndarray) -> float:
    """The intercept at which as many cases are expected as were seen."""
    from scipy import optimize

    shares = data.weights / data.weights.sum()
    share = shares @ data.y[:, 0]
    low, high = special.logit(share) - [eta.max() + 1, eta.min() - 1]
    return float(optimize.brentq(lambda a: shares @ special.expit(eta + a) - share, low, high))


def _warn_about(model: Model) -> None:
    solution = model.solution
    for shortfall in solution.shortfalls:
        warn(f"the fit did not converge: {SHORTFALLS[shortfall]}", "ConvergenceWarning")
    if solution.is_at_cap:
        warn(f"the support reached its cap of {solution.max_size} features; more may matter")
