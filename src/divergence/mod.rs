//! Losses. A divergence sees y and the linear predictor η, and never X.

mod bernoulli;
mod conditional;
mod coupled;
mod cox;
mod gaussian;
mod linex;
mod link;
mod multinomial;
mod negative_binomial;
mod poisson;
mod separable;
#[cfg(test)]
mod tests;
mod tweedie;

use std::sync::{Arc, OnceLock};

pub use conditional::ConditionalLogistic;
pub use cox::Cox;
pub use link::Link;
pub use multinomial::Multinomial;
pub use negative_binomial::ProfiledNegativeBinomial;
pub use separable::{Generator, Separable, Terms};

use crate::error::{Error, Result};
use crate::kernels::{
    Columns, add_scaled, cross, map_rows, product, slices, sum_of, weighted_gram, weighted_squares,
};

/// The built-in convex functions ψ, by name.
pub fn generator(name: &str, parameter: f64) -> Result<Box<dyn Generator>> {
    Ok(match name {
        "gaussian" => Box::new(gaussian::Gaussian),
        "bernoulli" => Box::new(bernoulli::Bernoulli),
        "poisson" => Box::new(poisson::Poisson),
        "gamma" => Box::new(tweedie::ItakuraSaito),
        "tweedie" => Box::new(tweedie::Tweedie { power: parameter }),
        "linex" => Box::new(linex::Linex { c: parameter }),
        "negative_binomial" => Box::new(negative_binomial::NegativeBinomial { theta: parameter }),
        _ => return Err(Error::Invalid(format!("unknown divergence {name:?}"))),
    })
}

/// The observations, with positive frequency weights.
pub struct Response {
    pub y: Columns,
    pub weights: Vec<f64>,
    /// A column for each linear predictor.
    pub offset: Columns,
    // What the divergences derive from y and the weights, once.
    tally: OnceLock<Vec<(f64, f64)>>,
    risk_sets: OnceLock<Arc<cox::RiskSets>>,
    strata: OnceLock<Option<Arc<[conditional::Stratum]>>>,
}

impl Response {
    pub fn new(y: Columns, weights: Vec<f64>, offset: Columns) -> Self {
        Self {
            y,
            weights,
            offset,
            tally: OnceLock::new(),
            risk_sets: OnceLock::new(),
            strata: OnceLock::new(),
        }
    }

    fn risk_sets(&self) -> &Arc<cox::RiskSets> {
        (self.risk_sets).get_or_init(|| Arc::new(cox::RiskSets::new(self)))
    }

    fn strata(&self) -> Option<Arc<[conditional::Stratum]>> {
        self.strata
            .get_or_init(|| conditional::strata(self))
            .clone()
    }

    /// The distinct values of y's first column, each with its total weight.
    fn tally(&self) -> &[(f64, f64)] {
        self.tally.get_or_init(|| {
            let values = self.y[0].iter().copied();
            let mut pairs: Vec<(f64, f64)> = values.zip(self.weights.iter().copied()).collect();
            pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
            let total = |run: &[(f64, f64)]| (run[0].0, run.iter().map(|pair| pair.1).sum());
            pairs.chunk_by(|a, b| a.0 == b.0).map(total).collect()
        })
    }
}

pub trait Divergence: Send + Sync {
    /// The loss to second order around η, or `None` where η gives no valid mean. `shape` is the
    /// [`Expansion::shape`] at some η nearby.
    fn expand(&self, response: &Response, eta: &Columns, shape: f64) -> Result<Option<Expansion>>;

    /// The same loss with its shape held at this value; `None` if it profiles no shape.
    fn with_shape(&self, _shape: f64) -> Option<Arc<dyn Divergence>> {
        None
    }

    /// Whether the expansion is exact everywhere.
    fn is_quadratic(&self) -> bool {
        false
    }
}

/// Pearson's χ², from a residual and the curvature of each sample.
pub fn pearson(residual: &[f64], weights: &[f64]) -> f64 {
    sum_of([residual, weights], |[r, w]| {
        r * r / w.max(f64::MIN_POSITIVE)
    })
}

pub struct Expansion {
    pub loss: f64,
    /// −∂loss/∂η, a column for each linear predictor.
    pub residual: Columns,
    /// The expected curvature in η, or its diagonal where samples are coupled, or a one-number
    /// summary for each sample where outputs are.
    pub weights: Vec<f64>,
    pub coupling: Coupling,
    /// A parameter that the divergence has profiled out, if it has one.
    pub shape: f64,
}

