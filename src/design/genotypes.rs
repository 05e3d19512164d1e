//! PLINK 1 genotypes, computed on in their 2-bit form.
//!
//! The codes 00, 01, 10 and 11 mean two copies of the counted allele, missing, one and none.
//! A missing call takes the variant's mean over the samples in view.

use std::ops::Range;
use std::sync::OnceLock;

use super::genotype_kernel::{ArrangedVectors, Table};
use super::genotype_tables::{TILE, TableVectors, Variant};
use super::{Design, Moments, Probe, Sums, Sweep, Weighting, chunks};
use crate::error::{Result, require};
use crate::kernels::{Columns, vectorized};

const MISSING: usize = 1;
/// The direct kernel takes two, three or four variants at a time.
const VARIANTS_IN_STEP: usize = 12;
/// With fewer vectors the tables' lanes lie idle, and with fewer columns filling them does not pay.
const LEAST_TABLE_VECTORS: usize = 6;
const LEAST_TABLE_COLUMNS: usize = 384;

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

    fn variant(&self, column: usize) -> Variant<'a> {
        let has_missing = self.counts(column)[MISSING] > 0;
        let mean = has_missing.then(|| self.dosages(column)[MISSING] as f32);
        (self.bytes(column), mean)
    }

    /// What the counting reads of this many variants is still in cache for the products.
    fn cached_width(&self) -> usize {
        ((1 << 20) / self.file_samples / VARIANTS_IN_STEP).clamp(4, 40) * VARIANTS_IN_STEP
    }

    /// Products with the variants, each decoded by its table.
    fn products(
        &self,
        columns: Range<usize>,
        vectors: &ArrangedVectors,
        table: impl Fn(usize) -> Table,
    ) -> Columns {
        let variants: Vec<&[u8]> = columns.clone().map(|j| self.bytes(j)).collect();
        vectors.products(&variants, &columns.map(table).collect::<Vec<_>>())
    }

    /// `None` stands for weights of one.
    fn moments(&self, columns: Range<usize>, weights: Option<&ArrangedVectors>) -> Vec<Moments> {
        let by_code = weights.map(|weights| {
            [0, 1, 2, 3].map(|wanted| {
                let indicator = [0, 1, 2, 3].map(|code| f32::from(code == wanted));
                self.products(columns.clone(), weights, |_| indicator)
                    .remove(0)
            })
        });
        let totals = |j: usize| match &by_code {
            Some(by_code) => by_code.each_ref().map(|totals| totals[j - columns.start]),
            None => self.counts(j).map(f64::from),
        };
        (columns.clone().map(|j| moments(self.dosages(j), totals(j)))).collect()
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
        // Wide enough for the tables to pay, while there are blocks for many threads.
        let width = (self.variants.len() / 16).clamp(self.cached_width(), TILE);
        width / VARIANTS_IN_STEP * VARIANTS_IN_STEP
    }

    fn sweep<'a>(&'a self, probe: &'a Probe<'a>) -> Sweep<'a> {
        let (arranged, for_tables) = (OnceLock::new(), OnceLock::new());
        let arrange_unless_unit = |weighting: &Weighting| {
            let is_unit = weighting.weights.iter().all(|&weight| weight == 1.0);
            (!is_unit).then(|| self.arrange(&[weighting.weights]))
        };
        let weightings: Vec<_> = probe.weightings.iter().map(arrange_unless_unit).collect();
        Box::new(move |columns| {
            let uses_tables =
                probe.vectors.len() >= LEAST_TABLE_VECTORS && columns.len() >= LEAST_TABLE_COLUMNS;
            let mut sums = Sums {
                products: vec![Vec::new(); probe.vectors.len()],
                moments: vec![Vec::new(); weightings.len()],
            };
            for part in chunks(columns.clone(), self.cached_width()) {
                for (moments, weights) in sums.moments.iter_mut().zip(&weightings) {
                    moments.extend(self.moments(part.clone(), weights.as_ref()));
                }
                if !uses_tables {
                    let vectors = arranged.get_or_init(|| self.arrange(&probe.vectors));
                    let dosages = |j: usize| self.dosages(j).map(|x| x as f32);
                    let products = self.products(part, vectors, dosages);
                    (sums.products.iter_mut().zip(products))
                        .for_each(|(all, more)| all.extend(more));
                }
            }
            if uses_tables {
                let vectors = for_tables.get_or_init(|| {
                    TableVectors::new(&probe.vectors, self.samples, self.file_samples)
                });
                let variants: Vec<Variant> = columns.map(|j| self.variant(j)).collect();
                sums.products = vectors.products(&variants);
            }
            sums
        })
    }

    fn combine(&self, columns: Range<usize>, coefficients: &[&[f64]]) -> Columns {
        // Where all calls agree, a missing one must round just as they do.
        let [all_two, all_none] =
            [0x00, 0xFF].map(|byte| vec![byte; self.file_samples.div_ceil(4)]);
        let variant = |j: usize| match self.variant(j) {
            (_, Some(2.0)) => (&all_two[..], None),
            (_, Some(0.0)) => (&all_none[..], None),
            variant => variant,
        };
        let places: Vec<usize> = (0..columns.len()).collect();
        let vectors = TableVectors::new(coefficients, &places, places.len());
        let variants: Vec<Variant> = columns.map(variant).collect();
        let of_file = vectors.combinations(&variants, self.file_samples);
        if self.samples.iter().copied().eq(0..self.file_samples) {
            return of_file;
        }
        let in_view = |all: Vec<f64>| self.samples.iter().map(|&i| all[i]).collect();
        of_file.into_iter().map(in_view).collect()
    }

    fn gather(&self, columns: &[usize]) -> Columns {
        columns.iter().map(|&j| self.decode(j, true)).collect()
    }
}
