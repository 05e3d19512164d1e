//! Products of 2-bit codes with vectors, without unpacking the codes to memory.
//!
//! A block is 32 bytes: eight 32-bit lanes of 16 codes each. Shifting all lanes by two bits
//! walks through the block in 16 steps, and the vectors are stored in that order.

use crate::kernels::{Columns, zeros};

const BLOCK_BYTES: usize = 32;
const STEPS: usize = 16;
/// Single-precision sums are moved to double precision after this many blocks.
const CHUNK_BLOCKS: usize = 16;
const GROUP: usize = 4;

type Lanes = [f32; 8];
type Block = [u8; BLOCK_BYTES];
/// The value of each of the four codes.
pub type Table = [f32; 4];

/// Dividing by this brings a vector into the range of single precision. It is a power of two, so
/// that small whole numbers stay exact.
pub fn single_precision_scale(vector: &[f64]) -> f64 {
    let largest = vector.iter().fold(1e-300, |a: f64, b| a.max(b.abs()));
    largest.log2().ceil().exp2()
}

/// Up to [`GROUP`] vectors, indexed by block, step and vector.
struct Group {
    width: usize,
    values: Vec<Lanes>,
}

pub struct ArrangedVectors {
    groups: Vec<Group>,
    scales: Vec<f64>,
}

impl ArrangedVectors {
    /// Entry i of each vector belongs to sample `samples[i]` of the file; all others get zero.
    pub fn new(vectors: &[&[f64]], samples: &[usize], file_samples: usize) -> Self {
        let steps = file_samples.div_ceil(4 * BLOCK_BYTES) * STEPS;
        let scales: Vec<f64> = vectors.iter().map(|v| single_precision_scale(v)).collect();
        let arrange = |(vectors, scales): (&[&[f64]], &[f64])| {
            let width = vectors.len();
            let mut values = vec![[0.0; 8]; steps * width];
            for (v, (vector, scale)) in vectors.iter().zip(scales).enumerate() {
                for (&sample, value) in samples.iter().zip(*vector) {
                    let step = sample / 128 * STEPS + sample % STEPS;
                    values[step * width + v][sample / STEPS % 8] += (value / scale) as f32;
                }
            }
            Group { width, values }
        };
        let groups = vectors.chunks(GROUP).zip(scales.chunks(GROUP));
        Self {
            groups: groups.map(arrange).collect(),
            scales,
        }
    }

    /// For each vector, its product with each variant decoded by that variant's table.
    pub fn products(&self, variants: &[&[u8]], tables: &[Table]) -> Columns {
        self.products_on(Processor::best(), variants, tables)
    }

    fn products_on(&self, processor: Processor, variants: &[&[u8]], tables: &[Table]) -> Columns {
        let mut out = zeros(variants.len(), self.scales.len());
        let (whole, rest): (Vec<&[Block]>, Vec<&[u8]>) =
            variants.iter().map(|bytes| bytes.as_chunks()).unzip();
        let n_blocks = whole.first().map_or(0, |blocks| blocks.len());
        let mut add = |blocks: &[&[Block]], first: usize| {
            for (group, out) in self.groups.iter().zip(out.chunks_mut(GROUP)) {
                let values = &group.values[first * STEPS * group.width..];
                match group.width {
                    1 => processor.add::<4, 1>(blocks, tables, values, out),
                    2 => processor.add::<3, 2>(blocks, tables, values, out),
                    3 => processor.add::<2, 3>(blocks, tables, values, out),
                    _ => processor.add::<2, 4>(blocks, tables, values, out),
                }
            }
        };
        for first in (0..n_blocks).step_by(CHUNK_BLOCKS) {
            let end = n_blocks.min(first + CHUNK_BLOCKS);
            let chunk: Vec<&[Block]> = whole.iter().map(|blocks| &blocks[first..end]).collect();
            add(&chunk, first);
        }
        if rest.first().is_some_and(|bytes| !bytes.is_empty()) {
            let mut padded = vec![[0; BLOCK_BYTES]; rest.len()];
            for (block, bytes) in padded.iter_mut().zip(rest) {
                block[..bytes.len()].copy_from_slice(bytes);
            }
            add(&padded.chunks(1).collect::<Vec<_>>(), n_blocks);
        }
        for (products, scale) in out.iter_mut().zip(&self.scales) {
            products.iter_mut().for_each(|product| *product *= scale);
        }
        out
    }
}

#[derive(Clone, Copy)]
enum Processor {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
}

