//! The distribution that the chains sample: its slots, and which members never leave.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::slot::Slot;
use crate::error::Result;
use crate::score::{Cache, Fit, Key, Neighborhood, key_of_column};
use crate::search::Component;

/// A support this far below the best, in log, has no mass worth counting.
pub const REACH: f64 = 12.0;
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
    slots: Cache<Option<Arc<Slot>>>,
}

impl Target {
    pub fn new(components: &mut [Component]) -> Result<Self> {
        let leaders = components.iter().enumerate().flat_map(|(component, own)| {
            (own.scorer.leaders(REACH).into_iter()).map(move |fit| Draw { component, fit })
        });
        let mut starts: Vec<Draw> = leaders.collect();
        starts.sort_by(|a, b| b.score(components).total_cmp(&a.score(components)));

        let mut is_sure = vec![false; components[0].scorer.fitter.set.len()];
        for &j in &starts[0].fit.support {
            is_sure[j] = starts.iter().all(|start| start.fit.holds(j));
        }
        for component in components {
            let scorer = &mut component.scorer;
            let (best, floor) = (scorer.best(), scorer.best_score() - REACH);
            let around = Neighborhood::new(&mut scorer.fitter, &best)?;
            for (position, &j) in best.support.iter().enumerate() {
                is_sure[j] &= around.as_ref().is_some_and(|around| {
                    let (without, rivals) = scorer.replacements(&best, around, position, floor);
                    without < floor && rivals.is_empty()
                });
            }
        }
        Ok(Self {
            starts,
            is_sure,
            slots: Cache::default(),
        })
    }

    /// The members that may leave.
    pub fn free_members(&self, fit: &Fit) -> Vec<usize> {
        fit.support
            .iter()
            .copied()
            .filter(|&j| !self.is_sure[j])
            .collect()
    }

    /// The slot that `member` fills in this state, or with `None` the vacant one. There is none if
    /// the support without the member has no score.
    pub fn slot(
        &mut self,
        components: &mut [Component],
        state: &Draw,
        member: Option<usize>,
    ) -> Result<Option<Arc<Slot>>> {
        let key = key_in(
            state.component,
            state.fit.key ^ member.map_or(0, key_of_column),
        );
        if let Some(slot) = self.slots.get(key) {
            return Ok(slot);
        }
        let scorer = &mut components[state.component].scorer;
        let known = member.map(|j| (j, scorer.score(&state.fit)));
        let base = match member {
            Some(_) => scorer.fit_neighbor(&state.fit, member, None)?,
            None => Some(state.fit.clone()),
        };
        let slot = base.map(|base| Slot::new(scorer, state.component, base, known));
        let slot = slot.transpose()?.map(Arc::new);
        self.slots.insert(
            key,
            slot.clone(),
            slot.as_ref().map_or(32, |slot| slot.bytes()),
        );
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
        // The latest first, since their slots are still at hand.
        for draw in draws
            .iter()
            .rev()
            .step_by(draws.len().div_ceil(DESCRIBED_DRAWS))
        {
            for member in self
                .free_members(&draw.fit)
                .into_iter()
                .map(Some)
                .chain([None])
            {
                let Some(slot) = self.slot(components, draw, member)? else {
                    continue;
                };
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
