//! Storages for X. A design sees X and never y, and is neither copied nor standardised in place.

mod dense;
mod genotype_kernel;
mod genotype_tables;
mod genotypes;
mod sparse;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use dense::Dense;
pub use genotypes::{Genotypes, PackedFile};
pub use sparse::{Compressed, Sparse};

use crate::kernels::{Columns, sums_of};

/// What one pass should compute for every column x.
pub struct Probe<'a> {
    /// Each asks for xᵀv.
    pub vectors: Vec<&'a [f64]>,
    /// Each asks for the moments of x under those row weights.
    pub weightings: Vec<Weighting<'a>>,
}

pub struct Weighting<'a> {
    pub weights: &'a [f64],
    pub total: f64,
    /// A row of positive weight. Sums are taken about its value, so that a large mean costs no
    /// precision and a constant column has a variance of exactly zero.
    pub reference_row: usize,
}

impl<'a> Weighting<'a> {
    pub fn new(weights: &'a [f64]) -> Self {
        Self {
            weights,
            total: weights.iter().sum(),
            reference_row: weights.iter().position(|&w| w > 0.0).unwrap_or(0),
        }
    }

    pub fn moments_of(&self, column: &[f64]) -> Moments {
        let shift = column[self.reference_row];
        let terms = |[x, w]: [f64; 2]| [w * (x - shift), w * (x - shift) * (x - shift)];
        self.moments(shift, sums_of([column, self.weights], terms))
    }

    /// From `[Σ w (x − shift), Σ w (x − shift)²]`.
    pub fn moments(&self, shift: f64, sums: [f64; 2]) -> Moments {
        let offset = sums[0] / self.total;
        Moments {
            mean: shift + offset,
            variance: sums[1] / self.total - offset * offset,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub mean: f64,
    pub variance: f64,
}

impl Moments {
    /// The centre and scale that standardise a column; `None` if it is constant.
    pub fn standardization(self, centred: bool) -> Option<(f64, f64)> {
        (self.variance > 0.0).then(|| match centred {
            true => (self.mean, self.variance.sqrt()),
            false => (0.0, (self.variance + self.mean * self.mean).sqrt()),
        })
    }
}

/// The answers for a block of columns, one list for each vector or weighting of the probe.
pub struct Sums {
    pub products: Columns,
    pub moments: Vec<Vec<Moments>>,
}

/// Answers a probe for any block of columns, from any thread.
pub type Sweep<'a> = Box<dyn Fn(Range<usize>) -> Sums + Sync + 'a>;

pub trait Design: Sync {
    /// Rows and columns.
    fn shape(&self) -> (usize, usize);

    /// How many columns to sweep at a time.
    fn block_width(&self) -> usize;

    /// Lays the probe out for this storage, once for the whole pass. The products only rank
    /// columns, so single precision will do.
    fn sweep<'a>(&'a self, probe: &'a Probe<'a>) -> Sweep<'a>;

    /// `X[:, columns] b` for each vector b, on one thread. Equal rows get bit-equal results.
    /// Genotypes are combined in single precision, and are quickest by a thousand columns or more.
    fn combine(&self, columns: Range<usize>, coefficients: &[&[f64]]) -> Columns;

    /// Exact dense copies of a few columns.
    fn gather(&self, columns: &[usize]) -> Columns;
}

fn chunks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(size)
        .map(move |start| start..end.min(start + size))
}

/// A number type that X may be stored in.
pub trait Element: Copy + Sync {
    fn to_f64(self) -> f64;

    /// The values themselves, if they need no conversion.
    fn as_f64s(_values: &[Self]) -> Option<&[f64]> {
        None
    }
}

impl Element for f64 {
    fn to_f64(self) -> f64 {
        self
    }

    fn as_f64s(values: &[f64]) -> Option<&[f64]> {
        Some(values)
    }
}

macro_rules! converted_elements {
    ($($number:ty),*) => {$(
        impl Element for $number {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}
converted_elements!(f32, i8, u8, i16, u16, i32, i64);
