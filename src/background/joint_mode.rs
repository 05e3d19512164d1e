//! The strength of the background for one support, and the joint mode of both at that strength.
//!
//! Each step is a weighted least-squares problem about the current linear predictor, as in
//! penalised quasi-likelihood (Breslow and Clayton, 1993). For least squares one step is exact.

use std::sync::Arc;

use super::kinship::Kinship;
use super::profile::{Profile, Working, median};
use super::{Background, Grid, Solver};
use crate::divergence::Expansion;
use crate::error::Result;
use crate::geometry::Absorbed;
use crate::kernels::{
    Columns, add_combination, add_scaled, cross, dot, map_rows, slices, sums_of, total, zeros,
};
use crate::linalg::Cholesky;
use crate::problem::{Model, Origin};
use crate::scan::Request;
use crate::score::{Candidates, Fit, Fitter, Scorer};
use crate::search::{Component, Context};
use crate::status::Shortfall;

const MAX_STEPS: usize = 100;
/// g and the system are renewed while the curvature moves by more than this share of its total,
/// and so many times at most. Later steps keep them, and still lead to the exact mode for that g.
const DRIFT_TOLERANCE: f64 = 0.05;
const MAX_RENEWALS: usize = 10;
/// The steps end when one gains less than this in log posterior.
const TOLERANCE: f64 = 0.01;
/// No row's curvature is taken to be less than this share of the mean.
const LEAST_CURVATURE: f64 = 1e-8;

/// Coefficients and a background.
#[derive(Clone)]
struct Point {
    /// Row-major, as a [`Fit`]'s.
    coef: Vec<f64>,
    /// For each output, u and K⁻¹u; the second does not depend on g.
    effects: Columns,
    sources: Columns,
}

pub struct JointMode {
    /// Ascending.
    pub features: Vec<usize>,
    origins: Vec<Origin>,
    /// The fixed columns and then the members, with each one's ridge.
    terms: Columns,
    ridges: Vec<f64>,
    dispersion: f64,
    shape: f64,
    point: Point,
}

pub struct Solved {
    pub features: Vec<usize>,
    mode: JointMode,
    system: System,
}

/// The least-squares problem at one curvature and one g.
struct System {
    weights: Vec<f64>,
    background: Background,
    /// Of the terms.
    absorbed: Vec<Absorbed>,
    /// Of their Gram matrix plus the ridges.
    factor: Cholesky,
}

impl Point {
    fn toward(&self, target: &Self, share: f64) -> Self {
        let mix = |a: &Vec<f64>, b: &Vec<f64>| map_rows([a, b], move |[a, b]| a + share * (b - a));
        let mix_all = |a: &Columns, b: &Columns| a.iter().zip(b).map(|(a, b)| mix(a, b)).collect();
        Self {
            coef: mix(&self.coef, &target.coef),
            effects: mix_all(&self.effects, &target.effects),
            sources: mix_all(&self.sources, &target.sources),
        }
    }
}

impl JointMode {
    /// Starts from a fit of any component.
    pub fn at(component: &Component, fit: &Fit) -> Result<Self> {
        let fitter = &component.scorer.fitter;
        let (set, m, state) = (&fitter.set, fitter.scale.n_outputs, fitter.state_at(fit)?);
        let mut ridges = vec![0.0; set.n_fixed];
        ridges.extend((fit.coef.chunks(m).skip(set.n_fixed)).map(|row| fitter.ridge(fit, row)));
        let (mut effects, mut sources) = (
            zeros(fitter.model.n_rows(), m),
            zeros(fitter.model.n_rows(), m),
        );
        if let Some(background) = &component.background {
            effects.clone_from(&state.effects);
            let duals = sources.iter_mut().zip(&state.duals);
            duals.for_each(|(source, dual)| add_scaled(source, background.solver.strength, dual));
        }
        Ok(Self {
            features: component.features_of(fit),
            origins: fit.support.iter().map(|&j| set.origins[j]).collect(),
            terms: set
                .with_fixed(&fit.support)
                .map(|j| set.whole_column(j))
                .collect(),
            ridges,
            dispersion: fit.dispersion,
            shape: fit.shape,
            point: Point {
                coef: fit.coef.clone(),
                effects,
                sources,
            },
        })
    }

    fn expand(&self, model: &Model, point: &Point) -> Result<Option<Expansion>> {
        let (mut eta, m) = (model.response.offset.clone(), model.n_outputs());
        add_combination(&slices(&self.terms), |j, a| point.coef[j * m + a], &mut eta);
        (eta.iter_mut().zip(&point.effects)).for_each(|(eta, u)| add_scaled(eta, 1.0, u));
        model.divergence.expand(&model.response, &eta, self.shape)
    }

    /// What the priors add to the loss.
    fn penalty(&self, point: &Point, strength: f64) -> f64 {
        let rows = point.coef.chunks(point.effects.len()).zip(&self.ridges);
        let sparse: f64 = rows.map(|(row, ridge)| ridge * dot(row, row)).sum();
        let dense: f64 = point
            .effects
            .iter()
            .zip(&point.sources)
            .map(|(u, source)| dot(u, source))
            .sum();
        0.5 * (sparse + dense / strength)
    }

