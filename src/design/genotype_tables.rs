//! Products of 2-bit genotypes with many vectors, by the method of the Four Russians.
//!
//! Four calls take one of 81 patterns. A table holds each pattern's product with four entries of
//! the vectors, which lie across the SIMD lanes, so that one load and one addition do the work of
//! four multiply-adds. For Xᵀv the four calls are a variant's, and the table serves every variant;
//! for Xb they are a sample's, and it serves every sample. A missing call first counts as one
//! copy, and is then put right alone.

use std::array::from_fn;
use std::ops::Range;

use super::chunks;
use super::genotype_kernel::single_precision_scale;
use crate::kernels::{Columns, prefetch, vectorized, zeros};

const PATTERNS: usize = 81;
/// So many tables are in use at a time, which is about what the first-level cache holds.
const TABLES: usize = 8;
/// The calls that one set of tables covers.
const DEPTH: usize = 4 * TABLES;
/// So many variants or samples share a table. Their sums stay in the second-level cache.
pub const TILE: usize = 2048;
/// The patterns for this many sets of tables are found at once: a cache line of each variant.
const SETS: usize = 8;
/// Single-precision sums are moved to double precision after this many terms.
const FLUSH: usize = 64 * SETS * DEPTH;

/// One number for each of several vectors.
trait Lanes: Copy + Default + Sync + AsRef<[f32]> + AsMut<[f32]> {
    const WIDTH: usize = size_of::<Self>() / size_of::<f32>();

    #[inline(always)]
    fn plus(mut self, factor: f32, other: &Self) -> Self {
        let pairs = self.as_mut().iter_mut().zip(other.as_ref());
        pairs.for_each(|(sum, x)| *sum += factor * x);
        self
    }
}

macro_rules! lanes {
    ($name:ident, $width:literal, $bytes:literal) => {
        #[derive(Clone, Copy, Default)]
        #[repr(align($bytes))]
        struct $name([f32; $width]);

        impl AsRef<[f32]> for $name {
            #[inline(always)]
            fn as_ref(&self) -> &[f32] {
                &self.0
            }
        }

        impl AsMut<[f32]> for $name {
            #[inline(always)]
            fn as_mut(&mut self) -> &mut [f32] {
                &mut self.0
            }
        }

        impl Lanes for $name {}
    };
}
lanes!(Narrow, 8, 32);
lanes!(Wide, 16, 64);

/// A missing call: its item, the entry that it multiplies, and what its one copy lacks of the mean.
type Missing = (u16, u16, f32);

/// The calls of up to [`TILE`] items, which are variants or samples, a stretch at a time.
trait Patterns {
    fn n_items(&self) -> usize;

    /// Reads the calls that multiply `entries`, at most [`SETS`] × [`DEPTH`] of them.
    fn load(&mut self, entries: Range<usize>, missing: &mut Vec<Missing>);

    /// Gives an item's pattern for each table of a set.
    fn of_set(&self, set: usize) -> impl Fn(usize, usize) -> u8;
}

const fn in_each_byte(bits: u8) -> u64 {
    u64::from_le_bytes([bits; 8])
}

/// Each call as two less its dosage, or as 1 if it is missing; and the low bits of those missing.
#[inline(always)]
fn digits_and_missing(word: u64) -> (u64, u64) {
    let (low, high) = (word & in_each_byte(0x55), word >> 1 & in_each_byte(0x55));
    (low + high, low & !high)
}

/// Up to `N` words from `start` on, padded with calls of no copies.
#[inline(always)]
fn words<const N: usize>(bytes: &[u8], start: usize) -> [u64; N] {
    let rest = &bytes[start..];
    match rest.as_chunks().0.first_chunk::<N>() {
        Some(words) => from_fn(|k| u64::from_le_bytes(words[k])),
        None => {
            let mut padded = [[0xFF; 8]; N];
            padded.as_flattened_mut()[..rest.len()].copy_from_slice(rest);
            padded.map(u64::from_le_bytes)
        }
    }
}

/// Where the missing calls of a stretch are, in the order in which they were noted.
#[derive(Default)]
struct Gaps {
    /// A variant's number times [`TILE`], plus a bit's. Only the first `count` are meant.
    places: Vec<u32>,
    count: usize,
}

