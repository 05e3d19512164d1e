//! Linear combinations of columns.

use pulp::{Arch, Simd, WithSimd};

use super::products::{CACHED_ROWS, heads, prefetch_next, quartet};

/// `out[v] += Σ_j coefficient(j, v) columns[j]`
pub fn add_combination(
    columns: &[&[f64]],
    coefficient: impl Fn(usize, usize) -> f64,
    out: &mut [Vec<f64>],
) {
    struct Work<'a, F>(&'a [&'a [f64]], F, &'a mut [Vec<f64>]);
    impl<F: Fn(usize, usize) -> f64> WithSimd for Work<'_, F> {
        type Output = ();
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Work(columns, coefficient, out) = self;
            let n = columns.first().map_or(0, |column| column.len());
            let height = if out.len() > 3 { CACHED_ROWS } else { 2048 };
            for start in (0..n).step_by(height) {
                let end = n.min(start + height);
                for (group, members) in columns.chunks(4).enumerate() {
                    let four = quartet(members, start, end);
                    let factors = |v: usize| {
                        let is_present = |j: usize| j < members.len();
                        [0, 1, 2, 3].map(|j| match is_present(j) {
                            true => coefficient(4 * group + j, v),
                            false => 0.0,
                        })
                    };
                    for (pair, out) in out.chunks_mut(2).enumerate() {
                        match out {
                            [a, b] => {
                                let out = [&mut a[start..end], &mut b[start..end]];
                                add_four(
                                    simd,
                                    four,
                                    [factors(2 * pair), factors(2 * pair + 1)],
                                    out,
                                );
                            }
                            _ => {
                                add_four(simd, four, [factors(2 * pair)], [&mut out[0][start..end]])
                            }
                        }
                    }
                }
            }
        }
    }
    Arch::new().dispatch(Work(columns, coefficient, out));
}

#[inline(always)]
fn add_four<S: Simd, const V: usize>(
    simd: S,
    four: [&[f64]; 4],
    factors: [[f64; 4]; V],
    mut out: [&mut [f64]; V],
) {
    let steps = four[0].len() / S::F64_LANES;
    let heads = heads::<S, 4>(four, steps);
    let mut sums = out
        .each_mut()
        .map(|out| &mut S::as_mut_simd_f64s(out).0[..steps]);
    // Long and evenly spaced, they are most likely rows of X on their way from memory.
    let [a, b, c, _] = four.map(|column| column.as_ptr().addr());
    let is_streaming = four[0].len() >= CACHED_ROWS && b.wrapping_sub(a) == c.wrapping_sub(b);
    for i in 0..steps {
        if is_streaming {
            prefetch_next(four, i * S::F64_LANES);
        }
        let values = [heads[0][i], heads[1][i], heads[2][i], heads[3][i]];
        for (sums, factors) in sums.iter_mut().zip(&factors) {
            for (&factor, value) in factors.iter().zip(values) {
                sums[i] = simd.mul_add_e_f64s(simd.splat_f64s(factor), value, sums[i]);
            }
        }
    }
    // The last rows round as the others do, so that equal rows get equal sums.
    for (out, factors) in out.into_iter().zip(factors) {
        for i in steps * S::F64_LANES..out.len() {
            let mut sum = simd.splat_f64s(out[i]);
            for j in 0..4 {
                let (factor, value) = (simd.splat_f64s(factors[j]), simd.splat_f64s(four[j][i]));
                sum = simd.mul_add_e_f64s(factor, value, sum);
            }
            out[i] = pulp::bytemuck::cast_slice(std::slice::from_ref(&sum))[0];
        }
    }
}
