//! A Gibbs walk in continuous time: each slot is redrawn at unit rate, given the others.
//! Only changes are simulated, and a support is weighed by the time expected in it.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Budget, Node, REACH, odds};
use crate::error::Result;
use crate::mode::key_of;
use crate::search::Explorer;

const STEPS_PER_NODE: usize = 8;
/// With more rows than this, a step would be spent on reading the working set.
const LONG_COLUMNS: f64 = 200.0;
/// The walk then keeps every column this close to the mode's score in some slot, and if those are
/// fewer than `LEAST_KEPT`, the next best.
const CLOSE: f64 = 4.5;
const LEAST_KEPT: usize = 256;

struct Jump {
    rate: f64,
    odds: f64,
    removed: Option<usize>,
    added: Option<usize>,
}

fn jumps(explorer: &Explorer, node: &Node) -> Vec<Jump> {
    let mut jumps = Vec::new();
    for slot in &node.slots {
        let choices: Vec<_> = odds(explorer, slot, explorer.score(&node.fit), f64::MIN).collect();
        let total = 1.0 + choices.iter().map(|choice| choice.1).sum::<f64>();
        jumps.extend(choices.into_iter().map(|(added, odds)| Jump {
            rate: odds / total,
            odds,
            removed: slot.member,
            added,
        }));
    }
    jumps
}

/// Drops the improbable columns, which buys many more steps. Gives the mode's node anew.
fn narrow(explorer: &mut Explorer, root: &Node, budget: &mut Budget) -> Result<Node> {
    let (before, floor) = (explorer.fitter.work, explorer.best_score() - CLOSE);
    let entries = root.slots.iter().flat_map(|slot| &slot.entries);
    let close: FxHashSet<usize> = entries.filter(|e| e.1 > floor).map(|e| e.0).collect();
    explorer.keep_rivals(&root.slots, root.fit.size() + close.len().max(LEAST_KEPT))?;
    if explorer.fitter.is_quadratic() {
        explorer.fitter.gram.prepare_all(&explorer.fitter.set);
    }
    let root = Node::at_mode(explorer)?;
    budget.work_limit += explorer.fitter.work - before;
    Ok(root)
}

pub(super) fn gibbs(
    explorer: &mut Explorer,
    root: Node,
    mut budget: Budget,
    seed: u64,
) -> Result<Vec<Node>> {
    let root = match explorer.fitter.scale.nominal_rows > LONG_COLUMNS {
        true => narrow(explorer, &root, &mut budget)?,
        false => root,
    };
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut index = FxHashMap::from_iter([(root.fit.key, 0)]);
    let mut nodes = vec![Node {
        weight: 0.0,
        ..root
    }];
    let (mut at, mut steps) = (0, 0);
    loop {
        let fit = nodes[at].fit.clone();
        let jumps = jumps(explorer, &nodes[at]);
        explorer.fitter.work += 300.0 * jumps.len() as f64;
        let total: f64 = jumps.iter().map(|jump| jump.rate).sum();
        nodes[at].weight += total.max(1e-3).recip();
        steps += 1;
        if steps > STEPS_PER_NODE * (nodes.len() + 100) || !budget.allows(explorer, nodes.len()) {
            return Ok(nodes);
        }
        let mut remaining = rng.random::<f64>() * total;
        let Some(jump) = jumps.iter().find(|jump| {
            remaining -= jump.rate;
            remaining < 0.0
        }) else {
            continue;
        };
        let support = fit.neighbor(jump.removed, jump.added);
        let next = explorer.fit(&support, &fit)?;
        // Stay put in so far as the prediction flattered the jump.
        let exact_odds = (explorer.score(&next) - explorer.score(&fit)).exp();
        if next.key != key_of(&support) || rng.random::<f64>() * jump.odds > exact_odds {
            continue;
        }
        at = *index.entry(next.key).or_insert(nodes.len());
        if at == nodes.len() {
            nodes.push(Node {
                slots: explorer.slots(&next, explorer.score(&next) - 0.8 * REACH)?,
                fit: next,
                weight: 0.0,
            });
        }
    }
}
