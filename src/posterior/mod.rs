//! The posterior over supports at one λ, each weighed by exp(score).
//!
//! Where the mode holds a fair share of the mass, supports are enumerated best first and weighed
//! exactly. Where many signals each have rivals, no list could hold the mass, and a Gibbs walk
//! samples it. Either way, inclusion probabilities are averaged over every slot's alternatives,
//! visited or not, which makes them far more precise than counting visits.

mod enumerate;
mod inclusion;
mod node;
mod thinning;
mod walk;

use std::sync::Arc;

use rustc_hash::FxHashSet;

pub use inclusion::Inclusion;

use crate::error::Result;
use crate::mode::Fit;
use crate::search::Explorer;
use node::{Node, odds_against};

/// The enumeration gives way to the walk if the mode seems to hold less of the mass than this.
const LEAST_MODE_SHARE: f64 = 0.01;

/// Alternatives this far below the mode's score are ignored.
const REACH: f64 = 10.0;
/// A narrowed working set keeps every column with these odds in some slot of the mode, and if
/// those are fewer than `LEAST_KEPT`, the next best.
const KEPT_ODDS: f64 = 0.01;
const LEAST_KEPT: usize = 256;
/// Features this probable get an effect size, even if no visited support held them.
const REPORTED_PROBABILITY: f64 = 0.005;

/// The least [`crate::mode::Fitter::work`] that a posterior may take: some milliseconds' worth.
const LEAST_ALLOWANCE: f64 = 6e7;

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

fn node_at_mode(explorer: &mut Explorer) -> Result<Node> {
    Node::new(
        explorer,
        explorer.best.clone(),
        1.0,
        explorer.best_score() - REACH,
    )
}

/// Where a visit would be spent on reading the working set, and many visits are due, drops the
/// improbable columns. That buys several times the visits.
fn narrowed(explorer: &mut Explorer, root: Node) -> Result<Node> {
    let probable = root.rivals().filter(|rival| rival.1 > KEPT_ODDS);
    let probable: FxHashSet<usize> = probable.map(|rival| rival.0).collect();
    let (count, fitter) = (probable.len().max(LEAST_KEPT), &explorer.fitter);
    let is_dear = fitter.scale.nominal_rows > 200.0 && fitter.set.len() > root.fit.size() + count;
    if !is_dear || root.share() > 0.1 {
        return Ok(root);
    }
    explorer.keep_rivals(root.rivals(), count)?;
    if explorer.fitter.is_quadratic() {
        explorer.fitter.gram.prepare_all(&explorer.fitter.set);
    }
    node_at_mode(explorer)
}

impl Posterior {
    pub fn explore(explorer: &mut Explorer, seed: u64) -> Result<Self> {
        let root = node_at_mode(explorer)?;
        let mode_share = root.share();
        let root = narrowed(explorer, root)?;
        let (budget, score) = (Budget::new(explorer), explorer.score(&root.fit));
        let is_listed = mode_share > LEAST_MODE_SHARE || explorer.has_few_columns();
        let mut nodes = match is_listed {
            true => enumerate::best_first(explorer, root, &budget)?,
            false => walk::gibbs(explorer, root, &budget, seed)?,
        };
        nodes.iter_mut().for_each(|node| node.correct(explorer));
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
