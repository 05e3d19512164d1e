//! The Bregman divergence of a ψ that acts on each sample alone, under any link.

use super::{Coupling, Divergence, Expansion, Link, Response};
use crate::error::Result;
use crate::kernels::{Columns, dot, map_rows, sum_of};

/// A strictly convex function ψ.
pub trait Generator: Send + Sync {
    /// The terms of each sample. A mean outside ψ's domain gives one that is not finite.
    fn terms(&self, y: &[f64], mean: &[f64]) -> Result<Terms>;

    /// The expansion straight from η, under links where going through the mean loses precision.
    fn expand_directly(
        &self,
        _link: Link,
        _response: &Response,
        _eta: &[f64],
    ) -> Option<Expansion> {
        None
    }

    fn is_quadratic(&self) -> bool {
        false
    }
}

pub struct Terms {
    /// ψ(y) − ψ(μ) − (y − μ) ψ′(μ)
    pub divergence: Vec<f64>,
    /// ψ″(μ)
    pub curvature: Vec<f64>,
}

impl Terms {
    #[inline(always)]
    pub fn from_fn(
        y: &[f64],
        mean: &[f64],
        divergence: impl Fn(f64, f64) -> f64 + Copy,
        curvature: impl Fn(f64) -> f64 + Copy,
    ) -> Result<Self> {
        Ok(Self {
            divergence: map_rows(
                [y, mean],
                #[inline(always)]
                move |[y, mean]| divergence(y, mean),
            ),
            curvature: map_rows([mean], move |[mean]| curvature(mean)),
        })
    }
}

/// Several responses must have the same curvature, as whitened Gaussian ones do.
pub struct Separable {
    pub generator: Box<dyn Generator>,
    pub link: Link,
}

/// Builds an expansion by the chain rule, from ψ″(μ), μ and dμ/dη.
pub(super) fn chain(
    y: &[f64],
    frequencies: &[f64],
    curvature: &[f64],
    mean: &[f64],
    slope: &[f64],
) -> Option<(Vec<f64>, Vec<f64>)> {
    let columns = [y, frequencies, curvature, mean, slope];
    let residual = map_rows(columns, |[y, w, c, mean, slope]| {
        w * (c * slope) * (y - mean)
    });
    let weights = map_rows(columns, |[_, w, c, _, slope]| w * (c * slope) * slope);
    // Zero unless some weight is negative or not finite.
    let is_valid = sum_of([&weights], |[w]| w.abs() - w) == 0.0;
    is_valid.then_some((residual, weights))
}

impl Divergence for Separable {
    fn expand(&self, response: &Response, eta: &Columns, _shape: f64) -> Result<Option<Expansion>> {
        if let [eta] = &eta[..]
            && let Some(expansion) = self.generator.expand_directly(self.link, response, eta)
        {
            return Ok(expansion.loss.is_finite().then_some(expansion));
        }
        let mut expansion = Expansion {
            loss: 0.0,
            residual: Vec::new(),
            weights: Vec::new(),
            coupling: Coupling::None,
            shape: 0.0,
        };
        for (y, eta) in response.y.iter().zip(eta) {
            let (mean, slope) = self.link.means_and_slopes(eta);
            let terms = self.generator.terms(y, &mean)?;
            let Some((residual, weights)) =
                chain(y, &response.weights, &terms.curvature, &mean, &slope)
            else {
                return Ok(None);
            };
            expansion.loss += dot(&terms.divergence, &response.weights);
            expansion.loss += self.link.loss_beyond_limits(eta, &residual);
            expansion.residual.push(residual);
            expansion.weights = weights;
        }
        Ok(expansion.loss.is_finite().then_some(expansion))
    }

    fn is_quadratic(&self) -> bool {
        self.link == Link::Identity && self.generator.is_quadratic()
    }
}
