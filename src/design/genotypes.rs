//! PLINK 1 genotypes, computed on in their 2-bit form.
//!
//! The codes 00, 01, 10 and 11 mean two copies of the counted allele, missing, one and none.
//! A missing call takes the variant's mean over the samples in view.

use std::ops::Range;
use std::sync::OnceLock;

use super::genotype_kernel::{ArrangedVectors, Table};
use super::{Design, Moments, Probe, Sums, Sweep, Weighting};
use crate::error::{Result, require};
use crate::kernels::{Columns, add_combination, slices, vectorized, zeros};

const MISSING: usize = 1;

/// The bytes of a `.bed` file after its header.
pub type PackedFile<'a> = &'a [u8];

pub struct Genotypes<'a> {
    files: Vec<PackedFile<'a>>,
    file_samples: usize,
    samples: &'a [usize],
    variants: &'a [usize],
    /// The low bit of every code in view; `None` if a sample is in view twice.
    mask: Option<Vec<u64>>,
    counts: Vec<OnceLock<[u32; 4]>>,
}

fn code(bytes: &[u8], sample: usize) -> usize {
    usize::from(bytes[sample / 4] >> (2 * (sample % 4)) & 3)
}

#[inline(always)]
fn count_codes(bytes: &[u8], mask: &[u64], total: u32) -> [u32; 4] {
    let (words, rest) = bytes.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let (mut low, mut high, mut both) = (0, 0, 0);
    let mut add = |word: [u8; 8], mask: u64| {
        let word = u64::from_le_bytes(word);
        low += u64::from((word & mask).count_ones());
        high += u64::from((word >> 1 & mask).count_ones());
        both += u64::from((word & word >> 1 & mask).count_ones());
    };
    words.iter().zip(mask).for_each(|(&w, &mask)| add(w, mask));
    add(last, mask[words.len()]);
    let (low, high, both) = (low as u32, high as u32, both as u32);
    [total + both - low - high, low - both, high - both, both]
}

impl<'a> Genotypes<'a> {
    /// A view of `samples` and `variants`; the variants of several files are numbered in turn.
    pub fn new(
        files: Vec<PackedFile<'a>>,
        file_samples: usize,
        samples: &'a [usize],
        variants: &'a [usize],
    ) -> Result<Self> {
        let stride = file_samples.div_ceil(4);
        require(stride > 0, "the genotypes have no samples")?;
        let is_whole = files.iter().all(|file| file.len() % stride == 0);
        require(is_whole, "the genotypes do not match the sample count")?;
        let file_variants = files.iter().map(|file| file.len() / stride).sum();
        let in_range = samples.iter().all(|&i| i < file_samples)
            && variants.iter().all(|&j| j < file_variants);
        require(in_range, "a sample or variant index is out of range")?;
        let mut mask = vec![0_u64; stride / 8 + 1];
        for sample in samples {
            mask[sample / 32] |= 1 << (2 * (sample % 32));
        }
        let distinct: u32 = mask.iter().map(|word| word.count_ones()).sum();
        Ok(Self {
            files,
            file_samples,
            samples,
            variants,
            mask: (distinct as usize == samples.len()).then_some(mask),
            counts: vec![OnceLock::new(); variants.len()],
        })
    }

