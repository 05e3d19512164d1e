//! Grows many supports side by side from the empty one.
//!
//! Among related columns and few samples, the best support may share no member with the one that
//! greedy steps reach, and no single move leads there.

use std::sync::Arc;

use super::explorer::Explorer;
use super::tableau::{Tableau, largest};
use crate::error::Result;
use crate::mode::Fit;

/// Beyond this size, the paths to a support are too many for a beam to cover.
const MAX_BEAM_SIZE: usize = 8;
/// The additions to each support that compete for the next beam.
const BRANCHES: usize = 3;

impl Explorer {
    /// Goes one feature past the best support's size. An empty best support needs no beam, as
    /// it has been tried against far more pairs.
    pub fn beam_search(&mut self) -> Result<()> {
        let width = if self.fitter.is_quadratic() { 32 } else { 16 };
        let mut beam = vec![self.fits[0].clone()];
        let mut size = 0;
        while size <= self.best.size() && (1..=MAX_BEAM_SIZE).contains(&self.best.size()) {
            beam = self.extended(&beam, width)?;
            size += 1;
        }
        self.polish(self.best.clone())
    }

    /// The best distinct supports that add one feature to one of `beam`.
    fn extended(&mut self, beam: &[Arc<Fit>], width: usize) -> Result<Vec<Arc<Fit>>> {
        let mut moves = Vec::new();
        for fit in beam.iter().filter(|fit| fit.size() < self.prior.max_size()) {
            let Some(tableau) = Tableau::new(&mut self.fitter, fit)? else {
                continue;
            };
            let reductions = tableau.reductions();
            for j in largest(&reductions, BRANCHES.max(width / beam.len())) {
                let gain = tableau.gains.of(reductions[j], fit.loss, fit.size());
                moves.push((fit.evidence + gain, fit, j));
            }
        }
        moves.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut next: Vec<Arc<Fit>> = Vec::new();
        for (_, parent, j) in moves.into_iter().take(2 * width) {
            let fit = self.fit(&parent.neighbor(None, Some(j)), parent)?;
            if fit.size() > parent.size() && next.iter().all(|known| known.key != fit.key) {
                next.push(fit);
            }
        }
        next.sort_by(|a, b| b.evidence.total_cmp(&a.evidence));
        next.truncate(width);
        Ok(next)
    }
}
