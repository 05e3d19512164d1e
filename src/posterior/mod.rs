//! The posterior over supports and components at one λ, each weighed by exp(score).
//!
//! Markov chains sample it inside a working set. Surveys of all X at their states admit the
//! features that could take a member's place, and give every other feature its probability.

mod chains;
mod signals;
mod slot;
mod supports;
mod target;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use signals::Signal;
pub use target::Draw;

use crate::error::Result;
use crate::kernels::{add_scaled, map_rows, softmax, total};
use crate::scan::largest;
use crate::score::Fit;
use crate::search::{Component, Context, Survey, survey};
use crate::status::Shortfall;
use chains::{Chains, Estimate};
use target::Target;

/// The multiply-adds that sampling may take at an effort of one: this many, and as many as so many
/// passes over X.
const MAX_WORK: (f64, f64) = (3e10, 20.0);
/// The share of that work which a run may take before the working set is checked again.
const PILOT_SHARE: f64 = 0.05;
const MAX_SURVEYS: usize = 4;
/// A survey takes as many states as these multiply-adds allow, within these bounds.
const SURVEY_WORK: f64 = 2e9;
const SURVEYED_STATES: (usize, usize) = (3, 48);
/// Features are admitted until those left out would replace a member with less than this
/// probability in all; and any that would join with more than the second.
const LEFT_OUT: (f64, f64) = (0.01, 0.004);
/// The working set is complete if a new survey finds less than this left out.
const COMPLETE: f64 = 0.04;
/// A column of the working set that no slot has listed is at most this probable.
const UNSEEN: f64 = 1e-6;
/// From this size on, a lone component sheds columns too.
const LARGE_SUPPORT: usize = 24;
/// The most features that one survey admits, if each takes a matrix-free solve.
const MAX_SOLVES: f64 = 400.0;

pub struct Posterior {
    /// For each feature of X.
    pub probabilities: Vec<f64>,
    pub errors: Vec<f64>,
    /// For each component.
    pub component_probabilities: Vec<f64>,
    /// Supports with weights that sum to one, and that give the same probabilities.
    pub supports: Vec<(Draw, f64)>,
    pub signals: Vec<Signal>,
}

/// The sum of the surveys, each times its weight.
fn mixture<'a>(surveys: impl Iterator<Item = (&'a Survey, f64)>, p: usize) -> Survey {
    let mut mixed = Survey {
        joining: vec![0.0; p],
        replacing: vec![0.0; p],
        ..Survey::default()
    };
    for (survey, weight) in surveys {
        add_scaled(&mut mixed.joining, weight, &survey.joining);
        add_scaled(&mut mixed.replacing, weight, &survey.replacing);
    }
    mixed
}

/// The features that the working set lacks, likeliest first, and the probability in all that one
/// of those outside it replaces a member.
fn lacking(context: &Context, held: &[usize], survey: &Survey) -> (Vec<usize>, f64) {
    if context.problem.screened.is_some() {
        return (Vec::new(), 0.0);
    }
    let (mut replacing, mut joining) = (survey.replacing.clone(), survey.joining.clone());
    held.iter()
        .for_each(|&j| (replacing[j], joining[j]) = (0.0, 0.0));
    let left_out = total(&replacing);
    let mut features = largest(&joining, joining.len(), LEFT_OUT.1);
    let mut left = left_out;
    if left > LEFT_OUT.0 {
        let is_needed = |&j: &usize| {
            left -= replacing[j];
            left + replacing[j] > LEFT_OUT.0
        };
        let least = 0.1 * LEFT_OUT.0 / replacing.len() as f64;
        let rivals = largest(&replacing, replacing.len(), least)
            .into_iter()
            .take_while(is_needed);
        features.extend(rivals.filter(|&j| joining[j] <= LEFT_OUT.1));
    }
    features.sort_by(|&a, &b| (replacing[b] + joining[b]).total_cmp(&(replacing[a] + joining[a])));
    (features, left_out)
}

fn held_features(components: &[Component]) -> Vec<usize> {
    let set = &components[0].scorer.fitter.set;
    set.features(set.candidates())
}

