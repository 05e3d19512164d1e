"""Sex as a covariate. Without it, variants on X and Y stand in for any difference by sex."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..io import Genotypes, Joined
from ..io.sex_chromosomes import known_sexes, on_sex_chromosomes
from .console import warn
from .inputs import Samples

SEX = "SEX_OF_SAMPLE_FILE"
_UNKNOWN = 1.5  # between a male's 1 and a female's 2
# A column of two values is the sex, but for a few errors, if it has this correlation with it.
_SAME = 0.9


def adjusted_for_sex(samples: Samples, X: Genotypes) -> tuple[Samples, list[str]]:
    """Adds the covariate if X or Y is fitted and nothing stands for sex yet, and says so."""
    if not on_sex_chromosomes(X.variant_column("chromosome")).any():
        return samples, []
    joined, sexes = samples.joined, known_sexes(X.samples)
    is_known = ~np.isnan(sexes)
    tables = [joined.covariates, None if samples.strata is None else pd.DataFrame(samples.strata)]
    if joined.traits is not None and joined.traits.shape[1] == 1:
        tables.append(joined.traits)
    for name, column in (item for table in tables if table is not None for item in table.items()):
        if str(name).lower() in ("sex", "gender") or _is_sex(column[is_known], sexes[is_known]):
            return samples, []
    if not is_known.any():
        return samples, [
            "X or Y is fitted, but the sample file has no sexes; add sex as a covariate"
        ]
    if len(np.unique(sexes[is_known])) == 1:
        return samples, []
    line = "Adjusted for the sex in the sample file, since X or Y is fitted"
    if not is_known.all():
        line += f"; the {(~is_known).sum()} samples of unknown sex lie between the two"
    return replace(samples, joined=with_sex(joined)), [line]


def with_sex(joined: Joined) -> Joined:
    assert isinstance(joined.X, Genotypes)
    sexes = known_sexes(joined.X.samples)
    if np.isnan(sexes).all():
        warn("the model adjusts for sex, which the sample file does not give; all lie between")
    sexes = np.nan_to_num(sexes, nan=_UNKNOWN)
    table = joined.covariates
    if table is None:
        table = pd.DataFrame(index=joined.X.samples.index)
    return replace(joined, covariates=table.assign(**{SEX: sexes}))


def _is_sex(column: pd.Series, sexes: np.ndarray) -> bool:
    codes, levels = pd.factorize(column)
    if len(levels) != 2 or len(np.unique(sexes[codes >= 0])) != 2:
        return False
    return bool(abs(np.corrcoef(codes[codes >= 0], sexes[codes >= 0])[0, 1]) > _SAME)
