//! Products of columns that lie anywhere in memory.
//!
//! A matrix library would want them packed into one block first, which costs as much as the
//! product itself when the other side is a few vectors.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use super::{Columns, LEAST_THREADED_SIZE, zeros};
use crate::control::{parallel_map, threads};

/// Four columns of this many rows stay in the first-level cache while vectors stream by.
pub(super) const CACHED_ROWS: usize = 512;
/// So many vectors of those rows stay in the second-level cache.
const CACHED_VECTORS: usize = 48;

/// Up to four columns; the last stands in for any that are missing.
#[inline(always)]
pub fn quartet<'a>(columns: &[&'a [f64]], start: usize, end: usize) -> [&'a [f64]; 4] {
    let last = columns.len() - 1;
    [
        &columns[0][start..end],
        &columns[last.min(1)][start..end],
        &columns[last.min(2)][start..end],
        &columns[last.min(3)][start..end],
    ]
}

/// For each of four columns, `[Σ w (x − shift), Σ w (x − shift)², Σ v x]`. Fused, so that the
/// arithmetic hides behind the wait for memory.
pub fn first_sums(
    four: [&[f64]; 4],
    shifts: [f64; 4],
    weights: &[f64],
    v: &[f64],
) -> [[f64; 3]; 4] {
    struct Work<'a>([&'a [f64]; 4], [f64; 4], &'a [f64], &'a [f64]);
    impl WithSimd for Work<'_> {
        type Output = [[f64; 3]; 4];
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
            let Work(four, shifts, weights, v) = self;
            let ws = S::as_simd_f64s(weights).0;
            let vs = &S::as_simd_f64s(v).0[..ws.len()];
            let xs = heads::<S, 4>(four, ws.len());
            let mut sums = [[simd.splat_f64s(0.0); 3]; 4];
            for i in 0..ws.len() {
                prefetch_next(four, i * S::F64_LANES);
                for (l, sums) in sums.iter_mut().enumerate() {
                    sums[2] = simd.mul_add_e_f64s(xs[l][i], vs[i], sums[2]);
                    let centred = simd.sub_f64s(xs[l][i], simd.splat_f64s(shifts[l]));
                    let weighted = simd.mul_f64s(centred, ws[i]);
                    sums[0] = simd.add_f64s(sums[0], weighted);
                    sums[1] = simd.mul_add_e_f64s(weighted, centred, sums[1]);
                }
            }
            let mut totals = [[0.0; 3]; 4];
            for k in 0..3 {
                let column = [sums[0][k], sums[1][k], sums[2][k], sums[3][k]];
                for (totals, total) in totals.iter_mut().zip(lane_totals(simd, column)) {
                    totals[k] = total;
                }
            }
            for i in ws.len() * S::F64_LANES..weights.len() {
                for (l, totals) in totals.iter_mut().enumerate() {
                    let centred = four[l][i] - shifts[l];
                    totals[0] += weights[i] * centred;
                    totals[1] += weights[i] * centred * centred;
                    totals[2] += v[i] * four[l][i];
                }
            }
            totals
        }
    }
    Arch::new().dispatch(Work(four, shifts, weights, v))
}

/// Asks for the four columns that would follow these if they were evenly spaced, as an array's
/// are. The processor's own prefetcher starts afresh at each short column.
#[inline(always)]
pub(super) fn prefetch_next(four: [&[f64]; 4], row: usize) {
    let spacing = four[1]
        .as_ptr()
        .addr()
        .wrapping_sub(four[0].as_ptr().addr());
    for column in four {
        let next = column
            .as_ptr()
            .wrapping_add(row)
            .wrapping_byte_add(spacing.wrapping_mul(4));
        prefetch(next);
    }
}

#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// The first `steps` SIMD vectors of each column.
#[inline(always)]
pub(super) fn heads<S: Simd, const K: usize>(
    columns: [&[f64]; K],
    steps: usize,
) -> [&[S::f64s]; K] {
    let mut heads: [&[S::f64s]; K] = [&[]; K];
    for (head, column) in heads.iter_mut().zip(columns) {
        *head = &S::as_simd_f64s(column).0[..steps];
    }
    heads
}

/// The last few rows of each column, from `start` on, padded with zeros.
#[inline(always)]
fn tails<S: Simd, const K: usize>(simd: S, columns: [&[f64]; K], start: usize) -> [S::f64s; K] {
    let mut tails = [simd.splat_f64s(0.0); K];
    for (tail, column) in tails.iter_mut().zip(columns) {
        *tail = simd.partial_load_f64s(&column[start..]);
    }
    tails
}

/// The sum of each vector's lanes. On short columns this is as dear as the products themselves,
/// unless all four are summed at once.
#[inline(always)]
fn lane_totals<S: Simd>(simd: S, sums: [S::f64s; 4]) -> [f64; 4] {
    let mut totals = [0.0; 4];
    if S::F64_LANES == 4 {
        let [a, b, c, d] = simd.deinterleave_shfl_f64s(sums);
        S::as_mut_simd_f64s(&mut totals).0[0] =
            simd.add_f64s(simd.add_f64s(a, c), simd.add_f64s(b, d));
    } else {
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total = simd.reduce_sum_f64s(sum);
        }
    }
    totals
}

/// What a tile does with its left columns.
pub(super) const PLAIN: u8 = 0;
const PREFETCHED: u8 = 1;
pub(super) const SQUARED: u8 = 2;

