"""A fit to summary statistics, with what was found wrong with them."""

from dataclasses import dataclass

import numpy as np

from .model import Model

_MOST_NAMED = 5
# Rare variants often make a sound panel as noisy as one of this share of its size.
_USUAL_SHARE = 0.25
# Noise is worth a word if it adds this much to the variance of the z-scores given the lead.
_FELT_NOISE = 0.1


@dataclass(frozen=True)
class Locus:
    # Its effects are in standard deviations of the trait, for one of the variant.
    model: Model
    # As they were given.
    z: np.ndarray
    # Variants whose sign was reversed, and those left out since neither sign fits.
    flipped: np.ndarray
    contradicting: np.ndarray
    # False for those, and for variants that have no z-score or do not vary in the LD.
    is_used: np.ndarray
    # The used variant of largest |z|, and every variant's correlation with it.
    lead: int
    lead_correlations: np.ndarray
    # Infinite for the study's own LD. The second is lower if the z-scores showed more noise.
    stated_panel_size: float
    panel_size: float

    @property
    def suspects(self) -> np.ndarray:
        return np.union1d(self.flipped, self.contradicting)

    def _named(self, variants: np.ndarray) -> str:
        names = self.model.schema.names(variants[:_MOST_NAMED])
        rest = len(variants) - len(names)
        return ", ".join(names) + f" and {rest} more" * (rest > 0)

    def cautions(self) -> list[str]:
        cautions = []
        if len(self.flipped):
            cautions.append(
                f"the alleles of {self._named(self.flipped)} look swapped, given the z-scores of "
                "the variants in LD; the sign of z was reversed"
            )
        if len(self.contradicting):
            cautions.append(
                f"the z-score of {self._named(self.contradicting)} contradicts those of the "
                "variants in LD, and was left out"
            )
        stronger = np.setdiff1d(
            np.flatnonzero(np.abs(self.z) > abs(self.z[self.lead])), self.suspects
        )
        if len(stronger):
            cautions.append(
                f"{self._named(stronger)} has the largest |z| but does not vary in the LD, so no "
                "set can hold it"
            )
        is_felt = self.z[self.lead] ** 2 > _FELT_NOISE * self.panel_size
        if is_felt and self.panel_size < _USUAL_SHARE * self.stated_panel_size:
            cautions.append(
                "the z-scores fit the LD less well than they should, so it was taken to be as "
                f"noisy as that of a panel of {self.panel_size:,.0f} samples"
                + "; give panel_size if it is from a panel"
                * (self.stated_panel_size == np.inf)
            )
        return cautions