    /// `None` if the numbers overflow.
    pub async fn solve(
        mut self,
        context: &mut Context<'_>,
        grid: &Grid,
        kinship: &Arc<Kinship>,
        plain: &Fitter,
    ) -> Result<Option<Solved>> {
        let Some(mut expansion) = self.expand(&plain.model, &self.point)? else {
            return Ok(None);
        };
        let (mut current, mut n_renewals): (Option<System>, usize) = (None, 0);
        for step in 1.. {
            let least =
                LEAST_CURVATURE * total(&expansion.weights) / expansion.weights.len() as f64;
            let weights = map_rows([&expansion.weights], move |[w]| w.max(least));
            let is_fresh = |system: &System| {
                let [all, drift] = sums_of([&system.weights, &weights], |[old, new]| {
                    [new, (old - new).abs()]
                });
                drift <= DRIFT_TOLERANCE * all || n_renewals == MAX_RENEWALS
            };
            let kept = current.take().filter(is_fresh);
            let curvature = kept.as_ref().map_or(&weights, |system| &system.weights);
            let parts = self.point.effects.iter().zip(&expansion.residual);
            let responses: Columns = parts
                .map(|(u, r)| map_rows([u, r, curvature], |[u, r, w]| u + r / w))
                .collect();
            let is_renewed = kept.is_none();
            let system = match kept {
                Some(system) => system,
                None => {
                    match System::new(context, grid, kinship, &self, weights, &responses).await? {
                        Some(system) => system,
                        None => return Ok(None),
                    }
                }
            };
            n_renewals += usize::from(is_renewed);

            let g = system.background.solver.strength;
            let target = system.minimize(context, &self, &responses).await?;
            let before = expansion.loss + self.penalty(&self.point, g);
            let mut gain = 0.0;
            for halvings in 0..30 {
                let point = self.point.toward(&target, 0.5_f64.powi(halvings));
                if let Some(next) = self.expand(&plain.model, &point)? {
                    gain = before - next.loss - self.penalty(&point, g);
                    if gain >= 0.0 {
                        (self.point, self.shape, expansion) = (point, next.shape, next);
                        break;
                    }
                }
            }
            if step == MAX_STEPS {
                context.status.insert(Shortfall::Background);
            } else if !plain.is_quadratic() && gain > TOLERANCE * self.dispersion {
                current = Some(system);
                continue;
            }
            return Ok(Some(Solved {
                features: self.features.clone(),
                mode: self,
                system,
            }));
        }
        unreachable!("the loop returns by its last step")
    }
}

impl System {
    /// Copies of a row, or a weight in their place, say that the same X gave the same y again, as
    /// if there were no noise. So the evidence about g counts each distinct row once.
    async fn new(
        context: &mut Context<'_>,
        grid: &Grid,
        kinship: &Arc<Kinship>,
        mode: &JointMode,
        weights: Vec<f64>,
        responses: &Columns,
    ) -> Result<Option<Self>> {
        let (problem, terms) = (context.problem, &mode.terms);
        let (response, n) = (&problem.model.response, context.total_weight);
        let distinct = context.equal_rows().await.split_by(&response.y);
        let copies = distinct.spread(&distinct.sums(&response.weights));
        let has_copies = !problem.weights_are_trials && copies.iter().any(|&count| count != 1.0);
        let unit = if has_copies {
            distinct.count as f64 / n
        } else {
            1.0
        };
        let working = |weights, n_samples, unit| Working {
            weights,
            terms,
            responses,
            n_samples,
            unit,
        };
        let Some(weighted) =
            Profile::new(context, grid, kinship, working(weights.clone(), n, unit)).await?
        else {
            return Ok(None);
        };
        let mut once_each = None;
        if has_copies {
            let weights = map_rows([&weights, &copies], |[w, copies]| w / copies);
            once_each = Profile::new(
                context,
                grid,
                kinship,
                working(weights, distinct.count as f64, 1.0),
            )
            .await?;
        }
        let profile = once_each.as_ref().unwrap_or(&weighted);
        let mut log_posteriors = profile.log_posteriors(grid);
        let at = median(&log_posteriors);
        log_posteriors
            .iter_mut()
            .for_each(|log| *log -= profile.log_likelihoods[at]);

        let g = grid.strengths[at] * unit;
        let Some(solver) = Solver::new(kinship, &weights, g) else {
            return Ok(None);
        };
        let absorbed = solver.absorb(context, terms, 0).await?;
        let duals: Vec<&[f64]> = absorbed.iter().map(|own| &own.dual[..]).collect();
        let mut gram = cross(&duals, &slices(terms)).concat();
        let volume =
            Cholesky::new(gram.clone(), terms.len()).map(|factor| factor.log_determinant());
        let projected = weighted.trace.log_sum(g) + weighted.log_volume;
        let log_determinant = solver
            .log_determinant()
            .or(volume.ok().map(|volume| projected - volume));
        for (entry, ridge) in gram.iter_mut().step_by(terms.len() + 1).zip(&mode.ridges) {
            *entry += ridge + 1e-9 * *entry;
        }
        let (Some(log_determinant), Ok(factor)) =
            (log_determinant, Cholesky::new(gram, terms.len()))
        else {
            return Ok(None);
        };
        let for_copies = profile.log_likelihoods[at] - weighted.log_likelihoods[at];
        let noise_share = weighted.trace.inverse_sum(g) / total(&weighted.trace.weights);
        let mean_curvature = total(&weights) * problem.rows.gain() / weights.len() as f64;
        let background = Background {
            solver,
            at,
            log_posteriors,
            log_constant: for_copies - 0.5 * responses.len() as f64 * log_determinant,
            curvature_share: (1.0 - noise_share) * total(&weighted.trace.weights)
                / (g * dot(&weighted.trace.nodes, &weighted.trace.weights)),
            held_out_variance: (noise_share.recip() - 1.0) / mean_curvature,
        };
        Ok(Some(Self {
            weights,
            background,
            absorbed,
            factor,
        }))
    }

