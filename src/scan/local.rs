//! A pass over a design in this process.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use faer::Mat;

use super::{Answer, Frame, Hit, Query, Request, Source, largest};
use crate::control::{Control, parallel_map, threads};
use crate::design::{Design, Moments, Probe, Sweep, Weighting};
use crate::error::{Error, Result};
use crate::kernels::{Columns, add_scaled, dot, map_rows, product, slices, total, zeros};
use crate::linalg::{add_outer_products, symmetric_columns};

/// A pass is cut into this many runs of columns whatever the threads, so that no sum depends on
/// them.
const N_RUNS: usize = 32;
/// A sum over columns has a cost for each run, which this many columns repay.
const LEAST_SUMMED_RUN: usize = 1024;
/// Columns are copied this many at a time to form XXᵀ.
const PANEL_WIDTH: usize = 256;
/// A column that the covariates explain keeps this share of its variance, to stay finite.
const LEAST_FREE_SHARE: f64 = 1e-5;

/// A run of columns under one frame, laid out as [`Request::Standardization`] describes.
type Standardization = [Vec<f64>; 3];

/// The design may be a run of columns of a wider X, starting at `offset`.
pub struct LocalSource<'a> {
    design: &'a dyn Design,
    offset: usize,
    /// Each frame seen so far, with the standardisation of all columns.
    measured: Mutex<Vec<(Arc<Frame>, Standardization)>>,
}

/// What the runs of one pass share.
struct Pass<'a> {
    queries: &'a [Query],
    /// For each query, its frame's place among `measured` followed by `fresh`.
    frame_of: Vec<usize>,
    measured: &'a [(Arc<Frame>, Standardization)],
    fresh: &'a [Arc<Frame>],
    sweep: Sweep<'a>,
    /// The sum of each vector of the sweep.
    totals: Vec<f64>,
}

fn vectors_of(request: &Request) -> Vec<&[f64]> {
    match request {
        Request::Products(vectors) | Request::Squares(vectors) | Request::Kinship(vectors) => {
            slices(vectors)
        }
        Request::Largest { groups, .. } => groups.iter().flat_map(|group| slices(group)).collect(),
        Request::Standardization | Request::KinshipMatrix => Vec::new(),
    }
}

fn sum_of_squares(products: impl Iterator<Item = Vec<f64>>, length: usize) -> Vec<f64> {
    products.fold(vec![0.0; length], |sum, more| {
        map_rows([&sum, &more], |[sum, x]| sum + x * x)
    })
}

fn split(columns: Range<usize>, width: usize) -> Vec<Range<usize>> {
    let run = |start: usize| start..columns.end.min(start + width);
    columns.clone().step_by(width).map(run).collect()
}

impl<'a> LocalSource<'a> {
    pub fn new(design: &'a dyn Design, offset: usize) -> Self {
        Self {
            design,
            offset,
            measured: Mutex::default(),
        }
    }

    fn explain_unusable(&self, column: usize) -> Error {
        let values = self.design.gather(&[column]).remove(0);
        let column = self.offset + column;
        match values.iter().enumerate().find(|(_, x)| !x.is_finite()) {
            Some((row, &value)) => Error::NonFinite { row, column, value },
            None => Error::OutOfRange(column),
        }
    }

    fn measure(
        &self,
        frame: &Frame,
        first: usize,
        moments: &[Moments],
        covariates: impl Iterator<Item = (Vec<f64>, f64)>,
    ) -> Result<Standardization> {
        let is_usable = |&Moments { mean, variance }: &Moments| {
            let square = variance + mean * mean;
            square.is_normal() || (square == 0.0 && mean == 0.0)
        };
        if let Some(j) = moments.iter().position(|moments| !is_usable(moments)) {
            return Err(self.explain_unusable(first + j));
        }
        let standardize = |moments: &Moments| match moments.standardization(frame.centred) {
            Some((centre, scale)) if moments.variance >= f64::MIN_POSITIVE => (centre, 1.0 / scale),
            _ => (0.0, 0.0),
        };
        let (centres, mut factors): (Vec<f64>, Vec<f64>) = moments.iter().map(standardize).unzip();
        for excluded in &frame.excluded {
            let j = excluded.wrapping_sub(self.offset + first);
            factors.get_mut(j).into_iter().for_each(|x| *x = 0.0);
        }
        let correlations = covariates.map(|sums| standardized(sums, &centres, &factors));
        let explained = sum_of_squares(correlations, moments.len());
        let free = map_rows([&explained], |[share]| (1.0 - share).max(LEAST_FREE_SHARE));
        Ok([centres, factors, free])
    }

