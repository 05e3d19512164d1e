"""What a reader of a fit should beware of, in words."""

import math
from collections.abc import Iterator

import numpy as np

from .._model.model import Model
from .._model.solution import SHORTFALLS

# About what the evidence charges for the coefficient of a feature that fits perfectly.
_OCCAM_COST = 2.0
# A smaller rise in a feature's cost changes its odds by less than a tenth.
_LEAST_GUARD_PENALTY = 0.1
NOTHING_SELECTED = "No feature was selected."


def _separation(model: Model) -> Iterator[str]:
    solution = model.solution
    if solution.is_nearly_separated:
        yield (
            f"The data are {'' if solution.is_separated else 'nearly '}separated: the model "
            f"predicts {'some or all' if solution.is_separated else 'most'} samples almost "
            "perfectly. The coefficients are finite, but the data hardly limit their size, so "
            "trust their signs more than their values."
        )


def _emptiness(model: Model) -> Iterator[str]:
    solution = model.solution
    if len(model.selected):
        return
    yield NOTHING_SELECTED
    cost = (
        model.parameters.size_penalty * math.log(max(solution.n_candidates, 1))
        + solution.guard_penalty
    )
    too_few = f"{model.n_samples:g} samples are too few to select anything"
    if model.classes is not None or model.baseline is not None:
        # These losses cannot fall below zero, so no feature gains more than the null loss.
        if solution.n_candidates and solution.null_loss < cost + _OCCAM_COST:
            yield (
                f"With outcomes as they are here, {too_few}: even a perfect feature would gain "
                f"only {solution.null_loss:.1f} in log evidence, and to stand out among "
                f"{solution.n_candidates:,} it needs about {cost + _OCCAM_COST:.1f}."
            )
    elif solution.outputs.shape[1] == 1 and model.mode.dispersion[0] != 1:
        needed = 1 - math.exp(-2 * (cost + _OCCAM_COST) / model.n_samples)
        if needed > 0.75 and getattr(model.parameters, "dispersion", None) == "auto":
            yield (
                f"{too_few} but an almost perfect feature: to stand out among "
                f"{solution.n_candidates:,}, it must explain over {int(100 * needed)}% of the "
                "variation."
            )


def _cap(model: Model) -> Iterator[str]:
    if model.solution.is_at_cap:
        remedy = (
            "Raise max_features"
            if model.solution.max_size + 1 <= model.n_samples / 2
            else "Add samples"
        )
        yield (
            f"The model reached its size cap of {model.solution.max_size}, so more features may "
            f"matter. {remedy} to let more in."
        )


def _panel(model: Model) -> Iterator[str]:
    if model.panel is None:
        return
    size, transform = len(model.selected), model.schema.transform
    if (expected := model.posterior.probabilities[model.selected].sum()) < size - 0.5:
        yield (
            f"The panel's size, {size}, was given, and its features were chosen to predict. Being "
            f"in it is no evidence: their probabilities add up to {expected:.1f}."
        )
    if transform is not None and transform.name == "log-cpm":
        yield "The panel still needs every feature's count, for log-cpm's total of each sample."


def _redundancy(model: Model) -> Iterator[str]:
    fixed, names = model.fixed, model.fixed_names
    dropped = [names[index] for index in np.setdiff1d(np.arange(fixed.n_raw), fixed.kept)]
    if dropped:
        listed = ", ".join(dropped[:5]) + (f" and {len(dropped) - 5} more" if dropped[5:] else "")
        yield f"Left out as constant, or as a combination of earlier covariates: {listed}."


def notes_on(model: Model) -> list[str]:
    solution = model.solution
    notes = [*_emptiness(model), *_separation(model), *_cap(model), *_redundancy(model)]
    notes += _panel(model)
    if len(model.outliers):
        notes.insert(
            0,
            f"The response at {model.outliers} lies far from all other values, and no feature "
            "explains it. It was set aside as an error: check it.",
        )
    notes += [f"The fit did not converge: {SHORTFALLS[cause]}." for cause in solution.shortfalls]
    if solution.guard_penalty >= _LEAST_GUARD_PENALTY:
        notes.append(
            "The calibration guard raised the cost of a feature by up to "
            f"{solution.guard_penalty:.1f} in log evidence, because residuals of random sign "
            "scored higher than the model expects. Outliers, repeated rows or few samples can "
            "cause that."
        )
    if model.mode.shape[0] > 0:
        notes.append(
            "The counts are overdispersed, so they were fitted as negative binomial, with variance "
            f"μ + μ²/θ and θ = {1 / model.mode.shape[0]:.3g}."
        )
    if solution.posterior is None:
        notes.append("The fit had posterior=False, so there are no probabilities or intervals.")
    return notes