    /// The generalised least-squares step. `responses` leave out the terms at their present
    /// coefficients.
    async fn minimize(
        &self,
        context: &mut Context<'_>,
        mode: &JointMode,
        responses: &Columns,
    ) -> Result<Point> {
        let (m, solver) = (responses.len(), &self.background.solver);
        let solved = solver.absorb(context, responses, m).await?;
        let duals: Vec<&[f64]> = solved.iter().map(|own| &own.dual[..]).collect();
        let mut step = cross(&duals, &slices(&mode.terms)).concat();
        (0..step.len()).for_each(|i| step[i] -= mode.ridges[i / m] * mode.point.coef[i]);
        self.factor.solve(&mut step);
        let (effects, mut sources) = self.shifted(solved, &step, -1.0);
        sources
            .iter_mut()
            .flatten()
            .for_each(|x| *x *= solver.strength);
        add_scaled(&mut step, 1.0, &mode.point.coef);
        Ok(Point {
            coef: step,
            effects,
            sources,
        })
    }

    /// The effects and duals of `start`, plus `sign` times what is absorbed of the terms at `coef`.
    fn shifted(&self, start: Vec<Absorbed>, coef: &[f64], sign: f64) -> (Columns, Columns) {
        let m = start.len();
        let (mut effects, mut duals): (Columns, Columns) =
            start.into_iter().map(|own| (own.effect, own.dual)).unzip();
        let parts = self
            .absorbed
            .iter()
            .map(|own| (&own.effect[..], &own.dual[..]));
        let (of_effects, of_duals): (Vec<_>, Vec<_>) = parts.unzip();
        add_combination(&of_effects, |j, a| sign * coef[j * m + a], &mut effects);
        add_combination(&of_duals, |j, a| sign * coef[j * m + a], &mut duals);
        (effects, duals)
    }
}

impl Solved {
    pub fn background(&self) -> &Background {
        &self.system.background
    }

    /// A component that knows this support, and `plain`'s prior and scale.
    pub async fn into_component(
        self,
        context: &Context<'_>,
        plain: &Component,
    ) -> Result<Component> {
        let (
            Self {
                mode, mut system, ..
            },
            original,
        ) = (self, &plain.scorer.fitter);
        let JointMode {
            mut terms, point, ..
        } = mode;
        let (g, n_fixed) = (system.background.solver.strength, original.set.n_fixed);
        let absorbed = |(effect, source): (Vec<f64>, Vec<f64>)| Absorbed {
            effect,
            dual: source.iter().map(|x| x / g).collect(),
        };
        let at_mode = point
            .effects
            .into_iter()
            .zip(point.sources)
            .map(absorbed)
            .collect();
        let (effects, duals) = system.shifted(at_mode, &point.coef, 1.0);
        let at_zero = effects
            .into_iter()
            .zip(duals)
            .map(|(effect, dual)| Absorbed { effect, dual });
        let members = Candidates {
            origins: mode.origins,
            columns: terms.split_off(n_fixed),
            absorbed: system.absorbed.split_off(n_fixed),
        };
        let fixed = Candidates {
            origins: Vec::new(),
            columns: terms,
            absorbed: system.absorbed,
        };
        let start = point.coef[..original.null.coef.len()].to_vec();
        let (model, control) = (original.model.clone(), context.control.clone());
        let mut fitter = Fitter::new(
            model,
            fixed,
            at_zero.collect(),
            start,
            original.lambda,
            control,
        )?;
        fitter.scale = original.scale;
        fitter.admit(members);
        let near = Fit {
            support: fitter.set.candidates().collect(),
            coef: point.coef,
            shape: mode.shape,
            ..Fit::default()
        };
        let mut scorer = Scorer::new(fitter, plain.scorer.prior.clone())?;
        scorer.fit(&near.support, &near)?;

        let mut curvatures = plain.curvatures.as_deref().cloned();
        if let Some(sketch) = system.background.solver.sketch(context.sketch()) {
            let request = Request::Squares(context.problem.rows.transpose(sketch));
            curvatures = context.passes.vectors(vec![request]).await.pop();
        }
        Ok(Component::new(
            scorer,
            Some(Arc::new(system.background)),
            curvatures,
        ))
    }
}
