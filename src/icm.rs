//! Goh and Dey's component-wise iterated conditional modes.

use crate::control::Control;
use crate::divergence::{Divergence, Expansion, Response};
use crate::error::{Error, Result};
use crate::kernels::{add_combination, add_scaled, dot};
use crate::prior::GdPrior;

/// A loss that can be minimised along one coefficient at a time.
pub trait Conditional {
    /// Moves coefficient `j` from `current` to argmin loss + `precision` β²/2, and returns that.
    fn minimize(&mut self, j: usize, current: f64, precision: f64) -> Result<f64>;

    fn shift(&mut self, j: usize, change: f64) -> Result<()>;
}

/// One sweep over the coefficients. Returns the largest change relative to a coefficient's size.
pub fn sweep(loss: &mut impl Conditional, coef: &mut [f64], prior: GdPrior) -> Result<f64> {
    let mut largest_change: f64 = 0.0;
    // Zero is absorbing: its precision 2λ/τ² allows no escape.
    for (j, beta) in coef.iter_mut().enumerate().filter(|(_, b)| **b != 0.0) {
        let precision = prior.precision(*beta * *beta);
        let mut updated = loss.minimize(j, *beta, precision)?;
        if prior.has_collapsed(updated * updated) {
            loss.shift(j, -updated)?;
            updated = 0.0;
        }
        largest_change = largest_change.max((updated / *beta - 1.0).abs());
        *beta = updated;
    }
    Ok(largest_change)
}

/// Any divergence, minimised along a coefficient by Newton's method.
struct Exact<'a> {
    divergence: &'a dyn Divergence,
    response: &'a Response,
    columns: &'a [&'a [f64]],
    eta: Vec<Vec<f64>>,
    expansion: Expansion,
}

impl Exact<'_> {
    /// Takes the step if it gives a valid loss of at most `ceiling`.
    fn try_shift(&mut self, j: usize, change: f64, ceiling: f64) -> Result<bool> {
        let mut eta = self.eta.clone();
        add_scaled(&mut eta[0], change, self.columns[j]);
        match self.divergence.expand(self.response, &eta, 0.0)? {
            Some(expansion) if expansion.loss <= ceiling => {
                (self.eta, self.expansion) = (eta, expansion);
                Ok(true)
            }
            _ => Ok(false),
        }
    }
}

impl Conditional for Exact<'_> {
    fn minimize(&mut self, j: usize, current: f64, precision: f64) -> Result<f64> {
        let mut beta = current;
        for _ in 0..200 {
            let slope = dot(self.columns[j], &self.expansion.residual[0]) - precision * beta;
            let curvature = self.expansion.curvatures_along(&[self.columns[j]])[0];
            let mut step = slope / (curvature + precision);
            loop {
                if step.abs() <= 1e-13 * beta.abs() || !step.is_normal() {
                    return Ok(beta);
                }
                let relief = -precision * step * (beta + 0.5 * step);
                if self.try_shift(j, step, self.expansion.loss * (1.0 + 1e-13) + relief)? {
                    break;
                }
                step *= 0.5;
            }
            beta += step;
        }
        Ok(beta)
    }

    fn shift(&mut self, j: usize, change: f64) -> Result<()> {
        let is_valid = self.try_shift(j, change, f64::INFINITY)?;
        is_valid.then_some(()).ok_or(Error::NoValidStart)
    }
}

pub struct Descent {
    pub coef: Vec<f64>,
    /// The loss plus the log penalty, at the start and after each sweep.
    pub objective: Vec<f64>,
    pub converged: bool,
}

/// The loop by itself: no intercept, scaling or search, and a dispersion of one.
pub fn descend(
    divergence: &dyn Divergence,
    response: &Response,
    columns: &[&[f64]],
    mut coef: Vec<f64>,
    prior: GdPrior,
    control: &Control,
) -> Result<Descent> {
    const MAX_SWEEPS: usize = 100_000;
    let mut eta = response.offset.clone();
    add_combination(columns, |j, _| coef[j], &mut eta);
    let invalid = || Error::Invalid("init gives a mean outside the family's domain".into());
    let expansion = divergence.expand(response, &eta, 0.0)?;
    let mut loss = Exact {
        divergence,
        response,
        columns,
        eta,
        expansion: expansion.ok_or_else(invalid)?,
    };
    let total = |loss: &Exact, coef: &[f64]| {
        loss.expansion.loss + coef.iter().map(|b| prior.penalty(b * b)).sum::<f64>()
    };
    let mut objective = vec![total(&loss, &coef)];
    let mut converged = false;
    while !converged && objective.len() <= MAX_SWEEPS {
        control.check()?;
        converged = sweep(&mut loss, &mut coef, prior)? < 1e-10;
        objective.push(total(&loss, &coef));
    }
    Ok(Descent {
        coef,
        objective,
        converged,
    })
}
