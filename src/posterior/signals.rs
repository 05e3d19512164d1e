//! Groups the features into signals, from which a credible set of any level can be read.

use std::sync::Arc;

use super::slot::Slot;
use crate::error::Result;
use crate::kernels::{add_scaled, cross, dot, product, slices};
use crate::scan::largest;
use crate::score::WorkingSet;
use crate::search::Context;

/// A signal first takes the rivals that are correlated with all its members by this much.
const USUAL_CORRELATION: f64 = 0.5;
/// A group of rivals is a signal from the first of these probabilities, and complete at the second.
const COVERAGE: (f64, f64) = (0.5, 0.9995);
/// A rival comes with the signal's members less than this share as often as an independent feature.
const MAX_OVERLAP: f64 = 0.75;
/// Less probable features join no signal.
const LEAST_PROBABILITY: f64 = 1e-7;
/// A large signal's purity is taken against so many of its likeliest members.
const PURITY_SAMPLE: usize = 200;
/// The search for signals ends after so many features have led to none.
const MAX_FAILED_SEEDS: usize = 400;

/// Features that stand in for each other, in the order that a credible set takes them.
#[derive(Default)]
pub struct Signal {
    pub features: Vec<usize>,
    /// The probability that each is in the model while none before it is.
    pub gains: Vec<f64>,
    /// Each one's least absolute correlation with those before it.
    pub purities: Vec<f64>,
}

impl Signal {
    pub(super) fn single(feature: usize, probability: f64) -> Self {
        Self {
            features: vec![feature],
            gains: vec![probability],
            purities: vec![1.0],
        }
    }
}

struct Grouping<'a> {
    context: &'a Context<'a>,
    set: &'a WorkingSet,
    probabilities: &'a [f64],
    slots: &'a [(Arc<Slot>, f64)],
    /// For each column: its shares of all slots, summed; and the slots whose base holds it.
    shares: Vec<f64>,
    bases_with: Vec<Vec<usize>>,
    /// Each column's weighted mean, and the reciprocal of its length about that; once needed.
    moments: Vec<Option<(f64, f64)>>,
}

/// A signal being grown, by columns of the working set.
struct Growing {
    signal: Signal,
    coverage: f64,
    /// For each column, its shares of the slots whose base holds no member.
    shares_apart: Vec<f64>,
    is_slot_used: Vec<bool>,
}

impl Grouping<'_> {
    fn moments(&mut self, j: usize) -> (f64, f64) {
        let (weights, n) = (
            &self.context.problem.model.response.weights,
            self.context.total_weight,
        );
        *self.moments[j].get_or_insert_with(|| {
            let x = self.set.whole_column(j);
            let mean = dot(&x, weights) / n;
            (
                mean,
                (dot(&product(&x, &x), weights) - n * mean * mean)
                    .sqrt()
                    .recip(),
            )
        })
    }

    /// Lowers each open column's purity to its absolute correlation with `member`.
    fn lower_purities(&mut self, member: usize, open: &mut [(usize, f64)]) {
        let (mean, factor) = self.moments(member);
        let centred: Vec<f64> = self
            .set
            .whole_column(member)
            .iter()
            .map(|x| x - mean)
            .collect();
        let weighted = self.context.weighted(&vec![centred]);
        let views = self.set.views(open.iter().map(|open| open.0));
        let mut products = cross(&views, &slices(&weighted)).remove(0);
        if self.set.has_background() {
            let effects: Vec<&[f64]> = open
                .iter()
                .map(|open| &self.set.absorbed[open.0].effect[..])
                .collect();
            add_scaled(&mut products, 1.0, &cross(&effects, &slices(&weighted))[0]);
        }
        for ((j, purity), product) in open.iter_mut().zip(products) {
            *purity = purity.min((product * factor * self.moments(*j).1).abs());
        }
    }

    /// What a column would add to the signal's probability; nothing if it is no rival.
    fn gain(&self, growing: &Growing, j: usize) -> f64 {
        let apart = if self.shares[j] > 0.0 {
            growing.shares_apart[j] / self.shares[j]
        } else {
            1.0
        };
        let is_rival = 1.0 - apart <= MAX_OVERLAP * growing.coverage + 1e-9;
        if is_rival {
            self.probabilities[j] * apart.min(1.0)
        } else {
            0.0
        }
    }

    fn take(&self, growing: &mut Growing, j: usize, purity: f64) {
        let gain = self.gain(growing, j).min(1.0 - growing.coverage);
        growing.coverage += gain;
        growing.signal.features.push(j);
        growing.signal.gains.push(gain);
        growing.signal.purities.push(purity);
        for &at in &self.bases_with[j] {
            if !std::mem::replace(&mut growing.is_slot_used[at], true) {
                let (slot, count) = &self.slots[at];
                slot.entries()
                    .for_each(|(j, share)| growing.shares_apart[j] -= count * share);
            }
        }
    }

    /// Takes the best of the open columns in turn, while they are correlated by `least`. Gives up
    /// as soon as those left could not make a signal.
    fn grow(&mut self, growing: &mut Growing, columns: &[usize], least: f64) -> Result<()> {
        let mut open: Vec<(usize, f64)> = columns.iter().map(|&j| (j, 1.0)).collect();
        let mut n_compared = 0;
        while growing.coverage < COVERAGE.1 {
            self.context.control.check()?;
            open.retain(|&(j, _)| self.gain(growing, j) > 0.0 || n_compared == 0 && least > 0.0);
            while n_compared < growing.signal.features.len().min(PURITY_SAMPLE) {
                self.lower_purities(growing.signal.features[n_compared], &mut open);
                open.retain(|open| open.1 >= least - 1e-6);
                n_compared += 1;
            }
            let gains: Vec<f64> = open.iter().map(|&(j, _)| self.gain(growing, j)).collect();
            let is_hopeful = growing.coverage + gains.iter().sum::<f64>() >= COVERAGE.0;
            let Some(best) = largest(&gains, 1, 0.0).pop().filter(|_| is_hopeful) else {
                break;
            };
            let (j, purity) = open.remove(best);
            self.take(growing, j, purity);
        }
        Ok(())
    }
}

