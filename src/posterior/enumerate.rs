//! Visits supports in order of score.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::node::{Node, odds_against};
use super::{Budget, REACH};
use crate::error::Result;
use crate::mode::{Fit, key_of, key_of_column};
use crate::search::{Explorer, FEW_COLUMNS};

/// A fitted support with this share of the visited mass gets a visit, even beyond the budget.
const WEIGHTY_SHARE: f64 = 0.1;
/// Where predictions flatter, most fits lead to no visit. So many count as one.
const FITS_PER_VISIT: usize = 32;

struct Candidate {
    /// Relative to the mode's.
    weight: f64,
    near: Arc<Fit>,
    removed: Option<usize>,
    added: Option<usize>,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.weight.total_cmp(&other.weight)
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

pub(super) fn best_first(
    explorer: &mut Explorer,
    root: Node,
    budget: &Budget,
) -> Result<Vec<Node>> {
    let top = explorer.score(&root.fit);
    let weight_of = |explorer: &Explorer, fit: &Fit| odds_against(explorer.score(fit), top);
    // Among many columns the lightest supports are mere noise features, which need no visit.
    let ceiling = if explorer.is_saturated() { 1e-3 } else { 1e-2 };
    let least = (explorer.prior.n_candidates as f64 * 1e-5).clamp(1e-4, ceiling);
    let unchanged = |near: Arc<Fit>, weight| Candidate {
        weight,
        near,
        removed: None,
        added: None,
    };
    let mut queue = BinaryHeap::new();
    let (mut n_pooled, mut n_fitted, mut mass) = (0, 0, 0.0);
    let mut visited = FxHashSet::from_iter([root.fit.key]);
    let mut nodes = Vec::new();
    let mut next = Some(root);

    while let Some(node) = next.take() {
        if node.weight > 100.0 * least && explorer.has_few_columns() {
            explorer.add_pairs(&node.fit, FEW_COLUMNS, top + least.ln() + 3.0)?;
        }
        // Other optima may lie beyond a valley that single moves would not cross.
        let pooled = explorer.fits[n_pooled..].iter();
        let pooled = pooled.map(|fit| unchanged(fit.clone(), weight_of(explorer, fit)));
        queue.extend(pooled.filter(|candidate| candidate.weight > least));
        n_pooled = explorer.fits.len();
        for slot in &node.slots {
            for (added, odds) in slot
                .changes()
                .filter(|change| node.weight * change.1 > least)
            {
                if !visited.contains(&(slot.base_key ^ added.map_or(0, key_of_column))) {
                    queue.push(Candidate {
                        weight: node.weight * odds,
                        near: node.fit.clone(),
                        removed: slot.member,
                        added,
                    });
                }
            }
        }
        mass += node.weight;
        nodes.push(node);
        while next.is_none() {
            let Some(candidate) = queue.pop() else { break };
            if !budget.allows(explorer, nodes.len().max(n_fitted / FITS_PER_VISIT)) {
                if candidate.weight < WEIGHTY_SHARE * mass {
                    break;
                }
                if candidate.removed.or(candidate.added).is_some() {
                    continue; // Its weight is only a prediction.
                }
            }
            let support = candidate.near.neighbor(candidate.removed, candidate.added);
            if visited.contains(&key_of(&support)) {
                continue;
            }
            let fit = explorer.fit(&support, &candidate.near)?;
            n_fitted += 1;
            let weight = weight_of(explorer, &fit);
            if weight <= least || visited.contains(&fit.key) {
                continue;
            }
            if weight < 0.5 * candidate.weight {
                queue.push(unchanged(fit, weight));
                continue;
            }
            visited.insert(fit.key);
            if !explorer.is_saturated() {
                // The head of the queue comes next, and a batch of products is far cheaper.
                let due = queue.iter().filter_map(|candidate| candidate.added);
                explorer
                    .fitter
                    .gram
                    .prepare_with(&explorer.fitter.set, &fit.support, due);
            }
            next = Some(Node::new(explorer, fit, weight, top - REACH)?);
        }
    }
    Ok(nodes)
}
