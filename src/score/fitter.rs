//! Fisher scoring around ICM, for any divergence.

use std::sync::Arc;

use super::quadratic::{Line, Outcome, Quadratic};
use super::{Candidates, Fit, Scale, State, WorkingSet, key_of};
use crate::control::Control;
use crate::divergence::Expansion;
use crate::error::{Error, Result, require_memory};
use crate::geometry::{Absorbed, Gram};
use crate::kernels::{dot, sums_of, total};
use crate::prior::GdPrior;
use crate::problem::Model;

/// Curvature that has moved by less than this share of its total still ranks moves well.
const DRIFT_TOLERANCE: f64 = 0.25;
/// Added to the curvature of the fixed columns, as a share of the total, so that a covariate
/// that separates the data leaves the evidence finite. It damps steps and biases nothing.
const DAMPING: f64 = 1e-7;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// Enough to compare supports.
    Search,
    /// Enough to report.
    Full,
}

/// Fits supports drawn from a working set.
#[derive(Clone)]
pub struct Fitter {
    pub model: Arc<Model>,
    pub set: Arc<WorkingSet>,
    pub gram: Gram,
    /// The expansion whose curvature `gram` is under.
    gram_curvature: Arc<Expansion>,
    pub scale: Scale,
    pub lambda: f64,
    pub null: Arc<Fit>,
    pub null_state: Arc<State>,
    pub control: Arc<Control>,
    /// Roughly the multiply-adds so far: a budget that, unlike time, is reproducible.
    pub work: f64,
    /// How much went wrong: a step that is invalid, tiny or very late counts 1, and a fit that
    /// does not converge 20.
    pub failures: usize,
}

/// A support with coefficients that give a valid mean.
struct Point {
    support: Vec<usize>,
    coef: Vec<f64>,
    state: Arc<State>,
}

/// Where the iteration on one support ended.
enum Ending {
    Fitted(Fit),
    /// These positions in the support must go.
    Lost(Vec<usize>),
}

impl Fitter {
    /// Starts with the fixed columns alone, and their coefficients `start`. `background` is its
    /// mode for each output where all coefficients are zero, and is empty if there is none.
    pub fn new(
        model: Arc<Model>,
        fixed: Candidates,
        background: Vec<Absorbed>,
        start: Vec<f64>,
        lambda: f64,
        control: Arc<Control>,
    ) -> Result<Self> {
        let set = WorkingSet::new(fixed, background);
        let state = State::at(&model, &set, &[], &start, 0.0)?.ok_or(Error::NoValidStart)?;
        let mut fitter = Self {
            set: Arc::new(set),
            gram: Gram::default(),
            gram_curvature: state.expansion.clone(),
            scale: Scale::new(&model),
            lambda,
            null: Arc::new(Fit {
                coef: start,
                ..Fit::default()
            }),
            null_state: state,
            control,
            work: 0.0,
            failures: 0,
            model,
        };
        fitter.null = Arc::new(fitter.iterate(fitter.null_point(&[]), Precision::Full)?);
        fitter.scale.null_volume = fitter.null.factor.log_determinant();
        let null = &fitter.null;
        let state = State::at(&fitter.model, &fitter.set, &[], &null.coef, null.shape)?;
        fitter.null_state = state.unwrap_or(fitter.null_state);
        fitter.gram_curvature = fitter.null_state.expansion.clone();
        fitter.admit(Candidates::default());
        Ok(fitter)
    }

    pub fn admit(&mut self, candidates: Candidates) {
        Arc::make_mut(&mut self.set).extend(candidates, &self.null_state);
    }

    /// Keeps only these columns, which are renumbered.
    pub fn retain(&mut self, kept: &[usize]) {
        self.set = Arc::new(self.set.subset(kept));
        self.gram = Gram::default();
    }

    /// Computes these columns of the Gram matrix, and its diagonal.
    pub fn prepare_gram(&mut self, wanted: &[usize]) {
        let geometry = self
            .set
            .geometry(&self.gram_curvature, self.scale.nominal_rows);
        self.gram.prepare(&*geometry, wanted);
        self.work += self.gram.take_work();
    }

    pub fn gram_block(&mut self, members: &[usize]) -> Vec<f64> {
        let geometry = self
            .set
            .geometry(&self.gram_curvature, self.scale.nominal_rows);
        let block = self.gram.block(&*geometry, members);
        self.work += self.gram.take_work();
        block
    }

    /// Starts the Gram matrix afresh if this curvature is too far from the one it is under.
    pub fn follow_curvature(&mut self, expansion: &Arc<Expansion>) {
        let weights = [&self.gram_curvature.weights[..], &expansion.weights];
        let [total, drift] = sums_of(weights, |[old, new]| [new, (old - new).abs()]);
        if drift > DRIFT_TOLERANCE * total {
            (self.gram, self.gram_curvature) = (Gram::default(), expansion.clone());
        }
    }