/// Admits to every component as many of the features as there is room for. Returns whether any.
async fn admit(
    context: &mut Context<'_>,
    components: &mut [Component],
    features: &[usize],
) -> Result<bool> {
    let room = |component: &Component| {
        let room = component
            .capacity()
            .saturating_sub(component.scorer.fitter.set.len());
        let solves = if component.is_matrix_free() {
            MAX_SOLVES * context.problem.effort
        } else {
            f64::MAX
        };
        room.min(solves as usize)
    };
    let count = components.iter().map(room).fold(features.len(), usize::min);
    for component in components {
        component.admit(context, &features[..count]).await?;
    }
    Ok(count > 0)
}

/// Gives the components one working set, so that a support means the same in each. It starts
/// from their best supports, and so sheds what only the search had a use for.
async fn align(context: &mut Context<'_>, components: &mut [Component]) -> Result<()> {
    if let [only] = components {
        // A step's work grows with the square of the support times the columns.
        if only.scorer.best().size() < LARGE_SUPPORT || context.problem.screened.is_some() {
            return Ok(());
        }
    }
    let leaders = |c: &Component| -> Vec<usize> {
        (c.scorer
            .leaders(target::REACH)
            .iter()
            .flat_map(|fit| c.features_of(fit)))
        .collect()
    };
    let features = match &context.problem.screened {
        Some(screened) => screened.clone(),
        None => components.iter().flat_map(leaders).collect(),
    };
    for component in components {
        component.hold_only(context, &features).await?;
    }
    Ok(())
}

/// Surveys X at evenly spaced draws.
async fn survey_draws(
    context: &Context<'_>,
    components: &mut [Component],
    draws: &[Draw],
) -> Result<Survey> {
    let fitter = &components[0].scorer.fitter;
    let vectors = fitter.scale.n_outputs as f64 + 1.0;
    let affordable = SURVEY_WORK * context.problem.effort
        / (vectors * context.pass_work(fitter.scale.nominal_rows));
    let count = (affordable as usize)
        .clamp(SURVEYED_STATES.0, SURVEYED_STATES.1)
        .min(draws.len());
    let chosen: Vec<&Draw> = (0..count)
        .map(|i| &draws[i * draws.len() / count])
        .collect();
    let mut surveys = Vec::new();
    for (at, component) in components.iter_mut().enumerate() {
        let own = chosen.iter().filter(|draw| draw.component == at);
        let fits: Vec<Arc<Fit>> = own.map(|draw| draw.fit.clone()).collect();
        if !fits.is_empty() {
            surveys.push((
                survey(context, component, &fits, &[]).await?,
                fits.len() as f64 / count as f64,
            ));
        }
    }
    Ok(mixture(
        surveys.iter().map(|(survey, weight)| (survey, *weight)),
        context.problem.n_features,
    ))
}

impl Posterior {
    /// The components gain columns, and remember any better support that the chains come upon.
    pub async fn explore(context: &mut Context<'_>, components: &mut [Component]) -> Result<Self> {
        let problem = context.problem;
        for component in components.iter_mut() {
            if component.survey.support != component.best_features()
                || component.survey.joining.is_empty()
            {
                component.survey =
                    survey(context, component, &[component.scorer.best()], &[]).await?;
            }
        }
        align(context, components).await?;
        let (mut outside, at_modes) = Self::at_modes(context, components);
        let (newcomers, _) = lacking(context, &held_features(components), &outside);
        admit(context, components, &newcomers).await?;

        let rows = components[0].scorer.fitter.scale.nominal_rows;
        let limit = problem.effort * (MAX_WORK.0 + MAX_WORK.1 * context.pass_work(rows));
        let mut target = Target::new(context, components, &outside)?;
        let mut chains = Chains::new(&target, components, problem.seed, problem.effort);
        if chains.least_work(&target, components) > limit {
            context.status.insert(Shortfall::Posterior);
            return Self::without_sampling(context, components, target, &outside, at_modes);
        }
        let mut estimate = chains.run(&mut target, components, PILOT_SHARE * limit)?;
        for _ in 0..MAX_SURVEYS {
            if problem.screened.is_some() || !estimate.strays_from(&target.starts[0]) {
                break;
            }
            outside = survey_draws(context, components, &chains.draws()).await?;
            let (newcomers, left_out) = lacking(context, &held_features(components), &outside);
            let joins = newcomers
                .iter()
                .any(|&j| outside.joining[j] > COMPLETE / 2.0);
            if !(left_out > COMPLETE || joins) || !admit(context, components, &newcomers).await? {
                break;
            }
            target = Target::new(context, components, &outside)?;
            chains.forget(&target, components);
            estimate = chains.run(&mut target, components, chains.work + PILOT_SHARE * limit)?;
        }
        if !estimate.has_converged {
            estimate = chains.run(&mut target, components, limit)?;
        }
        if !estimate.has_converged {
            context.status.insert(Shortfall::Posterior);
        }
        if lacking(context, &held_features(components), &outside).1 > 2.0 * COMPLETE {
            context.status.insert(Shortfall::WorkingSet);
        }
        Self::conclude(
            context,
            components,
            target,
            &outside,
            estimate,
            &chains.draws(),
        )
    }

