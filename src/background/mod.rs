//! The dense background: a term u ~ N(0, gφK) in the linear predictor, for every family.
//!
//! Integrating u out turns the curvature W into (W⁻¹ + gK)⁻¹, so the search and the posterior run
//! as they do without it. The posterior of g is stood for by a few values, each the best for some
//! support, and each a [`Component`] with the mass of the values of g that are nearest to it.

mod joint_mode;
mod kinship;
mod lanczos;
mod prior;
mod profile;
mod solver;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

pub use prior::{Grid, Screening, log_bayes_factor};
pub use solver::Solver;

use crate::error::{Error, Result};
use crate::guard::calibrate;
use crate::kernels::{log_sum_exp, softmax, sums_of};
use crate::search::{Component, Context, Growth, grow};
use crate::status::Shortfall;
use joint_mode::JointMode;
use kinship::Kinship;

/// The model without a background counts for nothing if its mass seems this far below another's, in
/// log, or the reverse. That is generous, since masses are judged from single moves.
pub const HOPELESS: f64 = 15.0;
const MAX_SEARCHES: usize = 6;
/// The values of g at hand stand for a support if they give its evidence over all g to within this
/// much, in log. One within so many places of the grid does in any case.
const COVERED: (f64, usize) = (0.35, 4);

/// The background at one value of g.
pub struct Background {
    pub solver: Solver,
    /// The place of g in the grid, and the log posterior of each g there, less the log evidence at
    /// this one.
    at: usize,
    log_posteriors: Vec<f64>,
    /// What this g adds to the evidence of every support.
    log_constant: f64,
    /// The variance of the error of u in a new sample, over the dispersion.
    pub held_out_variance: f64,
    /// The share of its curvature that the average column keeps.
    pub curvature_share: f64,
}

impl Background {
    /// The posterior standard deviation.
    fn spread_of_share(&self, grid: &Grid) -> f64 {
        let columns = [&softmax(&self.log_posteriors)[..], &grid.shares];
        let [mean, square] = sums_of(columns, |[p, share]| [p * share, p * share * share]);
        (square - mean * mean).max(0.0).sqrt()
    }
}

/// For each component with a background, the places in the grid that are nearest to its own.
fn cells(components: &[Component]) -> impl Iterator<Item = Option<(&Background, Range<usize>)>> {
    let places = || {
        components
            .iter()
            .filter_map(|c| Some(c.background.as_ref()?.at))
    };
    components.iter().map(move |component| {
        let own = component.background.as_deref()?;
        let below = places().filter(|&at| at < own.at).max();
        let above = places().filter(|&at| at > own.at).min();
        let start = below.map_or(0, |at| (at + own.at + 1).div_ceil(2).min(own.at));
        let end = above.map_or(own.log_posteriors.len(), |at| {
            (at + own.at + 1).div_ceil(2).min(at)
        });
        Some((own, start..end))
    })
}

/// The nearest of the components, if they stand for the support that `wanted` was found for.
fn covering(components: &[Component], wanted: &Background) -> Option<usize> {
    let cells: Vec<_> = cells(components).flatten().collect();
    let distance = |at: &usize| cells[*at].0.at.abs_diff(wanted.at);
    let nearest = (0..cells.len()).min_by_key(distance)?;
    let log_likelihood =
        |own: &Background| wanted.log_posteriors[own.at] - own.log_posteriors[own.at];
    let mass = |(own, cell): &(&Background, Range<usize>)| {
        log_likelihood(own) + log_sum_exp(&own.log_posteriors[cell.clone()])
    };
    let stood_for = log_sum_exp(&cells.iter().map(mass).collect::<Vec<_>>());
    let error = (stood_for - log_sum_exp(&wanted.log_posteriors)).abs();
    (error < COVERED.0 || distance(&nearest) <= COVERED.1).then_some(nearest)
}