/// Grows a signal from each probable feature, out of correlated rivals that tend to exclude it.
/// Then the rivals that no signal took follow, whatever their correlation.
pub fn find(
    context: &Context,
    set: &WorkingSet,
    probabilities: &[f64],
    slots: &[(Arc<Slot>, f64)],
) -> Result<Vec<Signal>> {
    let mut grouping = Grouping {
        context,
        set,
        probabilities,
        slots,
        shares: vec![0.0; set.len()],
        bases_with: vec![Vec::new(); set.len()],
        moments: vec![None; set.len()],
    };
    for (at, (slot, count)) in slots.iter().enumerate() {
        slot.entries()
            .for_each(|(j, share)| grouping.shares[j] += count * share);
        slot.base
            .support
            .iter()
            .for_each(|&j| grouping.bases_with[j].push(at));
    }
    let seeds = largest(probabilities, set.len(), LEAST_PROBABILITY);
    let (mut free, mut is_spent) = (seeds.clone(), vec![false; set.len()]);
    let (mut found, mut n_failed) = (Vec::new(), 0);
    for seed in seeds {
        if is_spent[seed] {
            continue;
        }
        if n_failed == MAX_FAILED_SEEDS
            || free.iter().map(|&j| probabilities[j]).sum::<f64>() < COVERAGE.0
        {
            break;
        }
        let mut growing = Growing {
            signal: Signal::default(),
            coverage: 0.0,
            shares_apart: grouping.shares.clone(),
            is_slot_used: vec![false; slots.len()],
        };
        grouping.take(&mut growing, seed, 1.0);
        let others: Vec<usize> = free.iter().copied().filter(|&j| j != seed).collect();
        grouping.grow(&mut growing, &others, USUAL_CORRELATION)?;
        growing
            .signal
            .features
            .iter()
            .for_each(|&j| is_spent[j] = true);
        if growing.coverage < COVERAGE.0 {
            n_failed += 1;
            continue;
        }
        let mut taken = growing.signal.features.clone();
        taken.sort_unstable();
        free.retain(|j| taken.binary_search(j).is_err());
        found.push(growing);
    }
    for growing in &mut found {
        let known = growing.signal.features.len();
        grouping.grow(growing, &free, 0.0)?;
        free.retain(|j| !growing.signal.features[known..].contains(j));
    }
    let named = |growing: Growing| Signal {
        features: set.features(growing.signal.features),
        ..growing.signal
    };
    Ok(found.into_iter().map(named).collect())
}
