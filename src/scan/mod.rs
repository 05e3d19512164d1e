//! Passes over X. The search asks for the best few columns by some statistics, and never
//! handles anything as long as a row of X, so X may as well be on other machines.

mod local;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use local::LocalSource;

use crate::control::Control;
use crate::error::Result;
use crate::kernels::{Columns, add_scaled, for_each_above, map_rows, sum_of};

/// The range of χ² statistics that counts toward [`Findings::tail`].
pub const TAIL: Range<f64> = 4.0..12.0;
/// Statistics are summed in whole units of this size, so that the order of the sum cannot matter.
const UNIT: f64 = 1.0 / 1024.0;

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

/// Asks for the `keep` standardised columns x with the largest Σ_v (xᵀv)².
#[derive(Serialize, Deserialize)]
pub struct Ranking {
    pub vectors: Columns,
    pub keep: usize,
    /// Columns with a smaller statistic are of no interest.
    pub least: f64,
    /// Divide by the share of x's variance that the covariates leave.
    pub adjusted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Query {
    pub frame: Arc<Frame>,
    pub rankings: Vec<Ranking>,
    /// Ascending columns to leave out of the rankings.
    pub known: Vec<usize>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Hit {
    pub feature: usize,
    pub statistic: f64,
}

/// The best hits so far, whatever order they came in.
#[derive(Serialize, Deserialize)]
pub struct Shortlist {
    keep: usize,
    threshold: f64,
    hits: Vec<Hit>,
}

impl Shortlist {
    fn order(a: &Hit, b: &Hit) -> std::cmp::Ordering {
        let by_statistic = b.statistic.total_cmp(&a.statistic);
        by_statistic.then(a.feature.cmp(&b.feature))
    }

    fn push(&mut self, hit: Hit) {
        self.hits.push(hit);
        if self.hits.len() > 2 * self.keep {
            self.threshold = (self.hits.select_nth_unstable_by(self.keep, Self::order).1).statistic;
            self.hits.truncate(self.keep);
        }
    }

    pub fn highest(&self) -> f64 {
        self.hits
            .iter()
            .fold(0.0, |top, hit| top.max(hit.statistic))
    }

    /// Best first.
    pub fn into_sorted(mut self) -> Vec<Hit> {
        self.hits.sort_unstable_by(Self::order);
        self.hits.truncate(self.keep);
        self.hits
    }
}

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub shortlists: Vec<Shortlist>,
    /// Columns that are neither constant nor excluded.
    pub n_candidates: usize,
    tail_units: u64,
    likeness_units: u64,
}

impl Findings {
    fn new(query: &Query) -> Self {
        let empty = |ranking: &Ranking| Shortlist {
            keep: ranking.keep,
            threshold: ranking.least,
            hits: Vec::new(),
        };
        Self {
            shortlists: query.rankings.iter().map(empty).collect(),
            n_candidates: 0,
            tail_units: 0,
            likeness_units: 0,
        }
    }

    /// How far the first ranking's statistics reach into [`TAIL`], summed over all columns.
    pub fn tail(&self) -> f64 {
        self.tail_units as f64 * UNIT
    }

    /// The sum of the second ranking's statistics over all columns, if there is a second.
    pub fn likeness(&self) -> Option<f64> {
        (self.shortlists.len() > 1).then_some(self.likeness_units as f64 * UNIT)
    }

    /// Joins the answers of different columns to the same queries.
    pub fn merge(parts: impl IntoIterator<Item = Vec<Self>>) -> Vec<Self> {
        let join = |mut whole: Vec<Self>, part: Vec<Self>| {
            for (whole, part) in whole.iter_mut().zip(part) {
                whole.n_candidates += part.n_candidates;
                whole.tail_units += part.tail_units;
                whole.likeness_units += part.likeness_units;
                for (list, more) in whole.shortlists.iter_mut().zip(part.shortlists) {
                    more.hits.into_iter().for_each(|hit| list.push(hit));
                }
            }
            whole
        };
        parts.into_iter().reduce(join).unwrap_or_default()
    }

    /// Ranks one block of columns, given its products with each of the query's vectors in turn.
    fn add<'a>(
        &mut self,
        query: &Query,
        first: usize,
        spreads: &Spreads,
        mut products: impl Iterator<Item = (&'a Vec<f64>, &'a f64)>,
    ) {
        let (centres, precisions) = (&spreads.centres[..], &spreads.precisions[..]);
        self.n_candidates += sum_of([precisions], |[x]| if x > 0.0 { 1.0 } else { 0.0 }) as usize;
        for (r, (ranking, list)) in query.rankings.iter().zip(&mut self.shortlists).enumerate() {
            let adjusted = spreads.adjusted_precisions.as_deref();
            let precisions = adjusted.filter(|_| ranking.adjusted).unwrap_or(precisions);
            let squares = products.by_ref().take(ranking.vectors.len());
            let squares = squares.map(|(products, &total)| {
                map_rows(
                    [products, centres, precisions],
                    move |[product, centre, precision]| {
                        precision * (product - centre * total).powi(2)
                    },
                )
            });
            let statistics = squares.reduce(|mut sum, more| {
                add_scaled(&mut sum, 1.0, &more);
                sum
            });
            let statistics = statistics.unwrap_or_default();
            let units = |range: Range<f64>| {
                let (low, high) = (range.start, range.end);
                sum_of([&statistics], move |[x]| {
                    ((x.clamp(low, high) - low) / UNIT + 0.5).floor()
                }) as u64
            };
            match r {
                0 => self.tail_units += units(TAIL),
                1 => self.likeness_units += units(0.0..1e6),
                _ => {}
            }
            // A tie may still win a place, by its column's number.
            for_each_above(&statistics, list.threshold.next_down(), |j, statistic| {
                let feature = first + j;
                if precisions[j] > 0.0 && query.known.binary_search(&feature).is_err() {
                    list.push(Hit { feature, statistic });
                }
                list.threshold.next_down()
            });
        }
    }
}

/// Where the search gets X from.
pub trait Source: Sync {
    /// Answers all the queries in one pass.
    fn scan(&self, queries: &[Query], control: &Control) -> Result<Vec<Findings>>;

    /// The columns as stored.
    fn gather(&self, features: &[usize]) -> Result<Columns>;
}

/// A block of columns under one frame. A precision of zero marks a column that is no candidate.
struct Spreads {
    centres: Vec<f64>,
    precisions: Vec<f64>,
    /// Given the covariates, if there are any.
    adjusted_precisions: Option<Vec<f64>>,
}