/// The posterior probability of each g of the grid, given those of the components.
pub fn grid_posterior(grid: &Grid, components: &[Component], probabilities: &[f64]) -> Vec<f64> {
    let mut posterior = vec![0.0; grid.len()];
    for (cell, probability) in cells(components).zip(probabilities) {
        let Some((background, cell)) = cell else {
            continue;
        };
        let log_mass = log_sum_exp(&background.log_posteriors[cell.clone()]);
        cell.for_each(|at| {
            posterior[at] = probability * (background.log_posteriors[at] - log_mass).exp()
        });
    }
    posterior
}

/// Gives each component the mass of its cell.
pub fn weigh(components: &mut [Component]) {
    let offset = |(own, cell): (&Background, Range<usize>)| {
        own.log_constant + log_sum_exp(&own.log_posteriors[cell])
    };
    let offsets: Vec<f64> = cells(components)
        .map(|cell| cell.map_or(0.0, offset))
        .collect();
    (components.iter_mut().zip(offsets)).for_each(|(c, offset)| c.scorer.log_offset = offset);
}

/// Alternates between the best g for a support and the best support at that g. It starts from the
/// empty support, since false features would hide the background that they stand in for; and then
/// from the best support of `plain`, if that search ran to its end.
pub async fn search(
    context: &mut Context<'_>,
    grid: &Grid,
    plain: &Component,
    is_plain_finished: bool,
) -> Result<Vec<Component>> {
    let kinship = Arc::new(Kinship::new(context).await?);
    let mut components: Vec<Component> = Vec::new();
    let mut next = Some(JointMode::at(plain, &plain.scorer.fitter.null)?);
    let mut last = is_plain_finished
        .then(|| JointMode::at(plain, &plain.scorer.best()))
        .transpose()?;
    let (mut tried, mut n_searches) = (Vec::new(), 0);
    loop {
        weigh(&mut components);
        let is_plain_hopeful = components
            .iter()
            .all(|c| c.log_mass() < plain.log_mass() + HOPELESS);
        let Some(start) = next
            .take()
            .or_else(|| last.take().filter(|_| is_plain_hopeful))
        else {
            break;
        };
        if tried.contains(&start.features) {
            continue;
        }
        tried.push(start.features.clone());
        let fitter = &plain.scorer.fitter;
        let Some(mode) = start.solve(context, grid, &kinship, fitter).await? else {
            context.status.insert(Shortfall::Background);
            continue;
        };
        let covering = covering(&components, mode.background());
        // Under a quadratic loss the same g gives the same model, wherever it was expanded.
        if let Some(at) = covering.filter(|_| fitter.is_quadratic()) {
            let before = components[at].scorer.best().key;
            components[at].fit_features(context, &mode.features).await?;
            if components[at].scorer.best().key != before {
                finish(context, &mut components[at]).await?;
            }
            continue;
        }
        if n_searches == MAX_SEARCHES {
            context.status.insert(Shortfall::Background);
            break;
        }
        n_searches += 1;
        let mut component = match mode.into_component(context, plain).await {
            Err(Error::NoValidStart | Error::OnTheEdge) => continue,
            other => other?,
        };
        let first_loss = component.scorer.best().loss;
        finish(context, &mut component).await?;
        let (best, own) = (component.scorer.best(), component.background.as_deref());
        // Features that explain a share of the loss move the background's by about as much. Where
        // a profile takes many passes, it is not repeated for less than its own spread.
        let change = (best.loss / first_loss).ln().abs();
        if !(component.is_matrix_free()
            && own.is_some_and(|own| change < own.spread_of_share(grid)))
        {
            next = Some(JointMode::at(&component, &best)?);
        }
        let score = |c: &Component| {
            let own = c.background.as_ref().expect("these have one");
            c.scorer.best_score() - c.scorer.log_offset + own.log_constant
        };
        match covering {
            Some(at) if score(&component) > score(&components[at]) => components[at] = component,
            Some(_) => {}
            None => components.push(component),
        }
    }
    Ok(components)
}

async fn finish(context: &mut Context<'_>, component: &mut Component) -> Result<()> {
    grow(context, component, Growth::ToTheEnd).await?;
    calibrate(context, component).await
}
