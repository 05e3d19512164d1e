//! The distribution that the chains sample: its slots, and which members never leave.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::slot::Slot;
use crate::error::Result;
use crate::kernels::{add_combination, cross, slices, zeros};
use crate::score::{Cache, Fit, Key, Neighborhood, key_of_column};
use crate::search::{Component, Context, Survey};

/// A support this far below the best, in log, has no mass worth counting.
pub const REACH: f64 = 8.0;
/// Columns are summed over if their probability is below the first, where features move each
/// other's log odds by a variance below the second. What that neglects is of second order in both.
const FAINT: f64 = 0.04;
const MAX_INTERACTION: f64 = 1.2;
/// The slots of so many draws describe how features exclude each other; fewer if they are large.
const DESCRIBED_DRAWS: usize = 256;
const DESCRIBED_BYTES: usize = 100 << 20;

/// A state of a chain.
#[derive(Clone)]
pub struct Draw {
    pub component: usize,
    pub fit: Arc<Fit>,
}

fn key_in(component: usize, support: Key) -> Key {
    support.wrapping_add(component as Key)
}

impl Draw {
    pub fn key(&self) -> Key {
        key_in(self.component, self.fit.key)
    }

    pub fn score(&self, components: &[Component]) -> f64 {
        components[self.component].scorer.score(&self.fit)
    }
}

pub struct Target {
    /// The best known states, best first.
    pub starts: Vec<Draw>,
    /// For each column, whether it is in every support that has any mass.
    pub is_sure: Vec<bool>,
    /// For each column, whether it is so faint and so apart from the rest that it is summed over,
    /// and never visited.
    pub is_summed: Vec<bool>,
    slots: Cache<Arc<Slot>>,
}

/// The columns that are faint, together with all that are correlated with them, and that are no
/// member's rivals. There are none unless features are nearly independent of each other.
fn summable(context: &Context, components: &[Component], survey: &Survey) -> Result<Vec<bool>> {
    let (scorer, n) = (&components[0].scorer, context.total_weight);
    let set = &scorer.fitter.set;
    // The variance by which one feature at the threshold of selection moves another's log odds.
    let interaction = context.typical_r2() * (2.0 * scorer.prior.multiplicity()).powi(2);
    if components.len() > 1 || interaction > MAX_INTERACTION || context.are_columns_related() {
        return Ok(vec![false; set.len()]);
    }
    let joining = |j: usize| survey.joining[set.origins[j].feature];
    let is_apart = |j: usize| survey.replacing[set.origins[j].feature] <= 0.1 * joining(j) + 1e-7;
    let columns: Vec<usize> = set.candidates().filter(|&j| is_apart(j)).collect();
    let views = set.views(columns.iter().copied());
    // Correlated columns have gradients of matching signs, so that they add up in this sum.
    let mut sum = zeros(scorer.fitter.model.n_rows(), 1);
    let signs = scorer
        .fitter
        .state_at(&scorer.best())?
        .gradient(set, &columns);
    add_combination(
        &views,
        |at, _| joining(columns[at]).copysign(signs[0][at]) / n,
        &mut sum,
    );
    let together = cross(&views, &slices(&context.weighted(&sum))).remove(0);
    let mut is_summed = vec![false; set.len()];
    (columns.iter().zip(together))
        .for_each(|(&j, mass)| is_summed[j] = mass.abs().max(joining(j)) < FAINT);
    scorer
        .best()
        .support
        .iter()
        .for_each(|&j| is_summed[j] = false);
    Ok(is_summed)
}

impl Target {
    /// `survey` has the features' predicted probabilities.
    pub fn new(context: &Context, components: &mut [Component], survey: &Survey) -> Result<Self> {
        let leaders = components.iter().enumerate().flat_map(|(component, own)| {
            (own.scorer.leaders(REACH).into_iter()).map(move |fit| Draw { component, fit })
        });
        let is_summed = summable(context, components, survey)?;
        let mut target = Self {
            starts: Vec::new(),
            is_sure: vec![false; is_summed.len()],
            is_summed,
            slots: Cache::default(),
        };
        let mut starts: Vec<Draw> = leaders.filter(|draw| target.allows(draw)).collect();
        starts.sort_by(|a, b| b.score(components).total_cmp(&a.score(components)));
        for &j in &starts[0].fit.support {
            target.is_sure[j] = starts.iter().all(|start| start.fit.holds(j));
        }
        for component in 0..components.len() {
            target.free_the_doubtful(components, component)?;
        }
        Ok(Self { starts, ..target })
    }

