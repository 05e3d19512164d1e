//! The Gram matrix of the working set, computed a column at a time as it comes to be needed.

use std::sync::Arc;

use super::Geometry;

/// Past this many stored products, all are forgotten.
const MAX_ENTRIES: usize = 1 << 24;

#[derive(Clone, Default)]
pub struct Gram {
    diagonal: Vec<f64>,
    /// A column is short if the working set has grown since it was computed.
    columns: Vec<Arc<Vec<f64>>>,
    n_entries: usize,
    /// The multiply-adds not yet collected by [`Self::take_work`].
    work: f64,
}

impl Gram {
    /// Computes together what these columns and the diagonal lack.
    pub fn prepare(&mut self, geometry: &dyn Geometry, wanted: &[usize]) {
        let size = geometry.n_columns();
        if self.diagonal.len() < size {
            let added: Vec<usize> = (self.diagonal.len()..size).collect();
            self.work += added.len() as f64 * geometry.cost();
            self.diagonal.extend(geometry.squares(&added));
            self.columns.resize(size, Arc::default());
        }
        if self.n_entries > MAX_ENTRIES.max(2 * wanted.len() * size) {
            self.columns.fill(Arc::default());
            self.n_entries = 0;
        }
        let mut short: Vec<usize> = wanted.iter().copied().filter(|&j| !self.has(j)).collect();
        short.sort_by_key(|&j| (self.columns[j].len(), j));
        short.dedup();
        let lengths: Vec<usize> = short.iter().map(|&j| self.columns[j].len()).collect();
        let mut rest = &short[..];
        for run in lengths.chunk_by(|a, b| a == b) {
            let batch = rest
                .split_off(..run.len())
                .expect("the runs cover the list");
            let missing: Vec<usize> = (run[0]..size).collect();
            self.n_entries += batch.len() * missing.len();
            // Reading the columns from memory costs about as much as two more products.
            self.work += ((batch.len() + 2) * missing.len()) as f64 * geometry.cost();
            for (&j, tail) in batch.iter().zip(geometry.products(&missing, batch)) {
                Arc::make_mut(&mut self.columns[j]).extend(tail);
            }
        }
    }

    pub fn has(&self, j: usize) -> bool {
        self.columns[j].len() == self.diagonal.len()
    }

    pub fn column(&self, j: usize) -> &Arc<Vec<f64>> {
        debug_assert!(self.has(j));
        &self.columns[j]
    }

    pub fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    /// The flat block of these columns, whether they were prepared or not.
    pub fn block(&mut self, geometry: &dyn Geometry, members: &[usize]) -> Vec<f64> {
        self.prepare(geometry, &[]);
        let size = members.len();
        let mut block = vec![0.0; size * size];
        let mut missing = Vec::new();
        for (a, &i) in members.iter().enumerate() {
            if !self.has(i) {
                block[a * size + a] = self.diagonal[i];
                missing.push(a);
                continue;
            }
            for (b, &j) in members.iter().enumerate() {
                let product = self.columns[i][j];
                (block[a * size + b], block[b * size + a]) = (product, product);
            }
        }
        if missing.len() > 1 {
            let columns: Vec<usize> = missing.iter().map(|&a| members[a]).collect();
            self.work += (columns.len() * columns.len()) as f64 * geometry.cost();
            for (&a, row) in missing.iter().zip(geometry.products(&columns, &columns)) {
                for (&b, value) in missing.iter().zip(row) {
                    block[a * size + b] = value;
                }
            }
        }
        block
    }

    pub fn take_work(&mut self) -> f64 {
        std::mem::take(&mut self.work)
    }
}
