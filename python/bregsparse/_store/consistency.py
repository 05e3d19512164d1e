"""Checks that a model from a file hangs together, so that using it cannot fail later."""

import numpy as np

from .._input.fixed_terms import FixedTerms
from .._input.parameters import kind_of
from .._input.settings import Settings
from .._input.transforms import NAMES as TRANSFORMS
from .._model.model import Model
from .._model.posterior import Posterior
from .._model.schema import Schema
from .._model.solution import SHORTFALLS
from .._model.supports import Supports
from .._model.survival import Baseline
from ..families._links import LINKS


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _shaped(array: np.ndarray, name: str, kinds: str, *shape: int | None) -> int:
    """The array's length. None in `shape` stands for any."""
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    require(fits, f"{name} has shape {array.shape}, not {shape}".replace("None", "any"))
    require(array.dtype.kind in kinds, f"{name} has the wrong type, {array.dtype}")
    return len(array)


def _floats(array: np.ndarray, name: str, *shape: int | None, least: float = -np.inf) -> int:
    length = _shaped(array, name, "f", *shape)
    require((np.isfinite(array) & (array >= least)).all(), f"{name} holds an impossible value")
    return length


def _scaling(part: Supports | FixedTerms, name: str, length: int) -> None:
    _floats(part.centres, f"{name}/centres", length)
    _floats(part.scales, f"{name}/scales", length, least=np.finfo(float).tiny)


def _indices(array: np.ndarray, name: str, end: int, *, ascending: bool = True) -> int:
    length = _shaped(array, name, "i", None)
    require(((array >= 0) & (array < end)).all(), f"{name} holds an index out of range")
    require(not ascending or (np.diff(array) > 0).all(), f"{name} is not ascending")
    return length


def _text(array: np.ndarray, name: str, length: int | None) -> None:
    _shaped(array, name, "OU", length)
    require(set(map(type, array.tolist())) <= {str}, f"{name} is not all text")


def _check_schema(schema: Schema, used: np.ndarray) -> None:
    p, labels, variants = schema.n_features, schema.labels, schema.variants
    if labels is not None:
        _shaped(labels, "labels", "OUiu", p)
        if labels.dtype == object:
            _text(labels, "labels", p)
    if variants is not None:
        for name in ("chromosome", "counted_allele", "other_allele"):
            _text(getattr(variants, name), name, p)
        _shaped(variants.position, "position", "iu", p)
        _floats(variants.means, "means", _indices(variants.imputed, "imputed", p))
        require(np.isin(used, variants.imputed).all(), "a variant of the model has no mean")
    if (transform := schema.transform) is not None:
        length = _indices(transform.columns, "transform/columns", p)
        require(np.isin(used, transform.columns).all(), "a feature of the model has no transform")
        require(transform.name in (None, *TRANSFORMS), "the transform is unknown")
        require((transform.name == "rank") == (transform.knots is not None), "knots go with ranks")
        if transform.means is not None:
            _floats(transform.means, "transform/means", length)
        if transform.knots is not None:
            _floats(transform.knots, "transform/knots", 2, length, None)


def _check_fixed(fixed: FixedTerms, p: int) -> None:
    _indices(fixed.unpenalized, "fixed/unpenalized", p)
    if fixed.coding is not None:
        require(len(fixed.coding.names) == len(fixed.coding.levels), "a covariate has no coding")
        require([] not in fixed.coding.levels, "a covariate has no levels")
    n_kept = _indices(fixed.kept, "fixed/kept", fixed.n_raw)
    _scaling(fixed, "fixed", n_kept)
    if fixed.ranges is not None:
        _floats(fixed.ranges, "fixed/ranges", 2, n_kept)
    if fixed.preconditioner is not None:
        _floats(fixed.preconditioner, "fixed/preconditioner", n_kept, n_kept)


def _check_training(model: Model) -> None:
    n_outliers = _indices(model.outliers.indices, "outliers/indices", np.iinfo(np.intp).max)
    names = model.outliers.names
    require(names is None or len(names) == n_outliers, "outliers/names does not match the rows")
    if (known := model.feature_ranges) is not None:
        length = _indices(known.features, "feature_ranges/features", model.schema.n_features)
        _floats(known.importances, "feature_ranges/importances", length, least=1e-100)
        _floats(known.ranges, "feature_ranges/ranges", 2, length)
    if (bounds := model.linear_bounds) is not None:
        _shaped(bounds, "linear_bounds", "f", 2)
        require(bounds[0] < bounds[1], "linear_bounds is not ascending")


def _check_supports(supports: Supports, name: str, model: Model) -> None:
    n_fixed = int(model.fixed.has_intercept) + len(model.fixed.kept)
    require(supports.n_fixed == n_fixed, f"{name}/n_fixed is not {n_fixed}")
    n_features = _indices(supports.features, f"{name}/features", model.schema.n_features)
    _scaling(supports, name, n_features)
    n_members = _indices(supports.members, f"{name}/members", supports.n_terms, ascending=False)
    starts = supports.starts
    count = _indices(starts, f"{name}/starts", n_members + 1, ascending=False) - 1
    is_partition = count > 0 and starts[0] == 0 and starts[-1] == n_members
    require(is_partition and supports.sizes.min() >= 0, f"{name}/starts does not divide members")
    places = np.arange(n_members) - starts[supports.owners]
    is_placed = np.minimum(supports.members, n_fixed) == np.minimum(places, n_fixed)
    require(is_placed.all(), f"{name}/members does not list the fixed terms first")
    pairs = supports.owners * supports.n_terms + supports.members
    require(len(np.unique(pairs)) == n_members, f"{name}/members lists a term twice")
    _floats(supports.coef, f"{name}/coef", n_members, len(model.solution.outputs))
    for field in ("evidence", "score"):
        _shaped(getattr(supports, field), f"{name}/{field}", "f", count)
    for field in ("dispersion", "shape"):
        _floats(getattr(supports, field), f"{name}/{field}", count, least=0)


