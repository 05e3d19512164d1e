//! Which moves to try inside the working set, and how hard.

use std::sync::Arc;

use super::explorer::Explorer;
use super::probes;
use crate::divergence::pearson;
use crate::error::Result;
use crate::mode::Fit;
use crate::problem::Dispersion;
use crate::scan::Findings;

/// The mean and variance of a χ²₁ column's part in [`Findings::tail`].
const NOISE_TAIL: (f64, f64) = (0.0785, 0.24);
/// A feature that adds less than this to the score has no say in the tail factor.
const DOUBTFUL_MARGIN: f64 = 4.0;
/// With this many samples, greedy steps seldom go astray.
pub const MANY_SAMPLES: f64 = 400.0;
/// Beyond this many samples a dense start costs much and finds nothing that greedy steps miss.
pub const MAX_DENSE_SAMPLES: f64 = 1500.0;

/// A column's squared correlations with all the others, summed, beyond what chance would give.
/// `None` if the pass had no vector made of columns.
pub fn relatives(explorer: &Explorer, findings: &Findings) -> Option<f64> {
    let (scale, p) = (explorer.fitter.scale, findings.n_candidates as f64);
    let n = scale.total_weight;
    let chance = p * n / (n - scale.n_fixed as f64) + 2.0 * (2.0 * p).sqrt();
    // One is the column itself, and a couple more are within the error of one vector.
    Some(((findings.likeness()? - chance) / n - 3.0).max(0.0))
}

/// Whether correlations among the columns are at least twice what chance gives.
pub fn are_related(explorer: &Explorer, relatives: f64) -> bool {
    relatives > explorer.prior.n_candidates as f64 / explorer.fitter.scale.total_weight
}

/// How hard to search the working set.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Effort {
    #[default]
    Usual,
    /// Samples are few, and some member is weak or further ones cost little: a wrong support
    /// looks like that.
    Doubtful,
    /// The columns left over do not look like noise, so there may be many signals. Then the
    /// score falls for a long way before it rises.
    Thorough,
}

impl Effort {
    /// Judged by the best support and by a pass on its residual.
    pub fn needed(explorer: &Explorer, findings: &Findings, relatives: f64) -> Effort {
        let (scale, best, p) = (
            explorer.fitter.scale,
            &explorer.best,
            findings.n_candidates as f64,
        );
        let excess = (findings.tail() - NOISE_TAIL.0 * p) / (NOISE_TAIL.1 * p).sqrt();
        // Related columns reach the tail together, so that it varies more.
        if scale.n_outputs == 1 && excess > 3.0 * (1.0 + 0.7 * relatives).sqrt() {
            return Effort::Thorough;
        }
        let has_few_samples = scale.total_weight < 25.0 * best.size() as f64;
        let is_weak = |statistic: &f64| *statistic < 2.0 * p.ln() + 10.0;
        // Three features of noise would cost more than this.
        let floor = explorer.best_score() - 4.5;
        let is_level =
            |fit: &Arc<Fit>| fit.size() >= best.size() + 3 && explorer.score(fit) > floor;
        let is_flat = scale.total_weight < MANY_SAMPLES && explorer.fits.iter().any(is_level);
        match is_flat || (has_few_samples && explorer.wald_statistics(best).iter().any(is_weak)) {
            true => Effort::Doubtful,
            false => Effort::Usual,
        }
    }
}

