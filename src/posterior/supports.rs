//! One list of weighted supports for draws, intervals and predictions.
//!
//! The chains' states are a sample of the posterior, but a noisier guide to it than the inclusion
//! probabilities. So their weights are raked until they give those probabilities too.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::chains::Estimate;
use super::slot::Slot;
use super::target::Draw;
use crate::error::Result;
use crate::scan::largest;
use crate::search::Component;

/// The covariances of all supports take about this many numbers, within these counts of supports.
const MAX_NUMBERS: usize = 600_000;
const N_SUPPORTS: (usize, usize) = (16, 1500);
/// A feature this probable is in some support, and so has an effect size.
const NOTABLE: f64 = 0.005;
/// The supports that are added for that start with at most this weight in all.
const ADDED_WEIGHT: f64 = 0.3;
const RAKING_SWEEPS: usize = 40;
/// A constraint changes a weight by at most this factor, in all sweeps together.
const MAX_FACTOR: f64 = 100.0;

pub fn weighted(
    components: &mut [Component],
    estimate: &Estimate,
    draws: &[Draw],
    slots: &[(Arc<Slot>, f64)],
) -> Result<Vec<(Draw, f64)>> {
    let order = draws
        .iter()
        .map(|draw| draw.fit.factor.size())
        .max()
        .unwrap_or(0);
    let room = (MAX_NUMBERS / (order * order / 2 + 1)).clamp(N_SUPPORTS.0, N_SUPPORTS.1);
    let count = room.min(draws.len());
    let mut supports: Vec<(Draw, f64)> = Vec::new();
    let mut places = FxHashMap::default();
    let mut add = |draw: Draw, weight: f64| {
        let place = *places.entry(draw.key()).or_insert(supports.len());
        if place == supports.len() {
            supports.push((draw, 0.0));
        }
        supports[place].1 += weight;
    };
    let mut is_held = vec![false; estimate.probabilities.len()];
    for draw in (0..count).map(|i| &draws[i * draws.len() / count]) {
        draw.fit.support.iter().for_each(|&j| is_held[j] = true);
        add(draw.clone(), (count as f64).recip());
    }

    let mut likeliest: Vec<(f64, Option<&Slot>)> = vec![(0.0, None); is_held.len()];
    for (slot, count) in slots {
        for (j, share) in slot.entries() {
            if count * share > likeliest[j].0 {
                likeliest[j] = (count * share, Some(slot));
            }
        }
    }
    let notable = largest(&estimate.probabilities, is_held.len(), NOTABLE);
    let missing: Vec<usize> = notable
        .iter()
        .copied()
        .filter(|&j| !is_held[j])
        .take(room)
        .collect();
    let factor = (ADDED_WEIGHT
        / missing
            .iter()
            .map(|&j| estimate.probabilities[j])
            .sum::<f64>())
    .min(1.0);
    for j in missing {
        let Some(slot) = likeliest[j].1 else { continue };
        let component = slot.component;
        if let Some(fit) = components[component]
            .scorer
            .fit_neighbor(&slot.base, None, Some(j))?
        {
            add(Draw { component, fit }, factor * estimate.probabilities[j]);
        }
    }
    // The likeliest slot left empty, so that a member of every draw can still be given less than one.
    for (slot, _) in slots
        .iter()
        .filter(|(slot, count)| slot.empty * count > NOTABLE * count.max(1.0))
        .take(room / 8)
    {
        let draw = Draw {
            component: slot.component,
            fit: slot.base.clone(),
        };
        add(draw, 1e-3 / count as f64);
    }

    let mut holders = vec![Vec::new(); is_held.len() + components.len()];
    for (at, (draw, _)) in supports.iter().enumerate() {
        draw.fit.support.iter().for_each(|&j| holders[j].push(at));
        holders[is_held.len() + draw.component].push(at);
    }
    let targets = estimate
        .probabilities
        .iter()
        .chain(&estimate.component_probabilities);
    let mut constraints: Vec<(Vec<usize>, f64)> =
        holders.into_iter().zip(targets.copied()).collect();
    // Faint features stand for the many like them that no support holds, unless the sample has
    // made too much of them.
    constraints.retain(|(holders, target)| {
        let weight: f64 = holders.iter().map(|&at| supports[at].1).sum();
        (1..supports.len()).contains(&holders.len()) && weight.max(*target) > NOTABLE
    });
    constraints.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut weights: Vec<f64> = supports.iter().map(|support| support.1).collect();
    rake(&mut weights, &constraints);
    Ok(supports
        .into_iter()
        .map(|support| support.0)
        .zip(weights)
        .collect())
}

/// Iterative proportional fitting: each constraint's holders should have its share of the weight.
pub(super) fn rake(weights: &mut [f64], constraints: &[(Vec<usize>, f64)]) {
    let mut factors = vec![1.0; constraints.len()];
    for sweep in 0..=RAKING_SWEEPS {
        let mut all: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= all);
        all = 1.0;
        for ((holders, target), factor) in constraints
            .iter()
            .zip(&mut factors)
            .filter(|_| sweep < RAKING_SWEEPS)
        {
            let held: f64 = holders.iter().map(|&at| weights[at]).sum();
            let wanted = target / (1.0 - target).max(1e-9) * (all - held).max(1e-12) / held;
            let change = (*factor * wanted).clamp(MAX_FACTOR.recip(), MAX_FACTOR) / *factor;
            holders.iter().for_each(|&at| weights[at] *= change);
            all += held * (change - 1.0);
            *factor *= change;
        }
    }
}
