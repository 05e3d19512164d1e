"""Held-out prediction, scored alike for us and the peers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from . import models
from .problem import Fit, Problem
from .report import mean
from .runner import peer_fits

Split = tuple[np.ndarray, np.ndarray]
METRIC = {
    "gaussian": "R²",
    "poisson": "R²",
    "mgaussian": "mean R²",
    "binomial": "AUC",
    "multinomial": "−log loss",
    "cox": "concordance",
}


def concordance(y: np.ndarray, risk: np.ndarray) -> float:
    """Harrell's C: over pairs with a known first death, how often it had the higher risk."""
    time, event = y[:, :1], y[:, 1:] == 1
    dies_first = event & ((time < time.T) | (time == time.T) & ~event.T)
    return np.mean(np.sign(risk[:, None] - risk)[dies_first] + 1) / 2


def score(problem: Problem, splits: Sequence[Split], predictions: list[np.ndarray]) -> float:
    """The family's METRIC; more is better."""
    truths = [problem.y[test] for _, test in splits]
    # Ranks are compared within a fold, since different fits have different scales.
    if by_rank := {"binomial": roc_auc_score, "cox": concordance}.get(problem.family):
        return mean(map(by_rank, truths, predictions))
    pooled = np.concatenate(truths), np.concatenate(predictions)
    return -log_loss(*pooled) if problem.family == "multinomial" else r2_score(*pooled)


def errors(problem: Problem, splits: Sequence[Split], predictions: list[np.ndarray]) -> np.ndarray:
    """Whether each held-out sample was put in a wrong class."""
    tests = np.concatenate([test for _, test in splits])
    return np.concatenate(predictions).argmax(axis=1) != problem.y[tests]


def _our_prediction(model: Any, test: Problem) -> np.ndarray:
    if test.family == "multinomial":
        return model.predict_proba(test.X)
    return getattr(model, "decision_function", model.predict)(test.X, offset=test.offset)


def _peer_prediction(fit: Fit, test: Problem) -> np.ndarray:
    eta = fit.linear_predictor(test.X) + (0 if test.offset is None else test.offset)
    if test.family == "multinomial":
        return softmax(eta, axis=1)
    return np.exp(eta) if test.family == "poisson" else eta


def ours(problem: Problem, splits: Sequence[Split], **options: Any) -> list[np.ndarray]:
    """The predictions for each split's test part."""
    return [
        _our_prediction(models.fit(problem.rows(train), **options), problem.rows(test))
        for train, test in splits
    ]


def peer(method: str, problem: Problem, splits: Sequence[Split]) -> list[np.ndarray]:
    fits = peer_fits(method, (problem.rows(train) for train, _ in splits))
    return [
        _peer_prediction(fit, problem.rows(test))
        for fit, (_, test) in zip(fits, splits, strict=True)
    ]