    /// Frees each member of a component's best support that could leave or be replaced.
    fn free_the_doubtful(&mut self, components: &mut [Component], component: usize) -> Result<()> {
        let scorer = &mut components[component].scorer;
        let (fit, floor) = (scorer.best(), scorer.best_score() - REACH);
        let (around, is_exact) = (
            Neighborhood::new(&mut scorer.fitter, &fit)?,
            scorer.fitter.is_quadratic(),
        );
        let best = Draw { component, fit };
        for (position, &j) in best.fit.support.iter().enumerate() {
            let is_safe = |around: &Neighborhood| {
                let (without, rivals) = components[component]
                    .scorer
                    .replacements(&best.fit, around, position, floor);
                without < floor && rivals.is_empty()
            };
            if self.is_sure[j] && !around.as_ref().is_some_and(is_safe) {
                // Wald's statistic understates a strong member of any other loss, so ask its slot.
                self.is_sure[j] = !is_exact
                    && self.slot(components, &best, Some(j))?.share(j) > 1.0 - (-REACH).exp();
            }
        }
        Ok(())
    }

    /// Whether a chain may be in this state.
    pub fn allows(&self, state: &Draw) -> bool {
        let n_sure =
            |columns: &mut dyn Iterator<Item = usize>| columns.filter(|&j| self.is_sure[j]).count();
        let mode = self
            .starts
            .first()
            .map_or(&[][..], |mode| &mode.fit.support);
        state.fit.support.iter().all(|&j| !self.is_summed[j])
            && n_sure(&mut state.fit.support.iter().copied()) >= n_sure(&mut mode.iter().copied())
    }

    /// The members that may leave.
    pub fn free_members(&self, fit: &Fit) -> Vec<usize> {
        fit.support
            .iter()
            .copied()
            .filter(|&j| !self.is_sure[j])
            .collect()
    }

    /// The slot that `member` fills in this state, or with `None` the vacant one.
    pub fn slot(
        &mut self,
        components: &mut [Component],
        state: &Draw,
        member: Option<usize>,
    ) -> Result<Arc<Slot>> {
        let key = key_in(
            state.component,
            state.fit.key ^ member.map_or(0, key_of_column),
        );
        if let Some(slot) = self.slots.get(key) {
            return Ok(slot);
        }
        let scorer = &mut components[state.component].scorer;
        let slot = Arc::new(Slot::new(scorer, state, member, &self.is_summed)?);
        self.slots.insert(key, slot.clone(), slot.bytes());
        Ok(slot)
    }

    /// The slots of evenly spaced draws, each with how often it came up.
    pub fn slots_of_some(
        &mut self,
        components: &mut [Component],
        draws: &[Draw],
    ) -> Result<Vec<(Arc<Slot>, f64)>> {
        let (mut slots, mut places) = (Vec::<(Arc<Slot>, f64)>::new(), FxHashMap::default());
        let mut bytes = 0;
        // The latest first, since their slots are still at hand. An odd step visits every chain.
        for draw in draws
            .iter()
            .rev()
            .step_by(draws.len().div_ceil(DESCRIBED_DRAWS) | 1)
        {
            for member in self
                .free_members(&draw.fit)
                .into_iter()
                .map(Some)
                .chain([None])
            {
                let slot = self.slot(components, draw, member)?;
                let place = *places
                    .entry(key_in(slot.component, slot.base.key))
                    .or_insert(slots.len());
                if place == slots.len() {
                    bytes += slot.bytes();
                    slots.push((slot, 0.0));
                }
                slots[place].1 += 1.0;
            }
            if bytes > DESCRIBED_BYTES {
                break;
            }
        }
        Ok(slots)
    }
}
