//! A visited support, and the odds of its neighbours against it.

use std::sync::Arc;

use crate::elementary::exp;
use crate::error::Result;
use crate::kernels::{map_rows, total};
use crate::mode::{Fit, Key, key_of_column};
use crate::search::{Explorer, Slot};

/// For odds below these, a predicted score does as well as an exact one.
const NEGLIGIBLE: f64 = 0.0025;
/// Keeps sums and products of odds finite.
const MAX_LOG_ODDS: f64 = 300.0;

pub fn odds_against(score: f64, reference: f64) -> f64 {
    (score - reference).min(MAX_LOG_ODDS).exp()
}

/// The other ways to fill one [`Slot`].
pub struct Choices {
    pub member: Option<usize>,
    pub base_key: Key,
    /// The odds of leaving it empty, which are one for the vacancy.
    pub empty: f64,
    pub columns: Vec<usize>,
    pub odds: Vec<f64>,
}

impl Choices {
    fn new(slot: Slot, score: f64) -> Self {
        let (columns, scores): (Vec<usize>, Vec<f64>) = slot.entries.into_iter().unzip();
        Self {
            member: slot.member,
            base_key: slot.base_key,
            empty: odds_against(slot.base_score, score),
            columns,
            odds: map_rows(
                [&scores],
                #[inline(always)]
                move |[own]| exp((own - score).min(MAX_LOG_ODDS)),
            ),
        }
    }

    /// Replaces predicted odds by exact ones, where they are known.
    pub fn correct(&mut self, explorer: &Explorer, score: f64) {
        let exact = |key: Key| {
            explorer
                .known_score(key)
                .map(|own| odds_against(own, score))
        };
        self.empty = exact(self.base_key).unwrap_or(self.empty);
        for (&j, odds) in self.columns.iter().zip(&mut self.odds) {
            if *odds > NEGLIGIBLE {
                *odds = exact(self.base_key ^ key_of_column(j)).unwrap_or(*odds);
            }
        }
    }

    /// Each change, as the column that comes in, and its odds.
    pub fn changes(&self) -> impl Iterator<Item = (Option<usize>, f64)> {
        let entries = self.columns.iter().zip(&self.odds);
        let emptied = self.member.map(|_| (None, self.empty));
        emptied
            .into_iter()
            .chain(entries.map(|(&j, &odds)| (Some(j), odds)))
    }

    pub fn odds_of_change(&self) -> f64 {
        total(&self.odds) + self.member.map_or(0.0, |_| self.empty)
    }
}

pub struct Node {
    pub fit: Arc<Fit>,
    pub slots: Vec<Choices>,
    pub weight: f64,
}

impl Node {
    /// With the neighbours that score above `floor`.
    pub fn new(explorer: &mut Explorer, fit: Arc<Fit>, weight: f64, floor: f64) -> Result<Self> {
        let (slots, score) = (explorer.slots(&fit, floor)?, explorer.score(&fit));
        let slots = slots
            .into_iter()
            .map(|slot| Choices::new(slot, score))
            .collect();
        let mut node = Self { fit, slots, weight };
        explorer.fitter.work += 300.0 * node.rivals().count() as f64;
        node.correct(explorer);
        Ok(node)
    }

    pub fn correct(&mut self, explorer: &Explorer) {
        let score = explorer.score(&self.fit);
        self.slots
            .iter_mut()
            .for_each(|slot| slot.correct(explorer, score));
    }

    /// The share of the mass that this support would hold if its slots were independent.
    pub fn share(&self) -> f64 {
        let totals = self.slots.iter().map(|slot| 1.0 + slot.odds_of_change());
        totals.product::<f64>().recip()
    }

    /// The columns that could enter some slot, with their odds.
    pub fn rivals(&self) -> impl Iterator<Item = (usize, f64)> {
        let slots = self.slots.iter();
        slots.flat_map(|slot| slot.columns.iter().copied().zip(slot.odds.iter().copied()))
    }
}
