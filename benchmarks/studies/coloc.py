"""R's `coloc.bf_bf` on our Bayes factors and on susieR's, in windows of the chr22 panel.

Two traits share their causal variant, or have two whose correlation is between 0.3 and 0.9.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from bregsparse import BregmanRegressor

from .. import peers, real
from ..report import Row, Settings, percent, skip_without_data, table

CASES = ["chr22"]
_WIDTH, _SHARE = 300, 0.12


def _write_pair(prefix: Path, is_shared: bool, rng: np.random.Generator) -> None:
    X = real.window(_WIDTH, rng)
    correlations = np.abs(np.corrcoef(X.T))
    first, second = rng.choice(np.argwhere((correlations > 0.3) & (correlations < 0.9)))
    causal = stats.zscore(X[:, [first, first if is_shared else second]])
    Y = rng.normal(_SHARE**0.5 * causal, (1 - _SHARE) ** 0.5)
    frame = pd.DataFrame(X).add_prefix("v")
    for k, y in enumerate(Y.T):
        BregmanRegressor().fit(frame, y).log_bayes_factors().to_csv(f"{prefix}-{k}.csv")
    pd.DataFrame(Y).join(frame).to_csv(f"{prefix}.csv")


def _rows(folder: Path, settings: Settings) -> list[Row]:
    is_shared = np.arange(max(settings.count(100), 2)) % 2 == 0
    for pair, rng in enumerate(settings.rngs("chr22", len(is_shared))):
        _write_pair(folder / str(pair), is_shared[pair], rng)
    script = peers.HERE / "workers" / "coloc.R"
    command = [peers.interpreter("susieR"), "--vanilla", script, folder, len(is_shared)]
    subprocess.run(list(map(str, command)), check=True)
    return [
        {
            "Bayes factors": name,
            "AUC": roc_auc_score(is_shared, found),
            "Shared, called so (%)": percent(found[is_shared] > 0.8),
            "Distinct, called shared (%)": percent(found[~is_shared] > 0.8),
        }
        for name, found in pd.read_csv(folder / "shared.csv").items()
    ]


def run(settings: Settings) -> None:
    for case in settings.chosen(CASES if settings.peers else []):
        with skip_without_data(case), tempfile.TemporaryDirectory() as folder:
            table("Colocalisation", _rows(Path(folder), settings), "A call needs P(H4) > 0.8.")