    /// The answers for a run of columns, and their standardisation under each fresh frame.
    fn scan_run(
        &self,
        pass: &Pass,
        run: Range<usize>,
        control: &Control,
    ) -> Result<(Vec<Answer>, Vec<Standardization>)> {
        let mut products = zeros(0, pass.totals.len());
        let mut moments = vec![Vec::new(); pass.fresh.len()];
        for block in split(run.clone(), self.design.block_width()) {
            control.check()?;
            control.advance(block.len() as f64 / self.design.shape().1 as f64);
            let sums = (pass.sweep)(block);
            (products.iter_mut().zip(sums.products)).for_each(|(all, part)| all.extend(part));
            (moments.iter_mut().zip(sums.moments)).for_each(|(all, part)| all.extend(part));
        }
        let mut sums = products.into_iter().zip(pass.totals.iter().copied());
        let mut fresh = Vec::new();
        for (frame, moments) in pass.fresh.iter().zip(&moments) {
            let covariates = sums.by_ref().take(frame.covariates.len());
            fresh.push(self.measure(frame, run.start, moments, covariates)?);
        }
        let mut answers = Vec::new();
        for (query, &frame) in pass.queries.iter().zip(&pass.frame_of) {
            let columns: [&[f64]; 3] = match pass.measured.get(frame) {
                Some((_, whole)) => whole.each_ref().map(|values| &values[run.clone()]),
                None => (fresh[frame - pass.measured.len()].each_ref()).map(Vec::as_slice),
            };
            let own = sums.by_ref().take(vectors_of(&query.request).len());
            let products = own.map(|sums| standardized(sums, columns[0], columns[1]));
            answers.push(self.answer(&query.request, &run, columns, products, control)?);
        }
        Ok((answers, fresh))
    }

    fn answer(
        &self,
        request: &Request,
        run: &Range<usize>,
        standardization: [&[f64]; 3],
        mut products: impl Iterator<Item = Vec<f64>>,
        control: &Control,
    ) -> Result<Answer> {
        let [centres, factors, _] = standardization;
        Ok(match request {
            Request::Standardization => Answer::ByColumn(standardization.map(<[_]>::to_vec).into()),
            Request::Products(_) => Answer::ByColumn(products.collect()),
            Request::Squares(_) => Answer::ByColumn(vec![sum_of_squares(products, run.len())]),
            Request::Largest { groups, keep } => {
                let best = |group: &Columns| {
                    let statistics = sum_of_squares(products.by_ref().take(group.len()), run.len());
                    let hit = |j: usize| Hit {
                        feature: self.offset + run.start + j,
                        statistic: statistics[j],
                    };
                    (largest(&statistics, *keep, 0.0).into_iter().map(hit)).collect()
                };
                let lists = groups.iter().map(best).collect();
                Answer::Hits { lists, keep: *keep }
            }
            Request::Kinship(_) => {
                let coefficients: Columns = products.map(|b| product(&b, factors)).collect();
                let mut sums = self.design.combine(run.clone(), &slices(&coefficients));
                for (sum, coefficients) in sums.iter_mut().zip(&coefficients) {
                    let centre = dot(coefficients, centres);
                    sum.iter_mut().for_each(|x| *x -= centre);
                }
                Answer::ByRow(Arc::new(sums))
            }
            Request::KinshipMatrix => {
                let n = self.design.shape().0;
                let mut lower = Mat::zeros(n, n);
                for panel in split(0..run.len(), PANEL_WIDTH) {
                    control.check()?;
                    let features: Vec<usize> = panel.clone().map(|j| run.start + j).collect();
                    let mut columns = self.design.gather(&features);
                    for (column, j) in columns.iter_mut().zip(panel) {
                        let (centre, factor) = (centres[j], factors[j]);
                        column.iter_mut().for_each(|x| *x = (*x - centre) * factor);
                    }
                    add_outer_products(&mut lower, &columns);
                }
                Answer::ByRow(Arc::new(symmetric_columns(&lower)))
            }
        })
    }
}

