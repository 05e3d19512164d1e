//! XᵀWX over the working set, computed a column at a time as the search comes to need it.

use std::sync::Arc;

use super::WorkingSet;
use crate::divergence::Expansion;
use crate::kernels::{Columns, cross, slices, sums_of};

/// Curvature that has moved by less than this share of its total still ranks moves well.
const DRIFT_TOLERANCE: f64 = 0.15;

#[derive(Clone)]
pub struct Gram {
    /// The expansion whose curvature is W.
    anchor: Arc<Expansion>,
    diagonal: Vec<f64>,
    columns: Vec<Option<Arc<Vec<f64>>>>,
}

impl Gram {
    pub fn new(anchor: Arc<Expansion>) -> Self {
        Self {
            anchor,
            diagonal: Vec::new(),
            columns: Vec::new(),
        }
    }

    /// Starts afresh if the curvature has moved too far from the anchor's.
    pub fn follow(&mut self, expansion: &Arc<Expansion>, n_samples: f64) {
        let weights = [&self.anchor.weights[..], &expansion.weights];
        let [total, net, gross] =
            sums_of(weights, |[old, new]| [new, old - new, (old - new).abs()]);
        // Over many samples, changes of either sign mostly cancel.
        let uncancelled = (400.0 / n_samples).sqrt().clamp(0.5, 1.0);
        if net.abs().max(uncancelled * gross) > DRIFT_TOLERANCE * total {
            *self = Self::new(expansion.clone());
        }
    }

    /// Takes in the columns that the working set has gained.
    pub fn update(&mut self, set: &WorkingSet) {
        let known = self.diagonal.len();
        if known == set.len() {
            return;
        }
        let added = set.views(known..set.len());
        self.diagonal.extend(self.anchor.curvatures_along(&added));
        let held: Vec<usize> = (0..known).filter(|&j| self.has(j)).collect();
        let tails = self.products(set, &added, &held);
        for (column, tail) in self.columns.iter_mut().flatten().zip(tails) {
            Arc::make_mut(column).extend(tail);
        }
        self.columns.resize(set.len(), None);
    }

    fn products(&self, set: &WorkingSet, left: &[&[f64]], right: &[usize]) -> Columns {
        let weighed: Columns = (right.iter().map(|&j| self.anchor.weigh(set.column(j)))).collect();
        cross(left, &slices(&weighed))
    }

    pub fn has(&self, j: usize) -> bool {
        self.columns[j].is_some()
    }

    /// Computes the missing ones of these columns together, and returns how many they were.
    pub fn prepare(&mut self, set: &WorkingSet, wanted: impl Iterator<Item = usize>) -> usize {
        let missing: Vec<usize> = wanted.filter(|&j| !self.has(j)).collect();
        for batch in missing.chunks(48) {
            let columns = self.products(set, &set.views(0..set.len()), batch);
            for (&j, column) in batch.iter().zip(columns) {
                self.columns[j] = Some(Arc::new(column));
            }
        }
        missing.len()
    }

    /// If any of `needed` is missing, computes it together with a few of those that are `due`.
    pub fn prepare_with(
        &mut self,
        set: &WorkingSet,
        needed: &[usize],
        due: impl Iterator<Item = usize>,
    ) {
        let mut wanted: Vec<usize> = needed.iter().copied().filter(|&j| !self.has(j)).collect();
        // Long columns come from memory, and one reading should serve more products.
        let batch = if self.anchor.weights.len() > 4000 {
            24
        } else {
            6
        };
        for j in due.take(4 * batch) {
            if (1..batch).contains(&wanted.len()) && !self.has(j) && !wanted.contains(&j) {
                wanted.push(j);
            }
        }
        self.prepare(set, wanted.into_iter());
    }

    /// The whole matrix, which by symmetry costs half as much as its columns one by one.
    pub fn prepare_all(&mut self, set: &WorkingSet) {
        self.update(set);
        let whole = self.anchor.hessian(&set.views(0..set.len()));
        let columns = whole.chunks(set.len().max(1));
        self.columns = columns
            .map(|column| Some(Arc::new(column.to_vec())))
            .collect();
    }

    pub fn column(&self, j: usize) -> &Arc<Vec<f64>> {
        self.columns[j].as_ref().expect("the column was prepared")
    }

    pub fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    /// The flat block of these columns, whether they were prepared or not.
    pub fn block(&self, set: &WorkingSet, members: &[usize]) -> Vec<f64> {
        let size = members.len();
        let mut block = vec![0.0; size * size];
        let mut missing = Vec::new();
        for (a, &i) in members.iter().enumerate() {
            let Some(column) = &self.columns[i] else {
                block[a * size + a] = self.diagonal[i];
                missing.push(a);
                continue;
            };
            for (b, &j) in members.iter().enumerate() {
                (block[a * size + b], block[b * size + a]) = (column[j], column[j]);
            }
        }
        if missing.len() > 1 {
            let columns: Vec<usize> = missing.iter().map(|&a| members[a]).collect();
            let rest = self.anchor.hessian(&set.views(columns.into_iter()));
            for (&a, row) in missing.iter().zip(rest.chunks(missing.len())) {
                for (&b, &value) in missing.iter().zip(row) {
                    block[a * size + b] = value;
                }
            }
        }
        block
    }
}