    fn bytes(&self, column: usize) -> &'a [u8] {
        let stride = self.file_samples.div_ceil(4);
        let mut start = self.variants[column] * stride;
        for file in &self.files {
            if start < file.len() {
                return &file[start..start + stride];
            }
            start -= file.len();
        }
        unreachable!("the variant indices were checked")
    }

    /// How many samples in view have each code.
    pub fn counts(&self, column: usize) -> [u32; 4] {
        *self.counts[column].get_or_init(|| {
            let bytes = self.bytes(column);
            let Some(mask) = &self.mask else {
                let mut counts = [0; 4];
                for &sample in self.samples {
                    counts[code(bytes, sample)] += 1;
                }
                return counts;
            };
            vectorized(
                #[inline(always)]
                || count_codes(bytes, mask, self.samples.len() as u32),
            )
        })
    }

    fn dosages(&self, column: usize) -> [f64; 4] {
        let [two, _, one, none] = self.counts(column).map(f64::from);
        let mean = (2.0 * two + one) / (two + one + none).max(1.0);
        [2.0, mean, 1.0, 0.0]
    }

    /// A variant's dosages, with missing calls as its mean or as NaN.
    pub fn decode(&self, column: usize, impute: bool) -> Vec<f64> {
        let (bytes, mut dosages) = (self.bytes(column), self.dosages(column));
        if !impute {
            dosages[MISSING] = f64::NAN;
        }
        let samples = self.samples.iter();
        samples.map(|&i| dosages[code(bytes, i)]).collect()
    }

    fn arrange(&self, vectors: &[&[f64]]) -> ArrangedVectors {
        ArrangedVectors::new(vectors, self.samples, self.file_samples)
    }
}

/// The moments of a variant, from the total weight of the samples with each code.
fn moments(dosages: [f64; 4], totals: [f64; 4]) -> Moments {
    let total: f64 = totals.iter().sum();
    let pairs = (0..4).flat_map(|a| (0..a).map(move |b| (a, b)));
    // Over pairs of codes, so that the variance of a constant variant is exactly zero.
    let spread = pairs.map(|(a, b)| totals[a] * totals[b] * (dosages[a] - dosages[b]).powi(2));
    Moments {
        mean: (0..4).map(|code| totals[code] * dosages[code]).sum::<f64>() / total,
        variance: spread.sum::<f64>() / (total * total),
    }
}

impl Design for Genotypes<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.samples.len(), self.variants.len())
    }

    fn block_width(&self) -> usize {
        // What the counting reads should still be in cache for the products.
        ((1 << 20) / self.file_samples / 12).clamp(4, 40) * 12
    }

    fn sweep<'a>(&'a self, probe: &'a Probe<'a>) -> Sweep<'a> {
        let vectors = self.arrange(&probe.vectors);
        let arrange_unless_unit = |weighting: &Weighting| {
            let is_unit = weighting.weights.iter().all(|&weight| weight == 1.0);
            (!is_unit).then(|| self.arrange(&[weighting.weights]))
        };
        let weightings: Vec<_> = probe.weightings.iter().map(arrange_unless_unit).collect();
        Box::new(move |columns| {
            let variants: Vec<&[u8]> = columns.clone().map(|j| self.bytes(j)).collect();
            let dosages: Vec<[f64; 4]> = columns.clone().map(|j| self.dosages(j)).collect();
            let tables: Vec<Table> = dosages.iter().map(|d| d.map(|x| x as f32)).collect();
            let block_moments = |weights: &Option<ArrangedVectors>| {
                let by_code = weights.as_ref().map(|weights| {
                    [0, 1, 2, 3].map(|wanted| {
                        let indicator = [0, 1, 2, 3].map(|code| f32::from(code == wanted));
                        let tables = vec![indicator; variants.len()];
                        weights.products(&variants, &tables).remove(0)
                    })
                });
                let totals = |j: usize| match &by_code {
                    Some(by_code) => by_code.each_ref().map(|totals| totals[j]),
                    None => self.counts(columns.start + j).map(f64::from),
                };
                let variant = |j| moments(dosages[j], totals(j));
                (0..variants.len()).map(variant).collect()
            };
            Sums {
                products: vectors.products(&variants, &tables),
                moments: weightings.iter().map(block_moments).collect(),
            }
        })
    }

    fn combine(&self, columns: Range<usize>, coefficients: &[&[f64]]) -> Columns {
        let mut out = zeros(self.samples.len(), coefficients.len());
        let columns: Vec<usize> = columns.collect();
        for (first, tile) in (0..).step_by(8).zip(columns.chunks(8)) {
            let coefficient = |j: usize, v: usize| coefficients[v][first + j];
            add_combination(&slices(&self.gather(tile)), coefficient, &mut out);
        }
        out
    }

    fn gather(&self, columns: &[usize]) -> Columns {
        columns.iter().map(|&j| self.decode(j, true)).collect()
    }
}
