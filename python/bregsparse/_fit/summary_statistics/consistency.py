"""Compares each z-score with what its neighbours predict (Chen et al., 2021; Zou et al., 2022)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._input.linkage import Linkage
from .precision import Precision
from .unequal_samples import completed

# A panel of B samples may show a correlation of 1 where the truth is 1 − this / B: one haplotype
# that it lacks would do that to a variant of frequency 1.5%.
_UNSEEN_VARIANCE = 16.0
# Even the study's own LD meets z-scores that were rounded, or adjusted for covariates.
_LEAST_RIDGE = 1e-4
# LD is refused if it acts like a panel of fewer samples than this, and than this share of its own.
_LEAST_PANEL, _LEAST_SHARE = 50, 0.2
# The ridge allows for rare variants, so most residuals fit a panel this many times the true size.
# LD that proves not to be the study's own, and has no stated size, is given that margin.
_MARGIN = 3
# A variant bears witness to the LD if its neighbours leave less than this of its variance.
_WELL_PREDICTED = 0.1
_LEAST_WITNESSES = 20
# The LD's noise is read from the residuals' tail, where false signals come from; but the few
# largest are passed over, as true signals have those.
_QUANTILE, _PASSED_OVER = 0.95, 5
# That quantile's relative standard error is 2 / √(witnesses), and so many of them are allowed.
_STANDARD_ERRORS = 4
# Rare haplotypes give the residuals heavy tails, which Student's t of so many degrees stands for.
_TAIL_FREEDOM = 8
# The prior odds of a wrong sign, and of any other error, against those of being a signal.
_LOG_ODDS_OF_FLIP, _LOG_ODDS_OF_ERROR = 0.0, np.log(0.01)


@dataclass(frozen=True)
class Reconciled:
    """The z-scores as the LD allows them."""

    # With wrong signs mended, as if every variant had all the samples.
    z: np.ndarray
    # Of their correlations, which are the LD's unless samples were missing.
    factor: np.ndarray
    flipped: np.ndarray
    # Variants that contradict their neighbours under either sign.
    contradicting: np.ndarray
    # The size of a panel that is as noisy as the LD seems; infinite for the study's own.
    panel_size: float
    # What that noise adds to the diagonal of the correlations.
    ridge: float
    precision: Precision


def reconcile(z: np.ndarray, linkage: Linkage, shares: np.ndarray, panel_size: float) -> Reconciled:
    """`shares` holds each variant's share of the study's samples. `panel_size` is lowered until it
    accounts for how far the z-scores stray from their neighbours' predictions."""
    missing = 1 / shares - 1  # the variance that a variant's missing samples add to its z
    given_size, factor, needs_margin = panel_size, linkage.factor, False
    while True:
        ridge = max(min(_UNSEEN_VARIANCE / panel_size, 0.5), _LEAST_RIDGE, 2 * linkage.tolerance)
        whole = Precision(factor, ridge + missing)
        n_samples = max(panel_size if given_size == np.inf else given_size, len(factor))
        mended, squares, runs = z.copy(), np.full(len(z), np.nan), []
        is_flipped, is_out = np.zeros((2, len(z)), dtype=bool)
        for at, precision in _neighborhoods(factor, ridge + missing, whole, n_samples):
            noise = (1 + np.max(z**2) / panel_size) * precision.overfit(n_samples)
            mended[at], is_flipped[at], is_out[at], scores = _screened(z, at, precision, noise)
            is_witness = precision.diagonal > 1 / (_WELL_PREDICTED + 2 * ridge)
            squares[at] = np.where(is_witness & ~is_out[at], scores, np.nan)
            runs.append(at)
        is_beyond_mending = np.sum(is_flipped | is_out) > _most_suspects(len(z))
        excess = np.inf if is_beyond_mending else _excess(squares[~np.isnan(squares)])
        if excess <= 1 and needs_margin:
            panel_size, needs_margin = panel_size / _MARGIN, False
            continue
        if excess <= 1:
            if missing.any():
                factor = factor.copy(order="F")
                for at in runs:
                    mended[at], factor[:, at] = completed(
                        mended[at], factor[:, at], ridge, missing[at]
                    )
                whole = Precision(factor, np.full(len(z), ridge))
            flipped, contradicting = np.flatnonzero(is_flipped), np.flatnonzero(is_out)
            return Reconciled(mended, factor, flipped, contradicting, panel_size, ridge, whole)
        needs_margin |= panel_size == np.inf
        panel_size = min(panel_size, _UNSEEN_VARIANCE / ridge) / np.clip(np.sqrt(excess), 1.5, 10)
        if panel_size < min(_LEAST_PANEL, _LEAST_SHARE * given_size):
            raise ValueError(
                "the z-scores contradict the LD throughout: the variants may be in another order, "
                "many alleles may be swapped, or the LD may be r² or from another population"
            )


