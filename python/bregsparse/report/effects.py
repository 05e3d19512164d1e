"""Effects as a paper gives them: odds, hazard or rate ratios, per unit and per SD."""

import math
from dataclasses import dataclass

import numpy as np

from .._model.model import Model
from ..families import NegativeBinomial, Poisson
from .table import Table

_LARGEST_RATIO = 1e6


@dataclass(frozen=True)
class Measure:
    """What a coefficient, or for a ratio its exponential, is called."""

    name: str
    is_ratio: bool
    # A sentence for a reader who does not know the name.
    meaning: str

    @classmethod
    def of(cls, model: Model) -> "Measure":
        def ratio(name: str, quantity: str) -> "Measure":
            meaning = f"The factor by which {quantity} as the term rises. 1 means no effect."
            return cls(name, True, meaning)

        if model.baseline is not None or model.link == "cloglog":
            return ratio("Hazard ratio", "the rate of the event changes")
        if model.classes is not None and model.is_multioutput:
            return ratio("Odds ratio", "a class's odds against the average class change")
        if model.link == "logit":
            return ratio("Odds ratio", "the odds of the outcome change")
        if model.link == "log" and isinstance(model.family, Poisson | NegativeBinomial):
            return ratio("Rate ratio", "the expected count changes")
        if model.link == "log":
            return ratio("Ratio of means", "the mean response changes")
        scale = "" if model.link == "identity" else f", on the {model.link} scale,"
        meaning = f"The change in the mean response{scale} as the term rises. 0 means no effect."
        return cls("Effect", False, meaning)

    def is_boundless(self, coef: np.ndarray) -> bool:
        """Whether a ratio is past any that data can measure."""
        return self.is_ratio and bool((np.abs(coef) > math.log(_LARGEST_RATIO)).any())

    def number(self, coef: float) -> str:
        if not self.is_ratio:
            return f"{float(f'{coef:.3g}'):,.12g}"
        if self.is_boundless(np.array(coef)):
            return f">{_LARGEST_RATIO:,.0f}" if coef > 0 else f"<{1 / _LARGEST_RATIO:f}"
        # Per unit of a feature in the thousands, the news is in the late digits of 1.0004.
        digits = min(max(3, 2 - math.floor(math.log10(abs(coef) or 1))), 12)
        return f"{float(f'{math.exp(coef):.{digits}g}'):,.12g}"

    def with_interval(self, coef: float, lower: float, upper: float) -> str:
        if math.isnan(coef):
            return ""
        return f"{self.number(coef)}\n({self.number(lower)} to {self.number(upper)})"


def standard_deviations(table: Table, rows: np.ndarray) -> np.ndarray:
    """In training. NaN for a level of a categorical covariate, and for a row never fitted."""
    model = table.model
    fixed, supports = model.fixed, model.posterior.supports
    known = dict(zip(table.fixed_rows[fixed.kept].tolist(), fixed.scales, strict=True))
    known |= zip(supports.features.tolist(), supports.scales, strict=True)
    if fixed.coding is not None:
        for row, name in enumerate(table.covariate_names, model.schema.n_features):
            if name not in fixed.coding.names:
                known.pop(row, None)
    return np.array([known.get(row, np.nan) for row in rows.tolist()])
