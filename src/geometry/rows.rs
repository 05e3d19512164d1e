//! Inner products as sums over samples, under the curvature of the loss.

use std::sync::Arc;

use super::Geometry;
use crate::divergence::Expansion;
use crate::kernels::{Columns, add_scaled, cross, dot, slices};

/// xᵀWz
pub struct Rows<'a> {
    pub columns: &'a [Arc<Vec<f64>>],
    pub curvature: &'a Expansion,
    /// The number of rows that work is counted by.
    pub nominal_rows: f64,
}

impl Rows<'_> {
    fn views(&self, positions: &[usize]) -> Vec<&[f64]> {
        positions.iter().map(|&j| &self.columns[j][..]).collect()
    }
}

impl Geometry for Rows<'_> {
    fn n_columns(&self) -> usize {
        self.columns.len()
    }

    fn products(&self, left: &[usize], right: &[usize]) -> Columns {
        let weighed = self.curvature.weigh_all(&self.views(right));
        cross(&self.views(left), &slices(&weighed))
    }

    fn squares(&self, columns: &[usize]) -> Vec<f64> {
        self.curvature.curvatures_along(&self.views(columns))
    }

    fn cost(&self) -> f64 {
        self.nominal_rows
    }
}

/// The part of a vector x that a background u ~ N(0, gK) takes over: `effect` = gK `dual`, where
/// `dual` is (W⁻¹ + gK)⁻¹x or close to it.
#[derive(Clone)]
pub struct Absorbed {
    pub effect: Vec<f64>,
    pub dual: Vec<f64>,
}

/// xᵀ(W⁻¹ + gK)⁻¹z, as the loss of what the background leaves plus the prior of what it takes.
/// In this form an inexact solve errs only to second order.
pub struct RowsWithBackground<'a> {
    /// Of the columns less their absorbed effects.
    pub remainders: Rows<'a>,
    pub absorbed: &'a [Arc<Absorbed>],
}

impl RowsWithBackground<'_> {
    /// The prior's part of [`Geometry::products`].
    pub fn prior_products(absorbed: &[Arc<Absorbed>], left: &[usize], right: &[usize]) -> Columns {
        let duals: Vec<&[f64]> = left.iter().map(|&j| &absorbed[j].dual[..]).collect();
        let effects: Vec<&[f64]> = right.iter().map(|&j| &absorbed[j].effect[..]).collect();
        cross(&duals, &effects)
    }
}

impl Geometry for RowsWithBackground<'_> {
    fn n_columns(&self) -> usize {
        self.absorbed.len()
    }

    fn products(&self, left: &[usize], right: &[usize]) -> Columns {
        let mut products = self.remainders.products(left, right);
        let priors = Self::prior_products(self.absorbed, left, right);
        (products.iter_mut().zip(priors)).for_each(|(sum, prior)| add_scaled(sum, 1.0, &prior));
        products
    }

    fn squares(&self, columns: &[usize]) -> Vec<f64> {
        let priors = columns.iter().map(|&j| &self.absorbed[j]);
        let squares = self.remainders.squares(columns).into_iter().zip(priors);
        (squares.map(|(square, own)| square + dot(&own.dual, &own.effect))).collect()
    }

    fn cost(&self) -> f64 {
        2.0 * self.remainders.cost()
    }
}
