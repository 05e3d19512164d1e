//! ICM on a quadratic model of the loss, updating all of a support's coefficients at once.

use super::Scale;
use crate::linalg::Cholesky;
use crate::prior::GdPrior;

const MAX_STEPS: usize = 300;

/// loss − gradientᵀδ + δᵀ hessian δ / 2, where δ = coef − origin.
pub struct Quadratic {
    pub loss: f64,
    pub origin: Vec<f64>,
    /// Downhill.
    pub gradient: Vec<f64>,
    pub hessian: Vec<f64>,
    /// Rows of the Hessian for each column: all outputs if they are coupled, and else one.
    pub block: usize,
    pub scale: Scale,
}

pub enum Outcome {
    Mode(Vec<f64>),
    /// The steps ran out here.
    Unsettled(Vec<f64>),
    /// These members fall to zero. `first_step` is ICM's first from the unpenalised fit.
    Collapse {
        members: Vec<usize>,
        first_step: Vec<f64>,
    },
    /// This column depends on those before it.
    Dependent(usize),
}

/// The way from a quadratic model's origin to some point.
pub struct Line {
    pub step: Vec<f64>,
    /// hessian × step
    hessian_step: Vec<f64>,
    /// The step's products with the gradient and with `hessian_step`.
    pub slope: f64,
    pub curvature: f64,
}

