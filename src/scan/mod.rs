//! Passes over X. A fit asks for products with the standardised columns, and for copies of a few
//! of them, so X may as well be on other machines.

mod batch;
mod local;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use batch::{Batch, Passes};
pub use local::LocalSource;

use crate::control::Control;
use crate::error::Result;
use crate::kernels::{Columns, add_scaled, for_each_above};

/// What standardises the columns. Responses with equal frames share the column moments.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub weights: Vec<f64>,
    /// Orthonormal covariates, scaled so that the product with a standardised column is their
    /// correlation.
    pub covariates: Columns,
    pub centred: bool,
    /// Ascending columns that are never candidates.
    pub excluded: Vec<usize>,
}

/// A question about the standardised X, in which a column that is no candidate counts as zero.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Each column's centre, its reciprocal scale, and the share of its variance that the
    /// covariates leave.
    Standardization,
    /// Xᵀv for each vector.
    Products(Columns),
    /// Each column's Σ_v (xᵀv)².
    Squares(Columns),
    /// For each group of vectors, the `keep` columns with the largest Σ_v (xᵀv)².
    Largest { groups: Vec<Columns>, keep: usize },
    /// XXᵀv for each vector.
    Kinship(Columns),
    /// XXᵀ
    KinshipMatrix,
}

#[derive(Serialize, Deserialize)]
pub struct Query {
    pub frame: Arc<Frame>,
    pub request: Request,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Hit {
    pub feature: usize,
    pub statistic: f64,
}

/// The answer for a run of X's columns.
#[derive(Clone, Serialize, Deserialize)]
pub enum Answer {
    /// Vectors with an entry for each column.
    ByColumn(Columns),
    /// Vectors with an entry for each row, which are sums over the columns.
    ByRow(Arc<Columns>),
    /// For each group, the best hits, best first.
    Hits { lists: Vec<Vec<Hit>>, keep: usize },
}

impl Answer {
    /// Takes in the answer for the columns that come next.
    fn append(&mut self, next: Self) {
        match (self, next) {
            (Self::ByColumn(whole), Self::ByColumn(part)) => {
                (whole.iter_mut().zip(part)).for_each(|(whole, part)| whole.extend(part));
            }
            (Self::ByRow(whole), Self::ByRow(part)) => {
                for (whole, part) in Arc::make_mut(whole).iter_mut().zip(part.iter()) {
                    add_scaled(whole, 1.0, part);
                }
            }
            (Self::Hits { lists, keep }, Self::Hits { lists: more, .. }) => {
                for (list, more) in lists.iter_mut().zip(more) {
                    list.extend(more);
                    list.sort_by(|a, b| b.statistic.total_cmp(&a.statistic));
                    list.truncate(*keep);
                }
            }
            _ => unreachable!("answers to one query are of one kind"),
        }
    }

    /// Joins the answers to the same queries of consecutive runs of columns.
    pub fn merge(parts: impl IntoIterator<Item = Vec<Self>>) -> Vec<Self> {
        let join = |mut whole: Vec<Self>, part: Vec<Self>| {
            (whole.iter_mut().zip(part)).for_each(|(whole, part)| whole.append(part));
            whole
        };
        parts.into_iter().reduce(join).unwrap_or_default()
    }
}

/// Where a fit gets X from.
pub trait Source: Sync {
    /// Answers all the queries in one pass.
    fn scan(&self, queries: &[Query], control: &Control) -> Result<Vec<Answer>>;

    /// The columns as stored.
    fn gather(&self, features: &[usize]) -> Result<Columns>;
}

/// The positions of the `count` largest values above `least`, largest first. Ties go to the first.
pub fn largest(values: &[f64], count: usize, least: f64) -> Vec<usize> {
    let order = |a: &usize, b: &usize| values[*b].total_cmp(&values[*a]).then(a.cmp(b));
    let (mut top, mut threshold) = (Vec::new(), least);
    for_each_above(values, least, |j, _| {
        top.push(j);
        if top.len() > 2 * count {
            threshold = values[*top.select_nth_unstable_by(count, order).1];
            top.truncate(count);
        }
        threshold
    });
    top.sort_unstable_by(order);
    top.truncate(count);
    top
}