    pub fn is_quadratic(&self) -> bool {
        self.model.divergence.is_quadratic()
    }

    /// A row of m coefficients shares one precision, and so has m times the pull toward zero.
    fn prior(&self) -> GdPrior {
        GdPrior {
            lambda: self.lambda * self.scale.n_outputs as f64,
            tau: self.model.tau,
        }
    }

    /// The ridge that the prior puts on a row of coefficients of this fit, in units of the loss.
    pub fn ridge(&self, fit: &Fit, row: &[f64]) -> f64 {
        fit.dispersion * self.prior().precision(row.iter().map(|b| b * b).sum())
    }

    pub fn state_at(&self, fit: &Fit) -> Result<Arc<State>> {
        if fit.support.is_empty() {
            return Ok(self.null_state.clone());
        }
        let state = State::at(&self.model, &self.set, &fit.support, &fit.coef, fit.shape)?;
        Ok(state.unwrap_or_else(|| self.null_state.clone()))
    }

    /// χ² for each member, leaving out the covariance between its outputs.
    pub fn wald_statistics(&self, fit: &Fit) -> Vec<f64> {
        let mut variances = vec![0.0; fit.factor.size()];
        for row in fit.factor.inverse_factor() {
            (variances.iter_mut().zip(row)).for_each(|(variance, x)| *variance += x * x);
        }
        let m = self.scale.n_outputs;
        let copies = fit.coef.len() / variances.len().max(1);
        let term = |i: usize| fit.coef[i].powi(2) / (variances[i / copies] * fit.dispersion);
        let rows = (0..fit.size()).map(|position| (self.set.n_fixed + position) * m);
        rows.map(|row| (row..row + m).map(term).sum()).collect()
    }

    /// The mode on an ascending `support`, less any members that collapse or are redundant.
    pub fn fit(&mut self, support: &[usize], near: &Fit, precision: Precision) -> Result<Fit> {
        let order = (self.scale.n_fixed + support.len()) * self.null_state.expansion.block();
        require_memory(8 * order * order, "the covariance of the coefficients")?;
        if !self.is_quadratic() {
            let start = self.warm_start(support, near)?;
            let fit = self.iterate(start, precision)?;
            self.failures += if fit.converged { 0 } else { 20 };
            return Ok(fit);
        }
        let mut support = support.to_vec();
        loop {
            let quadratic = self.quadratic_from_gram(&support);
            self.work += 3e4 + 3.0 * quadratic.hessian.len() as f64 * (20.0 + support.len() as f64);
            let ending = match quadratic.settle(self.prior(), self.tolerance(precision)) {
                Outcome::Mode(coef) => self.finish(&quadratic, &support, coef, 0.0, true)?,
                Outcome::Unsettled(coef) => self.finish(&quadratic, &support, coef, 0.0, false)?,
                Outcome::Collapse { members, .. } => Ending::Lost(members),
                Outcome::Dependent(column) => self.redundant(column, support.len())?,
            };
            match ending {
                Ending::Fitted(fit) => return Ok(fit),
                Ending::Lost(positions) => support = without(&support, &positions),
            }
        }
    }

    /// The maximum of the likelihood. It has no evidence, and its failures count for nothing.
    pub fn fit_unpenalized(
        &mut self,
        support: &[usize],
        near: &Fit,
        precision: Precision,
    ) -> Result<Fit> {
        let before = (std::mem::take(&mut self.lambda), self.failures);
        let fit = self.fit(support, near, precision);
        (self.lambda, self.failures) = before;
        fit
    }

    /// Whether the likelihood alone would send some coefficient of this fit to infinity.
    pub fn is_separated(&mut self, fit: &Fit) -> Result<bool> {
        if self.is_quadratic() || self.scale.is_estimated() || fit.support.is_empty() {
            return Ok(false);
        }
        let free = self.fit_unpenalized(&fit.support, fit, Precision::Full)?;
        // On the way to infinity, the curvature vanishes.
        let lost_curvature = fit.factor.log_determinant() - free.factor.log_determinant();
        Ok(free.size() < fit.size() || lost_curvature > 10.0 + 0.3 * fit.coef.len() as f64)
    }

    /// In units of χ².
    fn tolerance(&self, precision: Precision) -> f64 {
        match precision {
            Precision::Search => 1e-4,
            Precision::Full => 1e-16,
        }
    }

    fn quadratic_from_gram(&mut self, support: &[usize]) -> Quadratic {
        let members: Vec<usize> = self.set.with_fixed(support).collect();
        let hessian = self.gram_block(&members);
        let row = |&j: &usize| self.set.marginal.iter().map(move |output| output[j]);
        let mut origin = self.null.coef.clone();
        origin.resize(members.len() * self.scale.n_outputs, 0.0);
        Quadratic {
            loss: self.null_state.loss,
            origin,
            gradient: members.iter().flat_map(row).collect(),
            hessian,
            block: 1,
            scale: self.scale,
        }
    }