def _check_posterior(posterior: Posterior, model: Model) -> None:
    supports = posterior.supports
    _check_supports(supports, "posterior/supports", model)
    for field in ("weights", "draw_weights"):
        weights = getattr(posterior, field)
        _floats(weights, f"posterior/{field}", len(supports), least=0)
        require(0 < weights.max() <= 1 + 1e-6, f"posterior/{field} are no probabilities")
    block = 1 if posterior.covariances.shape[1:] == (1, 1) else supports.coef.shape[1]
    _floats(posterior.covariances, "posterior/covariances", len(supports.members), block, block)
    orders = np.diff(supports.starts)[posterior.draw_weights > 0] * block
    _floats(posterior.roots, "posterior/roots", int((orders * (orders + 1) // 2).sum()))
    p = model.schema.n_features
    _shaped(posterior.has_background, "posterior/has_background", "b", len(supports))
    _floats(posterior.probabilities, "posterior/probabilities", p, least=0)
    if posterior.errors is not None:
        _floats(posterior.errors, "posterior/errors", p, least=0)
    signals = posterior.signals
    n_entries = _indices(signals.features, "signals/features", p, ascending=False)
    _indices(signals.starts, "signals/starts", n_entries + 1)
    for field in ("gains", "purities"):
        _floats(getattr(signals, field), f"signals/{field}", n_entries, least=0)


def _check_baseline(baseline: Baseline) -> None:
    n_hazards = n_times = _floats(baseline.times, "baseline/times", None)
    if (strata := baseline.strata) is not None:
        n_strata = _floats(strata.follow_ups, "baseline/strata/follow_ups", None)
        _text(strata.labels, "baseline/strata/labels", n_strata)
        is_sorted = n_strata > 0 and (strata.labels[:-1] < strata.labels[1:]).all()
        require(is_sorted, "baseline/strata/labels is not ascending")
        n_hazards = _indices(strata.cells, "baseline/strata/cells", n_strata * n_times)
    _shaped(baseline.log_hazards, "baseline/log_hazards", "f", n_hazards)


def _check_outputs(model: Model) -> None:
    outputs = model.solution.outputs
    _floats(outputs, "solution/outputs", None, None)
    require(outputs.size > 0, "solution/outputs is empty")
    n_outputs = outputs.shape[1]
    require(model.is_multioutput or n_outputs == 1, "is_multioutput does not match the outputs")
    if model.classes is not None:
        _shaped(model.classes, "classes", "biufmMOSU", n_outputs if model.is_multioutput else 2)
    if model.output_names is not None:
        require(len(model.output_names) == n_outputs, "output_names does not match the outputs")
    if model.baseline is not None:
        _check_baseline(model.baseline)
    if model.pooled_intercept is not None:
        _floats(np.array([model.pooled_intercept], dtype=float), "pooled_intercept", 1)


def _check_kind(model: Model) -> None:
    Settings.of(model.parameters)
    parts = {"regressor": model.family, "classifier": model.classes, "cox": model.baseline}
    present = [kind for kind, part in parts.items() if part is not None]
    require(present == [kind_of(model.parameters)], "its model is of another kind")


def check_model(model: Model) -> None:
    """Raises a ValueError that names the first part at fault."""
    solution, p = model.solution, model.schema.n_features
    require(0 < p < 2**32 and 0 < model.n_samples < np.inf, "its dimensions are impossible")
    require(model.link in LINKS, f"the link {model.link!r} is unknown")
    _check_kind(model)
    _check_outputs(model)
    _check_fixed(model.fixed, p)
    _check_training(model)
    _check_supports(solution.modes, "modes", model)
    _check_supports(solution.by_size, "by_size", model)
    _floats(solution.lambdas, "lambdas", len(solution.modes), least=0)
    require(0 <= solution.chosen < len(solution.modes), "chosen is out of range")
    require(set(solution.shortfalls) <= SHORTFALLS.keys(), "shortfalls holds an unknown cause")
    n_shares = _floats(solution.share.values, "share/values", None, least=0)
    _floats(solution.share.probabilities, "share/probabilities", n_shares, least=0)
    used = [model.fixed.unpenalized, solution.modes.features]
    if solution.posterior is not None:
        _check_posterior(solution.posterior, model)
        used.append(solution.posterior.supports.features)
    if (panel := model.panel) is not None:
        _check_supports(panel.supports, "panel/supports", model)
        is_one = len(panel.supports) == 1 and len(panel.supports.coef) == panel.supports.n_terms
        require(is_one and solution.posterior is not None, "panel is no support of a posterior")
        _floats(panel.deviations, "panel/deviations", None, *panel.supports.coef.shape)
        _floats(panel.spreads, "panel/spreads", len(solution.outputs), least=0)
        used.append(panel.supports.features)
    if solution.background is not None:
        background = solution.background
        _floats(background.coef, "background/coef", len(solution.outputs), p)
        _floats(background.intercepts, "background/intercepts", len(solution.outputs))
        _floats(np.array([background.spread], dtype=float), "background/spread", 1)
        used.append(np.arange(p))
    _check_schema(model.schema, np.concatenate(used))
