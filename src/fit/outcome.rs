//! What a fit found, as flat arrays that no longer need the working sets.

use super::best_of;
use crate::background::{Grid, grid_posterior};
use crate::error::Result;
use crate::kernels::{Columns, add_scaled, dot, product, softmax, zeros};
use crate::posterior::{Draw, Posterior, Signal};
use crate::problem::Origin;
use crate::scan::Request;
use crate::score::{Fit, Scorer};
use crate::search::{Component, Context, Path};
use crate::status::Status;

/// Several fits. Their terms are the fixed columns and then `origins`, by ascending feature.
#[derive(Default)]
pub struct Supports {
    pub n_fixed: usize,
    pub n_outputs: usize,
    pub origins: Vec<Origin>,
    /// Fit c has the terms `members[starts[c]..starts[c + 1]]`, and those rows of `coef`.
    pub starts: Vec<usize>,
    pub members: Vec<usize>,
    pub coef: Vec<f64>,
    pub evidence: Vec<f64>,
    pub score: Vec<f64>,
    pub dispersion: Vec<f64>,
    pub shape: Vec<f64>,
}

impl Supports {
    /// The scorers must number their columns alike.
    fn new(fits: &[(&Scorer, &Fit)]) -> Self {
        let fitter = &fits[0].0.fitter;
        let set = &fitter.set;
        let mut union: Vec<usize> = fits.iter().flat_map(|f| f.1.support.clone()).collect();
        union.sort_unstable_by_key(|&j| set.origins[j].feature);
        union.dedup();
        let mut flat = Self {
            n_fixed: set.n_fixed,
            n_outputs: fitter.scale.n_outputs,
            origins: union.iter().map(|&j| set.origins[j]).collect(),
            starts: vec![0],
            ..Self::default()
        };
        let mut position = vec![0; set.len()];
        (set.with_fixed(&union).zip(0..)).for_each(|(j, at)| position[j] = at);
        for (scorer, fit) in fits {
            (flat.members).extend(set.with_fixed(&fit.support).map(|j| position[j]));
            flat.starts.push(flat.members.len());
            flat.coef.extend(&fit.coef);
            flat.evidence.push(fit.evidence + scorer.log_offset);
            flat.score.push(scorer.score(fit));
            flat.dispersion.push(fit.dispersion);
            flat.shape.push(fit.shape);
        }
        flat
    }
}

pub struct PosteriorSummary {
    pub supports: Supports,
    pub weights: Vec<f64>,
    pub has_background: Vec<bool>,
    /// How many rows of a covariance each term takes. Uncoupled outputs share one.
    pub block: usize,
    /// For each member of each support, the covariance of its coefficients.
    pub covariances: Vec<f64>,
    /// For each support, the packed rows of R, where RᵀR times the dispersion is its covariance.
    /// The dispersion's units might not fit single precision.
    pub roots: Vec<f32>,
    /// For each feature of X.
    pub probabilities: Vec<f64>,
    pub errors: Vec<f64>,
    pub signals: Vec<Signal>,
}

impl PosteriorSummary {
    fn new(posterior: Posterior, components: &[Component]) -> Self {
        let block = components[0].scorer.fitter.null_state.expansion.block();
        let draws = || posterior.supports.iter().map(|(draw, _)| draw);
        let (mut covariances, mut roots) = (Vec::new(), Vec::new());
        for Draw { fit, .. } in draws() {
            let start = covariances.len();
            covariances.resize(start + fit.factor.size() * block, 0.0);
            for (i, row) in fit.factor.inverse_factor().iter().enumerate() {
                let blocks = covariances[start..].chunks_mut(block * block);
                // The row is zero beyond its diagonal.
                for (covariance, part) in blocks.zip(row.chunks(block)).take(i / block + 1) {
                    for (line, a) in covariance.chunks_mut(block).zip(part) {
                        (line.iter_mut().zip(part)).for_each(|(x, b)| *x += fit.dispersion * a * b);
                    }
                }
                roots.extend(row[..=i].iter().map(|&x| x as f32));
            }
        }
        let fits: Vec<_> = draws()
            .map(|draw| (&components[draw.component].scorer, &*draw.fit))
            .collect();
        Self {
            supports: Supports::new(&fits),
            weights: posterior.supports.iter().map(|support| support.1).collect(),
            has_background: draws()
                .map(|draw| components[draw.component].background.is_some())
                .collect(),
            block,
            covariances,
            roots,
            probabilities: posterior.probabilities,
            errors: posterior.errors,
            signals: posterior.signals,
        }
    }
}

/// The posterior mean of the background, given that there is one.
pub struct BackgroundEffects {
    /// For each output, each feature's tiny effect in the units of X, and what centres them.
    pub coef: Columns,
    pub intercepts: Vec<f64>,
    /// The standard deviation of their error in a new sample.
    pub spread: f64,
}

