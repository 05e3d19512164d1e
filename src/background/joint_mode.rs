//! The strength of the background for one support, and the joint mode of both at that strength.
//!
//! Each step is a weighted least-squares problem about the current linear predictor, as in
//! penalised quasi-likelihood (Breslow and Clayton, 1993), with a term that makes its g Laplace's.
//! For least squares one step is exact.

use std::sync::Arc;

use super::kinship::Kinship;
use super::profile::{Profile, Working, median};
use super::{Background, Grid, Solver};
use crate::divergence::{Coupling, Expansion};
use crate::error::Result;
use crate::geometry::Absorbed;
use crate::kernels::{
    Columns, add_combination, add_scaled, cross, dot, map_rows, slices, sum_of, sums_of, total,
    zeros,
};
use crate::linalg::Cholesky;
use crate::problem::{Model, Origin};
use crate::scan::Request;
use crate::score::{Candidates, Fit, Fitter, Scorer};
use crate::search::{Component, Context, RowGroups};
use crate::status::Shortfall;

const MAX_STEPS: usize = 100;
/// g and the system are renewed while the curvature moves by more than this share of its total,
/// and so many times at most. Later steps keep them, and still lead to the exact mode for that g.
const DRIFT_TOLERANCE: f64 = 0.05;
const MAX_RENEWALS: usize = 15;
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
    /// Equal rows have one u, so leverages count them as one row with their summed weight.
    groups: Arc<RowGroups>,
    /// The variance of a row's u given all other rows, over the dispersion.
    cavity_variance: f64,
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

    fn linear_predictor(&self, model: &Model, point: &Point) -> Columns {
        let (mut eta, m) = (model.response.offset.clone(), model.n_outputs());
        add_combination(&slices(&self.terms), |j, a| point.coef[j * m + a], &mut eta);
        (eta.iter_mut().zip(&point.effects)).for_each(|(eta, u)| add_scaled(eta, 1.0, u));
        eta
    }

    /// With the shape held still, since at the joint mode u has absorbed what it should measure.
    fn expand_at(&self, model: &Model, eta: &Columns) -> Result<Option<Expansion>> {
        let held = model.divergence.with_shape(self.shape);
        (held.as_ref().unwrap_or(&model.divergence)).expand(&model.response, eta, self.shape)
    }

    fn expand(&self, model: &Model, point: &Point) -> Result<Option<Expansion>> {
        self.expand_at(model, &self.linear_predictor(model, point))
    }

    /// The least-squares problem holds the curvature still, but it moves with the mode as g does.
    /// Returns what that adds to the slope of Laplace's evidence in log g.
    async fn curvature_slope(
        &self,
        context: &mut Context<'_>,
        system: &System,
        expansion: &Expansion,
    ) -> Result<f64> {
        const NUDGE: f64 = 0.05;
        let (model, effects) = (&context.problem.model, &self.point.effects);
        let absorbed = system.background.solver.absorb(context, effects, 0).await?;
        let mut eta = self.linear_predictor(model, &self.point);
        for ((eta, u), absorbed) in eta.iter_mut().zip(effects).zip(&absorbed) {
            *eta = map_rows([eta, u, &absorbed.effect], |[eta, u, part]| {
                eta + NUDGE * (u - part)
            });
        }
        let (cavity, m) = (system.cavity_variance, effects.len() as f64);
        let slope = |nudged: Expansion| {
            let [new, old] = [&nudged, expansion].map(|at| system.groups.sums(&at.weights));
            let change = sum_of([&new, &old], move |[new, old]| {
                (new - old) * cavity / (1.0 + cavity * old)
            });
            -0.5 * m * change / NUDGE
        };
        Ok(self.expand_at(model, &eta)?.map_or(0.0, slope))
    }

    /// Profiles the shape where each row's own say in u is taken out of its linear predictor.
    fn update_shape(
        &mut self,
        model: &Model,
        system: &System,
        expansion: &Expansion,
    ) -> Result<()> {
        if model.divergence.with_shape(self.shape).is_some() {
            let mut eta = self.linear_predictor(model, &self.point);
            let pulls = (system.groups).spread(&system.groups.sums(&expansion.residual[0]));
            add_scaled(&mut eta[0], -system.cavity_variance, &pulls);
            let held_out = model.divergence.expand(&model.response, &eta, self.shape)?;
            self.shape =
                held_out.map_or(self.shape, |held_out| 0.5 * (held_out.shape + self.shape));
        }
        Ok(())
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
            let mut slope = (0.0, 1.0);
            let is_stale = |system: &mut System| {
                n_renewals < MAX_RENEWALS && system.has_drifted(expansion_weights(&expansion))
            };
            if let Some(system) = current.take_if(is_stale) {
                slope = (
                    self.curvature_slope(context, &system, &expansion).await?,
                    system.background.solver.strength,
                );
                self.update_shape(&plain.model, &system, &expansion)?;
                expansion = self.expand(&plain.model, &self.point)?.unwrap_or(expansion);
            }
            let weights = current.as_ref().map_or_else(
                || expansion_weights(&expansion),
                |system| system.weights.clone(),
            );
            let parts = self.point.effects.iter().zip(&expansion.residual);
            let responses: Columns = parts
                .map(|(u, r)| map_rows([u, r, &weights], |[u, r, w]| u + r / w))
                .collect();
            let (mut system, solved) = match current.take() {
                Some(system) => {
                    let solved = system
                        .background
                        .solver
                        .absorb(context, &responses, responses.len())
                        .await?;
                    (system, solved)
                }
                None => {
                    n_renewals += 1;
                    match System::new(context, grid, kinship, &self, (weights, &responses), slope)
                        .await?
                    {
                        Some(both) => both,
                        None => return Ok(None),
                    }
                }
            };

            let g = system.background.solver.strength;
            let target = system.minimize(&self, solved);
            let before = expansion.loss + self.penalty(&self.point, g);
            let mut gain = 0.0;
            for halvings in 0..30 {
                let point = self.point.toward(&target, 0.5_f64.powi(halvings));
                if let Some(next) = self.expand(&plain.model, &point)? {
                    gain = before - next.loss - self.penalty(&point, g);
                    if gain >= 0.0 {
                        (self.point, expansion) = (point, next);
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
            system.background.log_constant += anisotropy(&expansion, &system);
            return Ok(Some(Solved {
                features: self.features.clone(),
                mode: self,
                system,
            }));
        }
        unreachable!("the loop returns by its last step")
    }
}

fn expansion_weights(expansion: &Expansion) -> Vec<f64> {
    let least = LEAST_CURVATURE * total(&expansion.weights) / expansion.weights.len() as f64;
    map_rows([&expansion.weights], move |[w]| w.max(least))
}

/// The variance κ at which rows of these weights have this mean leverage, κw / (1 + κw).
fn cavity_variance(weights: &[f64], leverage: f64) -> f64 {
    let unit = weights.len() as f64 / total(weights);
    let (mut low, mut high) = (-20.0, 20.0);
    for _ in 0..24 {
        let middle: f64 = 0.5 * (low + high);
        let variance = unit * middle.exp();
        let sum = sum_of([weights], move |[w]| variance * w / (1.0 + variance * w));
        *(if sum < leverage * weights.len() as f64 {
            &mut low
        } else {
            &mut high
        }) = middle;
    }
    unit * f64::exp(low)
}

/// The system gives all of a row's outputs their mean curvature, which overstates log det where a
/// row is in doubt between a few classes only. Returns what that takes from the evidence.
fn anisotropy(expansion: &Expansion, system: &System) -> f64 {
    let Coupling::Outputs(coupling) = &expansion.coupling else {
        return 0.0;
    };
    let (m, cavity_variance) = (expansion.residual.len(), system.cavity_variance);
    let pairs: Columns = (coupling.pairs.iter().map(|pair| system.groups.sums(pair))).collect();
    let of_row = |(i, weight): (usize, &f64)| {
        let entry = |at: usize| {
            let (a, b) = ((at / m).max(at % m), (at / m).min(at % m));
            f64::from(a == b) + cavity_variance * pairs[a * (a + 1) / 2 + b][i]
        };
        let mean = m as f64 * (cavity_variance * weight).ln_1p();
        Cholesky::new((0..m * m).map(entry).collect(), m)
            .map_or(0.0, |own| mean - own.log_determinant())
    };
    0.5 * (system.groups.sums(&expansion.weights))
        .iter()
        .enumerate()
        .map(of_row)
        .sum::<f64>()
}

impl System {
    fn has_drifted(&self, weights: Vec<f64>) -> bool {
        let [all, drift] = sums_of([&self.weights, &weights], |[old, new]| {
            [new, (old - new).abs()]
        });
        drift > DRIFT_TOLERANCE * all
    }

    /// Also solves for the responses. `slope` is [`JointMode::curvature_slope`], and its g.
    ///
    /// Copies of a row, or a weight in their place, say that the same X gave the same y again, as
    /// if there were no noise. So the evidence about g counts each distinct row once.
    async fn new(
        context: &mut Context<'_>,
        grid: &Grid,
        kinship: &Arc<Kinship>,
        mode: &JointMode,
        (weights, responses): (Vec<f64>, &Columns),
        (slope, slope_at): (f64, f64),
    ) -> Result<Option<(Self, Vec<Absorbed>)>> {
        let (problem, terms) = (context.problem, &mode.terms);
        let (response, n) = (&problem.model.response, context.total_weight);
        let groups = context.equal_rows().await;
        let distinct = groups.split_by(&response.y);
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
        // Linear in log g near where it was measured, and level far from there.
        let tilt = |at: usize| {
            2.0 * unit * slope * (0.5 * (grid.strengths[at] * unit / slope_at).ln()).tanh()
        };
        (log_posteriors.iter_mut().enumerate()).for_each(|(at, log)| *log += tilt(at));
        let at = median(&log_posteriors);
        log_posteriors
            .iter_mut()
            .for_each(|log| *log -= profile.log_likelihoods[at] + tilt(at));

        let g = grid.strengths[at] * unit;
        let Some(solver) = Solver::new(kinship, &weights, g) else {
            return Ok(None);
        };
        let mut solved = solver
            .absorb(context, &[&responses[..], terms].concat(), responses.len())
            .await?;
        let absorbed = solved.split_off(responses.len());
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
        let fitted_degrees = total(&weighted.trace.weights) - weighted.trace.inverse_sum(g);
        let leverage = fitted_degrees / groups.count as f64;
        let mean_curvature = total(&weights) * problem.rows.gain() / groups.count as f64;
        let background = Background {
            solver,
            at,
            log_posteriors,
            log_constant: for_copies - 0.5 * responses.len() as f64 * log_determinant,
            curvature_share: fitted_degrees
                / (g * dot(&weighted.trace.nodes, &weighted.trace.weights)),
            held_out_variance: leverage / (1.0 - leverage).max(1e-6) / mean_curvature,
        };
        let system = Self {
            cavity_variance: cavity_variance(&groups.sums(&weights), leverage),
            groups,
            weights,
            background,
            absorbed,
            factor,
        };
        Ok(Some((system, solved)))
    }

    /// The generalised least-squares step, from what is absorbed of the responses. Those leave out
    /// the terms at their present coefficients.
    fn minimize(&self, mode: &JointMode, solved: Vec<Absorbed>) -> Point {
        let (m, solver) = (solved.len(), &self.background.solver);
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
        Point {
            coef: step,
            effects,
            sources,
        }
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
        let held = model.divergence.with_shape(mode.shape);
        let model = held.map_or(model.clone(), |held| Arc::new(model.with_divergence(held)));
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