    fn quadratic_at(&mut self, point: &Point) -> Quadratic {
        let members: Vec<usize> = self.set.with_fixed(&point.support).collect();
        let block = point.state.expansion.block();
        let order = members.len() * block;
        let mut hessian = point.state.hessian(&self.set, &members);
        if !self.is_quadratic() {
            let damping = DAMPING * total(&self.null_state.expansion.weights);
            let diagonal = hessian.iter_mut().step_by(order + 1);
            (diagonal.take(self.scale.n_fixed * block)).for_each(|entry| *entry += damping);
        }
        let per_row = 50.0 + hessian.len() as f64;
        self.work += 2e4 + self.scale.nominal_rows * per_row + (order as f64).powi(3);
        let by_output = point.state.gradient(&self.set, &members);
        let row = |j: usize| by_output.iter().map(move |output| output[j]);
        Quadratic {
            loss: point.state.loss,
            origin: point.coef.clone(),
            gradient: (0..members.len()).flat_map(row).collect(),
            hessian,
            block,
            scale: self.scale,
        }
    }

    fn null_point(&self, support: &[usize]) -> Point {
        let mut coef = self.null.coef.clone();
        coef.resize(coef.len() + support.len() * self.scale.n_outputs, 0.0);
        Point {
            support: support.to_vec(),
            coef,
            state: self.null_state.clone(),
        }
    }

    /// Carries `near`'s coefficients over to `support`, unless the empty model fits better.
    fn warm_start(&self, support: &[usize], near: &Fit) -> Result<Point> {
        let (m, n_fixed) = (self.scale.n_outputs, self.scale.n_fixed);
        let row = |position: usize| &near.coef[(n_fixed + position) * m..][..m];
        let is_leaving = |&i: &usize| support.binary_search(&near.support[i]).is_err();
        let mut leaving = (0..near.size()).filter(is_leaving);
        let replaced = leaving.next().filter(|_| leaving.next().is_none());
        let mut coef = near.coef[..n_fixed * m].to_vec();
        for &j in support {
            match (near.support.binary_search(&j), replaced) {
                (Ok(position), _) => coef.extend(row(position)),
                (Err(_), Some(position)) if support.len() == near.size() => {
                    let (old, new) = (self.set.column(near.support[position]), self.set.column(j));
                    let weighted = crate::kernels::product(new, &self.model.response.weights);
                    let slope = dot(old, &weighted) / dot(new, &weighted);
                    coef.extend(row(position).iter().map(|beta| slope * beta));
                }
                (Err(_), _) => coef.resize(coef.len() + m, 0.0),
            }
        }
        let state = State::at(&self.model, &self.set, support, &coef, near.shape)?;
        let is_better = |state: &Arc<State>| state.loss < self.null_state.loss;
        Ok(match state.filter(is_better) {
            Some(state) if !support.is_empty() => Point {
                support: support.to_vec(),
                coef,
                state,
            },
            _ => self.null_point(support),
        })
    }

    fn iterate(&mut self, mut point: Point, precision: Precision) -> Result<Fit> {
        loop {
            match self.iterate_on_support(&mut point, precision)? {
                Ending::Fitted(fit) => return Ok(fit),
                Ending::Lost(positions) => {
                    let support = without(&point.support, &positions);
                    let reached = Fit {
                        shape: point.state.expansion.shape,
                        support: point.support,
                        coef: point.coef,
                        ..Fit::default()
                    };
                    point = self.warm_start(&support, &reached)?;
                }
            }
        }
    }

