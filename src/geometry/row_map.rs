//! How the model's rows come from the design's: a choice of rows, then perhaps a whitening.

use crate::kernels::{Columns, add_combination, cross, dot, product, slices, zeros};
use crate::scan::Frame;

pub struct RowMap {
    design_rows: usize,
    /// `None` for all of them, in order.
    rows: Option<Vec<usize>>,
    /// The rows of a matrix that decorrelates the samples.
    whitener: Option<Columns>,
}

impl RowMap {
    pub fn new(design_rows: usize, rows: Vec<usize>, whitener: Option<Columns>) -> Self {
        let is_identity = rows.iter().copied().eq(0..design_rows);
        Self {
            design_rows,
            rows: (!is_identity).then_some(rows),
            whitener,
        }
    }

    pub fn is_whitened(&self) -> bool {
        self.whitener.is_some()
    }

    /// By how much whitening multiplies the sum of squares of noise.
    pub fn gain(&self) -> f64 {
        let mean_square =
            |rows: &Columns| rows.iter().map(|x| dot(x, x)).sum::<f64>() / rows.len() as f64;
        self.whitener.as_ref().map_or(1.0, mean_square)
    }

    pub fn select(&self, column: Vec<f64>) -> Vec<f64> {
        match &self.rows {
            Some(rows) => rows.iter().map(|&row| column[row]).collect(),
            None => column,
        }
    }

    pub fn whiten(&self, columns: Columns) -> Columns {
        match &self.whitener {
            Some(whitener) => cross(&slices(whitener), &slices(&columns)),
            None => columns,
        }
    }

    /// From the design's rows to the model's.
    pub fn apply(&self, columns: Columns) -> Columns {
        self.whiten(columns.into_iter().map(|x| self.select(x)).collect())
    }

    /// From a covariance of the design's rows to that of the model's.
    pub fn apply_to_both_sides(&self, matrix: Columns) -> Columns {
        if self.rows.is_none() && self.whitener.is_none() {
            return matrix;
        }
        let half = self.apply(matrix);
        let row = |i: usize| half.iter().map(|column| column[i]).collect();
        self.apply((0..half[0].len()).map(row).collect())
    }

    /// The transpose of [`Self::select`].
    pub fn scatter(&self, values: Vec<f64>) -> Vec<f64> {
        let Some(rows) = &self.rows else {
            return values;
        };
        let mut out = vec![0.0; self.design_rows];
        for (&row, value) in rows.iter().zip(values) {
            out[row] = value;
        }
        out
    }

    /// The transpose of [`Self::apply`].
    pub fn transpose(&self, mut vectors: Columns) -> Columns {
        if let Some(whitener) = &self.whitener {
            let mut mixed = zeros(whitener.len(), vectors.len());
            add_combination(&slices(whitener), |i, v| vectors[v][i], &mut mixed);
            vectors = mixed;
        }
        vectors.into_iter().map(|v| self.scatter(v)).collect()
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
