//! XᵀWX for a diagonal W.

use pulp::{Arch, Simd, WithSimd};

use super::LEAST_THREADED_SIZE;
use super::products::{CACHED_ROWS, PLAIN, SQUARED, add_tile, dot_tile, quartet};
use crate::control::{parallel_map, threads};

/// Up to three rows of the flat matrix, with the number of the first.
type Band<'a> = (usize, &'a mut [f64]);

/// Fills in the bands as far as the diagonal.
struct Triangle<'a> {
    columns: &'a [&'a [f64]],
    weights: &'a [f64],
    bands: Vec<Band<'a>>,
}

impl WithSimd for Triangle<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (columns, height) = (self.columns, CACHED_ROWS.min(self.weights.len()));
        let mut buffer = vec![0.0; 3 * height];
        for (chunk, weights) in self.weights.chunks(CACHED_ROWS).enumerate() {
            let (start, end) = (chunk * CACHED_ROWS, chunk * CACHED_ROWS + weights.len());
            for (first, band) in &mut self.bands {
                let reached = columns.len().min(*first + 3);
                let mut scaled: [&[f64]; 3] = [&[]; 3];
                let parts = buffer.chunks_mut(height).zip(&columns[*first..]);
                for (scaled, (part, column)) in scaled.iter_mut().zip(parts) {
                    for ((part, x), w) in part.iter_mut().zip(&column[start..end]).zip(weights) {
                        *part = x * w;
                    }
                    *scaled = &part[..weights.len()];
                }
                for (group, left) in columns[..reached].chunks(4).enumerate() {
                    let (four, at) = (quartet(left, start, end), 4 * group..4 * group + left.len());
                    let rows = band.chunks_mut(columns.len());
                    add_tile::<S, PLAIN>(simd, four, &scaled[..reached - *first], rows, at);
                }
            }
        }
    }
}

/// The whole matrix, flat.
pub fn weighted_gram(columns: &[&[f64]], weights: &[f64]) -> Vec<f64> {
    let k = columns.len();
    let mut gram = vec![0.0; k * k];
    let bands = (0..).step_by(3).zip(gram.chunks_mut(3 * k.max(1)));
    let fill = |bands| {
        Arch::new().dispatch(Triangle {
            columns,
            weights,
            bands,
        })
    };
    if k * k * weights.len() < 8 * LEAST_THREADED_SIZE {
        fill(bands.collect());
    } else {
        // Dealt in turn, since the later bands are longer.
        let mut shares: Vec<Vec<Band>> = (0..threads()).map(|_| Vec::new()).collect();
        bands
            .enumerate()
            .for_each(|(at, band)| shares[at % threads()].push(band));
        parallel_map(shares, fill);
    }
    for i in 0..k {
        (0..i).for_each(|j| gram[j * k + i] = gram[i * k + j]);
    }
    gram
}

/// The diagonal of [`weighted_gram`].
pub fn weighted_squares(columns: &[&[f64]], weights: &[f64]) -> Vec<f64> {
    struct Work<'a>(&'a [&'a [f64]], &'a [f64]);
    impl WithSimd for Work<'_> {
        type Output = Vec<f64>;
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> Vec<f64> {
            let Work(columns, weights) = self;
            let mut out = Vec::with_capacity(columns.len() + 3);
            for columns in columns.chunks(4) {
                let four = quartet(columns, 0, weights.len());
                out.extend(dot_tile::<S, 1, SQUARED>(simd, four, [weights])[0]);
            }
            out.truncate(columns.len());
            out
        }
    }
    Arch::new().dispatch(Work(columns, weights))
}
