//! Rao-Blackwellised inclusion probabilities.
//!
//! A support with feature j is some base with j in one slot. So the probability of j is the
//! expectation, over supports, of the sum over their slots of j's share of that slot.

use rustc_hash::FxHashMap;

use super::node::{Choices, Node, odds_against};
use crate::kernels::{Columns, add_scaled, dot, map_rows, weighted_gram, zeros};
use crate::mode::{Key, key_of_column};
use crate::search::Explorer;

/// Features less probable than this take no part in credible sets.
const NOTABLE_PROBABILITY: f64 = 1e-3;
const MAX_NOTABLE: usize = 1500;

pub struct Inclusion {
    /// For each column of the working set.
    pub probabilities: Vec<f64>,
    /// The node and slot that gave each column the most.
    pub(super) likeliest_place: Vec<(usize, usize)>,
    /// The more probable columns, and for each pair their correlation and joint probability.
    pub notable: Vec<usize>,
    pub correlations: Columns,
    pub joint: Columns,
}

/// What each slot of a node gives to some columns.
type Shares = Vec<Vec<(usize, f64)>>;

fn shares(explorer: &Explorer, nodes: &[Node]) -> Vec<Shares> {
    // For each base, the columns that complete it to a visited support, and that one's score.
    let mut completions: FxHashMap<Key, Vec<(usize, f64)>> = FxHashMap::default();
    for Node { fit, .. } in nodes {
        for &j in &fit.support {
            let base = completions.entry(fit.key ^ key_of_column(j)).or_default();
            base.push((j, explorer.score(fit)));
        }
    }
    let total_weight: f64 = nodes.iter().map(|node| node.weight).sum();
    let mut is_visited = vec![false; explorer.fitter.set.len()];
    let of_node = |node: &Node| {
        let (score, weight) = (explorer.score(&node.fit), node.weight / total_weight);
        let mut odds_of_adding = vec![0.0; is_visited.len()];
        let of_slot = |slot: &Choices| {
            let visited = completions
                .get(&slot.base_key)
                .map_or(&[][..], Vec::as_slice);
            visited.iter().for_each(|&(j, _)| is_visited[j] = true);
            let mut choices = Vec::with_capacity(visited.len() + slot.columns.len());
            choices.extend(
                visited
                    .iter()
                    .map(|&(j, own)| (j, odds_against(own, score))),
            );
            for (&j, &odds) in slot.columns.iter().zip(&slot.odds) {
                // In so far as it could join as well as replace, it is no rival. Only a visit to
                // its own support would give the member back what it took here.
                let as_rival = (odds - slot.empty * odds_of_adding[j]).max(0.0);
                if slot.member.is_none() {
                    odds_of_adding[j] = odds;
                }
                if !is_visited[j] {
                    choices.push((j, as_rival));
                }
            }
            visited.iter().for_each(|&(j, _)| is_visited[j] = false);
            let factor = weight / (slot.empty + choices.iter().map(|choice| choice.1).sum::<f64>());
            choices.iter_mut().for_each(|choice| choice.1 *= factor);
            choices
        };
        node.slots.iter().map(of_slot).collect()
    };
    nodes.iter().map(of_node).collect()
}

/// For each pair of `notable` columns, the probability that the first fills a slot beside the second.
fn joint(n_columns: usize, notable: &[usize], nodes: &[Node], shares: &[Shares]) -> Columns {
    let mut beside = FxHashMap::default();
    for (node, shares) in nodes.iter().zip(shares) {
        let mut totals = vec![0.0; n_columns];
        shares
            .iter()
            .flatten()
            .for_each(|&(j, share)| totals[j] += share);
        for (slot, own) in node.slots.iter().zip(shares) {
            let Some(member) = slot.member else { continue };
            let beside = beside.entry(member).or_insert_with(|| vec![0.0; n_columns]);
            add_scaled(beside, 1.0, &totals);
            own.iter().for_each(|&(j, share)| beside[j] -= share);
        }
    }
    let mut joint = zeros(notable.len(), notable.len());
    for (at, member) in notable.iter().enumerate() {
        let Some(beside) = beside.get(member) else {
            continue;
        };
        (joint.iter_mut().zip(notable)).for_each(|(row, &j)| row[at] = beside[j].max(0.0));
    }
    joint
}

fn correlations(explorer: &Explorer, columns: &[usize]) -> Columns {
    let weights = &explorer.fitter.model.response.weights;
    let views = explorer.fitter.set.views(columns.iter().copied());
    let total = explorer.fitter.scale.total_weight.sqrt();
    let sums: Vec<f64> = views.iter().map(|x| dot(x, weights) / total).collect();
    let gram = match explorer.fitter.is_quadratic() {
        true => explorer.fitter.gram.block(&explorer.fitter.set, columns),
        false => weighted_gram(&views, weights),
    };
    let inverse_norm = |j: usize| {
        (gram[j * (sums.len() + 1)] - sums[j] * sums[j])
            .sqrt()
            .recip()
    };
    let factors: Vec<f64> = (0..columns.len()).map(inverse_norm).collect();
    let row = |(j, row): (usize, &[f64])| {
        let (own_sum, own_factor) = (sums[j], factors[j]);
        map_rows([row, &sums, &factors], move |[product, sum, factor]| {
            (product - own_sum * sum) * own_factor * factor
        })
    };
    gram.chunks(sums.len().max(1))
        .enumerate()
        .map(row)
        .collect()
}

impl Inclusion {
    pub(super) fn new(explorer: &Explorer, nodes: &[Node]) -> Self {
        let (set, shares) = (&explorer.fitter.set, shares(explorer, nodes));
        let mut probabilities = vec![0.0; set.len()];
        let mut largest = vec![0.0; set.len()];
        let mut likeliest_place = vec![(0, 0); set.len()];
        for (node, slots) in shares.iter().enumerate() {
            for (slot, shares) in slots.iter().enumerate() {
                for &(j, share) in shares {
                    probabilities[j] += share;
                    if share > largest[j] {
                        (largest[j], likeliest_place[j]) = (share, (node, slot));
                    }
                }
            }
        }
        // A node without slots could predict nothing, and speaks for itself alone.
        let total_weight: f64 = nodes.iter().map(|node| node.weight).sum();
        for node in nodes.iter().filter(|node| node.slots.is_empty()) {
            (node.fit.support.iter()).for_each(|&j| probabilities[j] += node.weight / total_weight);
        }

        let mut notable: Vec<usize> = set.candidates().collect();
        notable.retain(|&j| probabilities[j] > NOTABLE_PROBABILITY);
        notable.sort_by(|&a, &b| probabilities[b].total_cmp(&probabilities[a]));
        notable.truncate(MAX_NOTABLE);
        probabilities
            .iter_mut()
            .for_each(|p| *p = f64::min(*p, 1.0));
        Self {
            probabilities,
            likeliest_place,
            correlations: correlations(explorer, &notable),
            joint: joint(set.len(), &notable, nodes, &shares),
            notable,
        }
    }
}
