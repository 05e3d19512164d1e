//! Inner products of columns. Least squares needs nothing else of X.

mod gram;
mod row_map;
mod rows;

pub use gram::Gram;
pub use row_map::RowMap;
pub use rows::{Absorbed, Rows, RowsWithBackground};

use crate::kernels::Columns;

/// A positive semidefinite inner product of the working set's columns, named by their positions.
pub trait Geometry {
    fn n_columns(&self) -> usize;

    /// For each of `right`, its product with each of `left`.
    fn products(&self, left: &[usize], right: &[usize]) -> Columns;

    /// Each column's product with itself.
    fn squares(&self, columns: &[usize]) -> Vec<f64>;

    /// The multiply-adds of one product.
    fn cost(&self) -> f64;
}