/// The product of each of `right` with each of `left`.
#[inline(always)]
pub(super) fn dot_tile<S: Simd, const R: usize, const LEFT: u8>(
    simd: S,
    left: [&[f64]; 4],
    right: [&[f64]; R],
) -> [[f64; 4]; R] {
    let steps = left[0].len() / S::F64_LANES;
    let (lefts, rights) = (heads::<S, 4>(left, steps), heads::<S, R>(right, steps));
    let mut sums = [[simd.splat_f64s(0.0); 4]; R];
    macro_rules! accumulate {
        ($left:expr, $right:expr) => {
            for l in 0..4 {
                let x = $left(l);
                let x = if LEFT == SQUARED {
                    simd.mul_f64s(x, x)
                } else {
                    x
                };
                for r in 0..R {
                    sums[r][l] = simd.mul_add_e_f64s(x, $right(r), sums[r][l]);
                }
            }
        };
    }
    let done = steps * S::F64_LANES;
    if done < left[0].len() {
        let (lefts, rights) = (
            tails::<S, 4>(simd, left, done),
            tails::<S, R>(simd, right, done),
        );
        accumulate!(|l: usize| lefts[l], |r: usize| rights[r]);
    }
    for i in 0..steps {
        if LEFT == PREFETCHED {
            prefetch_next(left, i * S::F64_LANES);
        }
        accumulate!(|l: usize| lefts[l][i], |r: usize| rights[r][i]);
    }
    let mut totals = [[0.0; 4]; R];
    for r in 0..R {
        totals[r] = lane_totals(simd, sums[r]);
    }
    totals
}

/// Adds the products of `left` with up to three vectors to `out`, at `at`.
#[inline(always)]
pub(super) fn add_tile<'a, S: Simd, const LEFT: u8>(
    simd: S,
    left: [&[f64]; 4],
    right: &[&[f64]],
    out: impl Iterator<Item = &'a mut [f64]>,
    at: Range<usize>,
) {
    let mut totals = [[0.0; 4]; 3];
    match *right {
        [a] => [totals[0]] = dot_tile::<S, 1, PLAIN>(simd, left, [a]),
        [a, b] => [totals[0], totals[1]] = dot_tile::<S, 2, LEFT>(simd, left, [a, b]),
        _ => totals = dot_tile::<S, 3, LEFT>(simd, left, [right[0], right[1], right[2]]),
    }
    for (out, totals) in out.zip(totals) {
        let out = &mut out[at.clone()];
        // A whole quartet is added as one vector.
        match out.first_chunk_mut::<4>() {
            Some(out) => (0..4).for_each(|l| out[l] += totals[l]),
            None => out.iter_mut().zip(totals).for_each(|(out, x)| *out += x),
        }
    }
}

/// `out[r][offset + l] += left[l] · right[r]`
pub fn add_cross(left: &[&[f64]], right: &[&[f64]], out: &mut [Vec<f64>], offset: usize) {
    struct Work<'a>(&'a [&'a [f64]], &'a [&'a [f64]], &'a mut [Vec<f64>], usize);
    impl WithSimd for Work<'_> {
        type Output = ();
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Work(left, right, out, offset) = self;
            let n = right.first().map_or(0, |column| column.len());
            let height = if right.len() > 3 { CACHED_ROWS } else { 8192 };
            // Only a wide output is a block of X itself; the rest is mostly in cache already.
            let is_streaming = out.first().is_some_and(|out| out.len() >= 512);
            for start in (0..n).step_by(height) {
                let end = n.min(start + height);
                let right: Vec<&[f64]> = right.iter().map(|vector| &vector[start..end]).collect();
                let panels = right
                    .chunks(CACHED_VECTORS)
                    .zip(out.chunks_mut(CACHED_VECTORS));
                for (panel, (right, out)) in panels.enumerate() {
                    for (group, columns) in left.chunks(4).enumerate() {
                        let four = quartet(columns, start, end);
                        let first = offset + 4 * group;
                        let groups = right.chunks(3).zip(out.chunks_mut(3));
                        for (visit, (vectors, out)) in groups.enumerate() {
                            let (out, at) = (
                                out.iter_mut().map(Vec::as_mut_slice),
                                first..first + columns.len(),
                            );
                            match panel + visit == 0 && is_streaming {
                                true => add_tile::<S, PREFETCHED>(simd, four, vectors, out, at),
                                false => add_tile::<S, PLAIN>(simd, four, vectors, out, at),
                            }
                        }
                    }
                }
            }
        }
    }
    Arch::new().dispatch(Work(left, right, out, offset));
}

/// `leftᵀ right`, with a column for each of `right`.
pub fn cross(left: &[&[f64]], right: &[&[f64]]) -> Columns {
    let block = |left: &[&[f64]]| {
        let mut out = zeros(left.len(), right.len());
        add_cross(left, right, &mut out, 0);
        out
    };
    let size = left.len() * right.first().map_or(0, |column| column.len());
    if threads() == 1 || size < LEAST_THREADED_SIZE {
        return block(left);
    }
    // Each product is summed by one thread, so the split cannot change it.
    let blocks = parallel_map(left.chunks(left.len().div_ceil(threads())).collect(), block);
    (0..right.len())
        .map(|r| blocks.iter().flat_map(|b| &b[r]).copied().collect())
        .collect()
}
