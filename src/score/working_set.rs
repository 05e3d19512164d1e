//! The standardised columns that the search and the posterior work on.

use std::ops::Range;
use std::sync::Arc;

use super::State;
use crate::divergence::Expansion;
use crate::geometry::{Absorbed, Geometry, Rows, RowsWithBackground};
use crate::kernels::{Columns, add_combination, add_scaled, dot, zeros};
use crate::problem::Origin;

/// Columns on their way into a working set.
#[derive(Default)]
pub struct Candidates {
    pub origins: Vec<Origin>,
    pub columns: Columns,
    /// Empty if there is no background.
    pub absorbed: Vec<Absorbed>,
}

/// The fixed columns come first. Columns are only ever appended, so their numbers are stable.
#[derive(Clone, Default)]
pub struct WorkingSet {
    pub n_fixed: usize,
    /// Each less the effect that the background absorbs of it.
    columns: Vec<Arc<Vec<f64>>>,
    pub absorbed: Vec<Arc<Absorbed>>,
    pub origins: Vec<Origin>,
    /// For each output, the background where all coefficients are zero. Empty if there is none.
    pub background: Arc<Vec<Absorbed>>,
    /// For each output, each column's downhill gradient in the model without features.
    pub marginal: Columns,
}

impl WorkingSet {
    pub(super) fn new(fixed: Candidates, background: Vec<Absorbed>) -> Self {
        let mut set = Self {
            n_fixed: fixed.columns.len(),
            background: Arc::new(background),
            ..Self::default()
        };
        set.append(fixed);
        set
    }

    fn append(&mut self, mut new: Candidates) {
        for (column, absorbed) in new.columns.iter_mut().zip(&new.absorbed) {
            add_scaled(column, -1.0, &absorbed.effect);
        }
        self.columns.extend(new.columns.into_iter().map(Arc::new));
        self.absorbed.extend(new.absorbed.into_iter().map(Arc::new));
        self.origins.extend(new.origins);
        self.origins.resize(self.columns.len(), Origin::default());
    }

    pub(super) fn extend(&mut self, new: Candidates, null: &State) {
        self.append(new);
        self.marginal.resize(null.residual().len(), Vec::new());
        let unmeasured: Vec<usize> = (self.marginal[0].len()..self.len()).collect();
        let gradient = null.gradient(self, &unmeasured);
        (self.marginal.iter_mut().zip(gradient)).for_each(|(all, more)| all.extend(more));
    }

    /// The fixed columns and then `kept`, renumbered.
    pub(super) fn subset(&self, kept: &[usize]) -> Self {
        let all = || self.with_fixed(kept);
        let pick = |values: &Vec<f64>| all().map(|j| values[j]).collect();
        Self {
            n_fixed: self.n_fixed,
            columns: all().map(|j| self.columns[j].clone()).collect(),
            absorbed: (all().filter_map(|j| self.absorbed.get(j).cloned())).collect(),
            origins: all().map(|j| self.origins[j]).collect(),
            background: self.background.clone(),
            marginal: self.marginal.iter().map(pick).collect(),
        }
    }

    pub fn geometry<'a>(&'a self, curvature: &'a Expansion, rows: f64) -> Box<dyn Geometry + 'a> {
        let remainders = Rows {
            columns: &self.columns,
            curvature,
            nominal_rows: rows,
        };
        match self.has_background() {
            true => Box::new(RowsWithBackground {
                remainders,
                absorbed: &self.absorbed,
            }),
            false => Box::new(remainders),
        }
    }

    pub fn has_background(&self) -> bool {
        !self.background.is_empty()
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn candidates(&self) -> Range<usize> {
        self.n_fixed..self.len()
    }

    /// The columns of X that these came from.
    pub fn features(&self, columns: impl IntoIterator<Item = usize>) -> Vec<usize> {
        (columns.into_iter().map(|j| self.origins[j].feature)).collect()
    }

    pub fn column(&self, j: usize) -> &[f64] {
        &self.columns[j]
    }

    /// With what the background absorbs put back.
    pub fn whole_column(&self, j: usize) -> Vec<f64> {
        let mut column = self.column(j).to_vec();
        if let Some(absorbed) = self.absorbed.get(j) {
            add_scaled(&mut column, 1.0, &absorbed.effect);
        }
        column
    }

    pub fn views(&self, columns: impl Iterator<Item = usize>) -> Vec<&[f64]> {
        columns.map(|j| self.column(j)).collect()
    }

    /// The columns of a model with this support, in the order of its coefficients.
    pub fn with_fixed<'a>(&self, support: &'a [usize]) -> impl Iterator<Item = usize> + use<'a> {
        (0..self.n_fixed).chain(support.iter().copied())
    }

    /// A number for each row that rows equal in the leading columns share, and that the order and
    /// units of X leave alone.
    pub fn row_fingerprints(&self, n_rows: usize) -> Vec<f64> {
        let leading = self.views(self.candidates().take(64));
        let mut prints = zeros(n_rows, 1);
        add_combination(
            &leading,
            |j, _| self.marginal[0][self.n_fixed + j],
            &mut prints,
        );
        prints.remove(0)
    }

    /// Of the columns that equal `j` up to shift and scale, the one that is first in X.
    pub fn first_copy(&self, j: usize) -> usize {
        let (x, marginal) = (self.column(j), &self.marginal[0]);
        let is_copy = |&l: &usize| {
            let other = self.column(l);
            self.origins[l].feature < self.origins[j].feature
                && (marginal[l].abs() - marginal[j].abs()).abs() <= 1e-4 * marginal[j].abs()
                && dot(x, other).powi(2) >= (1.0 - 1e-10) * dot(x, x) * dot(other, other)
        };
        let copies = self.candidates().filter(is_copy);
        copies.min_by_key(|&l| self.origins[l].feature).unwrap_or(j)
    }
}
