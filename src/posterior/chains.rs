//! Markov chains over supports, with Rao-Blackwellised inclusion probabilities and their errors.
//!
//! A step picks one of a support's slots at random, and fills it again or leaves it empty. That is
//! Gibbs's step on the pair (support, base), with a Metropolis correction for predicted odds. A
//! sweep of steps ends with two more of Gibbs's: among the components, and among the best states
//! seen in earlier rounds, which carries a chain between distant modes.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustc_hash::FxHashSet;

use super::target::{Draw, Target};
use crate::error::Result;
use crate::kernels::{Columns, add_scaled, log_sum_exp, zeros};
use crate::score::Key;
use crate::search::Component;

const N_CHAINS: usize = 8;
/// Student's t over the normal quantile at 95%, since so few chains estimate the error.
const ERROR_FACTOR: f64 = 2.365 / 2.0;
/// The largest standard error allowed in a probability, at an effort of one.
const ERROR_GOAL: f64 = 0.0125;
/// The sweeps of each chain in the first round. Later rounds add half of all before them.
const FIRST_SWEEPS: usize = 4;
/// A posterior that leaves its mode needs this many sweeps of each chain to show its spread.
const LEAST_SPREAD_SWEEPS: usize = 24;
/// While the work is below this, the chains go on to an error a quarter of the goal.
const CHEAP_WORK: f64 = 3e7;
/// The states kept of each round, and among those that a chain may jump to.
const KEPT_STATES: (usize, usize) = (1024, 4096);
const KEPT_BYTES: usize = 16 << 20;
/// A slot's odds that overstate the true ones by more than this would swamp an average.
const MAX_FIDELITY: f64 = 20.0;
/// So would the weight that the summed columns give, past these total odds.
const MAX_SUMMED_ODDS: f64 = 10.0;

pub struct Estimate {
    /// For each column of the working set.
    pub probabilities: Vec<f64>,
    pub errors: Vec<f64>,
    /// Whether its odds hardly depend on the rest of the support.
    is_independent: Vec<bool>,
    pub component_probabilities: Vec<f64>,
    pub has_converged: bool,
}

impl Estimate {
    /// Whether supports other than `mode`, with features added or dropped that matter to no other,
    /// have much mass.
    pub fn strays_from(&self, mode: &Draw) -> bool {
        let is_unsure = |j: usize| match mode.fit.holds(j) {
            true => self.probabilities[j] < 0.9,
            false => self.probabilities[j] > 0.3,
        };
        let strays = |j: usize| is_unsure(j) && !self.is_independent[j];
        self.component_probabilities[mode.component] < 0.9
            || (0..self.probabilities.len()).any(strays)
    }
}

struct Round {
    n_sweeps: usize,
    /// For each chain, the sums that [`Chains::add_estimates`] describes, and then each component's.
    sums: Columns,
    /// The states after every `stride`-th sweep.
    draws: Vec<Draw>,
    stride: usize,
}

/// States to jump among, best first, with their cumulative probabilities.
#[derive(Default)]
struct Landmarks {
    states: Vec<Draw>,
    keys: FxHashSet<Key>,
    cumulative: Vec<f64>,
}

impl Landmarks {
    fn extend(&mut self, components: &[Component], more: &[Draw]) {
        self.states.extend(
            more.iter()
                .filter(|draw| self.keys.insert(draw.key()))
                .cloned(),
        );
        let mut scored: Vec<(f64, Draw)> = self
            .states
            .drain(..)
            .map(|draw| (draw.score(components), draw))
            .collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.truncate(
            KEPT_STATES
                .1
                .min(1 + 2 * KEPT_BYTES / scored[0].1.fit.bytes()),
        );
        let (top, mut sum) = (scored[0].0, 0.0);
        let accumulate = |(score, _): &(f64, Draw)| {
            sum += (score - top).exp();
            sum
        };
        self.cumulative = scored.iter().map(accumulate).collect();
        self.states = scored.into_iter().map(|(_, draw)| draw).collect();
        self.keys = self.states.iter().map(Draw::key).collect();
    }

    fn draw(&self, uniform: f64) -> Draw {
        let position = uniform * self.cumulative[self.states.len() - 1];
        self.states[self.cumulative.partition_point(|&sum| sum < position)].clone()
    }
}