/// A matrix C that couples the samples, and is too large to write out.
pub trait SampleCoupling: Send + Sync {
    fn multiply(&self, x: &[f64]) -> Vec<f64>;

    fn multiply_all(&self, columns: &[&[f64]]) -> Columns {
        columns.iter().map(|x| self.multiply(x)).collect()
    }

    /// xᵀCx for each column.
    fn squares(&self, columns: &[&[f64]]) -> Vec<f64>;
}

/// What the curvature holds besides [`Expansion::weights`].
pub enum Coupling {
    None,
    /// Samples are coupled: the curvature is the weights less this.
    Samples(Box<dyn SampleCoupling>),
    /// Linear predictors are coupled within each sample.
    Outputs(OutputCoupling),
}

pub struct OutputCoupling {
    /// The curvature of each sample, for the pairs (0, 0), (1, 0), (1, 1), (2, 0) and so on.
    pub pairs: Columns,
    /// L, where a sample's curvature is roughly its weight times LLᵀ.
    pub metric: crate::linalg::Cholesky,
}

impl Expansion {
    /// Multiplies by the curvature, or by its summary where outputs are coupled.
    pub fn weigh(&self, x: &[f64]) -> Vec<f64> {
        match &self.coupling {
            Coupling::Samples(shared) => self.weigh_less(x, &shared.multiply(x)),
            _ => product(x, &self.weights),
        }
    }

    /// [`Self::weigh`] for each column, which is quicker together where samples are coupled.
    pub fn weigh_all(&self, columns: &[&[f64]]) -> Columns {
        let Coupling::Samples(shared) = &self.coupling else {
            return columns.iter().map(|x| self.weigh(x)).collect();
        };
        let pairs = columns.iter().zip(shared.multiply_all(columns));
        pairs
            .map(|(x, shared)| self.weigh_less(x, &shared))
            .collect()
    }

    fn weigh_less(&self, x: &[f64], shared: &[f64]) -> Vec<f64> {
        map_rows([x, &self.weights, shared], |[x, w, c]| x * w - c)
    }

    /// xᵀ `weigh(x)` for each column.
    pub fn curvatures_along(&self, columns: &[&[f64]]) -> Vec<f64> {
        let mut curvatures = weighted_squares(columns, &self.weights);
        if let Coupling::Samples(shared) = &self.coupling {
            add_scaled(&mut curvatures, -1.0, &shared.squares(columns));
        }
        curvatures
    }

    /// How many rows of the Hessian a column takes. Uncoupled outputs share one.
    pub fn block(&self) -> usize {
        match self.coupling {
            Coupling::Outputs(_) => self.residual.len(),
            _ => 1,
        }
    }

    /// The flat Hessian of the loss in the coefficients of these columns.
    pub fn hessian(&self, columns: &[&[f64]]) -> Vec<f64> {
        match &self.coupling {
            Coupling::None => weighted_gram(columns, &self.weights),
            Coupling::Samples(_) => cross(columns, &slices(&self.weigh_all(columns))).concat(),
            Coupling::Outputs(coupling) => {
                let m = self.block();
                let size = columns.len() * m;
                let mut hessian = vec![0.0; size * size];
                let pairs = (0..m).flat_map(|a| (0..=a).map(move |b| (a, b)));
                for ((a, b), weights) in pairs.zip(&coupling.pairs) {
                    let gram = weighted_gram(columns, weights);
                    for (i, column) in gram.chunks(columns.len().max(1)).enumerate() {
                        for (j, &value) in column.iter().enumerate() {
                            hessian[(i * m + a) * size + j * m + b] = value;
                            hessian[(i * m + b) * size + j * m + a] = value;
                        }
                    }
                }
                hessian
            }
        }
    }

    /// The residual in coordinates where the outputs are about uncoupled.
    pub fn decoupled_residual(&self) -> Columns {
        let Coupling::Outputs(coupling) = &self.coupling else {
            return self.residual.clone();
        };
        let inverse = coupling.metric.inverse_factor();
        let mut out = crate::kernels::zeros(self.weights.len(), self.residual.len());
        crate::kernels::add_combination(&slices(&self.residual), |b, a| inverse[a][b], &mut out);
        out
    }

    /// One column's coefficients in the coordinates of [`Self::decoupled_residual`].
    pub fn decoupled_coefficients(&self, row: &[f64]) -> Vec<f64> {
        let Coupling::Outputs(OutputCoupling { metric, .. }) = &self.coupling else {
            return row.to_vec();
        };
        let entry = |a: usize| (a..row.len()).map(|b| metric.entry(b, a) * row[b]).sum();
        (0..row.len()).map(entry).collect()
    }
}