impl Line {
    /// How much of the `previous` step this one repeats.
    pub fn repeats(&self, previous: &Line) -> f64 {
        inner(&self.hessian_step, &previous.step) / previous.curvature
    }
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Quadratic {
    fn size(&self) -> usize {
        self.origin.len() / self.scale.n_outputs - self.scale.n_fixed
    }

    fn order(&self) -> usize {
        self.origin.len() / self.copies()
    }

    /// How many outputs share the Hessian.
    fn copies(&self) -> usize {
        self.scale.n_outputs / self.block
    }

    /// The squared length of each member's coefficients.
    fn squares<'a>(&self, coef: &'a [f64]) -> impl Iterator<Item = f64> + use<'a> {
        let rows = coef.chunks(self.scale.n_outputs).skip(self.scale.n_fixed);
        rows.map(|row| inner(row, row))
    }

    /// Whether the step moves each member by less than this share of its length.
    fn is_within(&self, step: &[f64], coef: &[f64], share: f64) -> bool {
        (self.squares(step).zip(self.squares(coef))).all(|(a, b)| a < share * share * b)
    }

    /// The curvature along each member, averaged over outputs.
    pub fn curvatures(&self) -> Vec<f64> {
        let (order, block) = (self.order(), self.block);
        let mean = |j: usize| {
            let rows = j * block..(j + 1) * block;
            rows.map(|i| self.hessian[i * (order + 1)]).sum::<f64>() / block as f64
        };
        (self.scale.n_fixed..order / block).map(mean).collect()
    }

    fn multiply(&self, step: &[f64]) -> Vec<f64> {
        let copies = self.copies();
        let mut out = vec![0.0; step.len()];
        let rows = self.hessian.chunks(self.order().max(1));
        for (row, factors) in rows.zip(step.chunks(copies)) {
            if let [factor] = factors {
                out.iter_mut().zip(row).for_each(|(o, h)| *o += h * factor);
                continue;
            }
            for (out, h) in out.chunks_mut(copies).zip(row) {
                out.iter_mut().zip(factors).for_each(|(o, x)| *o += h * x);
            }
        }
        out
    }

    fn displacement(&self, coef: &[f64]) -> Vec<f64> {
        coef.iter().zip(&self.origin).map(|(a, b)| a - b).collect()
    }

    pub fn line_to(&self, coef: &[f64]) -> Line {
        let step = self.displacement(coef);
        let hessian_step = self.multiply(&step);
        Line {
            slope: inner(&step, &self.gradient),
            curvature: inner(&step, &hessian_step),
            step,
            hessian_step,
        }
    }

    /// The loss and the downhill gradient at `coef`.
    fn at(&self, coef: &[f64]) -> (f64, Vec<f64>) {
        let step = self.displacement(coef);
        let mut gradient = self.multiply(&step);
        let loss = self.loss - inner(&step, &self.gradient) + 0.5 * inner(&step, &gradient);
        for (out, start) in gradient.iter_mut().zip(&self.gradient) {
            *out = start - *out;
        }
        (loss, gradient)
    }

    /// The Hessian plus each member's ridge on its diagonal.
    fn with_ridges(&self, ridges: &[f64]) -> Vec<f64> {
        let mut matrix = self.hessian.clone();
        let diagonal = matrix.iter_mut().step_by(self.order() + 1);
        for (i, entry) in diagonal.skip(self.scale.n_fixed * self.block).enumerate() {
            *entry += ridges[i / self.block];
        }
        matrix
    }

    /// Each member's ridge at `coef`. The prior's gradient is taken off the loss's `descent`.
    fn penalize(
        &self,
        coef: &[f64],
        dispersion: f64,
        prior: GdPrior,
        descent: &mut [f64],
    ) -> Vec<f64> {
        let m = self.scale.n_outputs;
        let rows = coef.chunks(m).zip(descent.chunks_mut(m));
        let ridge = |(row, descent): (&[f64], &mut [f64])| {
            let ridge = dispersion * prior.precision(inner(row, row));
            descent
                .iter_mut()
                .zip(row)
                .for_each(|(p, x)| *p -= ridge * x);
            ridge
        };
        rows.skip(self.scale.n_fixed).map(ridge).collect()
    }

    /// Newton's step on the log penalty, if it is short enough to stay in ICM's basin.
    fn newton_step(
        &self,
        coef: &[f64],
        descent: &[f64],
        ridges: &[f64],
        tau: f64,
    ) -> Option<Vec<f64>> {
        if self.copies() > 1 {
            return None;
        }
        let (order, m, n_fixed) = (self.order(), self.block, self.scale.n_fixed);
        let mut matrix = self.with_ridges(ridges);
        for (j, (ridge, square)) in ridges.iter().zip(self.squares(coef)).enumerate() {
            let rows = (n_fixed + j) * m..(n_fixed + j + 1) * m;
            let factor = 2.0 * ridge / (tau * tau + square);
            for a in rows.clone() {
                for b in rows.clone() {
                    matrix[a * order + b] -= factor * coef[a] * coef[b];
                }
            }
        }
        let mut step = descent.to_vec();
        Cholesky::new(matrix, order).ok()?.solve(&mut step);
        self.is_within(&step, coef, 0.5).then_some(step)
    }

    /// One step toward a fixed point near the origin, and whether it is so short that the fixed
    /// point surely exists: a member on the brink of collapse takes longer ones.
    pub fn refine(&self, prior: GdPrior) -> Option<(Vec<f64>, bool)> {
        if self
            .squares(&self.origin)
            .any(|square| square <= prior.tau.powi(2))
        {
            return None;
        }
        let mut descent = self.gradient.clone();
        let dispersion = self.scale.dispersion(self.loss, self.size());
        let ridges = self.penalize(&self.origin, dispersion, prior, &mut descent);
        let mut step = self.newton_step(&self.origin, &descent, &ridges, prior.tau)?;
        let is_exact = self.is_within(&step, &self.origin, 0.015);
        step.iter_mut().zip(&self.origin).for_each(|(s, o)| *s += o);
        Some((step, is_exact))
    }

    /// The fixed point that ICM reaches from the unpenalised fit, to within `tolerance` in χ².
    pub fn settle(&self, prior: GdPrior, tolerance: f64) -> Outcome {
        let order = self.order();
        let mut coef = self.gradient.clone();
        match Cholesky::new(self.hessian.clone(), order) {
            Ok(factor) => factor.solve(&mut coef),
            Err(row) => return Outcome::Dependent(row / self.block),
        }
        coef.iter_mut().zip(&self.origin).for_each(|(c, o)| *c += o);
        if self.size() == 0 || prior.lambda == 0.0 {
            return Outcome::Mode(coef);
        }
        let curvatures = self.curvatures();
        let mut first_step = None;
        for _ in 0..MAX_STEPS {
            let (loss, mut descent) = self.at(&coef);
            let dispersion = self.scale.dispersion(loss, self.size());
            let ridges = self.penalize(&coef, dispersion, prior, &mut descent);
            let icm_step = || {
                let mut step = descent.clone();
                let factor = Cholesky::new(self.with_ridges(&ridges), order);
                factor.map(|factor| factor.solve(&mut step)).map(|()| step)
            };

            // No fixed point has a ridge above the curvature, so these are well on their way.
            let is_lost = |&(j, square): &(usize, f64)| {
                ridges[j] > 4.0 * curvatures[j] || square <= prior.tau.powi(2)
            };
            let lost = self.squares(&coef).enumerate().filter(is_lost);
            let members: Vec<usize> = lost.map(|(j, _)| j).collect();
            if !members.is_empty() {
                let first_step = first_step.unwrap_or_else(|| {
                    let step = icm_step().unwrap_or_else(|_| vec![0.0; coef.len()]);
                    coef.iter().zip(step).map(|(c, s)| c + s).collect()
                });
                return Outcome::Collapse {
                    members,
                    first_step,
                };
            }

            let newton = self.newton_step(&coef, &descent, &ridges, prior.tau);
            let (step, is_newton) = match newton.ok_or(()).map_err(|()| icm_step()) {
                Ok(step) => (step, true),
                Err(Ok(step)) => (step, false),
                Err(Err(row)) => return Outcome::Dependent(row / self.block),
            };
            coef.iter_mut().zip(&step).for_each(|(c, s)| *c += s);
            first_step.get_or_insert_with(|| coef.clone());
            // Slow ICM steps may be a crawl past a fixed point that does not quite exist.
            let allowance = if is_newton { 1.0 } else { 1e-3 };
            // Beside an enormous loss, a unit of χ² is lost in rounding.
            let unit = dispersion.max(1e-6 * self.loss);
            if inner(&step, &descent) < allowance * tolerance * unit {
                return Outcome::Mode(coef);
            }
        }
        Outcome::Unsettled(coef)
    }

    /// The loss, dispersion, Laplace evidence and precision factor at a mode.
    pub fn laplace(
        &self,
        coef: &[f64],
        prior: GdPrior,
    ) -> Result<(f64, f64, f64, Cholesky), usize> {
        let loss = self.at(coef).0;
        let dispersion = self.scale.dispersion(loss, self.size());
        let mut evidence = self.scale.log_likelihood(loss);
        let mut ridges: Vec<f64> = self.squares(coef).collect();
        for ridge in &mut ridges {
            let precision = prior.precision(*ridge);
            evidence += 0.5 * (self.scale.n_outputs as f64 * precision.ln() - precision * *ridge);
            *ridge = dispersion * precision;
        }
        let factor = Cholesky::new(self.with_ridges(&ridges), self.order());
        let factor = factor.map_err(|row| row / self.block)?;
        let log_determinant = factor.log_determinant() - self.order() as f64 * dispersion.ln();
        evidence -= 0.5 * self.copies() as f64 * log_determinant;
        if self.scale.profiled_share > 0.0 {
            let volume = factor.leading_log_determinant(self.scale.n_fixed * self.block);
            evidence += 0.5 * self.scale.profiled_share * (volume - self.scale.null_volume);
        }
        Ok((loss, dispersion, evidence, factor))
    }
}
