//! The posterior over supports at one λ, each weighed by exp(score).
//!
//! Where the mode holds a fair share of the mass, supports are enumerated best first and weighed
//! exactly. Where many signals each have rivals, no list could hold the mass, and a Gibbs walk
//! samples it. Either way, inclusion probabilities are averaged over every slot's alternatives,
//! visited or not, which makes them far more precise than counting visits.

mod enumerate;
mod inclusion;
mod thinning;
mod walk;

use std::sync::Arc;

use rustc_hash::FxHashSet;

pub use inclusion::Inclusion;

use crate::error::Result;
use crate::mode::{Fit, key_of_column};
use crate::search::{Explorer, Slot};

/// The enumeration gives way to the walk if the mode seems to hold less of the mass than this.
const LEAST_MODE_SHARE: f64 = 0.01;

/// Alternatives this far below the mode's score are ignored.
const REACH: f64 = 10.0;
/// This far below, a rough score does as well as an exact one.
const NEGLIGIBLE: f64 = 6.0;
/// Features this probable get an effect size, even if no visited support held them.
const REPORTED_PROBABILITY: f64 = 0.005;

/// The least [`crate::mode::Fitter::work`] that a posterior may take: some milliseconds' worth.
const LEAST_ALLOWANCE: f64 = 6e7;

/// A visited support.
struct Node {
    fit: Arc<Fit>,
    slots: Vec<Slot>,
    weight: f64,
}

impl Node {
    fn at_mode(explorer: &mut Explorer) -> Result<Self> {
        let fit = explorer.best.clone();
        Ok(Self {
            slots: explorer.slots(&fit, explorer.best_score() - REACH)?,
            fit,
            weight: 1.0,
        })
    }
}

pub struct Posterior {
    /// Fits with weights that sum to one.
    pub components: Vec<(Arc<Fit>, f64)>,
    pub inclusion: Inclusion,
    /// An estimate of the share of the mass that the mode holds.
    pub mode_share: f64,
}

/// Says when to stop visiting supports.
struct Budget {
    work_limit: f64,
    least_visits: usize,
}

impl Budget {
    /// The arithmetic of about two passes over X.
    fn new(explorer: &Explorer) -> Self {
        let elements = explorer.fitter.scale.nominal_rows * explorer.prior.n_candidates as f64;
        let least = LEAST_ALLOWANCE * if explorer.is_saturated() { 5.0 } else { 1.0 };
        let allowance = (10.0 * elements).clamp(least, 2e10);
        Self {
            work_limit: explorer.fitter.work + allowance,
            least_visits: if explorer.fitter.is_costly(explorer.best.size()) {
                2
            } else {
                16
            },
        }
    }

    fn allows(&self, explorer: &Explorer, visited: usize) -> bool {
        visited < self.least_visits || (visited < 4096 && explorer.fitter.work < self.work_limit)
    }
}

/// exp(score − reference), kept finite.
fn odds_against(score: f64, reference: f64) -> f64 {
    (score - reference).min(300.0).exp()
}

/// A slot's odds against a score: of being empty, and of each entry predicted above `floor`.
/// Exact scores replace predicted ones where they are known and could matter.
fn odds<'a>(
    explorer: &'a Explorer,
    slot: &'a Slot,
    against: f64,
    floor: f64,
) -> impl Iterator<Item = (Option<usize>, f64)> + 'a {
    let emptied = slot.member.map(|_| (None, slot.base_score));
    let entries = slot.entries.iter().filter(move |entry| entry.1 > floor);
    let choices = emptied
        .into_iter()
        .chain(entries.map(|&(j, score)| (Some(j), score)));
    choices.map(move |(j, predicted)| {
        let matters = j.is_none() || predicted > against - NEGLIGIBLE;
        let known = || explorer.known_score(slot.base_key ^ j.map_or(0, key_of_column));
        let score = matters.then(known).flatten().unwrap_or(predicted);
        (j, odds_against(score, against))
    })
}

impl Posterior {
    pub fn explore(explorer: &mut Explorer, seed: u64) -> Result<Self> {
        let budget = Budget::new(explorer);
        let score = explorer.best_score();
        let root = Node::at_mode(explorer)?;
        let total = |slot| {
            1.0 + odds(explorer, slot, score, f64::MIN)
                .map(|o| o.1)
                .sum::<f64>()
        };
        let mode_share = root.slots.iter().map(total).product::<f64>().recip();
        let is_listed = mode_share > LEAST_MODE_SHARE || explorer.has_few_columns();
        let nodes = match is_listed {
            true => enumerate::best_first(explorer, root, &budget)?,
            false => walk::gibbs(explorer, root, budget, seed)?,
        };
        let inclusion = Inclusion::new(explorer, &nodes);

        let mut components: Vec<_> = (nodes.iter().map(|n| (n.fit.clone(), n.weight))).collect();
        if is_listed {
            // Supports that were fitted but not visited have exact weights too.
            let visited: FxHashSet<_> = nodes.iter().map(|node| node.fit.key).collect();
            let others = explorer
                .fits
                .iter()
                .filter(|fit| !visited.contains(&fit.key));
            let others = others.map(|fit| (fit.clone(), odds_against(explorer.score(fit), score)));
            components.extend(others.filter(|(_, weight)| *weight > (-REACH).exp()));
        }
        let held: FxHashSet<usize> = components
            .iter()
            .flat_map(|c| c.0.support.clone())
            .collect();
        let is_costly = explorer.fitter.is_costly(explorer.best.size());
        let reported = if is_costly {
            0.02
        } else {
            REPORTED_PROBABILITY
        };
        for (j, &(node, slot)) in inclusion.likeliest_place.iter().enumerate() {
            if inclusion.probabilities[j] > reported && !held.contains(&j) {
                let Node { fit, slots, .. } = &nodes[node];
                let fit = explorer.fit(&fit.neighbor(slots[slot].member, Some(j)), fit)?;
                components.push((fit, 1e-9 * nodes[node].weight));
            }
        }
        let total: f64 = components.iter().map(|(_, weight)| weight).sum();
        components
            .iter_mut()
            .for_each(|(_, weight)| *weight /= total);
        Ok(Self {
            components,
            inclusion,
            mode_share,
        })
    }
}
