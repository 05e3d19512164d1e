//! What one fit is asked to do.

use std::sync::Arc;

use crate::control::parallel_map;
use crate::design::Weighting;
use crate::divergence::{Divergence, Response};
use crate::geometry::RowMap;
use crate::kernels::{Columns, LEAST_THREADED_SIZE, vectorized};
use crate::scan::Frame;

#[derive(Clone, Copy)]
pub enum Dispersion {
    Known(f64),
    /// The floor under the loss lets a noise-free response have a score.
    Estimated {
        loss_floor: f64,
    },
}

/// Everything in the likelihood but the candidate features.
pub struct Model {
    pub divergence: Arc<dyn Divergence>,
    pub response: Response,
    /// Columns under a flat prior.
    pub fixed: Columns,
    /// Coefficients of `fixed`, row-major, that give a valid mean.
    pub start: Vec<f64>,
    /// The share of the fixed columns that indicate levels, and that the evidence profiles out.
    /// Integrating over them would reward a separation of each small level without bound.
    pub profiled_share: f64,
    pub tau: f64,
    pub dispersion: Dispersion,
}

impl Model {
    pub fn with_divergence(&self, divergence: Arc<dyn Divergence>) -> Self {
        let Response {
            y, weights, offset, ..
        } = &self.response;
        Self {
            divergence,
            response: Response::new(y.clone(), weights.clone(), offset.clone()),
            fixed: self.fixed.clone(),
            start: self.start.clone(),
            ..*self
        }
    }

    pub fn n_outputs(&self) -> usize {
        self.response.offset.len()
    }

    pub fn n_rows(&self) -> usize {
        self.response.weights.len()
    }
}

/// The prior on a dense background, u ~ N(0, gφK).
pub struct BackgroundPrior {
    /// Of there being one, before strengths beyond the grid are ruled out.
    pub probability: f64,
    /// If so it is always fitted, and its effects may be large enough to detect one by one.
    pub is_expected: bool,
    /// The noise's variance v on the link's scale, so that the share is g / (g + v). `None` takes
    /// the reciprocal of the mean curvature.
    pub latent_variance: Option<f64>,
    /// K over the design's rows; `None` for XXᵀ / p.
    pub kinship: Option<Arc<Columns>>,
    /// Overrides the choice of solver by cost.
    pub is_matrix_free: Option<bool>,
}

/// Where a standardised column came from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub feature: usize,
    pub centre: f64,
    pub scale: f64,
}

pub struct Problem {
    pub model: Arc<Model>,
    pub rows: RowMap,
    pub frame: Arc<Frame>,
    pub n_features: usize,
    /// An orthonormal basis of the fixed columns besides the intercept, never whitened.
    pub covariate_basis: Columns,
    /// `None` asks for a grid chosen from the data.
    pub lambdas: Option<Vec<f64>>,
    pub size_penalty: f64,
    /// For each feature, the log of its relative prior odds.
    pub log_weights: Option<Arc<Vec<f64>>>,
    pub max_size: usize,
    /// Search only these features. The prior on supports still counts them all.
    pub screened: Option<Vec<usize>>,
    pub background: Option<BackgroundPrior>,
    /// For each row, a number that the repeated measurements of a subject share.
    pub clusters: Option<Vec<usize>>,
    /// Whether a weight counts distinct trials, as a proportion's does, and not copies of a row.
    pub weights_are_trials: bool,
    pub is_guarded: bool,
    pub wants_posterior: bool,
    /// Multiplies the limits on work, and divides the variance allowed in the probabilities.
    pub effort: f64,
    pub seed: u64,
}

impl Problem {
    /// Columns of X on the model's rows, not yet whitened. Constant ones are left out.
    pub fn standardize(&self, features: &[usize], columns: Columns) -> (Vec<Origin>, Columns) {
        let weighting = Weighting::new(&self.model.response.weights);
        let standardize = |(&feature, column): (&usize, Vec<f64>)| {
            let mut column = self.rows.select(column);
            let moments = weighting.moments_of(&column);
            let (centre, scale) = moments.standardization(self.frame.centred)?;
            let factor = scale.recip();
            vectorized(
                #[inline(always)]
                || column.iter_mut().for_each(|x| *x = (*x - centre) * factor),
            );
            let origin = Origin {
                feature,
                centre,
                scale,
            };
            Some((origin, column))
        };
        let given: Vec<_> = features.iter().zip(columns).collect();
        let done = match given.len() * weighting.weights.len() < LEAST_THREADED_SIZE {
            true => given.into_iter().map(standardize).collect(),
            false => parallel_map(given, standardize),
        };
        done.into_iter().flatten().unzip()
    }
}
