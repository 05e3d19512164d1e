//! Fisher scoring around ICM, for any divergence.

use std::sync::Arc;

use super::quadratic::{Line, Outcome, Quadratic};
use super::{Fit, Gram, Scale, WorkingSet, key_of};
use crate::control::Control;
use crate::divergence::Expansion;
use crate::error::{Error, Result};
use crate::icm::GdPrior;
use crate::kernels::{Columns, add_combination, cross, dot, slices, total};
use crate::problem::{Model, Origin};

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
    pub scale: Scale,
    pub lambda: f64,
    pub null: Arc<Fit>,
    pub null_expansion: Arc<Expansion>,
    pub control: Arc<Control>,
    /// Roughly the arithmetic done so far: a budget that, unlike time, is reproducible.
    pub work: f64,
    /// How much went wrong: a step that is invalid, tiny or very late counts 1, and a fit that
    /// does not converge 20.
    pub failures: usize,
}

/// A support with coefficients that give a valid mean.
struct Point {
    support: Vec<usize>,
    coef: Vec<f64>,
    expansion: Arc<Expansion>,
}

/// Where the iteration on one support ended.
enum Ending {
    Fitted(Fit),
    /// These positions in the support must go.
    Lost(Vec<usize>),
}

impl Fitter {
    /// Starts with the fixed columns alone.
    pub fn new(model: Arc<Model>, lambda: f64, control: Arc<Control>) -> Result<Self> {
        let set = WorkingSet::new(&model.fixed);
        let start = expand(&model, &set, &[], &model.start, 0.0)?.ok_or(Error::NoValidStart)?;
        let mut fitter = Self {
            set: Arc::new(set),
            gram: Gram::new(start.clone()),
            scale: Scale::new(&model),
            lambda,
            null: Arc::new(Fit {
                coef: model.start.clone(),
                ..Fit::default()
            }),
            null_expansion: start,
            control,
            work: 0.0,
            failures: 0,
            model,
        };
        fitter.null = Arc::new(fitter.iterate(fitter.null_point(&[]), Precision::Full)?);
        let null = &fitter.null;
        let expansion = expand(&fitter.model, &fitter.set, &[], &null.coef, null.shape)?;
        fitter.null_expansion = expansion.unwrap_or(fitter.null_expansion);
        fitter.gram = Gram::new(fitter.null_expansion.clone());
        fitter.admit(Vec::new(), Vec::new());
        Ok(fitter)
    }

    pub fn admit(&mut self, origins: Vec<Origin>, columns: Columns) {
        Arc::make_mut(&mut self.set).extend(origins, columns, &self.null_expansion.residual);
    }