    /// The mixture of the components' own surveys, and their weights, by their masses.
    fn at_modes(context: &Context, components: &[Component]) -> (Survey, Vec<f64>) {
        let scores: Vec<f64> = components.iter().map(Component::log_mass).collect();
        let weights = softmax(&scores);
        let surveys = components
            .iter()
            .map(|c| &c.survey)
            .zip(weights.iter().copied());
        (mixture(surveys, context.problem.n_features), weights)
    }

    /// Where not even a few sweeps can be afforded: the probabilities of single moves from the mode.
    fn without_sampling(
        context: &Context,
        components: &mut [Component],
        target: Target,
        outside: &Survey,
        component_probabilities: Vec<f64>,
    ) -> Result<Self> {
        let probabilities = Self::allowed(context, outside.probabilities());
        let (mode, set) = (target.starts[0].clone(), &components[0].scorer.fitter.set);
        let features = set.features(mode.fit.support.iter().copied());
        Ok(Self {
            errors: map_rows([&probabilities], |[p]| (p * (1.0 - p)).sqrt()),
            signals: features
                .iter()
                .map(|&j| Signal::single(j, probabilities[j]))
                .collect(),
            probabilities,
            component_probabilities,
            supports: vec![(mode, 1.0)],
        })
    }

    /// With zero for the features that screening left out.
    fn allowed(context: &Context, probabilities: Vec<f64>) -> Vec<f64> {
        let Some(screened) = &context.problem.screened else {
            return probabilities;
        };
        let mut kept = vec![0.0; probabilities.len()];
        screened.iter().for_each(|&j| kept[j] = probabilities[j]);
        kept
    }

    fn conclude(
        context: &Context,
        components: &mut [Component],
        mut target: Target,
        outside: &Survey,
        estimate: Estimate,
        draws: &[Draw],
    ) -> Result<Self> {
        let mut probabilities = Self::allowed(context, outside.probabilities());
        // A survey sees few states, and predicts roughly.
        let set = components[0].scorer.fitter.set.clone();
        for j in set.features(set.candidates()) {
            probabilities[j] = probabilities[j].min(UNSEEN);
        }
        let mut errors = map_rows([&probabilities], |[p]| 0.5 * p);
        // The slots leave out odds that are too small to matter, and there the survey's stand.
        for j in set
            .candidates()
            .filter(|&j| estimate.probabilities[j] > 0.0 || estimate.errors[j] > 0.0)
        {
            let feature = set.origins[j].feature;
            (probabilities[feature], errors[feature]) =
                (estimate.probabilities[j], estimate.errors[j]);
        }
        let slots = target.slots_of_some(components, draws)?;
        Ok(Self {
            probabilities,
            errors,
            signals: signals::find(context, &set, &estimate.probabilities, &slots)?,
            supports: supports::weighted(components, &estimate, draws, &slots)?,
            component_probabilities: estimate.component_probabilities,
        })
    }
}