impl BackgroundEffects {
    /// `None` if none of these supports has a background, or if it does not come from X.
    async fn new(
        context: &Context<'_>,
        components: &[Component],
        supports: &[(Draw, f64)],
    ) -> Result<Option<Self>> {
        let problem = context.problem;
        let (m, mut total_weight, mut variance) = (problem.model.n_outputs(), 0.0, 0.0);
        let mut sources = zeros(problem.model.n_rows(), m);
        for (at, component) in components.iter().enumerate() {
            let Some(background) = &component.background else {
                continue;
            };
            let set = &component.scorer.fitter.set;
            let (mut mean, mut weight) = (vec![0.0; set.len() * m], 0.0);
            for (Draw { fit, .. }, own) in supports.iter().filter(|(draw, _)| draw.component == at)
            {
                for (j, row) in set.with_fixed(&fit.support).zip(fit.coef.chunks(m)) {
                    add_scaled(&mut mean[j * m..][..m], *own, row);
                }
                weight += own;
                variance += own * fit.dispersion * background.held_out_variance;
            }
            let g = background.solver.strength;
            for (a, source) in sources.iter_mut().enumerate() {
                add_scaled(source, g * weight, &set.background[a].dual);
                for j in (0..set.len()).filter(|j| mean[j * m + a] != 0.0) {
                    add_scaled(source, -g * mean[j * m + a], &set.absorbed[j].dual);
                }
            }
            total_weight += weight;
        }
        if total_weight == 0.0
            || problem
                .background
                .as_ref()
                .is_some_and(|prior| prior.kinship.is_some())
        {
            return Ok(None);
        }
        let unit = (total_weight * context.n_candidates as f64).recip();
        sources.iter_mut().flatten().for_each(|x| *x *= unit);
        let request = Request::Products(problem.rows.transpose(sources));
        let standardized = context.passes.vectors(vec![request]).await;
        let coef: Columns = standardized
            .iter()
            .map(|b| product(b, &context.factors))
            .collect();
        Ok(Some(Self {
            intercepts: coef.iter().map(|b| -dot(b, &context.centres)).collect(),
            coef,
            spread: (variance / total_weight).sqrt(),
        }))
    }
}

pub struct Outcome {
    pub lambdas: Vec<f64>,
    /// The mode at each λ, and the place of the chosen one.
    pub modes: Supports,
    pub chosen: usize,
    /// The best support found of each size, at the λ of the search.
    pub by_size: Supports,
    pub posterior: Option<PosteriorSummary>,
    pub background: Option<BackgroundEffects>,
    /// Shares of the variance that the background may have, and the probability of each.
    pub shares: Vec<f64>,
    pub share_probabilities: Vec<f64>,
    pub is_separated: bool,
    pub loss: f64,
    pub null_loss: f64,
    pub n_candidates: usize,
    pub max_size: usize,
    /// The most that the guard added to a feature's cost.
    pub guard_penalty: f64,
    pub n_passes: usize,
    pub status: Status,
}

impl Outcome {
    /// `explored` is the posterior with the components that it ran on.
    pub(super) async fn new(
        context: &Context<'_>,
        components: &[Component],
        (path, chosen): (&Path, usize),
        explored: Option<(Posterior, Vec<Component>)>,
        (grid, screened_posterior): (&Grid, Option<Vec<f64>>),
    ) -> Result<Self> {
        let (point, anchor) = (&path.points[chosen], &path.points[path.anchor].scorer);
        let (background, probabilities) = match &explored {
            Some((posterior, components)) => (
                BackgroundEffects::new(context, components, &posterior.supports).await?,
                posterior.component_probabilities.clone(),
            ),
            None => {
                let mode = Draw {
                    component: best_of(components),
                    fit: point.mode.clone().into(),
                };
                let scores: Vec<f64> = components.iter().map(Component::log_mass).collect();
                (
                    BackgroundEffects::new(context, components, &[(mode, 1.0)]).await?,
                    softmax(&scores),
                )
            }
        };
        let modes: Vec<_> = path
            .points
            .iter()
            .map(|point| (&point.scorer, &point.mode))
            .collect();
        let by_size = path.by_size();
        Ok(Self {
            lambdas: path
                .points
                .iter()
                .map(|point| point.scorer.fitter.lambda)
                .collect(),
            modes: Supports::new(&modes),
            chosen,
            by_size: Supports::new(
                &by_size
                    .iter()
                    .map(|fit| (anchor, &**fit))
                    .collect::<Vec<_>>(),
            ),
            posterior: explored
                .map(|(posterior, components)| PosteriorSummary::new(posterior, &components)),
            background,
            shares: grid.shares.clone(),
            share_probabilities: screened_posterior
                .unwrap_or_else(|| grid_posterior(grid, components, &probabilities)),
            is_separated: point.is_separated,
            loss: point.mode.loss,
            null_loss: anchor.fitter.null.loss,
            n_candidates: context.n_candidates,
            max_size: anchor.prior.max_size(),
            guard_penalty: anchor.penalty.highest(),
            n_passes: context.passes.count(),
            status: context.status.clone(),
        })
    }
}
