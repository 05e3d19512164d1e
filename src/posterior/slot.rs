//! A base support, and the odds of each column that could be added to it.

use std::sync::Arc;

use crate::elementary::exp;
use crate::error::Result;
use crate::kernels::{map_rows, total};
use crate::scan::largest;
use crate::score::{Fit, Neighborhood, Scorer};

/// Odds this far below the best, in log, count as none.
const REACH: f64 = 18.0;
/// Columns that hold more than this share of a slot are fitted exactly, up to so many.
const EXACT_SHARE: f64 = 0.04;
const MAX_EXACT: usize = 8;
/// Once a prediction has erred by less than this, the rest are good enough.
const ACCURATE: f64 = 0.1;

/// The odds are exact for the likeliest columns and predicted for the rest. They only propose:
/// the chains correct for their error.
pub struct Slot {
    pub component: usize,
    pub base: Arc<Fit>,
    /// Ascending, with their shares of the slot.
    pub columns: Vec<u32>,
    pub shares: Vec<f32>,
    /// The share of the base alone.
    pub empty: f64,
    /// The score that a share of one stands for.
    log_total: f64,
}

impl Slot {
    /// `known` is a column and its exact score.
    pub fn new(
        scorer: &mut Scorer,
        component: usize,
        base: Arc<Fit>,
        known: Option<(usize, f64)>,
    ) -> Result<Self> {
        let base_score = scorer.score(&base);
        let floor = known.map_or(base_score, |known| known.1.max(base_score)) - REACH;
        let around = match base.size() < scorer.prior.max_size() {
            true => Neighborhood::new(&mut scorer.fitter, &base)?,
            false => None,
        };
        let entries = around.map(|around| scorer.additions(&base, &around, floor));
        let (mut columns, mut scores): (Vec<usize>, Vec<f64>) =
            entries.into_iter().flatten().unzip();
        scorer.fitter.work += 2e4 + 250.0 * scores.len() as f64;
        refine(scorer, &base, &columns, &mut scores)?;
        // A support that its own slot all but denies would hold a chain for ever.
        if let Some((column, score)) = known {
            match columns.binary_search(&column) {
                Ok(at) if scores[at] < score - 3.0 => scores[at] = score,
                Ok(_) => {}
                Err(at) => {
                    columns.insert(at, column);
                    scores.insert(at, score);
                }
            }
        }

        let top = scores.iter().fold(base_score, |top, &score| top.max(score));
        let odds = relative_odds(&scores, top);
        let all = total(&odds) + (base_score - top).exp();
        let kept = || {
            columns
                .iter()
                .zip(&odds)
                .filter(|(_, odds)| **odds > (-REACH).exp())
        };
        Ok(Self {
            component,
            columns: kept().map(|(&j, _)| j as u32).collect(),
            shares: kept().map(|(_, odds)| (odds / all) as f32).collect(),
            empty: (base_score - top).exp() / all,
            log_total: top + all.ln(),
            base,
        })
    }

    pub fn bytes(&self) -> usize {
        8 * self.columns.len() + self.base.bytes()
    }

    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        (self.columns.iter().zip(&self.shares)).map(|(&j, &share)| (j as usize, f64::from(share)))
    }

    pub fn share(&self, column: usize) -> f64 {
        let at = self.columns.binary_search(&(column as u32));
        at.map_or(0.0, |at| f64::from(self.shares[at]))
    }

    /// The slot's odds of `column` over the true ones, given its exact score.
    pub fn fidelity(&self, column: usize, score: f64) -> f64 {
        self.share(column) * (self.log_total - score).min(300.0).exp()
    }

    /// The column in whose share `position` falls, from 0 to one less `empty`.
    pub fn column_at(&self, mut position: f64) -> Option<usize> {
        let is_reached = |&(_, share): &(usize, f64)| {
            position -= share;
            position < 0.0
        };
        self.entries().find(is_reached).map(|(j, _)| j)
    }
}

fn relative_odds(scores: &[f64], top: f64) -> Vec<f64> {
    map_rows(
        [scores],
        #[inline(always)]
        move |[score]| exp(score - top),
    )
}

/// Replaces the best predictions by exact scores, and shifts the rest by the error of the last few.
fn refine(scorer: &mut Scorer, base: &Fit, columns: &[usize], scores: &mut [f64]) -> Result<()> {
    let top = scores
        .iter()
        .fold(scorer.score(base), |top, &score| top.max(score));
    let odds = relative_odds(scores, top);
    let (mut exact_odds, mut predicted_odds) = ((scorer.score(base) - top).exp(), total(&odds));
    let (mut exact, mut shift, mut surprise) = (Vec::new(), None, f64::INFINITY);
    for at in largest(&odds, MAX_EXACT, 0.0) {
        let factor = shift.map_or(1.0, f64::exp);
        let rest = predicted_odds * factor;
        let least = EXACT_SHARE * (exact_odds + rest);
        // While the errors still change, the shift says little of the rest.
        let is_minor = odds[at] * factor < least && (surprise < 1.0 || rest < least);
        if is_minor || surprise < ACCURATE {
            break;
        }
        let fit = scorer.fit_neighbor(base, None, Some(columns[at]))?;
        let score = fit.map_or(f64::NEG_INFINITY, |fit| scorer.score(&fit));
        exact_odds += (score - top).min(300.0).exp();
        predicted_odds -= odds[at];
        if score.is_finite() {
            let error = (score - scores[at]).clamp(-100.0, 100.0);
            surprise = (error - shift.unwrap_or(0.0)).abs();
            shift = Some(0.5 * (shift.unwrap_or(error) + error));
        }
        exact.push((at, score));
    }
    scores
        .iter_mut()
        .for_each(|score| *score += shift.unwrap_or(0.0));
    exact.into_iter().for_each(|(at, score)| scores[at] = score);
    Ok(())
}
