"""The plain function that fits, under both the estimators and the command."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._input.features import Features, as_features
from .._input.parameters import Parameters
from .._model.extrapolation import FeatureRanges, linear_bounds
from .._model.model import Model
from .._model.schema import Schema
from .._model.solution import Solution
from .._model.survival import Baseline, breslow_baseline
from .._warn import warn
from .dispatch import solve
from .outliers import trimmed_problem
from .problem import Problem
from .search import running


def fit(parameters: Parameters, X: Any, y: Any, sample_weight: Any = None, **data: Any) -> Model:
    """`data` holds the keyword arguments of the estimators' `fit`."""
    features = as_features(X)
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
    return [
        solution if isinstance(solution, Exception) else _as_model(features, problem, solution)
        for problem, solution in zip(problems, solutions, strict=True)
    ]


def _as_model(features: Features, problem: Problem, solution: Solution) -> Model:
    response = problem.response
    used = [problem.fixed.unpenalized, solution.modes.features]
    if solution.posterior is not None:
        used.append(solution.posterior.supports.features)
    if solution.background is not None:
        used = [np.arange(features.shape[1])]
    model = Model(
        parameters=problem.parameters,
        schema=Schema.of(features, np.concatenate(used)),
        fixed=problem.fixed,
        solution=solution.shifted(problem.log_constant),
        link=response.loss.link,
        has_offset=problem.has_offset,
        n_samples=float(problem.task.observations.weights.sum()),
        is_multioutput=solution.outputs.shape[1] > 1 or response.is_column,
        classes=response.classes,
        output_names=response.names,
        outliers=problem.outliers,
        feature_ranges=FeatureRanges.of(features, problem.task.rows, solution),
        linear_bounds=linear_bounds(response),
    )
    if response.loss.name == "cox":
        model = replace(model, baseline=_baseline(model, features, problem))
    _warn_about(model)
    return model


def _baseline(model: Model, features: Features, problem: Problem) -> Baseline:
    posterior, task = model.solution.posterior, problem.task
    supports = model.mode if posterior is None else posterior.supports
    coef = supports.coef if posterior is None else posterior.mean()
    data = task.observations
    eta = data.offset + task.terms(features, supports) @ coef
    times, events = data.y.T
    return breslow_baseline(times, events, data.weights, eta[:, 0])


def _warn_about(model: Model) -> None:
    solution = model.solution
    if not solution.converged:
        message = "the fit did not converge; the mean may lie on the edge of its domain"
        warn(message, "ConvergenceWarning")
    if 0 < solution.max_size == len(model.selected) < solution.n_candidates:
        warn(f"the support reached its cap of {solution.max_size} features; more may matter")
