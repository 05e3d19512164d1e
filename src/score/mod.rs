//! The score of a support: the ICM fixed point on it, its marginal likelihood, and its prior.

mod cache;
mod fitter;
mod neighborhood;
mod quadratic;
mod scale;
mod scorer;
mod state;
#[cfg(test)]
mod tests;
mod working_set;

pub use cache::Cache;
pub use fitter::{Fitter, Precision};
pub use neighborhood::{Neighborhood, decoupled, regress};
pub use scale::Scale;
pub use scorer::Scorer;
pub use state::State;
pub use working_set::{Candidates, WorkingSet};

use crate::linalg::Cholesky;

/// A support's name: the XOR of its members' keys, so that a neighbour's costs one operation.
pub type Key = u64;

pub fn key_of_column(column: usize) -> Key {
    // SplitMix64's mixing function.
    let mut x = (column as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

pub fn key_of(support: &[usize]) -> Key {
    support.iter().fold(0, |key, &j| key ^ key_of_column(j))
}

#[derive(Clone, Default)]
pub struct Fit {
    /// Ascending columns of the working set, without the fixed ones.
    pub support: Vec<usize>,
    pub key: Key,
    /// Row-major: a row for each fixed column and then for each member, a column for each output.
    pub coef: Vec<f64>,
    pub loss: f64,
    pub dispersion: f64,
    pub shape: f64,
    /// log m(y | λ, support), less the likelihood's constant.
    pub evidence: f64,
    /// Of the posterior precision times the dispersion. Uncoupled outputs share one.
    pub factor: Cholesky,
    pub converged: bool,
}

impl Fit {
    pub fn size(&self) -> usize {
        self.support.len()
    }

    pub fn holds(&self, column: usize) -> bool {
        self.support.binary_search(&column).is_ok()
    }

    /// The support with one member out, one column in, or both.
    pub fn neighbor(&self, removed: Option<usize>, added: Option<usize>) -> Vec<usize> {
        let kept = self.support.iter().copied().filter(|&j| Some(j) != removed);
        let mut support: Vec<usize> = kept.chain(added).collect();
        support.sort_unstable();
        support
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 8 * (self.size() + self.coef.len() + self.factor.size().pow(2))
    }

    /// Enough to report and to start from, without the memory of the factor.
    pub fn without_factor(&self) -> Self {
        Self {
            support: self.support.clone(),
            coef: self.coef.clone(),
            factor: Cholesky::default(),
            ..*self
        }
    }

    /// A start for the same features under other column numbers, which `renumber` gives.
    pub fn renumbered(&self, n_outputs: usize, renumber: impl Fn(usize) -> usize) -> Self {
        let (fixed, rows) = self
            .coef
            .split_at(self.coef.len() - self.size() * n_outputs);
        let members = self.support.iter().map(|&j| renumber(j));
        let mut members: Vec<(usize, &[f64])> = members.zip(rows.chunks(n_outputs)).collect();
        members.sort_by_key(|member| member.0);
        let rows = members.iter().flat_map(|member| member.1);
        Self {
            support: members.iter().map(|member| member.0).collect(),
            coef: fixed.iter().chain(rows).copied().collect(),
            shape: self.shape,
            ..Self::default()
        }
    }
}