    fn iterate_on_support(&mut self, point: &mut Point, precision: Precision) -> Result<Ending> {
        let mut previous_curvatures = vec![f64::INFINITY; point.support.len()];
        let mut previous_distance = f64::INFINITY;
        let mut previous_line = None;
        let (mut length, mut short_steps) = (1.0_f64, 0);
        for iteration in 1.. {
            self.control.check()?;
            let quadratic = self.quadratic_at(point);
            let curvatures = quadratic.curvatures();
            // A model that is about to be replaced, as the first one is, needs no exact solution.
            let (outcome, is_exact) = match quadratic.refine(self.prior()) {
                Some((coef, is_exact)) => (Outcome::Mode(coef), is_exact),
                None if iteration == 1 => (quadratic.settle(self.prior(), 1.0), false),
                None => (
                    quadratic.settle(self.prior(), self.tolerance(precision)),
                    true,
                ),
            };
            let (target, is_mode) = match outcome {
                Outcome::Mode(coef) => (coef, true),
                Outcome::Unsettled(coef) => (coef, false),
                Outcome::Dependent(column) => return self.redundant(column, point.support.len()),
                Outcome::Collapse {
                    members,
                    first_step,
                } => {
                    // Near separation the curvature vanishes, and a sound member looks doomed
                    // until it has been pulled back. So believe only a curvature that held still.
                    let held_still =
                        |&j: &usize| (curvatures[j] / previous_curvatures[j] - 1.0).abs() < 0.25;
                    let lost: Vec<usize> = members.iter().copied().filter(held_still).collect();
                    if !lost.is_empty() || iteration > 30 {
                        return Ok(Ending::Lost(if lost.is_empty() { members } else { lost }));
                    }
                    (first_step, false)
                }
            };
            previous_curvatures = curvatures;

            let dispersion = self.scale.dispersion(quadratic.loss, point.support.len());
            let line = quadratic.line_to(&target);
            let distance = line.curvature / dispersion;
            let has_arrived = match precision {
                // The log determinant errs by about the square root of distance / information.
                Precision::Search => {
                    let information = total(&point.state.expansion.weights) / dispersion;
                    distance < (2e-4 * information).min(0.05)
                }
                Precision::Full => {
                    distance < 1e-13 || (distance < 1e-8 && distance > 0.7 * previous_distance)
                }
            };
            previous_distance = distance;
            let shape = point.state.expansion.shape;
            if is_mode && has_arrived && is_exact {
                return self.finish(&quadratic, &point.support, target, shape, true);
            }
            let limit = if precision == Precision::Full {
                200
            } else {
                60
            };
            self.failures += usize::from(iteration > 30);
            // Where the model's curvature is not the loss's, steps repeat or undo a steady share of
            // the one before. The secant's length ends that.
            let repeated = previous_line.map_or(0.0, |previous| line.repeats(&previous));
            let start = match is_mode && length >= 0.25 && (0.25..1.0).contains(&repeated.abs()) {
                true => (length / (1.0 - repeated)).clamp(0.25, 2.0),
                false => (4.0 * length).min(1.0),
            };
            length = self.step_toward(point, &line, start)?;
            previous_line = Some(line);
            // Ever shorter steps mean that the mode lies on the edge of the mean's domain.
            short_steps = if length < 0.01 { short_steps + 1 } else { 0 };
            if iteration == limit || length == 0.0 || short_steps == 8 {
                let coef = point.coef.clone();
                let quadratic = self.quadratic_at(point);
                return self.finish(&quadratic, &point.support, coef, shape, distance < 1e-4);
            }
        }
        unreachable!("the loop returns by its last iteration")
    }

    /// Halves the step until the mean is valid and the loss is not far above its quadratic model.
    /// Returns the share of the way that it went.
    fn step_toward(&mut self, point: &mut Point, line: &Line, mut length: f64) -> Result<f64> {
        let loss = point.state.loss;
        let rounding = 1e-11 * (loss.abs() + self.null_state.loss.abs().min(1e3));
        while length > 1e-10 {
            self.work += 250.0 * self.scale.nominal_rows * self.scale.n_outputs as f64;
            let pairs = point.coef.iter().zip(&line.step);
            let coef: Vec<f64> = pairs.map(|(from, step)| from + length * step).collect();
            let ceiling = loss + length * (0.9 * line.curvature - line.slope) + rounding;
            let shape = point.state.expansion.shape;
            let state = State::at(&self.model, &self.set, &point.support, &coef, shape)?;
            self.failures += usize::from(state.is_none() || length < 0.01);
            if let Some(state) = state.filter(|state| state.loss <= ceiling) {
                (point.coef, point.state) = (coef, state);
                return Ok(length);
            }
            length *= 0.5;
        }
        Ok(0.0)
    }

    /// Fixed columns come in independent, so only exploding curvature makes one of them look
    /// dependent; then the last member takes the blame.
    fn redundant(&self, column: usize, size: usize) -> Result<Ending> {
        let position = column
            .checked_sub(self.scale.n_fixed)
            .or(size.checked_sub(1));
        Ok(Ending::Lost(vec![position.ok_or(Error::OnTheEdge)?]))
    }

    fn finish(
        &self,
        quadratic: &Quadratic,
        support: &[usize],
        coef: Vec<f64>,
        shape: f64,
        converged: bool,
    ) -> Result<Ending> {
        match quadratic.laplace(&coef, self.prior()) {
            Ok((loss, dispersion, evidence, factor)) => Ok(Ending::Fitted(Fit {
                support: support.to_vec(),
                key: key_of(support),
                coef,
                loss,
                dispersion,
                shape,
                evidence,
                factor,
                converged,
            })),
            Err(column) => self.redundant(column, support.len()),
        }
    }
}

fn without(support: &[usize], positions: &[usize]) -> Vec<usize> {
    let kept = (0..support.len()).filter(|i| !positions.contains(i));
    kept.map(|i| support[i]).collect()
}