impl Gaps {
    /// Notes those among the 256 calls of a variant from sample `first` on.
    #[inline(always)]
    fn note(&mut self, variant: usize, first: usize, words: [u64; 8]) {
        if self.places.len() < self.count + 258 {
            self.places.resize(2 * self.count + 258, 0);
        }
        let flags: [u64; 8] = from_fn(|k| digits_and_missing(words[k]).1);
        let (places, mut count) = (&mut self.places[self.count..][..258], 0);
        for pair in 0..4 {
            let mut bits = flags[2 * pair] | flags[2 * pair + 1] << 1;
            let (base, mut at) = ((variant * TILE + first + 64 * pair) as u32, count);
            count += bits.count_ones() as usize;
            // Writing two places whether or not they are there beats a mispredicted branch.
            loop {
                for place in &mut places[at..at + 2] {
                    *place = base + bits.trailing_zeros();
                    bits &= bits.wrapping_sub(1);
                }
                at += 2;
                if bits == 0 {
                    break;
                }
            }
        }
        self.count += count;
    }

    /// Empties the list, giving each call's variant, sample and mean less one.
    #[inline(always)]
    fn drain(&mut self, variants: &[Variant]) -> impl Iterator<Item = (usize, usize, f32)> {
        self.places[..std::mem::take(&mut self.count)]
            .iter()
            .map(|&place| {
                let (variant, bit) = (place as usize / TILE, place as usize % TILE);
                let sample = bit / 64 * 64 + bit % 2 * 32 + bit % 64 / 2;
                (variant, sample, variants[variant].1.unwrap_or(1.0) - 1.0)
            })
    }
}

/// A variant's calls, and the mean that stands in for the missing ones, if there are any.
pub type Variant<'a> = (&'a [u8], Option<f32>);

/// For Xᵀv.
struct OfVariants<'a> {
    variants: &'a [Variant<'a>],
    gaps: Gaps,
    /// By set, variant and table. The padding keeps the sets from competing for one cache set.
    patterns: Vec<[[u8; TABLES]; TILE + 8]>,
}

impl Patterns for OfVariants<'_> {
    fn n_items(&self) -> usize {
        self.variants.len()
    }

    #[inline(always)]
    fn load(&mut self, samples: Range<usize>, missing: &mut Vec<Missing>) {
        let start = samples.start / 4;
        let patterns = &mut self.patterns[..SETS];
        for (item, &(bytes, mean)) in self.variants.iter().enumerate().take(TILE) {
            if let Some((ahead, _)) = self.variants.get(item + 16) {
                prefetch(ahead.as_ptr().wrapping_add(start));
                prefetch(ahead.as_ptr().wrapping_add(start + 63));
            }
            let words = words::<SETS>(bytes, start);
            let bytes: [u64; SETS] = from_fn(|set| {
                // From base 4 to base 3, within each nibble and then within each byte.
                let digits = digits_and_missing(words[set]).0;
                let nibbles = digits - (digits >> 2 & in_each_byte(0x33));
                nibbles - 7 * (nibbles >> 4 & in_each_byte(0x0F))
            });
            (0..SETS).for_each(|set| patterns[set][item] = bytes[set].to_le_bytes());
            if mean.is_some() {
                self.gaps.note(item, 0, words);
            }
        }
        let gaps = self.gaps.drain(self.variants);
        missing
            .extend(gaps.map(|(variant, sample, excess)| (variant as u16, sample as u16, excess)));
    }

    #[inline(always)]
    fn of_set(&self, set: usize) -> impl Fn(usize, usize) -> u8 {
        let patterns = &self.patterns[set];
        move |item, table| patterns[item][table]
    }
}

/// For Xb.
struct OfSamples<'a> {
    variants: &'a [Variant<'a>],
    /// A whole number of runs of 256.
    samples: Range<usize>,
    gaps: Gaps,
    /// By set, table and sample, padded likewise.
    patterns: Vec<[[u8; TILE + 64]; TABLES]>,
}

impl OfSamples<'_> {
    /// Within a run of 256, the first samples of all bytes come first, then the second ones.
    #[inline(always)]
    fn item(sample: usize) -> usize {
        sample / 256 * 256 + sample % 4 * 64 + sample % 256 / 4
    }
}

