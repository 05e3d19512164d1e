//! The best mode at each λ, found in parallel from the supports that the search has pooled.

use std::sync::Arc;

use super::explorer::Explorer;
use crate::control::parallel_map;
use crate::error::Result;
use crate::mode::{Fit, Precision};

/// Here ICM's precision is close to the one that maximises the evidence.
pub const NATURAL_LAMBDA: f64 = 0.5;

pub struct PathPoint {
    pub explorer: Explorer,
    pub mode: Fit,
    /// Tested only where the point might be chosen.
    pub is_separated: bool,
}

pub struct Path {
    pub points: Vec<PathPoint>,
    /// The point at whose λ the search ran.
    pub anchor: usize,
    /// At that λ, the best support found of each size, by size.
    pub by_size: Vec<Arc<Fit>>,

    pub n_passes: usize,
    pub search_converged: bool,
}

/// The λ to search at: the one nearest the natural value.
pub fn anchor_lambda(lambdas: Option<&[f64]>) -> f64 {
    let distance = |lambda: &f64| (lambda / NATURAL_LAMBDA).ln().abs();
    let given = lambdas.into_iter().flatten().copied();
    (given.min_by(|a, b| distance(a).total_cmp(&distance(b)))).unwrap_or(NATURAL_LAMBDA)
}

/// ¼, ½, 1 and on in equal ratios to where the strongest member collapses.
fn automatic_grid(explorer: &Explorer) -> Vec<f64> {
    let statistics = explorer.wald_statistics(&explorer.best);
    let strongest = statistics.into_iter().fold(0.0, f64::max);
    let octaves = (strongest / (8.0 * explorer.fitter.scale.n_outputs as f64)).log2();
    let octaves = octaves.ceil().clamp(0.0, 60.0);
    let is_cheap =
        explorer.fitter.is_quadratic() && !explorer.fitter.is_costly(explorer.best.size());
    let most_steps = if is_cheap { 4.0 } else { 2.0 };
    let stride = (octaves / most_steps).ceil().max(1.0);
    let steps =
        (0..=(octaves / stride).ceil() as i32).map(|step| (f64::from(step) * stride).exp2());
    [0.25, NATURAL_LAMBDA].into_iter().chain(steps).collect()
}

fn is_close(anchor: &Explorer, lambda: f64) -> bool {
    (lambda / anchor.fitter.lambda).ln().abs() < 1.0
}

fn search_at(anchor: &Explorer, lambda: f64) -> Result<Explorer> {
    let mut explorer = anchor.at_lambda(lambda);
    let is_small = anchor.has_few_columns();
    // Between close λ a member's evidence changes by a few tenths at most.
    let floor = anchor.best_score() - if is_small { 3.0 } else { 1.0 };
    let leaders = anchor.leaders(4);
    let fit = explorer.fit(&leaders[0].support, &leaders[0])?;
    let weakest = explorer
        .wald_statistics(&fit)
        .into_iter()
        .fold(f64::MAX, f64::min);
    let entry_cost = 2.0 * (anchor.prior.n_candidates as f64).ln() + 10.0;
    if weakest < entry_cost + 8.0 * lambda * anchor.fitter.scale.n_outputs as f64 {
        explorer.backward(fit, 0.0)?;
    }
    for rival in &leaders[1..] {
        if is_close(anchor, lambda) && anchor.score(rival) > floor {
            explorer.fit(&rival.support, rival)?;
        }
    }
    // A lower λ lets features survive that collapsed at the anchor's, but with one output and
    // many columns those are too weak to pay their way. A higher λ matters if it lost members.
    let may_gain = is_small || (lambda < anchor.fitter.lambda && anchor.fitter.scale.n_outputs > 1);
    let has_changed = explorer.best.size() > 0 && explorer.best.key != anchor.best.key;
    if may_gain || anchor.prior.is_flat() || (has_changed && anchor.fitter.is_quadratic()) {
        explorer.polish(explorer.best.clone())?;
    }
    Ok(explorer)
}

fn point_at(anchor: &Explorer, lambda: f64) -> Result<PathPoint> {
    let is_anchor = lambda == anchor.fitter.lambda;
    let mut explorer = if is_anchor {
        anchor.clone()
    } else {
        search_at(anchor, lambda)?
    };
    let may_win = explorer.best_score() > anchor.best_score() - 0.1;
    let is_precise = may_win || anchor.fitter.is_quadratic();
    let mode = explorer.mode(if is_precise {
        Precision::Full
    } else {
        Precision::Search
    })?;
    // A coefficient on its way to infinity has a small Wald statistic, whatever its evidence.
    let limit = 30.0 * f64::max(1.0, 2.0 * lambda) * anchor.fitter.scale.n_outputs as f64;
    let is_separated = may_win
        && explorer
            .wald_statistics(&mode)
            .iter()
            .any(|&statistic| statistic < limit)
        && explorer.fitter.is_separated(&mode)?;
    Ok(PathPoint {
        explorer,
        mode,
        is_separated,
    })
}

impl Path {
    pub fn trace(mut anchor: Explorer, lambdas: Option<&[f64]>) -> Result<Self> {
        // Walk down to the empty model, so that every size has a support.
        while anchor.fitter.is_quadratic() || !anchor.fitter.is_costly(anchor.best.size()) {
            let best = anchor.best.clone();
            anchor.backward(best.clone(), f64::INFINITY)?;
            if anchor.best.key == best.key {
                break;
            }
            anchor.polish(anchor.best.clone())?;
        }
        let mut by_size = anchor.leaders(usize::MAX);
        by_size.sort_by_key(|fit| fit.size());
        by_size.dedup_by_key(|fit| fit.size());

        let grid = lambdas.map_or_else(|| automatic_grid(&anchor), <[f64]>::to_vec);
        let position = grid
            .iter()
            .position(|&lambda| lambda == anchor.fitter.lambda);
        let points = parallel_map(grid, |lambda| point_at(&anchor, lambda));
        Ok(Self {
            points: points.into_iter().collect::<Result<_>>()?,
            anchor: position.expect("the search ran at a λ of the grid"),
            by_size,
            n_passes: 0,
            search_converged: true,
        })
    }
}
