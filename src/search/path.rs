//! The best mode at each λ, found in parallel from the best supports of the search.

use std::sync::Arc;

use super::moves::{backward, polish};
use crate::control::parallel_map;
use crate::error::Result;
use crate::score::{Fit, Precision, Scorer};

/// Here ICM's precision is close to the one that maximises the evidence.
const NATURAL_LAMBDA: f64 = 0.5;
/// Between close λ, a support's evidence changes by less than this.
const REACH: f64 = 1.5;
/// The multiply-adds of a fit, past which the path takes fewer λ and visits fewer sizes. The mode
/// is the same either way.
const COSTLY_FIT: f64 = 5e5;

pub struct PathPoint {
    pub scorer: Scorer,
    pub mode: Fit,
    /// Tested only where the point might be chosen.
    pub is_separated: bool,
}

pub struct Path {
    pub points: Vec<PathPoint>,
    /// The point at whose λ the search ran.
    pub anchor: usize,
}

/// The λ to search at: the one nearest the natural value.
pub fn anchor_lambda(lambdas: Option<&[f64]>) -> f64 {
    let distance = |lambda: &f64| (lambda / NATURAL_LAMBDA).ln().abs();
    let given = lambdas.into_iter().flatten().copied();
    (given.min_by(|a, b| distance(a).total_cmp(&distance(b)))).unwrap_or(NATURAL_LAMBDA)
}

fn is_costly(scorer: &Scorer) -> bool {
    let (fitter, order) = (&scorer.fitter, scorer.best().factor.size() as f64);
    let rows = if fitter.is_quadratic() {
        5.0 * order
    } else {
        fitter.scale.nominal_rows
    };
    rows * order * order > COSTLY_FIT
}

/// ¼, ½, 1 and on in equal ratios to where the strongest member collapses.
fn automatic_grid(scorer: &Scorer) -> Vec<f64> {
    let statistics = scorer.fitter.wald_statistics(&scorer.best());
    let strongest = statistics.into_iter().fold(0.0, f64::max);
    let octaves = (strongest / (8.0 * scorer.fitter.scale.n_outputs as f64)).log2();
    let octaves = octaves.ceil().clamp(0.0, 60.0);
    let most_steps = if scorer.fitter.is_quadratic() && !is_costly(scorer) {
        4.0
    } else {
        2.0
    };
    let stride = (octaves / most_steps).ceil().max(1.0);
    let steps =
        (0..=(octaves / stride).ceil() as i32).map(|step| (f64::from(step) * stride).exp2());
    [0.25, NATURAL_LAMBDA].into_iter().chain(steps).collect()
}

fn search_at(anchor: &Scorer, lambda: f64) -> Result<Scorer> {
    let mut scorer = anchor.at_lambda(lambda)?;
    let (leaders, m) = (anchor.leaders(REACH), anchor.fitter.scale.n_outputs);
    let fit = scorer.fit(&leaders[0].support, &leaders[0])?;
    let weakest = (scorer.fitter.wald_statistics(&fit).into_iter()).fold(f64::MAX, f64::min);
    if weakest < 2.0 * anchor.prior.multiplicity() + 10.0 + 8.0 * lambda * m as f64 {
        backward(&mut scorer, fit, 0.0)?;
    }
    if (lambda / anchor.fitter.lambda).ln().abs() < 1.0 {
        (leaders[1..].iter().take(3))
            .try_for_each(|rival| scorer.fit(&rival.support, rival).map(drop))?;
    }
    // A lower λ lets features survive that collapsed at the anchor's, but with one output they
    // are too weak to pay their way unless the prior is. A higher λ matters if it lost members.
    let is_prior_weak = anchor.prior.of_size(0) - anchor.prior.of_size(1) < 3.0;
    let may_gain = is_prior_weak || (lambda < anchor.fitter.lambda && m > 1);
    let has_changed = scorer.best().size() > 0 && scorer.best().key != anchor.best().key;
    if may_gain || (has_changed && anchor.fitter.is_quadratic() && !is_costly(anchor)) {
        let best = scorer.best();
        polish(&mut scorer, best, f64::INFINITY)?;
    }
    Ok(scorer)
}

fn point_at(anchor: &Scorer, lambda: f64) -> Result<PathPoint> {
    let mut scorer = match lambda == anchor.fitter.lambda {
        true => anchor.without_cache(),
        false => search_at(anchor, lambda)?,
    };
    let may_win = scorer.best_score() > anchor.best_score() - 0.1;
    let is_precise = may_win || anchor.fitter.is_quadratic();
    let mode = scorer.mode(if is_precise {
        Precision::Full
    } else {
        Precision::Search
    })?;
    // A coefficient on its way to infinity has a small Wald statistic, whatever its evidence.
    let limit = 30.0 * f64::max(1.0, 2.0 * lambda) * anchor.fitter.scale.n_outputs as f64;
    let is_separated = may_win
        && (scorer.fitter.wald_statistics(&mode).iter()).any(|&statistic| statistic < limit)
        && scorer.fitter.is_separated(&mode)?;
    Ok(PathPoint {
        scorer,
        mode,
        is_separated,
    })
}

impl Path {
    /// Walks down to the empty model, so that every size has a support.
    pub fn visit_smaller_sizes(scorer: &mut Scorer) -> Result<()> {
        if scorer.fitter.is_quadratic() || !is_costly(scorer) {
            let best = scorer.best();
            backward(scorer, best, f64::INFINITY)?;
        }
        Ok(())
    }

    pub fn trace(anchor: &Scorer, lambdas: Option<&[f64]>) -> Result<Self> {
        let grid = lambdas.map_or_else(|| automatic_grid(anchor), <[f64]>::to_vec);
        let position = grid
            .iter()
            .position(|&lambda| lambda == anchor.fitter.lambda);
        let points = parallel_map(grid, |lambda| point_at(anchor, lambda));
        Ok(Self {
            points: points.into_iter().collect::<Result<_>>()?,
            anchor: position.expect("the search ran at a λ of the grid"),
        })
    }

    /// At the anchor's λ, the best support found of each size.
    pub fn by_size(&self) -> Vec<Arc<Fit>> {
        self.points[self.anchor].scorer.by_size().cloned().collect()
    }
}