impl Patterns for OfSamples<'_> {
    fn n_items(&self) -> usize {
        self.samples.len()
    }

    #[inline(always)]
    fn load(&mut self, entries: Range<usize>, missing: &mut Vec<Missing>) {
        let variants = &self.variants[entries];
        let tables = variants.chunks(4).zip(self.patterns.as_flattened_mut());
        for (table, (four, patterns)) in tables.enumerate() {
            let runs = patterns[..self.samples.len()].as_chunks_mut::<256>().0;
            for (run, patterns) in runs.iter_mut().enumerate() {
                let start = self.samples.start / 4 + 64 * run;
                let mut sums = [[0_u64; 8]; 4];
                for (k, &(bytes, mean)) in four.iter().enumerate().rev() {
                    if let Some((ahead, _)) = variants.get(4 * table + k + 4) {
                        prefetch(ahead.as_ptr().wrapping_add(start));
                    }
                    let words = words::<8>(bytes, start);
                    for (place, sums) in sums.iter_mut().enumerate() {
                        *sums = from_fn(|w| {
                            let digits = digits_and_missing(words[w]).0;
                            3 * sums[w] + (digits >> (2 * place) & in_each_byte(0x03))
                        });
                    }
                    if mean.is_some() {
                        self.gaps.note(4 * table + k, 256 * run, words);
                    }
                }
                for (out, sum) in patterns
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(sums.as_flattened())
                {
                    *out = sum.to_le_bytes();
                }
            }
        }
        let gaps = self.gaps.drain(variants);
        missing.extend(
            gaps.map(|(variant, sample, excess)| {
                (Self::item(sample) as u16, variant as u16, excess)
            }),
        );
    }

    #[inline(always)]
    fn of_set(&self, set: usize) -> impl Fn(usize, usize) -> u8 {
        let patterns = &self.patterns[set];
        move |item, table| patterns[table][item]
    }
}

/// Room for any byte as an index into the last table spares the bounds checks.
type Tables<L> = [L; TABLES * PATTERNS + 256];

fn empty_tables<L: Lanes>() -> Box<Tables<L>> {
    Box::new([L::default(); TABLES * PATTERNS + 256])
}

#[inline(always)]
fn fill_tables<L: Lanes>(tables: &mut Tables<L>, entries: &[L; DEPTH]) {
    let of_two = |a: &L, b: &L, digits: usize| {
        let dosage = |digit: usize| (2 - digit) as f32;
        (L::default().plus(dosage(digits % 3), a)).plus(dosage(digits / 3), b)
    };
    let tables = tables.as_chunks_mut::<PATTERNS>().0;
    for (table, [a, b, c, d]) in tables.iter_mut().zip(entries.as_chunks().0) {
        let mut lows = [L::default(); 9];
        (0..9).for_each(|digits| lows[digits] = of_two(a, b, digits));
        for (digits, row) in table.as_chunks_mut::<9>().0.iter_mut().enumerate() {
            let high = of_two(c, d, digits);
            (0..9).for_each(|low| row[low] = high.plus(1.0, &lows[low]));
        }
    }
}

#[inline(always)]
fn look_up<L: Lanes>(tables: &Tables<L>, pattern: impl Fn(usize, usize) -> u8, sums: &mut [L]) {
    for item in 0..sums.len().min(TILE) {
        let entry = |table: usize| &tables[table * PATTERNS + usize::from(pattern(item, table))];
        let mut sum = *entry(0);
        for table in 1..TABLES {
            sum = sum.plus(1.0, entry(table));
        }
        sums[item] = sum.plus(1.0, &sums[item]);
    }
}

/// Vectors in groups of `L`, each padded with zeros to whole sets of tables.
struct Groups<L>(Vec<Vec<L>>);

impl<L: Lanes> Groups<L> {
    /// Each vector comes with a factor.
    fn new(vectors: &[(&[f64], f64)], places: &[usize], length: usize) -> Self {
        let group = |vectors: &[(&[f64], f64)]| {
            let mut entries = vec![L::default(); length.next_multiple_of(DEPTH)];
            for (i, &place) in places.iter().enumerate() {
                for (lane, (vector, factor)) in entries[place].as_mut().iter_mut().zip(vectors) {
                    *lane += (vector[i] * factor) as f32;
                }
            }
            entries
        };
        Self(vectors.chunks(L::WIDTH).map(group).collect())
    }

    fn zero_sums(&self, n_items: usize) -> Vec<Vec<L>> {
        vec![vec![L::default(); n_items]; self.0.len()]
    }