pub fn search_working_set(
    explorer: &mut Explorer,
    is_first: bool,
    effort: Effort,
    relatives: f64,
) -> Result<()> {
    let (n_columns, scale) = (
        explorer.fitter.set.candidates().len(),
        explorer.fitter.scale,
    );
    if n_columns == 0 {
        return Ok(());
    }
    let is_small = explorer.has_few_columns();
    let effort = if is_small { Effort::Thorough } else { effort };
    // How far past the best score to go, the dense starts, and how many supports to polish.
    let (margin, noise_shares, n_starts): (f64, &[f64], usize) = match effort {
        Effort::Usual if scale.total_weight >= MANY_SAMPLES => (4.0, &[], 1),
        Effort::Usual => (10.0, &[], 1),
        Effort::Doubtful if scale.total_weight >= MANY_SAMPLES => (50.0, &[0.03], 3),
        Effort::Doubtful => (30.0, &[0.03], 3),
        Effort::Thorough => (50.0, &[0.03, 0.1, 0.01], if is_small { 8 } else { 1 }),
    };
    let mut settled = (!is_first && effort == Effort::Usual).then_some(explorer.best.key);
    if settled.is_some() {
        climb(explorer, 0.5)?;
    }
    if settled != Some(explorer.best.key) {
        climb(explorer, margin)?;
    }
    settled = Some(explorer.best.key);
    if scale.n_outputs == 1 && !noise_shares.is_empty() && may_be_astray(explorer, relatives) {
        explorer.dense_starts(noise_shares)?;
    }
    let n_seeds = match is_small {
        true => n_columns,
        false => probes::seed_count(explorer).max(6),
    };
    for fit in explorer.add_pairs(&explorer.best.clone(), n_seeds, explorer.best_score())? {
        explorer.backward(fit, 5.0)?;
    }
    for leader in explorer.leaders(n_starts).into_iter().skip(1) {
        explorer.polish(leader)?;
    }
    if settled != Some(explorer.best.key) {
        climb(explorer, margin)?;
    }
    update_tail_factor(explorer, margin)
}

/// Whether a dense start may find what greedy steps have missed. It needs nearly all of y to be
/// signal, which among related columns the greedy steps would have shown by now.
fn may_be_astray(explorer: &Explorer, relatives: f64) -> bool {
    let (scale, null) = (explorer.fitter.scale, &explorer.fitter.null);
    let n = scale.total_weight;
    let unexplained = |loss: f64| {
        (2.0 * (scale.log_likelihood(null.loss) - scale.log_likelihood(loss)) / n).exp()
    };
    let least = (explorer.fits.iter().map(|fit| fit.loss)).fold(f64::MAX, f64::min);
    let is_hopeful = unexplained(explorer.best.loss) > 0.15
        && (unexplained(least) < 0.4 || !are_related(explorer, relatives));
    n < MANY_SAMPLES || (n < MAX_DENSE_SAMPLES && is_hopeful)
}

/// Goes forward past the best score and back again, then polishes, until nothing improves.
fn climb(explorer: &mut Explorer, margin: f64) -> Result<()> {
    loop {
        let top = explorer.forward(explorer.best.clone(), margin)?;
        let reached = explorer.best.key;
        explorer.backward(top, margin.min(10.0))?;
        explorer.polish(explorer.best.clone())?;
        if explorer.best.key == reached {
            return Ok(());
        }
    }
}

/// Sets the tail factor from the best support, and searches again if that changed it much.
fn update_tail_factor(explorer: &mut Explorer, margin: f64) -> Result<()> {
    let Dispersion::Estimated { loss_floor } = explorer.fitter.scale.dispersion else {
        return Ok(());
    };
    if explorer.fitter.is_quadratic() {
        return Ok(()); // The deviance is Pearson's χ², so the factor is one.
    }
    for _ in 0..4 {
        let best = explorer.best.clone();
        // A false feature that absorbs an outlier would vouch for light tails, and so for itself.
        let floor = explorer.best_score() - DOUBTFUL_MARGIN;
        let rivals = explorer
            .fits
            .iter()
            .filter(|fit| explorer.score(fit) > floor);
        let trusted = rivals.min_by_key(|fit| fit.size()).unwrap_or(&best);
        let expansion = explorer.fitter.expansion_at(trusted)?;
        let pearson = pearson(&expansion.residual[0], &expansion.weights);
        let factor = (2.0 * trusted.loss / pearson).clamp(1e-3, 1e3);
        let change = (factor / explorer.fitter.scale.tail_factor).ln().abs();
        if best.loss <= loss_floor || change.is_nan() || change < 0.02 {
            break;
        }
        explorer.fitter.scale.tail_factor = factor;
        let refitted = explorer.restart(&best)?;
        explorer.backward(refitted, 10.0)?;
        climb(explorer, margin)?;
    }
    Ok(())
}
