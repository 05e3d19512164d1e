//! What one fit is asked to do.

use std::sync::Arc;

use crate::control::parallel_map;
use crate::design::Weighting;
use crate::divergence::{Divergence, Response};
use crate::kernels::{
    Columns, LEAST_THREADED_SIZE, add_combination, cross, dot, product, slices, vectorized, zeros,
};
use crate::scan::Frame;

/// Up to this total weight, effort is sized as if the rows were really repeated, so that weights
/// and repeats give the same search.
pub const MAX_REPEATED_ROWS: f64 = 20_000.0;

#[derive(Clone, Copy)]
pub enum Dispersion {
    Known(f64),
    /// The floor under the loss lets a noise-free response have a score.
    Estimated {
        loss_floor: f64,
    },
}

/// Everything in the statistical model but the candidate features.
pub struct Model {
    pub divergence: Arc<dyn Divergence>,
    pub response: Response,
    /// Columns under a flat prior.
    pub fixed: Columns,
    /// Coefficients of `fixed`, row-major, that give a valid mean.
    pub start: Vec<f64>,
    pub tau: f64,
    pub dispersion: Dispersion,
}

impl Model {
    pub fn n_outputs(&self) -> usize {
        self.response.offset.len()
    }

    pub fn n_rows(&self) -> usize {
        self.response.weights.len()
    }
}

/// How the model's rows come from the design's.
pub struct RowMap {
    pub design_rows: usize,
    pub rows: Vec<usize>,
    /// The rows of a matrix that decorrelates the samples.
    pub whitener: Option<Columns>,
}

impl RowMap {
    /// By how much whitening lengthens columns like these, or if there are none, like noise.
    pub fn stretch(&self, whitened: Vec<&[f64]>) -> f64 {
        let Some(whitener) = &self.whitener else {
            return 1.0;
        };
        let (examples, count) = match whitened.len() {
            0 => (slices(whitener), 1),
            count => (whitened, count),
        };
        let squares: f64 = examples.iter().map(|x| dot(x, x)).sum();
        (squares / (count * self.rows.len()) as f64).sqrt()
    }

    /// The transpose of the map: gives v′ such that xᵀv′ is the model's column times v / stretch.
    pub fn pull_back(&self, mut vectors: Columns, stretch: f64) -> Columns {
        if let Some(whitener) = &self.whitener {
            let mut mixed = zeros(self.rows.len(), vectors.len());
            add_combination(
                &slices(whitener),
                |i, v| vectors[v][i] / stretch,
                &mut mixed,
            );
            vectors = mixed;
        }
        vectors.into_iter().map(|v| self.scatter(v)).collect()
    }

    pub fn whiten(&self, columns: Columns) -> Columns {
        match &self.whitener {
            Some(whitener) => cross(&slices(whitener), &slices(&columns)),
            None => columns,
        }
    }

    fn is_identity(&self) -> bool {
        self.rows.iter().copied().eq(0..self.design_rows)
    }

    fn scatter(&self, values: Vec<f64>) -> Vec<f64> {
        if self.is_identity() {
            return values;
        }
        let mut out = vec![0.0; self.design_rows];
        for (&row, value) in self.rows.iter().zip(values) {
            out[row] = value;
        }
        out
    }

    /// The frame of a model with these weights and orthonormal covariates.
    pub fn frame(
        &self,
        weights: &[f64],
        covariates: &[Vec<f64>],
        centred: bool,
        excluded: Vec<usize>,
    ) -> Frame {
        let total: f64 = weights.iter().sum();
        let shares: Vec<f64> = weights.iter().map(|weight| weight / total).collect();
        let covariates = covariates.iter().map(|z| self.scatter(product(z, &shares)));
        Frame {
            weights: self.scatter(weights.to_vec()),
            covariates: covariates.collect(),
            centred,
            excluded,
        }
    }
}

/// Where a standardised column came from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub feature: usize,
    pub centre: f64,
    pub scale: f64,
}

/// What a search of nearly the same problem held in the end.
#[derive(Clone)]
pub struct Earlier {
    pub features: Vec<usize>,
    pub n_candidates: usize,
}

pub struct Problem {
    pub model: Arc<Model>,
    pub rows: RowMap,
    pub frame: Arc<Frame>,
    /// `None` asks for a grid chosen from the data.
    pub lambdas: Option<Vec<f64>>,
    pub size_penalty: f64,
    pub max_size: usize,
    /// Search only these features. The size prior still counts them all.
    pub screened: Option<Vec<usize>>,
    /// Starting from this saves a pass.
    pub earlier: Option<Earlier>,
    /// The seed of the calibration guard, or `None` to go without.
    pub calibration_seed: Option<u64>,
}

impl Problem {
    /// Columns of X as the model sees them. Constant ones are left out.
    pub fn standardize(&self, features: &[usize], columns: Columns) -> (Vec<Origin>, Columns) {
        let weighting = Weighting::new(&self.model.response.weights);
        let has_all_rows = self.rows.is_identity();
        let standardize = |(&feature, mut column): (&usize, Vec<f64>)| {
            if !has_all_rows {
                column = self.rows.rows.iter().map(|&row| column[row]).collect();
            }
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
        let (origins, columns) = done.into_iter().flatten().unzip();
        (origins, self.rows.whiten(columns))
    }
}