/// From the raw columns' products with a vector, and that vector's sum.
fn standardized(
    (mut products, total): (Vec<f64>, f64),
    centres: &[f64],
    factors: &[f64],
) -> Vec<f64> {
    add_scaled(&mut products, -total, centres);
    product(&products, factors)
}

impl Source for LocalSource<'_> {
    fn scan(&self, queries: &[Query], control: &Control) -> Result<Vec<Answer>> {
        let mut measured = self.measured.lock().expect("passes do not overlap");
        let mut frames: Vec<Arc<Frame>> = measured.iter().map(|(frame, _)| frame.clone()).collect();
        let mut frame_of = Vec::new();
        for query in queries {
            let is_same =
                |frame: &Arc<_>| Arc::ptr_eq(frame, &query.frame) || *frame == query.frame;
            let seen = frames.iter().position(is_same);
            frame_of.push(seen.unwrap_or(frames.len()));
            frames.extend(seen.is_none().then(|| query.frame.clone()));
        }
        let fresh = &frames[measured.len()..];
        let covariates = fresh.iter().flat_map(|frame| slices(&frame.covariates));
        let asked = queries.iter().flat_map(|query| vectors_of(&query.request));
        let probe = Probe {
            vectors: covariates.chain(asked).collect(),
            weightings: fresh.iter().map(|f| Weighting::new(&f.weights)).collect(),
        };
        let pass = Pass {
            queries,
            frame_of,
            measured: &measured,
            fresh,
            sweep: self.design.sweep(&probe),
            totals: probe.vectors.iter().map(|v| total(v)).collect(),
        };

        let (n, p) = self.design.shape();
        let least_width = |query: &Query| match query.request {
            Request::Kinship(_) => LEAST_SUMMED_RUN,
            Request::KinshipMatrix => LEAST_SUMMED_RUN.max(n),
            _ => 1,
        };
        let width = queries
            .iter()
            .map(least_width)
            .fold(p.div_ceil(N_RUNS), usize::max);
        let runs = split(0..p, width.next_multiple_of(self.design.block_width()));
        let mut answers = None;
        let mut standardizations = vec![Standardization::default(); fresh.len()];
        // A few runs at a time, since each may hold an n × n sum.
        let at_once = if width > p.div_ceil(N_RUNS) { 1 } else { 4 };
        for wave in runs.chunks(at_once * threads()) {
            for part in parallel_map(wave.to_vec(), |run| self.scan_run(&pass, run, control)) {
                let (part, fresh) = part?;
                answers = Some(Answer::merge(answers.take().into_iter().chain([part])));
                for (whole, part) in standardizations.iter_mut().zip(fresh) {
                    (whole.iter_mut().zip(part)).for_each(|(whole, part)| whole.extend(part));
                }
            }
        }
        drop(pass);
        measured.extend(fresh.iter().cloned().zip(standardizations));
        Ok(answers.unwrap_or_default())
    }

    fn gather(&self, features: &[usize]) -> Result<Columns> {
        let shares = features.chunks(features.len().div_ceil(threads()).max(16));
        let columns = parallel_map(shares.collect(), |share| self.design.gather(share));
        Ok(columns.into_iter().flatten().collect())
    }
}