    /// Adds the products of the calls that are loaded.
    #[inline(always)]
    fn add(
        &self,
        patterns: &impl Patterns,
        missing: &[Missing],
        at: Range<usize>,
        tables: &mut Tables<L>,
        sums: &mut [Vec<L>],
    ) {
        for (entries, sums) in self.0.iter().zip(sums) {
            let entries = &entries[at.start..at.end.next_multiple_of(DEPTH)];
            for (set, entries) in entries.as_chunks().0.iter().enumerate() {
                fill_tables(tables, entries);
                look_up(tables, patterns.of_set(set), sums);
            }
            for &(item, entry, excess) in missing {
                let sum = &mut sums[usize::from(item)];
                *sum = sum.plus(excess, &entries[usize::from(entry)]);
            }
        }
    }
}

/// Vectors laid out for the tables.
pub struct TableVectors {
    length: usize,
    scales: Vec<f64>,
    wide: Groups<Wide>,
    /// The last vectors, if they would fill no more than half of a wide group.
    narrow: Groups<Narrow>,
}

impl TableVectors {
    /// Entry i of each vector is added at `places[i]` of `length`.
    pub fn new(vectors: &[&[f64]], places: &[usize], length: usize) -> Self {
        let scales: Vec<f64> = vectors.iter().map(|v| single_precision_scale(v)).collect();
        let vectors: Vec<_> = vectors
            .iter()
            .copied()
            .zip(scales.iter().map(|s| s.recip()))
            .collect();
        let n_wide = (vectors.len() + Narrow::WIDTH - 1) / Wide::WIDTH * Wide::WIDTH;
        let (wide, narrow) = vectors.split_at(n_wide.min(vectors.len()));
        Self {
            length,
            scales,
            wide: Groups::new(wide, places, length),
            narrow: Groups::new(narrow, places, length),
        }
    }

    /// Xᵀv, for vectors with an entry for each sample of the file.
    pub fn products(&self, variants: &[Variant]) -> Columns {
        let mut out = zeros(variants.len(), self.scales.len());
        for (first, variants) in (0..).step_by(TILE).zip(variants.chunks(TILE)) {
            let patterns = vec![[[0; TABLES]; TILE + 8]; SETS];
            let places = (0..variants.len()).map(|item| (item, first + item));
            self.multiply(
                OfVariants {
                    variants,
                    gaps: Gaps::default(),
                    patterns,
                },
                places,
                &mut out,
            );
        }
        out
    }

    /// Xb on every sample of the file, for vectors with an entry for each variant.
    pub fn combinations(&self, variants: &[Variant], n_samples: usize) -> Columns {
        let mut out = zeros(n_samples, self.scales.len());
        for first in (0..n_samples).step_by(TILE) {
            let count = TILE.min(n_samples - first);
            let patterns = OfSamples {
                variants,
                gaps: Gaps::default(),
                samples: first..first + count.next_multiple_of(256),
                patterns: vec![[[0; TILE + 64]; TABLES]; variants.len().div_ceil(DEPTH).min(SETS)],
            };
            let places = (0..count).map(|sample| (OfSamples::item(sample), first + sample));
            self.multiply(patterns, places, &mut out);
        }
        out
    }

    /// Adds each item's products to `out`; `places` pairs the items with their rows there.
    fn multiply(
        &self,
        mut patterns: impl Patterns,
        places: impl Iterator<Item = (usize, usize)> + Clone,
        out: &mut Columns,
    ) {
        let (mut wide_tables, mut narrow_tables) = (empty_tables(), empty_tables());
        let mut missing = Vec::new();
        for span in chunks(0..self.length, FLUSH) {
            let mut wide = self.wide.zero_sums(patterns.n_items());
            let mut narrow = self.narrow.zero_sums(patterns.n_items());
            for entries in chunks(span, SETS * DEPTH) {
                missing.clear();
                vectorized(
                    #[inline(always)]
                    || {
                        patterns.load(entries.clone(), &mut missing);
                        self.wide.add(
                            &patterns,
                            &missing,
                            entries.clone(),
                            &mut wide_tables,
                            &mut wide,
                        );
                        self.narrow.add(
                            &patterns,
                            &missing,
                            entries,
                            &mut narrow_tables,
                            &mut narrow,
                        );
                    },
                );
            }
            for (v, (out, scale)) in out.iter_mut().zip(&self.scales).enumerate() {
                let (group, lane) = (wide.get(v / Wide::WIDTH), v % Wide::WIDTH);
                for (item, row) in places.clone() {
                    let sum =
                        group.map_or_else(|| narrow[0][item].0[lane], |sums| sums[item].0[lane]);
                    out[row] += scale * f64::from(sum);
                }
            }
        }
    }
}