    /// Keeps only these columns, which are renumbered.
    pub fn retain(&mut self, kept: &[usize]) {
        self.set = Arc::new(self.set.subset(kept));
        self.gram = Gram::new(self.null_expansion.clone());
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

    pub fn expansion_at(&self, fit: &Fit) -> Result<Arc<Expansion>> {
        if fit.support.is_empty() {
            return Ok(self.null_expansion.clone());
        }
        let expansion = expand(&self.model, &self.set, &fit.support, &fit.coef, fit.shape)?;
        Ok(expansion.unwrap_or_else(|| self.null_expansion.clone()))
    }

    /// The mode on an ascending `support`, less any members that collapse or are redundant.
    pub fn fit(&mut self, support: &[usize], near: &Fit, precision: Precision) -> Result<Fit> {
        if !self.is_quadratic() {
            let start = self.warm_start(support, near)?;
            let fit = self.iterate(start, precision)?;
            self.failures += if fit.converged { 0 } else { 20 };
            return Ok(fit);
        }
        self.gram.update(&self.set);
        let mut support = support.to_vec();
        loop {
            let quadratic = self.quadratic_from_gram(&support);
            self.work +=
                2000.0 + 3.0 * quadratic.hessian.len() as f64 * (20.0 + support.len() as f64);
            let ending = match quadratic.settle(self.prior(), self.tolerance(precision)) {
                Outcome::Mode(coef) => self.finish(&quadratic, &support, coef, 0.0, true)?,
                Outcome::Collapse { members, .. } => Ending::Lost(members),
                Outcome::Dependent(column) => self.redundant(column, support.len())?,
            };
            match ending {
                Ending::Fitted(fit) => return Ok(fit),
                Ending::Lost(positions) => support = without(&support, &positions),
            }
        }
    }

    /// Whether the likelihood alone would send some coefficient of this fit to infinity.
    pub fn is_separated(&self, fit: &Fit) -> Result<bool> {
        if self.is_quadratic() || self.scale.is_estimated() || fit.support.is_empty() {
            return Ok(false);
        }
        let mut unpenalized = self.clone();
        unpenalized.lambda = 0.0;
        let free = unpenalized.fit(&fit.support, fit, Precision::Full)?;
        // On the way to infinity, the curvature vanishes.
        let lost_curvature = fit.factor.log_determinant() - free.factor.log_determinant();
        Ok(free.size() < fit.size() || lost_curvature > 10.0 + 0.3 * fit.coef.len() as f64)
    }

    /// Whether fits take long enough that the search should skip those it can do without.
    pub fn is_costly(&self, size: usize) -> bool {
        let order = (self.scale.n_fixed + size) * self.null_expansion.block();
        match self.is_quadratic() {
            true => size >= 48,
            false => self.scale.nominal_rows * (order * order) as f64 > 5e5,
        }
    }

    /// In units of χ².
    fn tolerance(&self, precision: Precision) -> f64 {
        match precision {
            Precision::Search => 1e-4,
            Precision::Full => 1e-16,
        }
    }

    fn quadratic_from_gram(&self, support: &[usize]) -> Quadratic {
        let members: Vec<usize> = self.set.with_fixed(support).collect();
        let row = |&j: &usize| self.set.marginal.iter().map(move |output| output[j]);
        let mut origin = self.null.coef.clone();
        origin.resize(members.len() * self.scale.n_outputs, 0.0);
        Quadratic {
            loss: self.null_expansion.loss,
            origin,
            gradient: members.iter().flat_map(row).collect(),
            hessian: self.gram.block(&self.set, &members),
            block: 1,
            scale: self.scale,
        }
    }

    fn quadratic_at(&mut self, point: &Point) -> Quadratic {
        let columns = self.set.views(self.set.with_fixed(&point.support));
        let block = point.expansion.block();
        let order = columns.len() * block;
        let mut hessian = point.expansion.hessian(&columns);
        if !self.is_quadratic() {
            let damping = DAMPING * total(&self.null_expansion.weights);
            let diagonal = hessian.iter_mut().step_by(order + 1);
            (diagonal.take(self.scale.n_fixed * block)).for_each(|entry| *entry += damping);
        }
        let per_row = 50.0 + 0.7 * hessian.len() as f64;
        self.work += 2e4 + self.scale.nominal_rows * per_row;
        let by_output = cross(&columns, &slices(&point.expansion.residual));
        let row = |j: usize| by_output.iter().map(move |output| output[j]);
        Quadratic {
            loss: point.expansion.loss,
            origin: point.coef.clone(),
            gradient: (0..columns.len()).flat_map(row).collect(),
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
            expansion: self.null_expansion.clone(),
        }
    }

    /// Carries `near`'s coefficients over to `support`, unless the empty model fits better.
    fn warm_start(&self, support: &[usize], near: &Fit) -> Result<Point> {
        let (m, n_fixed) = (self.scale.n_outputs, self.scale.n_fixed);
        let row = |position: usize| &near.coef[(n_fixed + position) * m..][..m];
        let mut leaving = (0..near.size()).filter(|&i| !support.contains(&near.support[i]));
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
        let expansion = expand(&self.model, &self.set, support, &coef, near.shape)?;
        let is_better = |expansion: &Arc<Expansion>| expansion.loss < self.null_expansion.loss;
        Ok(match expansion.filter(is_better) {
            Some(expansion) if !support.is_empty() => Point {
                support: support.to_vec(),
                coef,
                expansion,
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
                        shape: point.expansion.shape,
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
            let distance = line.bend / dispersion;
            let has_arrived = match precision {
                // The log determinant errs by about the square root of distance / information.
                Precision::Search => {
                    let information = total(&point.expansion.weights) / dispersion;
                    distance < (2e-4 * information).min(0.05)
                }
                Precision::Full => {
                    distance < 1e-13 || (distance < 1e-8 && distance > 0.7 * previous_distance)
                }
            };
            previous_distance = distance;
            let shape = point.expansion.shape;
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
        let loss = point.expansion.loss;
        let rounding = 1e-11 * (loss.abs() + self.null_expansion.loss.abs().min(1e3));
        while length > 1e-10 {
            self.work += 250.0 * self.scale.nominal_rows * self.scale.n_outputs as f64;
            let pairs = point.coef.iter().zip(&line.step);
            let coef: Vec<f64> = pairs.map(|(from, step)| from + length * step).collect();
            let ceiling = loss + length * (0.9 * line.bend - line.slope) + rounding;
            let shape = point.expansion.shape;
            let expansion = expand(&self.model, &self.set, &point.support, &coef, shape)?;
            self.failures += usize::from(expansion.is_none() || length < 0.01);
            if let Some(expansion) = expansion.filter(|expansion| expansion.loss <= ceiling) {
                (point.coef, point.expansion) = (coef, expansion);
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

fn expand(
    model: &Model,
    set: &WorkingSet,
    support: &[usize],
    coef: &[f64],
    shape: f64,
) -> Result<Option<Arc<Expansion>>> {
    let m = model.n_outputs();
    let mut eta = model.response.offset.clone();
    let columns = set.views(set.with_fixed(support));
    add_combination(&columns, |j, output| coef[j * m + output], &mut eta);
    let expansion = model.divergence.expand(&model.response, &eta, shape)?;
    Ok(expansion.map(Arc::new))
}
