"""Chooses the solver for each problem."""

from dataclasses import replace

from .._input.features import Features
from .._model.solution import Solution
from .background import require_supported, solve_with_background
from .joint_responses import solve_jointly
from .marginal import best_marginal_features
from .problem import Problem
from .search import Run, Searched, conclude, search_many
from .task import Task


def _screened(features: Features, problem: Problem, run: Run) -> Problem:
    if problem.settings.screen is None:
        return problem
    kept = best_marginal_features(features, problem.task, problem.settings.screen, run)
    return replace(problem, task=replace(problem.task, screened=kept.tolist()))


def _needs_rounds(problem: Problem) -> bool:
    """Whether the problem takes several searches, and so cannot share one with other problems."""
    return problem.settings.background or problem.task.is_joint


def _solve_in_rounds(features: Features, problem: Problem, run: Run) -> Solution:
    if problem.settings.background:
        return solve_with_background(features, problem, run)
    return solve_jointly(features, problem.task, problem.settings, run)


def solve(features: Features, problems: list[Problem], run: Run) -> list[Solution | Exception]:
    """Solves problems with the same settings. One that fails by itself gives its exception."""
    outcomes: dict[int, Solution | Exception] = {}
    shared: dict[int, Task] = {}
    for index, problem in enumerate(problems):
        try:
            if problem.settings.background:
                require_supported(problem.task)
            problem = _screened(features, problem, run)
            if _needs_rounds(problem):
                outcomes[index] = _solve_in_rounds(features, problem, run)
            else:
                shared[index] = problem.task
        except ValueError as error:
            outcomes[index] = error

    searches: dict[int, Searched] = {}
    searched = search_many(features, list(shared.values()), run) if shared else []
    for index, outcome in zip(shared, searched, strict=True):
        if isinstance(outcome, Searched):
            searches[index] = outcome
        elif isinstance(outcome, Exception):
            outcomes[index] = outcome
        else:
            raise outcome
    solutions = conclude(list(searches.values()), problems[0].settings, run) if searches else []
    for index, solution in zip(searches, solutions, strict=True):
        outputs = problems[index].response.outputs
        outcomes[index] = replace(solution, outputs=outputs) if outputs.size > 1 else solution
    return [outcomes[index] for index in range(len(problems))]
