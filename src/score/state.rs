//! The loss and its derivatives at given coefficients, with the background's prior if there is one.
//!
//! The background follows the coefficients linearly, as it would under the curvature that it was
//! solved at, while the loss itself is exact. For least squares that is the exact joint mode.

use std::sync::Arc;

use super::WorkingSet;
use crate::divergence::Expansion;
use crate::error::Result;
use crate::geometry::{Absorbed, RowsWithBackground};
use crate::kernels::{Columns, add_combination, add_scaled, cross, dot, slices};
use crate::problem::Model;

pub struct State {
    pub expansion: Arc<Expansion>,
    /// The expansion's, plus uᵀ(gK)⁻¹u / 2.
    pub loss: f64,
    /// For each output, the background u and (gK)⁻¹u. Empty if there is no background.
    pub effects: Columns,
    pub duals: Columns,
}

impl State {
    /// `None` where the coefficients give no valid mean.
    pub fn at(
        model: &Model,
        set: &WorkingSet,
        support: &[usize],
        coef: &[f64],
        shape: f64,
    ) -> Result<Option<Arc<Self>>> {
        let m = model.n_outputs();
        let mut eta = model.response.offset.clone();
        add_combination(
            &set.views(set.with_fixed(support)),
            |j, a| coef[j * m + a],
            &mut eta,
        );
        for (eta, background) in eta.iter_mut().zip(&*set.background) {
            add_scaled(eta, 1.0, &background.effect);
        }
        let Some(expansion) = model.divergence.expand(&model.response, &eta, shape)? else {
            return Ok(None);
        };
        let follow = |part: fn(&Absorbed) -> &Vec<f64>| {
            let mut values: Columns = set.background.iter().map(|u| part(u).clone()).collect();
            let members = set.with_fixed(support).filter_map(|j| set.absorbed.get(j));
            let columns: Vec<&[f64]> = members.map(|own| &part(own)[..]).collect();
            add_combination(&columns, |j, a| -coef[j * m + a], &mut values);
            values
        };
        let (effects, duals) = match set.has_background() {
            true => (follow(|own| &own.effect), follow(|own| &own.dual)),
            false => Default::default(),
        };
        let prior: f64 = effects
            .iter()
            .zip(&duals)
            .map(|(u, dual)| dot(u, dual))
            .sum();
        Ok(Some(Arc::new(Self {
            loss: expansion.loss + 0.5 * prior,
            expansion: Arc::new(expansion),
            effects,
            duals,
        })))
    }

    /// For each output, the vector whose product with a column of X is its downhill gradient.
    pub fn residual(&self) -> &Columns {
        match self.duals.is_empty() {
            true => &self.expansion.residual,
            false => &self.duals,
        }
    }

    /// For each output, the downhill gradient along these columns.
    pub fn gradient(&self, set: &WorkingSet, columns: &[usize]) -> Columns {
        let views = set.views(columns.iter().copied());
        let mut gradient = cross(&views, &slices(&self.expansion.residual));
        if set.has_background() {
            let duals: Vec<&[f64]> = columns.iter().map(|&j| &set.absorbed[j].dual[..]).collect();
            for (sum, prior) in gradient
                .iter_mut()
                .zip(cross(&duals, &slices(&self.effects)))
            {
                add_scaled(sum, 1.0, &prior);
            }
        }
        gradient
    }

    /// Laid out as [`Expansion::hessian`] is.
    pub fn hessian(&self, set: &WorkingSet, columns: &[usize]) -> Vec<f64> {
        let mut hessian = self.expansion.hessian(&set.views(columns.iter().copied()));
        if set.has_background() {
            let (block, size) = (self.expansion.block(), columns.len());
            let prior = RowsWithBackground::prior_products(&set.absorbed, columns, columns);
            for (row, entries) in hessian.chunks_mut((size * block).max(1)).enumerate() {
                let same_output = entries.iter_mut().skip(row % block).step_by(block);
                (same_output.zip(&prior[row / block])).for_each(|(entry, x)| *entry += x);
            }
        }
        hessian
    }
}
