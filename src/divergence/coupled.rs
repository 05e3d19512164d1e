//! The curvature of a loss that compares samples with each other.

use super::{Coupling, Expansion, SampleCoupling};
use crate::kernels::{Columns, add_scaled, map_rows, weighted_squares};

/// The weight of a sample that is compared with no other, and so has no curvature.
const LEAST_WEIGHT: f64 = 1e-15;

/// The curvature is `diagonal` less `shared`.
pub(super) struct Curvature<C> {
    pub diagonal: Vec<f64>,
    pub shared: C,
    /// The curvature's true diagonal, summed over a row's repeats. In small strata it is far from
    /// `diagonal`, and it is what an unrelated column meets on average.
    pub variances: Vec<f64>,
}

impl<C: SampleCoupling + 'static> Curvature<C> {
    pub fn into_expansion(self, loss: f64, residual: Vec<f64>, frequencies: &[f64]) -> Expansion {
        let weights = map_rows([&self.variances, frequencies], |[variance, w]| {
            variance.max(LEAST_WEIGHT * w)
        });
        let coupling = OffDiagonal {
            correction: map_rows([&weights, &self.diagonal], |[w, diagonal]| w - diagonal),
            shared: self.shared,
        };
        Expansion {
            loss,
            residual: vec![residual],
            weights,
            coupling: Coupling::Samples(Box::new(coupling)),
            shape: 0.0,
        }
    }
}

/// `shared` plus a diagonal.
struct OffDiagonal<C> {
    shared: C,
    correction: Vec<f64>,
}

impl<C> OffDiagonal<C> {
    fn correct(&self, x: &[f64], shared: &[f64]) -> Vec<f64> {
        map_rows([shared, &self.correction, x], |[shared, c, x]| {
            shared + c * x
        })
    }
}

impl<C: SampleCoupling> SampleCoupling for OffDiagonal<C> {
    fn multiply(&self, x: &[f64]) -> Vec<f64> {
        self.correct(x, &self.shared.multiply(x))
    }

    fn multiply_all(&self, columns: &[&[f64]]) -> Columns {
        let pairs = columns.iter().zip(self.shared.multiply_all(columns));
        pairs.map(|(x, shared)| self.correct(x, &shared)).collect()
    }

    fn squares(&self, columns: &[&[f64]]) -> Vec<f64> {
        let mut squares = weighted_squares(columns, &self.correction);
        add_scaled(&mut squares, 1.0, &self.shared.squares(columns));
        squares
    }
}
