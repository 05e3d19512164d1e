"""The posterior mean of the linear predictor, as one weight for each feature."""

import numpy as np

from .model import Model


def score_weights(model: Model) -> np.ndarray:
    """(outputs, p), with the background in them; or the weights of a panel."""
    solution, posterior = model.solution, None if model.panel else model.solution.posterior
    if model.panel is not None:
        return model.on_features(model.in_outputs(model.mode.coef), model.mode)
    supports = model.mode if posterior is None else posterior.supports
    coef = supports.coef if posterior is None else posterior.mean()
    weights = model.on_features(model.in_outputs(coef), supports)
    if solution.background is None or model.panel:
        return weights
    share = 1.0 if posterior is None else posterior.background_weight
    return weights + share * solution.outputs.T @ solution.background.coef
