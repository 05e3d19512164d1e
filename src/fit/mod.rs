//! A whole fit: the search, the background, the guard, the choice of λ and the posterior.

mod outcome;

use std::sync::Arc;

pub use outcome::{BackgroundEffects, Outcome, PosteriorSummary, Supports};

use crate::background::{self, Grid, HOPELESS, Screening};
use crate::control::Control;
use crate::error::Result;
use crate::guard::calibrate;
use crate::posterior::Posterior;
use crate::problem::{Dispersion, Problem};
use crate::scan::{Batch, Passes, Source};
use crate::search::moves::polish;
use crate::search::{Component, Context, Growth, Path, grow};
use crate::status::Shortfall;

/// Among components with a background masses compare better, so this much less is nothing.
const HOPELESS_AMONG_BACKGROUNDS: f64 = 7.0;
/// How often the posterior is sampled, if it keeps changing the guard's penalties or λ.
const MAX_POSTERIORS: usize = 3;

/// From the score at each λ, the place of the search's λ, and whether each mode separates the data,
/// to the place of the chosen λ.
pub type ChooseLambda<'a> = &'a (dyn Fn(Vec<f64>, usize, Vec<bool>) -> Result<usize> + Sync);

/// Solves the problems side by side. The outer error is X's; each inner one is a problem's own.
pub fn solve(
    source: &dyn Source,
    problems: &[Problem],
    choose: ChooseLambda,
    control: &Arc<Control>,
) -> Result<Vec<Result<Outcome>>> {
    let batch = Batch::new(source, problems.iter().map(|problem| problem.frame.clone()));
    let fits = problems.iter().zip(&batch.passes);
    batch.run(
        fits.map(|(problem, passes)| fit(problem, passes, choose, control.clone())),
        control,
    )
}

fn best_of(components: &[Component]) -> usize {
    let score = |at: &usize| components[*at].scorer.best_score();
    (0..components.len())
        .rev()
        .max_by(|a, b| score(a).total_cmp(&score(b)))
        .expect("there is a component")
}

async fn fit(
    problem: &Problem,
    passes: &Passes<'_>,
    choose: ChooseLambda<'_>,
    control: Arc<Control>,
) -> Result<Outcome> {
    let (mut context, plain) = Context::new(problem, passes, control).await?;
    let context = &mut context;
    let (mut components, grid, screened_posterior) = search(context, plain).await?;

    let (mut path, mut chosen) = trace(context, &mut components, choose).await?;
    let mut explored = None;
    for _ in 0..MAX_POSTERIORS * usize::from(problem.wants_posterior) {
        context.status.remove(&Shortfall::Posterior);
        context.status.remove(&Shortfall::WorkingSet);
        // The chains get copies, so the search changes only by the supports handed back below.
        let lambda = path.points[chosen].scorer.fitter.lambda;
        let mut copies = components.clone();
        for copy in copies
            .iter_mut()
            .filter(|copy| copy.scorer.fitter.lambda != lambda)
        {
            copy.scorer.fitter.lambda = lambda;
            copy.scorer.restart(&copy.scorer.leaders(f64::INFINITY))?;
        }
        let posterior = Posterior::explore(context, &mut copies).await?;
        let (mut has_improved, mut is_stale) = (false, false);
        for (component, copy) in components.iter_mut().zip(&copies) {
            let (score, penalty) = (
                component.scorer.best_score(),
                component.scorer.penalty.clone(),
            );
            component
                .fit_features(context, &copy.best_features())
                .await?;
            if component.scorer.best_score() > score + 1e-6 {
                let best = component.scorer.best();
                polish(&mut component.scorer, best, f64::INFINITY)?;
                calibrate(context, component).await?;
                has_improved = true;
                is_stale |= (component.scorer.penalty.highest() - penalty.highest()).abs() > 0.1;
            }
        }
        explored = Some((posterior, copies));
        if has_improved {
            (path, chosen) = trace(context, &mut components, choose).await?;
        }
        if !is_stale && path.points[chosen].scorer.fitter.lambda == lambda {
            break;
        }
        context.status.insert(Shortfall::Posterior);
    }

    if !path.points[chosen].mode.converged {
        context.status.insert(Shortfall::Coefficients);
    }
    if (components.iter())
        .chain(explored.iter().flat_map(|(_, copies)| copies))
        .any(|component| component.scorer.has_given_up())
    {
        context.status.insert(Shortfall::FailedFits);
    }
    Outcome::new(
        context,
        &components,
        (&path, chosen),
        explored,
        (&grid, screened_posterior),
    )
    .await
}

