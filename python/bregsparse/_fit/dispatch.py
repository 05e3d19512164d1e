"""Chooses the solver for each problem."""

from dataclasses import replace

from .._input.features import Features
from .._model.solution import Solution
from .core import Run, solve_tasks
from .joint_responses import solve_jointly
from .marginal import best_marginal_features
from .problem import Problem
from .task import Task


def _screened(features: Features, problem: Problem, run: Run) -> Task:
    if problem.settings.screen is None:
        return problem.task
    kept = best_marginal_features(features, problem.task, problem.settings.screen, run)
    return replace(problem.task, screened=kept.tolist())


def solve(features: Features, problems: list[Problem], run: Run) -> list[Solution | Exception]:
    """A problem that fails by itself gives its exception."""
    outcomes: dict[int, Solution | Exception] = {}
    shared: dict[int, Task] = {}
    for index, problem in enumerate(problems):
        try:
            task = _screened(features, problem, run)
            if task.is_joint:
                outcomes[index] = solve_jointly(features, task, problem.settings.tau, run)
            else:
                shared[index] = task
        except ValueError as error:
            outcomes[index] = error

    solutions = solve_tasks(features, list(shared.values()), run) if shared else []
    for index, solution in zip(shared, solutions, strict=True):
        outputs = problems[index].response.outputs
        if isinstance(solution, Solution) and outputs.size > 1:
            solution = replace(solution, outputs=outputs)
        outcomes[index] = solution
    return [outcomes[index] for index in range(len(problems))]
