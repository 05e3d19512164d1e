//! Compressed sparse columns or rows, with sorted indices and no repeated entry.

use std::ops::Range;

use super::{Design, Element, Moments, Probe, Sums, Sweep, Weighting};
use crate::kernels::{Columns, vectorized, zeros};

/// Vectors are interleaved this many to a row, so that one cache access serves them all.
const GROUP: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Compressed {
    Columns,
    Rows,
}

pub struct Sparse<'a, T, I> {
    pub shape: (usize, usize),
    pub compressed: Compressed,
    pub starts: &'a [I],
    pub indices: &'a [I],
    pub values: &'a [T],
}

#[inline(always)]
fn position(index: impl Into<i64>) -> usize {
    index.into() as usize
}

fn interleave(group: &[&[f64]]) -> Vec<[f64; GROUP]> {
    let row = |i: usize| std::array::from_fn(|v| group.get(v).map_or(0.0, |x| x[i]));
    (0..group[0].len()).map(row).collect()
}

fn separate(rows: &[[f64; GROUP]]) -> impl Iterator<Item = Vec<f64>> {
    (0..GROUP).map(move |v| rows.iter().map(|row| row[v]).collect())
}

impl<T: Element, I: Copy + Sync + Into<i64>> Sparse<'_, T, I> {
    #[inline(always)]
    fn line(&self, line: usize) -> (&[I], &[T]) {
        let span = position(self.starts[line])..position(self.starts[line + 1]);
        (&self.indices[span.clone()], &self.values[span])
    }

    /// Folds each column's stored entries `(row, value)`, in row order, into its own state.
    #[inline(always)]
    fn fold<S: Copy>(
        &self,
        columns: Range<usize>,
        states: &mut [S],
        mut step: impl FnMut(&mut S, usize, f64),
    ) {
        if self.compressed == Compressed::Columns {
            for (column, slot) in columns.zip(states) {
                let (rows, values) = self.line(column);
                let mut state = *slot;
                for (&row, value) in rows.iter().zip(values) {
                    step(&mut state, position(row), value.to_f64());
                }
                *slot = state;
            }
            return;
        }
        for row in 0..self.shape.0 {
            let (indices, values) = self.line(row);
            let first = indices.partition_point(|&j| position(j) < columns.start);
            for (&j, value) in indices[first..].iter().zip(&values[first..]) {
                let Some(state) = states.get_mut(position(j) - columns.start) else {
                    break;
                };
                step(state, row, value.to_f64());
            }
        }
    }

    fn value(&self, row: usize, column: usize) -> f64 {
        let (line, wanted) = match self.compressed {
            Compressed::Columns => (column, row),
            Compressed::Rows => (row, column),
        };
        let (indices, values) = self.line(line);
        let found = indices.binary_search_by_key(&wanted, |&index| position(index));
        found.map_or(0.0, |at| values[at].to_f64())
    }

    fn moments(&self, columns: Range<usize>, weighting: &Weighting) -> Vec<Moments> {
        // shift, Σ w (x − shift), Σ w (x − shift)², Σ w
        let start = |j| [self.value(weighting.reference_row, j), 0.0, 0.0, 0.0];
        let mut states: Vec<[f64; 4]> = columns.clone().map(start).collect();
        self.fold(columns, &mut states, |state, row, value| {
            let (weight, centred) = (weighting.weights[row], value - state[0]);
            state[1] += weight * centred;
            state[2] += weight * centred * centred;
            state[3] += weight;
        });
        let finish = |&[shift, sum, squares, stored]: &[f64; 4]| {
            // Both totals add the same weights in the same order, so a full column leaves 0.
            let zeros = weighting.total - stored;
            let sums = [sum - zeros * shift, squares + zeros * shift * shift];
            weighting.moments(shift, sums)
        };
        states.iter().map(finish).collect()
    }

    fn products(&self, columns: Range<usize>, vectors: &[[f64; GROUP]]) -> Vec<[f64; GROUP]> {
        let mut sums = vec![[0.0; GROUP]; columns.len()];
        vectorized(
            #[inline(always)]
            || {
                self.fold(columns, &mut sums, |sums, row, value| {
                    for (sum, factor) in sums.iter_mut().zip(vectors[row]) {
                        *sum += value * factor;
                    }
                })
            },
        );
        sums
    }
}

impl<T: Element, I: Copy + Sync + Into<i64>> Design for Sparse<'_, T, I> {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn block_width(&self) -> usize {
        match self.compressed {
            Compressed::Columns => 256,
            // Each block searches every row, so there must be few.
            Compressed::Rows => self.shape.1.div_ceil(4).clamp(1024, 1 << 15),
        }
    }

    fn sweep<'a>(&'a self, probe: &'a Probe<'a>) -> Sweep<'a> {
        let groups: Vec<_> = probe.vectors.chunks(GROUP).map(interleave).collect();
        Box::new(move |columns| {
            let mut products = Columns::new();
            for group in &groups {
                products.extend(separate(&self.products(columns.clone(), group)));
            }
            products.truncate(probe.vectors.len());
            let weightings = probe.weightings.iter();
            let moments = weightings.map(|weighting| self.moments(columns.clone(), weighting));
            Sums {
                products,
                moments: moments.collect(),
            }
        })
    }

    fn combine(&self, columns: Range<usize>, coefficients: &[&[f64]]) -> Columns {
        let mut out = Columns::new();
        for group in coefficients.chunks(GROUP) {
            let mut sums = vec![[0.0; GROUP]; self.shape.0];
            let add = |factors: &mut [f64; GROUP], row: usize, value: f64| {
                for (sum, factor) in sums[row].iter_mut().zip(*factors) {
                    *sum += value * factor;
                }
            };
            vectorized(
                #[inline(always)]
                || self.fold(columns.clone(), &mut interleave(group), add),
            );
            out.extend(separate(&sums).take(group.len()));
        }
        out
    }

    fn gather(&self, columns: &[usize]) -> Columns {
        let mut out = zeros(self.shape.0, columns.len());
        if self.compressed == Compressed::Columns {
            for (out, &column) in out.iter_mut().zip(columns) {
                let (rows, values) = self.line(column);
                for (&row, value) in rows.iter().zip(values) {
                    out[position(row)] = value.to_f64();
                }
            }
            return out;
        }
        let mut slots = vec![u32::MAX; self.shape.1];
        for (slot, &column) in columns.iter().enumerate().rev() {
            slots[column] = slot as u32;
        }
        for row in 0..self.shape.0 {
            let (indices, values) = self.line(row);
            for (&column, value) in indices.iter().zip(values) {
                if let Some(out) = out.get_mut(slots[position(column)] as usize) {
                    out[row] = value.to_f64();
                }
            }
        }
        for (slot, &column) in columns.iter().enumerate() {
            if slots[column] as usize != slot {
                out[slot] = out[slots[column] as usize].clone();
            }
        }
        out
    }
}
