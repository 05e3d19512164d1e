from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol

import numpy as np

from ._fit.core import Run
from ._fit.task import Observations, Task
from .families._loss import Loss

VERSION: str

class _Carrier(Protocol):
    def scan(self, request: bytes) -> list[bytes]: ...
    def gather(self, features: list[int]) -> np.ndarray: ...

class Design:
    @property
    def shape(self) -> tuple[int, int]: ...
    @staticmethod
    def dense(array: np.ndarray) -> Design: ...
    @staticmethod
    def sparse(shape: tuple[int, int], by_column: bool, arrays: list[np.ndarray]) -> Design: ...
    @staticmethod
    def genotypes(
        files: list[np.ndarray], file_samples: int, samples: np.ndarray, variants: np.ndarray
    ) -> Design: ...
    @staticmethod
    def remote(carrier: _Carrier, shape: tuple[int, int]) -> Design: ...
    def answer(self, request: bytes, offset: int) -> bytes: ...
    def columns(self, indices: np.ndarray, impute: bool = True) -> np.ndarray: ...
    def genotype_counts(self) -> np.ndarray: ...
    def products(self, vectors: np.ndarray) -> np.ndarray: ...

class Shortfall:
    Coefficients: ClassVar[Shortfall]
    FailedFits: ClassVar[Shortfall]
    Search: ClassVar[Shortfall]
    Guard: ClassVar[Shortfall]
    Background: ClassVar[Shortfall]
    Posterior: ClassVar[Shortfall]
    WorkingSet: ClassVar[Shortfall]

# These have the attributes of their namesakes in `_model`.
class Supports: ...
class Signals: ...
class Background: ...

class Posterior:
    supports: Supports
    signals: Signals
    weights: np.ndarray

class Outcome:
    modes: Supports
    by_size: Supports
    posterior: Posterior | None
    background: Background | None
    shares: np.ndarray
    share_probabilities: np.ndarray
    is_separated: bool
    loss: float
    null_loss: float
    shortfalls: list[Shortfall]

def fit(
    x: Design,
    tasks: list[Task],
    choose_lambda: Callable[[list[float], int, list[bool]], int],
    run: Run,
) -> list[Outcome | BaseException]: ...
def marginal_losses(
    x: Design, task: Task, keep: int, run: Run
) -> tuple[list[int], list[float]]: ...
def support_scores(
    x: Design, task: Task, features: list[int], lambdas: list[float]
) -> list[float]: ...
def icm(
    x: np.ndarray,
    observations: Observations,
    loss: Loss,
    init: list[float],
    prior: tuple[float, float],
) -> tuple[list[float], list[float], bool]: ...
def divergence_terms(
    loss: Loss, y: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def inverse_link(link: str, eta: np.ndarray) -> np.ndarray: ...
def expand(
    observations: Observations, loss: Loss, eta: np.ndarray
) -> tuple[float, list[list[float]], list[float]] | None: ...
def merge_answers(answers: list[bytes]) -> bytes: ...
def parse_rows(
    rows: Sequence[str], width: int, separator: str, decimal: str, missing: list[str]
) -> tuple[np.ndarray, int | None]: ...