impl Processor {
    fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = pulp::x86::V3::try_new() {
            return Self::Avx2(simd);
        }
        Self::Portable
    }

    /// Takes `L` variants at a time against `R` vectors, which is what fits in registers.
    fn add<const L: usize, const R: usize>(
        self,
        variants: &[&[Block]],
        tables: &[Table],
        values: &[Lanes],
        out: &mut [Vec<f64>],
    ) {
        let values = values.as_chunks::<R>().0.as_chunks::<STEPS>().0;
        for first in (0..variants.len()).step_by(L) {
            let member = |l: usize| (first + l).min(variants.len() - 1);
            let blocks: [&[Block]; L] = std::array::from_fn(|l| variants[member(l)]);
            let tables: [Table; L] = std::array::from_fn(|l| tables[member(l)]);
            let sums = match self {
                Self::Portable => portable_tile(blocks, tables, values),
                #[cfg(target_arch = "x86_64")]
                Self::Avx2(simd) => simd.vectorize(
                    #[inline(always)]
                    || avx2_tile(simd, blocks, tables, values),
                ),
            };
            for (j, sums) in (first..variants.len()).zip(sums) {
                for (out, sum) in out.iter_mut().zip(sums) {
                    out[j] += f64::from(sum);
                }
            }
        }
    }
}

fn portable_tile<const L: usize, const R: usize>(
    variants: [&[Block]; L],
    tables: [Table; L],
    values: &[[[Lanes; R]; STEPS]],
) -> [[f32; R]; L] {
    std::array::from_fn(|l| {
        let [zero, one, two, three] = tables[l];
        let mut sums = [[0.0; 8]; R];
        for (block, steps) in variants[l].iter().zip(values) {
            let words = block.as_chunks().0;
            let mut words: [u32; 8] = std::array::from_fn(|lane| u32::from_le_bytes(words[lane]));
            for step in steps {
                // Selections vectorise where an indexed look-up would not.
                let decoded = words.map(|word| {
                    let low = if word & 1 == 0 { zero } else { one };
                    let high = if word & 1 == 0 { two } else { three };
                    if word & 2 == 0 { low } else { high }
                });
                words = words.map(|word| word >> 2);
                for (sums, lanes) in sums.iter_mut().zip(step) {
                    (0..8).for_each(|lane| sums[lane] += decoded[lane] * lanes[lane]);
                }
            }
        }
        sums.map(|lanes| lanes.iter().sum())
    })
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn avx2_tile<const L: usize, const R: usize>(
    simd: pulp::x86::V3,
    variants: [&[Block]; L],
    tables: [Table; L],
    values: &[[[Lanes; R]; STEPS]],
) -> [[f32; R]; L] {
    use pulp::{Simd, cast};
    use std::arch::x86_64::{__m256, __m256i, _MM_HINT_T1};

    let mut lookups = [simd.avx._mm256_setzero_ps(); L];
    for l in 0..L {
        lookups[l] = cast([tables[l]; 2]);
    }
    let mut sums = [[simd.avx._mm256_setzero_ps(); R]; L];
    for (block, steps) in values[..variants[0].len()].iter().enumerate() {
        let mut words = [simd.avx._mm256_setzero_si256(); L];
        for l in 0..L {
            words[l] = cast::<Block, __m256i>(variants[l][block]);
            let next_chunk = variants[l].as_ptr().wrapping_add(block + CHUNK_BLOCKS);
            simd.sse._mm_prefetch::<_MM_HINT_T1>(next_chunk.cast());
        }
        for step in steps {
            for l in 0..L {
                // The permutation reads the lowest two bits of each lane: one code.
                let decoded = simd.avx._mm256_permutevar_ps(lookups[l], words[l]);
                words[l] = simd.avx2._mm256_srli_epi32::<2>(words[l]);
                for r in 0..R {
                    let lanes = cast::<Lanes, __m256>(step[r]);
                    sums[l][r] = simd.fma._mm256_fmadd_ps(decoded, lanes, sums[l][r]);
                }
            }
        }
    }
    let mut totals = [[0.0; R]; L];
    for l in 0..L {
        for r in 0..R {
            totals[l][r] = simd.reduce_sum_f32s(cast(sums[l][r]));
        }
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::slices;
    use crate::testing::{assert_close, random_columns};

    #[test]
    fn every_processor_matches_a_scalar_loop() {
        for n in (0..=64).chain([127, 128, 129, 2047, 2500]) {
            let to_bytes = |x: &Vec<f64>| x.iter().map(|x| (x * 128.0 + 128.0) as u8).collect();
            let raw = random_columns(usize::div_ceil(n, 4), 1 + n % 6, 1);
            let bytes: Vec<Vec<u8>> = raw.iter().map(to_bytes).collect();
            let variants: Vec<&[u8]> = bytes.iter().map(Vec::as_slice).collect();
            let tables: Vec<Table> = (0..bytes.len())
                .map(|j| [2.0, j as f32, 1.0, -0.5])
                .collect();
            let vectors = random_columns(n, 1 + n % 7, 2);
            let samples: Vec<usize> = (0..n).collect();
            let arranged = ArrangedVectors::new(&slices(&vectors), &samples, n);
            for processor in [Processor::Portable, Processor::best()] {
                let products = arranged.products_on(processor, &variants, &tables);
                for (products, vector) in products.iter().zip(&vectors) {
                    for (j, variant) in variants.iter().enumerate() {
                        let code = |i: usize| usize::from(variant[i / 4] >> (2 * (i % 4)) & 3);
                        let terms = (0..n).map(|i| f64::from(tables[j][code(i)]) * vector[i]);
                        assert_close(products[j], terms.sum(), 1e-4);
                    }
                }
            }
        }
    }
}
