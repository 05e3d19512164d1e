"""One posterior from those at several g."""

from collections.abc import Callable

import numpy as np

from ..._model.posterior import Posterior
from ..._model.supports import Supports

# As in the core: the features that take part in credible sets.
_NOTABLE_PROBABILITY = 1e-3
_MAX_NOTABLE = 1500


def _joined(parts: list[Supports]) -> Supports:
    def stacked(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in parts])

    n_fixed = parts[0].n_fixed
    features, first = np.unique(stacked("features"), return_index=True)
    terms = [
        np.concatenate([np.arange(n_fixed), n_fixed + np.searchsorted(features, part.features)])
        for part in parts
    ]
    return Supports(
        n_fixed=n_fixed,
        features=features,
        centres=stacked("centres")[first],
        scales=stacked("scales")[first],
        starts=np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum(),
        members=np.concatenate([new[part.members] for new, part in zip(terms, parts, strict=True)]),
        **{name: stacked(name) for name in ("coef", "evidence", "score", "dispersion", "shape")},
    )


def merged(
    parts: list[tuple[Posterior, float]],
    log_mass: float,
    correlate: Callable[[np.ndarray], np.ndarray],
) -> Posterior:
    """The mixture with these weights. `correlate` gives the correlations of columns of X, since
    each part knows them only for its own features, and whitened."""
    features = np.unique(np.concatenate([part.features for part, _ in parts]))
    probabilities = np.zeros(len(features))
    for part, weight in parts:
        probabilities[np.searchsorted(features, part.features)] += weight * part.probabilities
    order = np.argsort(-probabilities, kind="stable")
    n_notable = min(int(np.sum(probabilities > _NOTABLE_PROBABILITY)), _MAX_NOTABLE)

    ranks, joint = np.argsort(order), np.zeros((n_notable, n_notable), np.float32)
    for part, weight in parts:
        places = ranks[np.searchsorted(features, part.features[: len(part.joint)])]
        kept = places < n_notable
        joint[np.ix_(places[kept], places[kept])] += weight * part.joint[np.ix_(kept, kept)]
    return Posterior(
        supports=_joined([part.supports for part, _ in parts]),
        weights=np.concatenate([weight * part.weights for part, weight in parts]),
        covariances=np.concatenate([part.covariances for part, _ in parts]),
        draw_weights=np.concatenate([weight * part.draw_weights for part, weight in parts]),
        roots=np.concatenate([part.roots for part, _ in parts]),
        features=features[order],
        probabilities=np.minimum(probabilities[order], 1.0),
        correlations=correlate(features[order[:n_notable]]).astype(np.float32),
        joint=joint,
        log_mass=log_mass,
        n_samples=parts[0][0].n_samples,
    )
