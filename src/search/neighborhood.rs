//! The supports one move away from a fit, with predicted scores.

use std::sync::Arc;

use super::explorer::Explorer;
use super::tableau::Tableau;
use crate::error::Result;
use crate::kernels::sum_of;
use crate::mode::{Fit, Key, key_of_column};

/// Where predictions are poor, candidates are refitted until this many in a row fall short.
const PATIENCE: usize = 6;
/// The most by which a poor prediction is taken to understate a score.
const ROUGHNESS: f64 = 6.0;

/// A place in a support: a member's, or the vacancy that a further feature would fill.
pub struct Slot {
    pub member: Option<usize>,
    /// The support with this place empty.
    pub base_key: Key,
    pub base_score: f64,
    /// Other columns that could fill the place, and the score if they did.
    pub entries: Vec<(usize, f64)>,
}

impl Explorer {
    /// The vacancy and then each member's slot, with the entries that score above `floor`.
    pub fn slots(&mut self, fit: &Arc<Fit>, floor: f64) -> Result<Vec<Slot>> {
        let Some(tableau) = Tableau::new(&mut self.fitter, fit)? else {
            return Ok(Vec::new());
        };
        let is_rough = self.is_rough(&tableau);
        let mut slots = vec![Slot {
            member: None,
            base_key: fit.key,
            base_score: self.score(fit),
            entries: self.additions(&tableau, fit, floor, is_rough)?,
        }];
        for (position, &member) in fit.support.iter().enumerate() {
            let contribution = tableau.contribution(position);
            let without = self.score(fit) - contribution;
            let entries = tableau.replacements(position, floor - without).into_iter();
            let mut slot = Slot {
                member: Some(member),
                base_key: fit.key ^ key_of_column(member),
                base_score: fit.evidence - contribution + self.prior.log(fit.size() - 1),
                entries: entries.map(|(j, gain)| (j, without + gain)).collect(),
            };
            if is_rough && without > floor - ROUGHNESS {
                self.rebuild_from_base(&mut slot, fit, floor)?;
            }
            slots.push(slot);
        }
        Ok(slots)
    }

    /// Whether so few samples carry the curvature that the loss is far from quadratic.
    fn is_rough(&self, tableau: &Tableau) -> bool {
        tableau.expansion.as_ref().is_some_and(|expansion| {
            let data = [&expansion.weights[..], &self.fitter.model.response.weights];
            let total = sum_of(data, |[curvature, _]| curvature);
            let squares = sum_of(data, |[curvature, count]| curvature * curvature / count);
            let samples = total * total / squares;
            // As of probabilities and small counts. An estimated dispersion leaves it no unit.
            let variance = total / self.fitter.scale.total_weight;
            let is_saturating = variance < 0.26 && !self.fitter.scale.is_estimated();
            is_saturating && samples < 40.0 + 2.0 * (tableau.size * expansion.block()) as f64
        })
    }

    fn additions(
        &mut self,
        tableau: &Tableau,
        fit: &Arc<Fit>,
        floor: f64,
        is_rough: bool,
    ) -> Result<Vec<(usize, f64)>> {
        let without = fit.evidence + self.prior.log(fit.size() + 1);
        let slack = if is_rough { ROUGHNESS } else { 0.0 };
        let mut entries = tableau.additions(floor - slack - without);
        entries.iter_mut().for_each(|entry| entry.1 += without);
        if is_rough {
            entries.sort_by(|a, b| b.1.total_cmp(&a.1));
            let reach = if self.is_saturated() {
                f64::INFINITY
            } else {
                ROUGHNESS - 1.0
            };

            let mut misses = 0;
            for (j, score) in &mut entries {
                self.fit(&fit.neighbor(None, Some(*j)), fit)?;
                *score = self
                    .known_score(fit.key ^ key_of_column(*j))
                    .expect("it was just tried");
                let matters = *score > floor.max(self.best_score() - reach);
                misses = if matters { 0 } else { misses + 1 };
                if misses == PATIENCE {
                    break;
                }
            }
            entries.retain(|entry| entry.1 > floor);
        }
        Ok(entries)
    }

    /// If the drop was predicted badly, so were the swaps: take them as additions to the base.
    fn rebuild_from_base(&mut self, slot: &mut Slot, fit: &Arc<Fit>, floor: f64) -> Result<()> {
        let base = self.fit(&fit.neighbor(slot.member, None), fit)?;
        if base.key != slot.base_key || (self.score(&base) - slot.base_score).abs() < 1.0 {
            return Ok(());
        }
        if let Some(tableau) = Tableau::new(&mut self.fitter, &base)? {
            slot.base_score = self.score(&base);
            slot.entries = self.additions(&tableau, &base, floor, true)?;
            slot.entries.retain(|&(j, _)| Some(j) != slot.member);
        }
        Ok(())
    }
}
