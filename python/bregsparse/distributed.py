"""Puts X on Dask workers (extra "dask")."""

from typing import Any

from ._checks import count
from ._extras import require
from ._input.dask_blocks import Spread
from ._input.features import as_features

__all__ = ["Spread", "spread"]


def spread(X: Any, client: Any = None, *, n_blocks: int | None = None) -> Spread:
    """Divide X's columns among Dask workers, for `fit`, `fit_many`, `sis` and `predict`.

    The workers keep their blocks for as long as the result lives, so it can serve many fits.

    Parameters
    ----------
    X : genotypes from `.bed` files, which the workers must see at the same paths; a Dask array;
        or any X in memory, of which the scheduler keeps a copy to make good a lost worker.
    client : a `dask.distributed.Client`; by default the current one.
    n_blocks : by default two for each worker thread, or more to keep each within 256 MiB.
        A Dask array with full-height chunks keeps those.
    """
    if client is None:
        client = require("distributed", "dask").get_client()
    if n_blocks is not None:
        n_blocks = count(n_blocks, "n_blocks")
    features = as_features(X)
    values = features.values.source if isinstance(features.values, Spread) else features.values
    result = Spread(values, features.labels, features.sample_ids, client, n_blocks)
    result.persist()
    return result
