"""A model's credible sets as rows of a table, and its signals as Bayes factors."""

from typing import Any

import numpy as np
import pandas as pd

from .._checks import probability
from .._model.model import Model
from .._model.schema import Variants

LEAST_PURITY = 0.5
_SPAN_COLUMNS = ["chromosome", "start", "end", "span"]
# A signal's list ends near this probability, which then only bounds its odds from below.
_NEARLY_CERTAIN = 0.999
_LEAST_PROBABILITY = 1e-30


def set_columns(has_variants: bool) -> list[str]:
    own = ["credible_set", "lead", "lead_pip", "size", "probability", "purity"]
    return [*own, *(_SPAN_COLUMNS if has_variants else []), "members"]


def set_rows(model: Model, level: float) -> list[dict[str, Any]]:
    """Numbered as in the table of features. The members come most probable first."""
    posterior, schema, rows = model.posterior, model.schema, []
    signals = posterior.signals
    sets = signals.credible_entries(probability(level, "level"), LEAST_PURITY)
    for number, entries in enumerate(sets, start=1):
        members = np.sort(signals.features[entries])
        members = members[np.argsort(-posterior.probabilities[members], kind="stable")]
        names = schema.names(members).tolist()
        row = {
            "credible_set": number,
            "lead": names[0],
            "lead_pip": float(posterior.probabilities[members[0]]),
            "size": len(members),
            "probability": min(float(signals.gains[entries].sum()), 1.0),
            "purity": min(float(signals.purities[entries].min()), 1.0),
            "members": ",".join(names),
        }
        rows.append(row if schema.variants is None else row | _span(schema.variants, members))
    return rows


def _span(variants: Variants, members: np.ndarray) -> dict[str, Any]:
    """Of the members that have a position on the lead's chromosome."""
    chromosome, positions = variants.chromosome[members[0]], variants.position[members]
    positions = positions[(variants.chromosome[members] == chromosome) & (positions > 0)]
    if not len(positions):
        return {"chromosome": chromosome}
    start, end = int(positions.min()), int(positions.max())
    return dict(zip(_SPAN_COLUMNS, (chromosome, start, end, end - start), strict=True))


def sets_frame(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=columns)
    return frame.astype({name: "Int64" for name in _SPAN_COLUMNS[1:] if name in columns})


def sets_table(model: Model, level: float = 0.95) -> pd.DataFrame:
    return sets_frame(set_rows(model, level), set_columns(model.schema.variants is not None))


def log_bayes_factors(model: Model, level: float = 0.95) -> pd.DataFrame:
    """For each credible set's signal, each feature's evidence of being it, against no such signal.

    A feature's prior odds are 1/p, so its Bayes factor is p times its posterior odds.
    """
    posterior, p = model.posterior, model.schema.n_features
    signals = posterior.signals
    sets = signals.credible_entries(probability(level, "level"), LEAST_PURITY)
    factors = np.empty((len(sets), p))
    for row, entries in zip(factors, sets, strict=True):
        signal = np.searchsorted(signals.starts, entries[0], side="right") - 1
        listed = slice(*signals.starts[signal : signal + 2])
        features, gains = signals.features[listed], signals.gains[listed].astype(float)
        rest = max(1 - gains.sum(), _LEAST_PROBABILITY)
        shares = np.minimum(posterior.probabilities.astype(float), rest / p)
        shares[features] = gains
        row[:] = np.log(np.maximum(shares, _LEAST_PROBABILITY))
        row += np.log(model.solution.n_candidates / max(rest, 1 - _NEARLY_CERTAIN))
        if gains.sum() > _NEARLY_CERTAIN:
            row += max(_wald_log_factor(model, features[0]) - row[features[0]], 0)
    index = pd.RangeIndex(1, len(sets) + 1, name="credible_set")
    return pd.DataFrame(factors, index, model.schema.names(np.arange(p)))


def _wald_log_factor(model: Model, feature: int) -> float:
    """Schwarz's approximation, from the feature's χ² beside the other signals."""
    n = model.n_samples
    chi2 = model.posterior.mean_chi2(model.solution.outputs, feature)
    gain = chi2 if model.posterior.n_samples is None else n * np.log1p(chi2 / n)
    return float(gain - np.log(n)) / 2
