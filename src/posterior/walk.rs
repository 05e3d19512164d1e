//! A Gibbs walk in continuous time: each slot is redrawn at unit rate, given the others.
//! Only changes are simulated, and a support is weighed by the time expected in it.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustc_hash::FxHashMap;

use super::node::{Choices, Node, odds_against};
use super::{Budget, REACH};
use crate::error::Result;
use crate::mode::key_of;
use crate::search::Explorer;

const STEPS_PER_NODE: usize = 8;

/// The item in whose stretch `point` falls, when the lengths are laid end to end.
fn item_at<T>(mut items: impl Iterator<Item = (T, f64)>, mut point: f64) -> Option<(T, f64)> {
    items.find(|(_, length)| {
        point -= length;
        point < 0.0
    })
}

pub(super) fn gibbs(
    explorer: &mut Explorer,
    root: Node,
    budget: &Budget,
    seed: u64,
) -> Result<Vec<Node>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut index = FxHashMap::from_iter([(root.fit.key, 0)]);
    let mut nodes = vec![Node {
        weight: 0.0,
        ..root
    }];
    let (mut at, mut steps) = (0, 0);
    loop {
        let n_visited = nodes.len();
        let Node { fit, slots, weight } = &mut nodes[at];
        let rate = |slot: &Choices| 1.0 - (1.0 + slot.odds_of_change()).recip();
        let rates: Vec<f64> = slots.iter().map(rate).collect();
        let total: f64 = rates.iter().sum();
        *weight += total.max(1e-3).recip();
        steps += 1;
        if steps > STEPS_PER_NODE * (n_visited + 100) || !budget.allows(explorer, n_visited) {
            return Ok(nodes);
        }
        let point = rng.random::<f64>() * total;
        let Some((slot, _)) = item_at(slots.iter_mut().zip(rates), point) else {
            continue;
        };
        let point = rng.random::<f64>() * slot.odds_of_change();
        let Some((added, odds)) = item_at(slot.changes(), point) else {
            continue;
        };
        let (support, score) = (fit.neighbor(slot.member, added), explorer.score(fit));
        let next = explorer.fit(&support, fit)?;
        slot.correct(explorer, score);
        // Stay put in so far as the prediction flattered the jump.
        let exact_odds = odds_against(explorer.score(&next), score);
        if next.key != key_of(&support) || rng.random::<f64>() * odds > exact_odds {
            continue;
        }
        at = *index.entry(next.key).or_insert(n_visited);
        if at == n_visited {
            let floor = explorer.score(&next) - 0.8 * REACH;
            nodes.push(Node::new(explorer, next, 0.0, floor)?);
        }
    }
}
