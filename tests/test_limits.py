"""Input past a limit is refused before the memory that it would need is asked for."""

import os
import subprocess
import sys

import pytest

CAPPED = """
import resource
import numpy as np
import pandas
from bregsparse import BregmanClassifier, BregmanRegressor

n = 200_000
rng = np.random.default_rng(0)
X, y, ids = rng.normal(size=(n, 3)), rng.normal(size=n), np.arange(n)
wide = rng.normal(size=(20, 50_000))
BregmanRegressor(n_jobs=1).fit(X[:99], y[:99], covariates=X[:99, 0])
with open("/proc/self/statm") as usage:
    cap = int(usage.read().split()[0]) * resource.getpagesize() + (300 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for attempt in (
    lambda: BregmanClassifier().fit(X, ids),
    lambda: BregmanRegressor().fit(X[:20], wide),
    lambda: BregmanRegressor().fit(X, y, covariates=(ids % 5000).astype(str)),
    lambda: BregmanRegressor(unpenalized=range(50_000)).fit(wide, y[:20]),
    lambda: BregmanRegressor(background=True).fit(X[:20_000], y[:20_000]),
):
    try:
        attempt()
    except (ValueError, MemoryError) as error:
        print(repr(error))
print(BregmanRegressor().fit(X[:99], X[:99, 1] + y[:99]).selected_)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space as Linux does")
def test_limits_are_refused_under_a_memory_cap():
    child = subprocess.run(
        [sys.executable, "-c", CAPPED],
        env=os.environ | {"BREGSPARSE_SOLVER": "dense"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert child.returncode == 0, child.stderr
    causes = ["200000 classes", "2000 responses", "5000 distinct", "unpenalized"]
    # The last line is of a fit after them all.
    causes += ["MemoryError('there is not enough memory for the kinship matrix", "[1]"]
    for cause, message in zip(causes, child.stdout.splitlines(), strict=True):
        assert cause in message
