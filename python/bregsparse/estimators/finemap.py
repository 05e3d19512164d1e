"""`finemap` and its result."""

from typing import Any

import numpy as np

from .._fit.summary_statistics.locus import fit_locus
from .._input.parameters import RegressorParameters, as_dict
from .._model.locus import Locus
from .._warn import warn
from .regressor import BregmanRegressor

# What a regressor offers without samples. The rest would predict from effects on another scale.
_POSTERIOR = frozenset(
    """_model any_feature_probability_ background_probability_ background_share_
    background_share_interval coef_ conditional_effects converged_ credible_intervals
    credible_sets discoveries feature_names_in_ inclusion_errors_ inclusion_probabilities_
    lam_ log_bayes_factors n_features_in_ path_ sample_posterior selected_ sets_table
    summary""".split()  # noqa: SIM905
)


class FineMapping:
    """What `finemap` found. It has the estimators' posterior attributes and methods, such as
    `inclusion_probabilities_`, `credible_sets` and `sets_table`, and `bregsparse.plot` draws it.
    Effects are in standard deviations of the trait, for one standard deviation of the variant."""

    def __init__(self, locus: Locus) -> None:
        self._locus = locus

    def __getattr__(self, name: str) -> Any:
        if name not in _POSTERIOR:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        model = self._locus.model
        return getattr(BregmanRegressor(**as_dict(model.parameters))._adopt(model), name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_POSTERIOR]

    @property
    def suspects_(self) -> np.ndarray:
        """The variants whose z-scores contradict those of their neighbours, ascending."""
        return self._locus.suspects

    @property
    def flipped_(self) -> np.ndarray:
        """The suspects that fit once their sign was reversed. The others were left out."""
        return self._locus.flipped

    @property
    def panel_size_(self) -> float:
        """The size of panel whose noise was allowed for; infinite for the study's own LD."""
        return self._locus.panel_size


def finemap(
    z: Any,
    ld: Any,
    n: Any,
    *,
    panel_size: float | None = None,
    prior_weights: Any = None,
    background: str | bool = "auto",
    effort: float = 1.0,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> FineMapping:
    """Find the signals of one locus from its summary statistics.

    Parameters
    ----------
    z : (p,) each variant's effect over its standard error, for the allele that `ld` counts.
        A variant with NaN is left out.
    ld : (p, p) correlations, signed and not squared; or (samples, p) genotypes of a panel, in any
        form that an estimator takes as X. Its variants are in the order of `z`.
    n : the study's number of samples, or (p,) one for each variant
    panel_size : the number of samples behind `ld`, whose noise is then allowed for. None means
        that a matrix is from the study itself, and counts the rows of genotypes.
    prior_weights, background, effort, n_jobs, random_state : as for the estimators
    """
    parameters = RegressorParameters(
        prior_weights=prior_weights,
        background=background,
        effort=effort,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    locus = fit_locus(z, ld, n, panel_size, parameters)
    for caution in locus.cautions():
        warn(caution)
    return FineMapping(locus)