pub struct Chains {
    states: Vec<Draw>,
    rng: Xoshiro256PlusPlus,
    landmarks: Landmarks,
    /// The rounds that count, and the sweeps of those and of the earlier ones.
    rounds: VecDeque<Round>,
    n_sweeps: usize,
    /// The unit of the weights that the summed columns give.
    first_weight: Option<f64>,
    effort: f64,
    pub work: f64,
}

fn fitters_work(components: &[Component]) -> f64 {
    components.iter().map(|c| c.scorer.fitter.work).sum()
}

impl Chains {
    pub fn new(target: &Target, components: &[Component], seed: u64, effort: f64) -> Self {
        let mut chains = Self {
            states: Vec::new(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            landmarks: Landmarks::default(),
            rounds: VecDeque::new(),
            n_sweeps: 0,
            first_weight: None,
            effort,
            work: 0.0,
        };
        chains.forget(target, components);
        chains
    }

    /// Starts the averages afresh, for a new target on a wider working set.
    pub fn forget(&mut self, target: &Target, components: &[Component]) {
        self.landmarks.states.retain(|state| target.allows(state));
        self.landmarks.keys = self.landmarks.states.iter().map(Draw::key).collect();
        self.landmarks.extend(components, &target.starts);
        if self.states.is_empty() || !self.states.iter().all(|state| target.allows(state)) {
            let spaced = (0..N_CHAINS).map(|chain| (chain as f64 + 0.5) / N_CHAINS as f64);
            self.states = spaced.map(|uniform| self.landmarks.draw(uniform)).collect();
        }
        self.rounds.clear();
        (self.n_sweeps, self.first_weight) = (0, None);
    }

    /// Roughly the multiply-adds of one sweep of every chain.
    pub fn least_work(&self, target: &Target, components: &[Component]) -> f64 {
        let (mode, fitter) = (&target.starts[0].fit, &components[0].scorer.fitter);
        let order = mode.factor.size() as f64;
        let rows = if fitter.is_quadratic() {
            10.0 * order
        } else {
            10.0 * fitter.scale.nominal_rows
        };
        let each = order * order * rows + 2.0 * (mode.size().pow(2) * fitter.set.len()) as f64;
        (N_CHAINS * (target.free_members(mode).len() + 1)) as f64 * each
    }

    /// States from the rounds that count, evenly spaced in the chains' time.
    pub fn draws(&self) -> Vec<Draw> {
        let stride = self
            .rounds
            .iter()
            .map(|round| round.stride)
            .max()
            .unwrap_or(1);
        let thinned = |round: &Round| -> Vec<Draw> {
            let sweeps = round.draws.chunks(N_CHAINS).step_by(stride / round.stride);
            sweeps.flatten().cloned().collect()
        };
        self.rounds.iter().flat_map(thinned).collect()
    }

    /// Goes on until the errors meet their goal, or the work in all has reached `limit`.
    pub fn run(
        &mut self,
        target: &mut Target,
        components: &mut [Component],
        limit: f64,
    ) -> Result<Estimate> {
        loop {
            self.round(target, components, limit)?;
            let mut estimate = self.estimate(components.len());
            let goal = ERROR_GOAL / self.effort.sqrt();
            let meets = |goal: f64| estimate.errors.iter().all(|&error| error <= goal);
            let is_cheap = self.work < CHEAP_WORK * self.effort && !meets(0.25 * goal);
            let is_brief =
                self.n_sweeps < LEAST_SPREAD_SWEEPS && estimate.strays_from(&target.starts[0]);
            estimate.has_converged = meets(goal) && !is_brief;
            if self.work >= limit || (estimate.has_converged && !is_cheap) {
                return Ok(estimate);
            }
        }
    }

    fn round(
        &mut self,
        target: &mut Target,
        components: &mut [Component],
        limit: f64,
    ) -> Result<()> {
        let planned = (self.n_sweeps / 2).max(FIRST_SWEEPS);
        let bytes = self
            .states
            .iter()
            .map(|state| state.fit.bytes())
            .max()
            .unwrap_or(1);
        let kept = KEPT_STATES.0.min(KEPT_BYTES / bytes).max(N_CHAINS);
        let mut round = Round {
            n_sweeps: 0,
            sums: zeros(3 * target.is_sure.len() + 1 + components.len(), N_CHAINS),
            draws: Vec::new(),
            stride: (planned * N_CHAINS).div_ceil(kept).next_power_of_two(),
        };
        // The same in every sweep: a number that followed the state would bias the chain.
        let n_steps = target.free_members(&self.landmarks.states[0].fit).len() + 2;
        while round.n_sweeps < planned && (round.n_sweeps == 0 || self.work < limit) {
            components[0].scorer.fitter.control.check()?;
            let before = fitters_work(components);
            for (chain, sums) in round.sums.iter_mut().enumerate() {
                let mut state = self.states[chain].clone();
                if self.landmarks.keys.contains(&state.key()) {
                    state = self.landmarks.draw(self.rng.random());
                }
                for _ in 0..n_steps {
                    state = self.step(target, components, state)?;
                }
                let (of_columns, of_components) = sums.split_at_mut(3 * target.is_sure.len() + 1);
                state = self.change_component(components, state, of_components)?;
                self.add_estimates(target, components, &state, of_columns)?;
                self.states[chain] = state;
            }
            if round.n_sweeps.is_multiple_of(round.stride) {
                round.draws.extend_from_slice(&self.states);
            }
            round.n_sweeps += 1;
            self.work += fitters_work(components) - before;
        }
        self.n_sweeps += round.n_sweeps;
        self.landmarks.extend(components, &round.draws);
        let leaders = components.iter().enumerate().map(|(component, own)| Draw {
            component,
            fit: own.scorer.best(),
        });
        self.landmarks.extend(
            components,
            &leaders
                .filter(|draw| target.allows(draw))
                .collect::<Vec<_>>(),
        );
        self.rounds.push_back(round);
        // Up to a quarter of all sweeps, the earliest, are left out as burn-in.
        while 4
            * (self.n_sweeps
                - self
                    .rounds
                    .iter()
                    .skip(1)
                    .map(|round| round.n_sweeps)
                    .sum::<usize>())
            <= self.n_sweeps
        {
            self.rounds.pop_front();
        }
        Ok(())
    }

    fn step(
        &mut self,
        target: &mut Target,
        components: &mut [Component],
        state: Draw,
    ) -> Result<Draw> {
        let free = target.free_members(&state.fit);
        let member = free.get(self.rng.random_range(0..=free.len())).copied();
        let [choice, acceptance]: [f64; 2] = self.rng.random();
        let slot = target.slot(components, &state, member)?;
        self.work += 2e3 + 5.0 * slot.columns.len() as f64;
        // A support with one more free member picks this slot less often.
        let n_slots = (free.len() + usize::from(member.is_none())) as f64;
        let empty = slot.empty * (n_slots + 1.0) / n_slots;
        let position = choice * (empty + 1.0 - slot.empty) - empty;
        let column = (position >= 0.0)
            .then(|| slot.column_at(position, &target.is_summed))
            .flatten();
        if column == member {
            return Ok(state);
        }
        let scorer = &mut components[state.component].scorer;
        let (fit, fidelity) = match column {
            None => (slot.base.clone(), 1.0),
            Some(j) => match scorer.fit_neighbor(&slot.base, None, column)? {
                Some(fit) => (fit.clone(), slot.fidelity(j, scorer.score(&fit))),
                None => return Ok(state),
            },
        };
        let own_fidelity = member.map_or(1.0, |j| slot.fidelity(j, scorer.score(&state.fit)));
        Ok(if acceptance * fidelity < own_fidelity {
            Draw { fit, ..state }
        } else {
            state
        })
    }

    /// Also adds each component's probability, given the support, to `sums`.
    fn change_component(
        &mut self,
        components: &mut [Component],
        state: Draw,
        sums: &mut [f64],
    ) -> Result<Draw> {
        let (mut fits, mut scores) = (Vec::new(), Vec::new());
        for (at, component) in components.iter_mut().enumerate() {
            let fit = match at == state.component {
                true => Some(state.fit.clone()),
                false => component.scorer.fit_neighbor(&state.fit, None, None)?,
            };
            scores.push(
                fit.as_ref()
                    .map_or(f64::NEG_INFINITY, |fit| component.scorer.score(fit)),
            );
            fits.push(fit);
        }
        let (log_total, mut position) = (log_sum_exp(&scores), self.rng.random::<f64>());
        let mut chosen = state;
        for (component, (fit, score)) in fits.into_iter().zip(scores).enumerate() {
            let probability = (score - log_total).exp();
            sums[component] += probability;
            if let Some(fit) = fit.filter(|_| (0.0..probability).contains(&position)) {
                chosen = Draw { component, fit };
            }
            position -= probability;
        }
        Ok(chosen)
    }

    /// A support with column j is some base with j in its slot. So j's probability is the
    /// expectation of its shares, summed over a state's slots. Weighing each slot by its fidelity
    /// at the state, and giving the rest to the member, keeps that exact for predicted shares.
    ///
    /// That suits a column with rivals. One without does better by its odds against the base
    /// alone, and the second part of `sums` takes those. The summed columns multiply a state's
    /// weight by the exponential of their total odds; the third part takes that weight for each
    /// member, less one, and the last entry the weight itself.
    fn add_estimates(
        &mut self,
        target: &mut Target,
        components: &mut [Component],
        state: &Draw,
        sums: &mut [f64],
    ) -> Result<()> {
        let (sums, rest) = sums.split_at_mut(target.is_sure.len());
        let (alone, weighted) = rest.split_at_mut(target.is_sure.len());
        let vacant = target.slot(components, state, None)?;
        let weight = (vacant.summed / vacant.empty.max(f64::MIN_POSITIVE))
            .min(MAX_SUMMED_ODDS)
            .exp();
        let excess = weight / *self.first_weight.get_or_insert(weight) - 1.0;
        weighted[target.is_sure.len()] += 1.0 + excess;
        for &j in &state.fit.support {
            (sums[j], alone[j]) = (sums[j] + 1.0, alone[j] + 1.0);
            weighted[j] += excess;
        }
        let score = state.score(components);
        for member in target
            .free_members(&state.fit)
            .into_iter()
            .map(Some)
            .chain([None])
        {
            let slot = target.slot(components, state, member)?;
            let fidelity = member.map_or(1.0, |j| slot.fidelity(j, score).min(MAX_FIDELITY));
            slot.entries()
                .for_each(|(j, share)| sums[j] += fidelity * share);
            match member {
                Some(j) => {
                    sums[j] -= fidelity;
                    alone[j] -=
                        fidelity * slot.empty / (slot.empty + slot.share(j)).max(f64::MIN_POSITIVE);
                }
                None => {
                    (slot.entries()).for_each(|(j, share)| alone[j] += share / (share + slot.empty))
                }
            }
            self.work += 2e3 + 10.0 * slot.columns.len() as f64;
        }
        Ok(())
    }

    fn estimate(&self, n_components: usize) -> Estimate {
        let unit = (self
            .rounds
            .iter()
            .map(|round| round.n_sweeps)
            .sum::<usize>() as f64)
            .recip();
        let length = self.rounds[0].sums[0].len();
        let mut by_chain = zeros(length, N_CHAINS);
        for round in &self.rounds {
            (by_chain.iter_mut().zip(&round.sums))
                .for_each(|(mean, sums)| add_scaled(mean, unit, sums));
        }
        let (count, n_columns) = (N_CHAINS as f64, (length - n_components) / 3);
        // Weighing the states adds the covariance of the weight and the column's being in.
        for chain in &mut by_chain {
            let weight = chain[3 * n_columns];
            for j in 0..n_columns {
                let with_weight = chain[2 * n_columns + j];
                for mean in [j, n_columns + j]
                    .into_iter()
                    .filter(|_| with_weight != 0.0)
                {
                    chain[mean] = (chain[mean] + with_weight) / weight;
                }
            }
        }
        let summary = |j: usize| {
            let mean = by_chain.iter().map(|chain| chain[j]).sum::<f64>() / count;
            let squares: f64 = by_chain.iter().map(|chain| (chain[j] - mean).powi(2)).sum();
            (
                mean.clamp(0.0, 1.0),
                ERROR_FACTOR * (squares / (count * (count - 1.0))).sqrt(),
            )
        };
        // A column that only swaps can bring in has no odds alone, with an error of zero.
        let better = |j: usize| {
            let ((shared, error), (alone, own_error)) = (summary(j), summary(n_columns + j));
            let agrees = alone > 0.5 * shared && (alone - shared).abs() <= 3.0 * error;
            match agrees && own_error < 0.5 * error {
                true => ((alone, own_error), own_error < ERROR_GOAL),
                false => ((shared, error), false),
            }
        };
        let ((probabilities, errors), is_independent) = (0..n_columns).map(better).unzip();
        Estimate {
            component_probabilities: (3 * n_columns + 1..length)
                .map(|at| summary(at).0)
                .collect(),
            probabilities,
            errors,
            is_independent,
            has_converged: false,
        }
    }
}
