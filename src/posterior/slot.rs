//! A base support, and the odds of each column that could be added to it.

use std::sync::Arc;

use super::target::Draw;
use crate::elementary::exp;
use crate::error::Result;
use crate::kernels::{map_rows, total};
use crate::scan::largest;
use crate::score::{Fit, Neighborhood, Precision, Scorer};

/// Odds this far below the best, in log, count as none.
const REACH: f64 = 18.0;
/// Columns that hold more than this share of a slot are fitted exactly, up to so many.
const EXACT_SHARE: f64 = 0.04;
const MAX_EXACT: usize = 12;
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
    /// The total of the summed columns' shares, which are listed but are no part of the whole.
    pub summed: f64,
    /// The score that a share of one stands for.
    log_total: f64,
}

impl Slot {
    /// The slot that `member` fills in `state`, or with `None` the vacant one.
    pub fn new(
        scorer: &mut Scorer,
        state: &Draw,
        member: Option<usize>,
        is_summed: &[bool],
    ) -> Result<Self> {
        let (mut base, state_score) = (state.fit.clone(), scorer.score(&state.fit));
        let mut base_score = state_score;
        if member.is_some() {
            let support = state.fit.neighbor(member, None);
            base = scorer.fit(&support, &state.fit)?;
            base_score = scorer.score(&base);
            // A base that has no score cannot be a state, but its slot can still be filled.
            if base.size() < support.len() {
                let unpenalized =
                    scorer
                        .fitter
                        .fit_unpenalized(&support, &state.fit, Precision::Search)?;
                base = Arc::new(Fit {
                    evidence: base.evidence,
                    ..unpenalized
                });
                base_score = f64::NEG_INFINITY;
            }
        }
        let is_whole = base.size() + usize::from(member.is_some()) == state.fit.size();
        let around = match is_whole && base.size() < scorer.prior.max_size() {
            true => Neighborhood::new(&mut scorer.fitter, &base)?,
            false => None,
        };
        // Predictions from a base that has no score are off by a constant.
        let floor = if base_score.is_finite() {
            state_score.max(base_score) - REACH
        } else {
            f64::NEG_INFINITY
        };
        let entries = around.map(|around| scorer.additions(&base, &around, floor));
        let (mut columns, mut scores): (Vec<usize>, Vec<f64>) =
            entries.into_iter().flatten().unzip();
        scorer.fitter.work += 2e4 + 250.0 * scores.len() as f64;
        refine(
            scorer,
            (&base, base_score),
            &columns,
            &mut scores,
            is_summed,
        )?;
        // A support that its own slot all but denies would hold a chain for ever.
        if let Some(column) = member {
            match columns.binary_search(&column) {
                Ok(at) if scores[at] < state_score - 3.0 => scores[at] = state_score,
                Ok(_) => {}
                Err(at) => {
                    columns.insert(at, column);
                    scores.insert(at, state_score);
                }
            }
        }

        let top = scores.iter().fold(base_score, |top, &score| top.max(score));
        let odds = relative_odds(&scores, top);
        let kept = || {
            columns
                .iter()
                .zip(&odds)
                .filter(|(_, odds)| **odds > (-REACH).exp())
        };
        let total_of = |summed: bool| {
            kept()
                .filter(|(j, _)| is_summed[**j] == summed)
                .map(|(_, odds)| odds)
                .sum::<f64>()
        };
        let all = total_of(false) + (base_score - top).exp();
        Ok(Self {
            component: state.component,
            columns: kept().map(|(&j, _)| j as u32).collect(),
            shares: kept().map(|(_, odds)| (odds / all) as f32).collect(),
            empty: (base_score - top).exp() / all,
            summed: total_of(true) / all,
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
    pub fn column_at(&self, mut position: f64, is_summed: &[bool]) -> Option<usize> {
        let is_reached = |&(_, share): &(usize, f64)| {
            position -= share;
            position < 0.0
        };
        self.entries()
            .filter(|&(j, _)| !is_summed[j])
            .find(is_reached)
            .map(|(j, _)| j)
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
fn refine(
    scorer: &mut Scorer,
    (base, base_score): (&Fit, f64),
    columns: &[usize],
    scores: &mut [f64],
    is_summed: &[bool],
) -> Result<()> {
    let top = scores.iter().fold(base_score, |top, &score| top.max(score));
    let mut odds = relative_odds(scores, top);
    (odds.iter_mut().zip(columns)).for_each(|(odds, &j)| *odds *= f64::from(!is_summed[j]));
    let (mut exact_odds, mut predicted_odds) = ((base_score - top).exp(), total(&odds));
    let (mut exact, mut shift, mut surprise) = (Vec::new(), None, f64::INFINITY);
    // The most by which a prediction, once shifted, has erred.
    let mut worst_error: f64 = 0.0;
    for at in largest(&odds, MAX_EXACT, 0.0) {
        let factor = shift.map_or(1.0, f64::exp);
        let rest = predicted_odds * factor;
        let least = EXACT_SHARE * (exact_odds + rest);
        // While the errors still change, the shift says little of the rest.
        let is_minor =
            odds[at] * factor * f64::exp(worst_error) < least && (surprise < 1.0 || rest < least);
        if is_minor || surprise.max(worst_error) < ACCURATE {
            break;
        }
        let fit = scorer.fit_neighbor(base, None, Some(columns[at]))?;
        let score = fit.map_or(f64::NEG_INFINITY, |fit| scorer.score(&fit));
        exact_odds += (score - top).min(300.0).exp();
        predicted_odds -= odds[at];
        if score.is_finite() {
            let error = (score - scores[at]).clamp(-100.0, 100.0);
            worst_error = worst_error.max(shift.map_or(0.0, |shift| (error - shift).abs()));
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
