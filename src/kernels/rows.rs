//! Sums and maps over rows, written as plain loops that the compiler vectorises.

use pulp::Arch;

/// Compiles plain loops for the best instruction set of this processor.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    Arch::new().dispatch(work)
}

/// Sums `terms` of each row, in an order that lets the compiler vectorise the loop.
#[inline(always)]
fn sums_in_lanes<const LANES: usize, const K: usize, const R: usize>(
    columns: [&[f64]; K],
    terms: impl Fn([f64; K]) -> [f64; R],
) -> [f64; R] {
    let n = columns[0].len();
    let parts = columns.map(|column| column[..n].as_chunks::<LANES>());
    vectorized(
        #[inline(always)]
        || {
            let mut sums = [[0.0; LANES]; R];
            for chunk in 0..n / LANES {
                let values: [&[f64; LANES]; K] = std::array::from_fn(|k| &parts[k].0[chunk]);
                for lane in 0..LANES {
                    let terms = terms(std::array::from_fn(|k| values[k][lane]));
                    (sums.iter_mut().zip(terms)).for_each(|(sums, term)| sums[lane] += term);
                }
            }
            let mut totals = [0.0; R];
            for i in 0..n % LANES {
                let terms = terms(std::array::from_fn(|k| parts[k].1[i]));
                (totals.iter_mut().zip(terms)).for_each(|(total, term)| *total += term);
            }
            for (total, sums) in totals.iter_mut().zip(sums) {
                let mut four = [0.0; 4];
                (0..LANES).for_each(|lane| four[lane % 4] += sums[lane]);
                *total += (four[0] + four[2]) + (four[1] + four[3]);
            }
            totals
        },
    )
}

/// Sums a cheap function of each row.
#[inline(always)]
pub fn sum_of<const K: usize>(columns: [&[f64]; K], term: impl Fn([f64; K]) -> f64) -> f64 {
    sums_in_lanes::<16, K, 1>(
        columns,
        #[inline(always)]
        |row| [term(row)],
    )[0]
}

/// Sums several cheap functions of each row.
#[inline(always)]
pub fn sums_of<const K: usize, const R: usize>(
    columns: [&[f64]; K],
    terms: impl Fn([f64; K]) -> [f64; R],
) -> [f64; R] {
    sums_in_lanes::<8, K, R>(columns, terms)
}

/// A function of each row. One that borrows a number, where it could `move` it, stays scalar.
#[inline(always)]
pub fn map_rows<const K: usize>(
    columns: [&[f64]; K],
    map: impl Fn([f64; K]) -> f64 + Copy,
) -> Vec<f64> {
    let mut out = Vec::with_capacity(columns[0].len());
    extend_rows(&mut out, columns, map);
    out
}

/// Appends a function of each row.
#[inline(always)]
pub fn extend_rows<T: Copy, const K: usize>(
    out: &mut Vec<f64>,
    columns: [&[T]; K],
    map: impl Fn([T; K]) -> f64 + Copy,
) {
    let n = columns[0].len();
    out.reserve_exact(n);
    let unset = &mut out.spare_capacity_mut()[..n];
    vectorized(
        #[inline(always)]
        move || {
            // A copy, which the writes cannot be thought to change.
            let map = map;
            let columns: [&[T]; K] = std::array::from_fn(|k| &columns[k][..n]);
            for (i, out) in unset[..n].iter_mut().enumerate() {
                out.write(map(std::array::from_fn(|k| columns[k][i])));
            }
        },
    );
    // SAFETY: the loop wrote the n values after the old end.
    unsafe { out.set_len(out.len() + n) };
}

/// Visits the values above a threshold, which each visit may raise. Fast where few are above.
#[inline(always)]
pub fn for_each_above(
    values: &[f64],
    mut threshold: f64,
    mut visit: impl FnMut(usize, f64) -> f64,
) {
    const RUN: usize = 16;
    vectorized(
        #[inline(always)]
        || {
            let (runs, rest) = values.as_chunks::<RUN>();
            let mut last = [f64::NEG_INFINITY; RUN];
            last[..rest.len()].copy_from_slice(rest);
            for (at, run) in runs.iter().chain([&last]).enumerate() {
                let bar = threshold;
                if !run.iter().fold(false, |any, &x| any | (x > bar)) {
                    continue;
                }
                for (i, &value) in run.iter().enumerate() {
                    if value > threshold {
                        threshold = visit(at * RUN + i, value);
                    }
                }
            }
        },
    );
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum_of([a, b], |[a, b]| a * b)
}

pub fn total(values: &[f64]) -> f64 {
    sum_of([values], |[x]| x)
}

pub fn product(a: &[f64], b: &[f64]) -> Vec<f64> {
    map_rows([a, b], |[a, b]| a * b)
}

/// `out += factor · x`
pub fn add_scaled(out: &mut [f64], factor: f64, x: &[f64]) {
    vectorized(
        #[inline(always)]
        || {
            out.iter_mut()
                .zip(x)
                .for_each(|(out, x)| *out += factor * x)
        },
    );
}
