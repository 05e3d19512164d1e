//! A partition of the rows, numbered in an order that the data fix. Random signs that are dealt by
//! these numbers depend neither on the order of the rows nor on weights in place of repeats.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::kernels::Columns;

#[derive(Clone)]
pub struct RowGroups {
    of_row: Vec<usize>,
    pub count: usize,
}

impl RowGroups {
    pub fn singletons(n_rows: usize) -> Self {
        Self {
            of_row: (0..n_rows).collect(),
            count: n_rows,
        }
    }

    /// Numbers the runs of rows, taken in this order, that `is_same` joins.
    fn of_runs(order: &[usize], is_same: impl Fn(usize, usize) -> bool) -> Self {
        let mut groups = Self {
            of_row: vec![0; order.len()],
            count: 0,
        };
        for run in order.chunk_by(|&a, &b| is_same(a, b)) {
            run.iter()
                .for_each(|&row| groups.of_row[row] = groups.count);
            groups.count += 1;
        }
        groups
    }

    pub fn of_ties(values: &[f64], tolerance: f64) -> Self {
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
        Self::of_runs(&order, |a, b| values[b] - values[a] <= tolerance)
    }

    fn of_keys<K: Ord>(keys: &[K]) -> Self {
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_unstable_by_key(|&row| &keys[row]);
        Self::of_runs(&order, |a, b| keys[a] == keys[b])
    }

    /// Splits the groups where these columns differ.
    pub fn split_by(&self, columns: &Columns) -> Self {
        columns.iter().fold(self.clone(), |groups, column| {
            let keys = groups.of_row.iter().zip(column.iter().map(|x| x.to_bits()));
            Self::of_keys(&keys.collect::<Vec<_>>())
        })
    }

    /// Splits the groups where those of `other` differ.
    pub fn intersect(&self, other: &Self) -> Self {
        Self::of_keys(&self.of_row.iter().zip(&other.of_row).collect::<Vec<_>>())
    }

    /// The partition by these labels, numbered by each one's first group.
    pub fn regroup(&self, labels: &[usize]) -> Self {
        let mut first = vec![usize::MAX; labels.iter().max().map_or(0, |last| last + 1)];
        for (&label, &group) in labels.iter().zip(&self.of_row) {
            first[label] = first[label].min(group);
        }
        Self::of_keys(
            &labels
                .iter()
                .map(|&label| (first[label], label))
                .collect::<Vec<_>>(),
        )
    }

    /// The sum over each group.
    pub fn sums(&self, values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.count];
        (self.of_row.iter().zip(values)).for_each(|(&group, x)| sums[group] += x);
        sums
    }

    /// For each row, its group's value.
    pub fn spread(&self, values: &[f64]) -> Vec<f64> {
        self.of_row.iter().map(|&group| values[group]).collect()
    }

    /// Random exchanges of the groups: for each row, a row of the group that takes its group's place.
    pub fn random_donors(&self, count: usize, seed: u64) -> Vec<Vec<usize>> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut rows = vec![0; self.count];
        (self.of_row.iter().enumerate()).for_each(|(row, &group)| rows[group] = row);
        let shuffle = |_| {
            rows.shuffle(&mut rng);
            self.of_row.iter().map(|&group| rows[group]).collect()
        };
        (0..count).map(shuffle).collect()
    }

    /// Vectors of ±1, constant within each group.
    pub fn random_signs(&self, count: usize, seed: u64) -> Columns {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut sign = |_| if rng.random() { 1.0 } else { -1.0 };
        let mut vector = |_| self.spread(&(0..self.count).map(&mut sign).collect::<Vec<_>>());
        (0..count).map(&mut vector).collect()
    }
}
