"""The regularisation path."""

import numpy as np

from .model import Model


class Path:
    """The mode at each λ that was tried.

    Attributes
    ----------
    lam, size, log_evidence, log_posterior : (n_lambdas,) arrays, by ascending λ
    coef : (n_lambdas, p), or (n_lambdas, outputs, p); built when it is asked for
    supports : for each λ, the selected columns
    best_by_size : from each size reached to the best support found of that size
    log_posterior_by_size : from each of those sizes to that support's score
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        modes, by_size = model.solution.modes, model.solution.by_size
        self.lam = model.solution.lambdas
        self.size = modes.sizes
        self.log_evidence = modes.evidence
        self.log_posterior = modes.score
        self.supports = [modes.selected(index) for index in range(len(modes))]
        sizes = by_size.sizes.tolist()
        self.best_by_size = {size: by_size.selected(index) for index, size in enumerate(sizes)}
        self.log_posterior_by_size = dict(zip(sizes, by_size.score.tolist(), strict=True))

    @property
    def coef(self) -> np.ndarray:
        model, modes = self._model, self._model.solution.modes
        coef = model.on_features(model.in_outputs(modes.dense()), modes)
        return coef if model.is_multioutput else coef[:, 0]

    def __repr__(self) -> str:
        rows = zip(self.lam, self.size, self.log_evidence, self.log_posterior, strict=True)
        lines = [f"{'lam':>10} {'size':>5} {'log_evidence':>14} {'log_posterior':>14}"]
        return "\n".join(lines + ["{:10.4g} {:5d} {:14.3f} {:14.3f}".format(*row) for row in rows])
