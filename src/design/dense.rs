//! A dense array with any strides.

use std::ops::Range;

use ndarray::{ArrayView1, ArrayView2, s};

use super::{Design, Element, Probe, Sums, Sweep, chunks};
use crate::kernels::{self, Columns, extend_rows, vectorized, zeros};

/// A tile of X is read from memory once, and then serves every part of a probe from cache.
const TILE_LINES: usize = 16;
const TILE_LENGTH: usize = 2048;
const CACHE_LINE_BYTES: usize = 64;

pub struct Dense<'a, T>(pub ArrayView2<'a, T>);

fn convert<T: Element>(line: ArrayView1<T>, buffer: &mut Vec<f64>) {
    buffer.clear();
    match line.as_slice() {
        Some(values) => extend_rows(buffer, [values], |[x]| x.to_f64()),
        None => buffer.extend(line.iter().map(|value| value.to_f64())),
    }
}

/// The rows of a tile as `f64`, borrowed where that is how they are stored.
fn lines<'a, T: Element>(tile: ArrayView2<'a, T>, buffers: &'a mut Columns) -> Vec<&'a [f64]> {
    let spacing = tile.strides()[0];
    let line = |(line, buffer): (ArrayView1<'a, T>, &'a mut Vec<f64>)| {
        line.to_slice().and_then(T::as_f64s).unwrap_or_else(|| {
            // One line at a time is too few streams to keep memory busy, so ask for the next.
            let values = line.as_slice().unwrap_or_default();
            for part in values.chunks(CACHE_LINE_BYTES / size_of::<T>()) {
                kernels::prefetch(part.as_ptr().wrapping_offset(spacing));
            }
            convert(line, buffer);
            buffer
        })
    };
    tile.into_outer_iter().zip(buffers).map(line).collect()
}

impl<T: Element> Dense<'_, T> {
    fn is_column_major(&self) -> bool {
        let strides = self.0.strides();
        self.0.ncols() == 1 || strides[0].abs() <= strides[1].abs()
    }

    fn sweep_block(&self, probe: &Probe, columns: Range<usize>) -> Sums {
        let block = self.0.slice(s![.., columns]);
        let shift = |row: usize| block.row(row).iter().map(|x| x.to_f64()).collect();
        let references = probe.weightings.iter().map(|w| w.reference_row);
        let mut totals = Totals {
            products: zeros(block.ncols(), probe.vectors.len()),
            shifts: references.map(shift).collect(),
            sums: zeros(block.ncols(), probe.weightings.len()),
            squares: zeros(block.ncols(), probe.weightings.len()),
        };
        let mut buffers = zeros(0, TILE_LINES);
        if self.is_column_major() {
            for columns in chunks(0..block.ncols(), TILE_LINES) {
                for rows in chunks(0..block.nrows(), TILE_LENGTH) {
                    let tile = block.slice(s![rows.clone(), columns.clone()]);
                    let tile = lines(tile.reversed_axes(), &mut buffers);
                    totals.add_columns(probe, &tile, rows, columns.start);
                }
            }
        } else {
            for rows in chunks(0..block.nrows(), TILE_LINES) {
                let tile = lines(block.slice(s![rows.clone(), ..]), &mut buffers);
                totals.add_rows(probe, &tile, rows.start);
            }
        }
        totals.finish(probe)
    }
}

/// Running sums for a block of columns.
struct Totals {
    products: Columns,
    shifts: Columns,
    sums: Columns,
    squares: Columns,
}

impl Totals {
    fn add_columns(&mut self, probe: &Probe, tile: &[&[f64]], rows: Range<usize>, first: usize) {
        let vectors: Vec<&[f64]> = probe.vectors.iter().map(|v| &v[rows.clone()]).collect();
        // The first moments bring the first vector's products with them.
        let n_fused = vectors.len().min(probe.weightings.len()).min(1);
        for (w, weighting) in probe.weightings.iter().enumerate() {
            let weights = &weighting.weights[rows.clone()];
            let vector = vectors.first().copied().unwrap_or(weights);
            for (first, columns) in (first..).step_by(4).zip(tile.chunks(4)) {
                let shifts = [0, 1, 2, 3].map(|l| self.shifts[w][first + l.min(columns.len() - 1)]);
                let four = kernels::quartet(columns, 0, rows.len());
                let sums = kernels::first_sums(four, shifts, weights, vector);
                for (j, [sum, squares, product]) in (first..first + columns.len()).zip(sums) {
                    self.sums[w][j] += sum;
                    self.squares[w][j] += squares;
                    if w < n_fused {
                        self.products[0][j] += product;
                    }
                }
            }
        }
        kernels::add_cross(
            tile,
            &vectors[n_fused..],
            &mut self.products[n_fused..],
            first,
        );
    }