/// The components that have any mass, each searched and guarded; the grid of the background's
/// strengths; and if no background was worth fitting, its approximate posterior on that grid.
async fn search(
    context: &mut Context<'_>,
    mut plain: Component,
) -> Result<(Vec<Component>, Grid, Option<Vec<f64>>)> {
    let (problem, null_inflation) = (context.problem, plain.survey.inflation);
    let has_loss = match problem.model.dispersion {
        Dispersion::Estimated { loss_floor } => plain.scorer.fitter.null.loss > loss_floor,
        Dispersion::Known(_) => true,
    };
    let prior = problem.background.as_ref();
    let prior =
        prior.filter(|prior| has_loss && (context.n_candidates > 0 || prior.kinship.is_some()));
    let grid = prior
        .map(|prior| Grid::new(context, &plain, prior))
        .unwrap_or_default();
    let until = if grid.is_empty() {
        Growth::ToTheEnd
    } else {
        Growth::UntilBackgroundPays
    };
    let is_finished = grow(context, &mut plain, until).await?;
    if is_finished {
        calibrate(context, &mut plain).await?;
    }
    let Some(prior) = prior.filter(|_| !grid.is_empty()) else {
        return Ok((vec![plain], grid, None));
    };
    let screening = Screening::new(context, &grid, &plain, null_inflation);
    if is_finished && !(screening.is_worth_fitting || prior.is_expected || prior.kinship.is_some())
    {
        return Ok((vec![plain], grid, Some(screening.posterior)));
    }

    plain.scorer.fitter.scale.is_tail_factor_final = true;
    let mut components = background::search(context, &grid, &plain, is_finished).await?;
    // A background takes out what the columns share, and so shows features that were hidden.
    let record = plain.scorer.best_score();
    for component in &components {
        plain
            .fit_features(context, &component.best_features())
            .await?;
    }
    let rival = components
        .iter()
        .map(Component::log_mass)
        .fold(f64::NEG_INFINITY, f64::max);
    if plain.log_mass() > rival - HOPELESS && (plain.scorer.best_score() > record || !is_finished) {
        grow(context, &mut plain, Growth::ToTheEnd).await?;
        calibrate(context, &mut plain).await?;
    }
    let least = (rival - HOPELESS_AMONG_BACKGROUNDS).max(plain.log_mass() - HOPELESS);
    components.retain(|component| component.log_mass() > least);
    if plain.log_mass() > rival - HOPELESS {
        components.insert(0, plain);
    }
    background::weigh(&mut components);
    Ok((components, grid, None))
}

/// The path of the best component, and the place of the chosen λ on it.
async fn trace(
    context: &mut Context<'_>,
    components: &mut [Component],
    choose: ChooseLambda<'_>,
) -> Result<(Path, usize)> {
    let component = &mut components[best_of(components)];
    let before = component.scorer.best().key;
    Path::visit_smaller_sizes(&mut component.scorer)?;
    if component.scorer.best().key != before {
        calibrate(context, component).await?;
    }
    // The guard may have put another component first.
    let component = &components[best_of(components)];
    let path = Path::trace(&component.scorer, context.problem.lambdas.as_deref())?;
    let scores = path
        .points
        .iter()
        .map(|point| point.scorer.score(&point.mode))
        .collect();
    let chosen = choose(
        scores,
        path.anchor,
        path.points.iter().map(|point| point.is_separated).collect(),
    )?;
    crate::error::require(chosen < path.points.len(), "no such point on the path")?;
    Ok((path, chosen))
}
