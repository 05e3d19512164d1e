"""`score.tsv`: a model of genotypes as `plink2 --score score.tsv 1 2 3 header` reads it."""

import numpy as np
import pandas as pd

from .._model.model import Model
from .._model.scores import score_weights
from ..io.chromosomes import plain_names
from ..io.variants import ids_in_file
from ..report.table import output_names


def score_table(model: Model) -> pd.DataFrame:
    """The variants whose weight is not zero."""
    variants, weights = model.schema.variants, score_weights(model)
    assert variants is not None
    # PLINK counts a haploid call on these as one copy, and we as two.
    weights = weights * (1 + np.isin(plain_names(variants.chromosome), ["Y", "MT"]))
    used = np.flatnonzero(weights.any(axis=0))
    headings = (
        [f"weight_{name}" for name in output_names(model)] if len(weights) > 1 else ["weight"]
    )
    return pd.DataFrame(
        {
            "variant": ids_in_file(pd.Series(model.schema.names(used), dtype=object)),
            "counted_allele": variants.counted_allele[used],
            **dict(zip(headings, weights[:, used], strict=True)),
            "other_allele": variants.other_allele[used],
            "chromosome": variants.chromosome[used],
            "position": variants.position[used],
        }
    )
