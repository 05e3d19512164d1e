"""Brings the header of an older file, with its arrays in place, up to the current version."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

Header = dict[str, Any]


def _signals_of_pairs(posterior: Header) -> Header:
    """Version 1 kept each pair's correlation and joint probability, and grew sets on demand.

    This grows them as it did, to their ends. Its 95% sets come first, and claim their features.
    """
    correlations, joint = np.abs(posterior.pop("correlations")), posterior.pop("joint")
    probabilities = posterior["probabilities"][: len(joint)]
    is_alike, is_free = correlations >= 0.5 - 1e-6, np.ones(len(joint), dtype=bool)
    members: list[int] = []
    gains: list[float] = []
    starts, purities = [0], []
    for level, seed in itertools.product((0.95, 0.5), range(len(joint))):
        if not is_free[seed] or probabilities[is_alike[seed] & is_free].sum() < level:
            continue
        own, own_gains = [seed], [probabilities[seed]]
        is_open, overlap = is_free & is_alike[seed], joint[:, seed].astype(float)
        while True:
            is_open[own[-1]] = False
            is_rival = is_open & (overlap < 0.75 * probabilities * sum(own_gains))
            further = np.where(is_rival, probabilities - overlap, 0.0)
            if further[best := int(further.argmax())] <= 0:
                break
            own, own_gains = [*own, best], [*own_gains, further[best]]
            is_open &= is_alike[best]
            overlap += joint[:, best]
        if sum(own_gains) >= level:
            is_free[own[: np.searchsorted(np.cumsum(own_gains), 0.95) + 1]] = False
            purities += [correlations[j, own[:at]].min(initial=1.0) for at, j in enumerate(own)]
            members, gains = members + own, gains + own_gains
            starts.append(len(members))
    return {
        "starts": np.array(starts),
        "features": posterior["features"][members],
        "gains": np.array(gains, dtype=np.float64),
        "purities": np.array(purities, dtype=np.float32),
    }


def _solution_to_version_2(solution: Header, n_features: int) -> None:
    """Version 1 had one cause of non-convergence, and a background in every support or none."""
    solution["shortfalls"] = [] if solution.pop("converged") else ["coefficients"]
    background, shares = solution["background"], []
    if background is not None:
        shares = [background.pop("share")]
        background["coef"] = background["coef"][None]
        background["intercepts"] = np.array([background.pop("intercept")], dtype=np.float64)
    solution["share"] = {"values": np.array(shares, float), "probabilities": np.ones(len(shares))}
    if (posterior := solution["posterior"]) is not None:
        posterior["signals"] = _signals_of_pairs(posterior)
        probabilities = np.zeros(n_features)
        probabilities[posterior.pop("features")] = posterior["probabilities"]
        has_background = np.full(len(posterior["weights"]), background is not None)
        posterior |= {
            "probabilities": probabilities,
            "errors": None,
            "has_background": has_background,
        }
        del posterior["log_mass"]


def _to_version_2(header: Header) -> None:
    """Version 1 had no strata, set no row aside, and kept nothing of the training data's extent."""
    model = header["model"]
    if header["estimator"] == "regressor":
        header["parameters"]["trim_outliers"] = False
    model["outliers"] = {"indices": np.empty(0, dtype=np.intp), "names": None}
    model["feature_ranges"] = model["linear_bounds"] = model["pooled_intercept"] = None
    model["schema"]["transform"] = model["panel"] = None
    model["fixed"] |= {"ranges": None, "preconditioner": None}
    if model["baseline"] is not None:
        model["baseline"] |= {"follow_up": None, "strata": None}
    if model["fixed"]["coding"] is not None:
        model["fixed"]["coding"]["has_strata"] = False
    header["parameters"].setdefault("background", False)
    _solution_to_version_2(model["solution"], model["schema"]["n_features"])


# The first step turns version 1 into 2, in place, and so on. A released step never changes.
_STEPS: list[Callable[[Header], None]] = [_to_version_2]
VERSION = len(_STEPS) + 1


def upgrade(header: Header) -> None:
    for step in _STEPS[header["version"] - 1 :]:
        step(header)
