"""What the current version of the file holds of a model, key by key.

The keys are the format: they change only with a step in `upgrade`, whatever the classes call them.
"""

from numpy import ndarray

from .._input.covariates import CovariateCoding
from .._input.fixed_terms import FixedTerms
from .._input.transforms import Transform
from .._model.background import Background, Share
from .._model.extrapolation import FeatureRanges
from .._model.model import Model
from .._model.panel import Panel
from .._model.posterior import Posterior
from .._model.rows import Rows
from .._model.schema import Schema, Variants
from .._model.signals import Signals
from .._model.solution import Solution
from .._model.supports import Supports
from .._model.survival import Baseline, HazardStrata
from .fields import From, ListOf, Nullable, Record

_VARIANTS = Record(
    Variants,
    chromosome=ndarray,
    position=ndarray,
    counted_allele=ndarray,
    other_allele=ndarray,
    imputed=ndarray,
    means=ndarray,
)
_TRANSFORM = Record(
    Transform,
    name=Nullable(str),
    columns=ndarray,
    means=Nullable(ndarray),
    knots=Nullable(ndarray),
)
_SCHEMA = Record(
    Schema,
    n_features=int,
    labels=Nullable(ndarray),
    variants=Nullable(_VARIANTS),
    transform=Nullable(_TRANSFORM),
)
_CODING = Record(
    CovariateCoding,
    names=ListOf(str),
    is_named=bool,
    levels=ListOf(Nullable(ListOf(str))),
    has_strata=bool,
)
_FIXED = Record(
    FixedTerms,
    has_intercept=bool,
    unpenalized=ndarray,
    coding=Nullable(_CODING),
    kept=ndarray,
    centres=ndarray,
    scales=ndarray,
    ranges=Nullable(ndarray),
    preconditioner=Nullable(ndarray),
)
_SUPPORTS = Record(
    Supports,
    n_fixed=int,
    features=ndarray,
    centres=ndarray,
    scales=ndarray,
    starts=ndarray,
    members=ndarray,
    coef=ndarray,
    evidence=ndarray,
    score=ndarray,
    dispersion=ndarray,
    shape=ndarray,
)
_POSTERIOR = Record(
    Posterior,
    supports=_SUPPORTS,
    weights=ndarray,
    covariances=ndarray,
    draw_weights=ndarray,
    roots=ndarray,
    has_background=ndarray,
    probabilities=ndarray,
    errors=Nullable(ndarray),
    signals=Record(Signals, starts=ndarray, features=ndarray, gains=ndarray, purities=ndarray),
    n_samples=Nullable(float),
    is_lopsided=From("is_skewed", bool),
)
_BACKGROUND = Record(
    Background,
    coef=ndarray,
    intercepts=ndarray,
    spread=float,
)
_SOLUTION = Record(
    Solution,
    lambdas=ndarray,
    modes=_SUPPORTS,
    chosen=int,
    by_size=_SUPPORTS,
    posterior=Nullable(_POSTERIOR),
    outputs=ndarray,
    shortfalls=ListOf(str),
    is_separated=bool,
    loss=float,
    null_loss=float,
    is_nearly_separated=bool,
    n_candidates=int,
    max_size=int,
    bar=From("guard_penalty", float),
    n_passes=int,
    background=Nullable(_BACKGROUND),
    share=Record(Share, values=ndarray, probabilities=ndarray),
)
_HAZARD_STRATA = Record(
    HazardStrata,
    labels=ndarray,
    follow_ups=ndarray,
    cells=ndarray,
)
_BASELINE = Record(
    Baseline,
    times=ndarray,
    log_hazards=ndarray,
    follow_up=Nullable(float),
    strata=Nullable(_HAZARD_STRATA),
)
_ROWS = Record(
    Rows,
    indices=ndarray,
    names=Nullable(ListOf(str)),
)
_FEATURE_RANGES = Record(
    FeatureRanges,
    features=ndarray,
    importances=ndarray,
    ranges=ndarray,
)
_PANEL = Record(
    Panel,
    supports=_SUPPORTS,
    deviations=ndarray,
    spreads=ndarray,
)
MODEL = Record(
    Model,
    schema=_SCHEMA,
    fixed=_FIXED,
    solution=_SOLUTION,
    link=str,
    has_offset=bool,
    n_samples=float,
    is_multioutput=bool,
    classes=Nullable(ndarray),
    output_names=Nullable(ListOf(str)),
    baseline=Nullable(_BASELINE),
    outliers=_ROWS,
    feature_ranges=Nullable(_FEATURE_RANGES),
    linear_bounds=Nullable(ndarray),
    pooled_intercept=Nullable(float),
    panel=Nullable(_PANEL),
)