def _neighborhoods(
    factor: np.ndarray, variances: np.ndarray, whole: Precision, n_samples: float, first: int = 0
) -> Iterator[tuple[slice, Precision]]:
    """Runs of variants that use at most half the panel's degrees of freedom. Among more, chance
    correlations would predict each variant in the panel, and none in the study."""
    p = len(variances)
    if whole.freedom <= n_samples / 2:
        yield slice(first, first + p), whole
        return
    for run in np.array_split(np.arange(p), max(int(p / n_samples), 2)):
        part, own = factor[:, run], variances[run]
        yield from _neighborhoods(part, own, Precision(part, own), n_samples, first + run[0])


def _log_density(residuals: np.ndarray, variances: np.ndarray) -> np.ndarray:
    tail = np.log1p(residuals**2 / (_TAIL_FREEDOM * variances))
    return -0.5 * (np.log(variances) + (_TAIL_FREEDOM + 1) * tail)


def _most_suspects(n_variants: int) -> int:
    """Past this, the fault is the LD's or the whole table's."""
    return int(np.clip(n_variants // 20, 5, 200))


def _excess(squares: np.ndarray) -> float:
    """The variance of these standardised residuals, over the most that chance would give."""
    if len(squares) < _LEAST_WITNESSES:
        return 0.0
    squares = np.sort(squares)[:-_PASSED_OVER]
    chance = 1 + 2 * _STANDARD_ERRORS / np.sqrt(len(squares))
    return float(np.quantile(squares, _QUANTILE) / (special.chdtri(1, 1 - _QUANTILE) * chance))


def _screened(
    locus: np.ndarray, at: slice, precision: Precision, dispersion: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Mends the worst variant, and then looks again, since it made its neighbours look wrong too.

    For this part of the locus's z-scores, it returns them mended, whether each was flipped, whether
    it was left out, and the squares of the standardised residuals that remain.
    """
    z = locus[at].copy()
    p = len(z)
    products, diagonal = precision @ z, precision.diagonal.copy()
    is_flipped, is_out = np.zeros((2, p), dtype=bool)
    downdates: list[np.ndarray] = []
    effect_variance = max(np.max(locus**2), 25.0)
    for _ in range(_most_suspects(len(locus)) + 1):
        variances = 1 / np.where(is_out, 1, diagonal)
        residuals, noise = products * variances, dispersion * variances
        as_signal = _log_density(residuals, noise + effect_variance * variances**2)
        as_sound = np.logaddexp(_log_density(residuals, noise) + np.log(len(locus)), as_signal)
        as_flip = _LOG_ODDS_OF_FLIP + _log_density(2 * z - residuals, noise)
        as_error = _LOG_ODDS_OF_ERROR + _log_density(residuals, noise + effect_variance)
        is_doubted = (np.maximum(as_flip, as_error) > as_sound) & ~is_out & ~is_flipped
        if not is_doubted.any():
            break
        left = np.where(as_flip > as_error, (2 * z - residuals) ** 2, 0)
        worst = int(np.where(is_doubted, (residuals**2 - left) / variances, -np.inf).argmax())
        column = precision @ (np.arange(p) == worst)
        for downdate in downdates:
            column -= downdate[worst] * downdate
        change = 2 * z[worst] if as_flip[worst] > as_error[worst] else residuals[worst]
        z[worst] -= change
        products -= change * column
        if as_flip[worst] > as_error[worst]:
            is_flipped[worst] = True
        else:
            is_out[worst] = True
            downdates.append(column / np.sqrt(column[worst]))
            diagonal -= downdates[-1] ** 2
    return z, is_flipped, is_out, products**2 / (dispersion * np.where(is_out, 1, diagonal))