    fn add_rows(&mut self, probe: &Probe, tile: &[&[f64]], first: usize) {
        kernels::add_combination(tile, |i, v| probe.vectors[v][first + i], &mut self.products);
        for (w, weighting) in probe.weightings.iter().enumerate() {
            let width = self.shifts[w].len();
            let shifts = &self.shifts[w][..width];
            let (sums, squares) = (&mut self.sums[w][..width], &mut self.squares[w][..width]);
            for (rows, given) in tile.chunks(4).zip(weighting.weights[first..].chunks(4)) {
                let mut weights = [0.0; 4];
                weights[..rows.len()].copy_from_slice(&given[..rows.len()]);
                let rows = kernels::quartet(rows, 0, width);
                vectorized(
                    #[inline(always)]
                    || add_four_rows(rows, weights, shifts, sums, squares),
                );
            }
        }
    }

    fn finish(self, probe: &Probe) -> Sums {
        let moments = probe.weightings.iter().enumerate().map(|(w, weighting)| {
            let sums = self.sums[w].iter().zip(&self.squares[w]);
            sums.zip(&self.shifts[w])
                .map(|((&sum, &squares), &shift)| weighting.moments(shift, [sum, squares]))
                .collect()
        });
        Sums {
            moments: moments.collect(),
            products: self.products,
        }
    }
}

#[inline(always)]
fn add_four_rows(
    rows: [&[f64]; 4],
    weights: [f64; 4],
    shifts: &[f64],
    sums: &mut [f64],
    squares: &mut [f64],
) {
    let n = shifts.len();
    let rows = [&rows[0][..n], &rows[1][..n], &rows[2][..n], &rows[3][..n]];
    let (sums, squares) = (&mut sums[..n], &mut squares[..n]);
    for j in 0..n {
        let (mut sum, mut square) = (sums[j], squares[j]);
        for i in 0..4 {
            let centred = rows[i][j] - shifts[j];
            sum += weights[i] * centred;
            square += weights[i] * centred * centred;
        }
        (sums[j], squares[j]) = (sum, square);
    }
}

impl<T: Element> Design for Dense<'_, T> {
    fn shape(&self) -> (usize, usize) {
        self.0.dim()
    }

    fn block_width(&self) -> usize {
        if self.is_column_major() {
            let columns = ((1 << 20) / self.0.nrows().max(1)).min(1024);
            columns.max(1).next_multiple_of(TILE_LINES)
        } else {
            TILE_LENGTH
        }
    }

    fn sweep<'a>(&'a self, probe: &'a Probe<'a>) -> Sweep<'a> {
        Box::new(move |columns| self.sweep_block(probe, columns))
    }

    fn combine(&self, columns: Range<usize>, coefficients: &[&[f64]]) -> Columns {
        let block = self.0.slice(s![.., columns]);
        let mut out = zeros(block.nrows(), coefficients.len());
        let mut buffers = zeros(0, TILE_LINES);
        // Rows of a few entries are too short to vectorise.
        if self.is_column_major() || block.ncols() <= 4 {
            for columns in chunks(0..block.ncols(), TILE_LINES) {
                let tile = block.slice(s![.., columns.clone()]).reversed_axes();
                let coefficient = |j: usize, v: usize| coefficients[v][columns.start + j];
                kernels::add_combination(&lines(tile, &mut buffers), coefficient, &mut out);
            }
        } else {
            for rows in chunks(0..block.nrows(), TILE_LINES) {
                let tile = lines(block.slice(s![rows.clone(), ..]), &mut buffers);
                kernels::add_cross(&tile, coefficients, &mut out, rows.start);
            }
        }
        out
    }

    fn gather(&self, columns: &[usize]) -> Columns {
        let mut out = vec![Vec::new(); columns.len()];
        if self.is_column_major() {
            for (out, &j) in out.iter_mut().zip(columns) {
                convert(self.0.column(j), out);
            }
            return out;
        }
        // A few rows at a time, so that their pages serve every column before they are evicted.
        out.iter_mut().for_each(|out| out.reserve(self.0.nrows()));
        for rows in chunks(0..self.0.nrows(), TILE_LINES) {
            let tile = self.0.slice(s![rows, ..]);
            for (out, &j) in out.iter_mut().zip(columns) {
                out.extend((0..tile.nrows()).map(|i| tile[[i, j]].to_f64()));
            }
        }
        out
    }
}
