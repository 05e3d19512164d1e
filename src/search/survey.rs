//! One pass that gives every feature of X its odds of joining a fit, or of replacing a member.
//!
//! The pass multiplies X by the residual and by the members' columns. Each column is split into its
//! regression on the members, which shares their curvature, and a remainder, whose curvature is a
//! multiple of its sum of squares. That is exact for least squares without a background.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::moves::best_pairs;
use super::{Component, Context};
use crate::error::Result;
use crate::kernels::{
    Columns, add_combination, add_scaled, cross, dot, map_rows, product, slices, sum_of, total,
    zeros,
};
use crate::linalg::Cholesky;
use crate::scan::{Request, largest};
use crate::score::{Fit, Neighborhood, decoupled, regress};

/// A column is a member's neighbour from this squared correlation on.
const NEIGHBOR_R2: f64 = 0.2;
/// Members are summed for the pass while a neighbour's χ² against the others' noise stays above this.
const NEIGHBOR_CHI2: f64 = 20.0;
const MAX_NEIGHBORS: usize = 1 << 14;
/// The most products of members with X's columns that are held at once.
const MAX_PRODUCTS: f64 = 2e7;
/// So few multiply-adds are not worth saving by sums.
const SMALL_WORK: f64 = 3e7;
/// So many columns of the working set show how curvature goes with a sum of squares.
const LEAST_RATIOS: usize = 8;
/// Odds this far below a fit's, in log, count as none.
const REACH: f64 = 25.0;
/// The share of a column's sum of squares that rounding leaves after a regression on its copy.
const ROUNDING: f64 = 1e-6;

/// Every vector has an entry for each feature of X. Probabilities are averaged over the fits.
#[derive(Clone, Default)]
pub struct Survey {
    /// The probability of being in the model beside the members.
    pub joining: Vec<f64>,
    /// The probability of filling a member's place: as its rival, or as that member.
    pub replacing: Vec<f64>,
    /// χ² at the first fit, whose features are `support`.
    pub statistics: Vec<f64>,
    pub support: Vec<usize>,
    /// The mean of those χ² for one output, judged by the residual's own spread. Noise gives 1.
    pub inflation: f64,
    /// Pairs of features that may be worth adding together to the first fit.
    pub pairs: Vec<[usize; 2]>,
}

/// The products of some columns, given the covariates, with X's columns.
struct Products {
    /// From a feature to its place in `columns` and `with_neighbors`.
    places: FxHashMap<usize, usize>,
    columns: Columns,
    /// The features of X that these products are known for, ascending; the rest have about none.
    neighbors: Vec<usize>,
    with_neighbors: Columns,
}

impl Products {
    fn pick(&self, values: &[f64]) -> Vec<f64> {
        self.neighbors.iter().map(|&j| values[j]).collect()
    }
}

fn inflation(context: &Context, residuals: &Columns, squared_gradients: &[f64]) -> f64 {
    let weights = &context.problem.frame.weights;
    let spread = |r: &Vec<f64>| sum_of([r, weights], |[r, w]| r * r / w.max(f64::MIN_POSITIVE));
    let expected = residuals.iter().map(spread).sum::<f64>() / context.freedom();
    let ratio = total(squared_gradients) / (expected * total(&context.squares));
    if ratio.is_finite() { ratio } else { 1.0 }
}

impl Survey {
    /// The statistics alone, at the empty support.
    pub(super) fn marginal(
        context: &Context,
        plain: &Component,
        residuals: &Columns,
        squared_gradients: Vec<f64>,
    ) -> Self {
        let fitter = &plain.scorer.fitter;
        let mean_curvature = total(&fitter.null_state.expansion.weights) / context.total_weight;
        let unit = fitter.null.dispersion * mean_curvature;
        let curvatures = relative_curvatures(context, plain, context.squares.clone());
        Self {
            inflation: inflation(context, residuals, &squared_gradients),
            statistics: map_rows(
                [&squared_gradients, &curvatures],
                move |[square, curvature]| {
                    if curvature > 0.0 {
                        square / (unit * curvature)
                    } else {
                        0.0
                    }
                },
            ),
            ..Self::default()
        }
    }

    pub fn probabilities(&self) -> Vec<f64> {
        map_rows([&self.joining, &self.replacing], |[a, b]| (a + b).min(1.0))
    }
}

fn relative_curvatures(context: &Context, component: &Component, squares: Vec<f64>) -> Vec<f64> {
    let n = context.total_weight;
    match &component.curvatures {
        Some(curvatures) => map_rows([&squares, curvatures], move |[x, own]| x * own / n),
        None => squares,
    }
}

/// Surveys X at each of `fits`. `seeds` are features to find the best partners of.
pub async fn survey(
    context: &Context<'_>,
    component: &mut Component,
    fits: &[Arc<Fit>],
    seeds: &[usize],
) -> Result<Survey> {
    let fitter = &component.scorer.fitter;
    let (mut residuals, m) = (Columns::new(), fitter.scale.n_outputs);
    for fit in fits {
        let state = fitter.state_at(fit)?;
        residuals.extend(decoupled(&state.expansion, state.residual().clone()));
    }
    let residuals = context.problem.rows.transpose(residuals);
    let members = fits.iter().flat_map(|fit| component.features_of(fit));
    let mut wanted: Vec<usize> = members.chain(seeds.iter().copied()).collect();
    wanted.sort_unstable();
    wanted.dedup();
    let pass_work = context.pass_work(fitter.scale.nominal_rows);
    let (gradients, products) = multiply(context, residuals.clone(), &wanted, pass_work).await?;

    let p = context.problem.n_features;
    let squared = (gradients[..m].iter()).fold(vec![0.0; p], |sum, g| {
        map_rows([&sum, g], |[s, g]| s + g * g)
    });
    let mut survey = Survey {
        joining: vec![0.0; p],
        replacing: vec![0.0; p],
        statistics: vec![0.0; p],
        support: component.features_of(&fits[0]),
        inflation: inflation(context, &residuals[..m].to_vec(), &squared),
        pairs: Vec::new(),
    };
    let (weight, mut gradients) = ((fits.len() as f64).recip(), gradients.into_iter());
    for (at, fit) in fits.iter().enumerate() {
        context.control.check()?;
        let gradient = gradients.by_ref().take(m).collect();
        let Some(outlook) = Outlook::new(context, component, fit, gradient, &products)? else {
            (component.features_of(fit).iter()).for_each(|&j| survey.replacing[j] += weight);
            continue;
        };
        outlook.add_probabilities(component, weight, &mut survey);
        if at == 0 {
            let unit = fit.dispersion.recip();
            survey.statistics = map_rows([&outlook.everywhere.statistics()], move |[x]| x * unit);
            let pairs = seeds
                .iter()
                .filter_map(|&seed| outlook.best_pair(context, seed));
            survey.pairs = best_pairs(&component.scorer, fit.size(), pairs.collect());
        }
    }
    Ok(survey)
}

/// The pass. Where columns are seldom alike, sums of the `wanted` ones find their few neighbours,
/// whose products are then computed from copies.
async fn multiply(
    context: &Context<'_>,
    mut vectors: Columns,
    wanted: &[usize],
    pass_work: f64,
) -> Result<(Columns, Products)> {
    let (origins, columns) = context.given_covariates(wanted)?;
    let weighted = context.weighted(&columns);
    let (p, count, n) = (
        context.problem.n_features,
        columns.len() as f64,
        context.total_weight,
    );
    let summable = (NEIGHBOR_R2 / NEIGHBOR_CHI2 / context.typical_r2())
        .max((count * p as f64 / MAX_PRODUCTS).ceil());
    let group = if count * pass_work < SMALL_WORK {
        1
    } else {
        summable.max(1.0) as usize
    };

    let n_residuals = vectors.len();
    for (columns, weighted) in columns.chunks(group).zip(weighted.chunks(group)) {
        let mut sum = vec![0.0; columns[0].len()];
        for (column, weighted) in columns.iter().zip(weighted) {
            // Of unit length, and with the sign that cancels nothing already in the sum.
            let length = (dot(column, weighted) / n).sqrt().max(ROUNDING);
            let factor = length.recip().copysign(dot(&sum, column));
            add_scaled(&mut sum, if group == 1 { 1.0 } else { factor }, weighted);
        }
        vectors.push(context.problem.rows.scatter(sum));
    }
    let mut gradients = context
        .passes
        .vectors(vec![Request::Products(vectors)])
        .await;
    let mut with_neighbors = gradients.split_off(n_residuals);
    let mut neighbors: Vec<usize> = (0..p).collect();
    if group > 1 {
        let likeness = with_neighbors.iter().fold(vec![0.0; p], |top, products| {
            map_rows(
                [&top, products, &context.squares],
                move |[top, x, squares]| top.max(x * x / (n * squares.max(f64::MIN_POSITIVE))),
            )
        });
        let mut alike = largest(&likeness, MAX_NEIGHBORS, NEIGHBOR_R2);
        alike.extend(wanted);
        alike.sort_unstable();
        alike.dedup();
        (neighbors, with_neighbors) = (Vec::new(), zeros(0, columns.len()));
        for batch in alike.chunks(((1 << 22) / columns[0].len()).max(16)) {
            let (origins, copies) = context.gather(batch)?;
            neighbors.extend(origins.iter().map(|origin| origin.feature));
            let products = cross(&slices(&copies), &slices(&weighted));
            (with_neighbors.iter_mut().zip(products)).for_each(|(all, more)| all.extend(more));
        }
    }
    let products = Products {
        places: origins
            .iter()
            .map(|origin| origin.feature)
            .zip(0..)
            .collect(),
        columns,
        neighbors,
        with_neighbors,
    };
    Ok((gradients, products))
}

/// One fit's neighbourhood in all of X.
struct Outlook<'a> {
    fit: &'a Fit,
    /// In the order of the fit's support.
    members: Vec<usize>,
    products: &'a Products,
    /// Of the members' Gram matrix, and the members' columns times the weights.
    inverse: Columns,
    weighted_members: Columns,
    /// For each feature: its gradient by output, and its curvature over its sum of squares.
    gradient: Columns,
    curvature_ratios: Vec<f64>,
    everywhere: Neighborhood,
    among_neighbors: Neighborhood,
}

impl<'a> Outlook<'a> {
    fn new(
        context: &Context,
        component: &mut Component,
        fit: &'a Fit,
        mut gradient: Columns,
        products: &'a Products,
    ) -> Result<Option<Self>> {
        let Some(inside) = Neighborhood::new(&mut component.scorer.fitter, fit)? else {
            return Ok(None);
        };
        let fitter = &component.scorer.fitter;
        let members = fitter.set.features(fit.support.iter().copied());
        let places = || members.iter().map(|j| products.places[j]);
        let columns: Columns = places().map(|at| products.columns[at].clone()).collect();
        let weighted_members = context.weighted(&columns);
        let gram = cross(&slices(&columns), &slices(&weighted_members)).concat();
        let Ok(inverse) = Cholesky::new(gram, members.len()).map(|factor| factor.inverse()) else {
            return Ok(None);
        };

        let views: Vec<&[f64]> = places()
            .map(|at| &products.with_neighbors[at][..])
            .collect();
        let mut left = products.pick(&context.squares);
        let mut loadings = regress(&views, &inverse, &mut left);
        let mut partial: Columns = gradient.iter().map(|g| products.pick(g)).collect();
        add_combination(
            &slices(&loadings),
            |i, a| -gradient[a][members[i]],
            &mut partial,
        );
        for at in members
            .iter()
            .filter_map(|j| products.neighbors.binary_search(j).ok())
        {
            (loadings.iter_mut().chain(&mut partial)).for_each(|values| values[at] = 0.0);
        }
        let unexplained = (1.0 - members.len() as f64 / context.freedom()).max(ROUNDING);
        let mut squares = map_rows([&context.squares], move |[x]| x * unexplained);
        for (at, &j) in products.neighbors.iter().enumerate() {
            squares[j] = left[at].max(ROUNDING * context.squares[j]);
            (gradient.iter_mut().zip(&partial)).for_each(|(all, some)| all[j] = some[at]);
        }

        // The constant factor is a low one of the working set's, which errs toward admission.
        let shape = relative_curvatures(context, component, vec![1.0; squares.len()]);
        let held = fitter
            .set
            .candidates()
            .map(|j| (j, fitter.set.origins[j].feature));
        let distinct = held.filter(|&(_, feature)| squares[feature] > 0.1 * context.total_weight);
        let ratio = |(j, feature): (usize, usize)| {
            inside.curvature()[j] / (squares[feature] * shape[feature])
        };
        let mut ratios: Vec<f64> = distinct
            .map(ratio)
            .filter(|ratio| ratio.is_normal())
            .collect();
        let mean_curvature = total(&fitter.null_state.expansion.weights) / context.total_weight;
        let factor = match (ratios.len(), &component.curvatures, &component.background) {
            (count @ LEAST_RATIOS.., ..) => {
                *ratios.select_nth_unstable_by(count / 4, f64::total_cmp).1
            }
            (_, Some(_), Some(_)) => 1.0,
            (_, None, Some(background)) => mean_curvature * background.curvature_share.min(1.0),
            (.., None) => mean_curvature,
        };
        let curvature_ratios = map_rows([&shape], move |[shape]| factor * shape);
        let curvature = product(&squares, &curvature_ratios);
        let among_neighbors = inside.among(partial, products.pick(&curvature), loadings);
        Ok(Some(Self {
            fit,
            members,
            products,
            inverse,
            weighted_members,
            everywhere: inside.among(gradient.clone(), curvature, Vec::new()),
            gradient,
            curvature_ratios,
            among_neighbors,
        }))
    }

    fn add_probabilities(&self, component: &Component, weight: f64, survey: &mut Survey) {
        let (scorer, size) = (&component.scorer, self.fit.size());
        let odds = |log: f64| log.min(300.0).exp();
        let entry = scorer.size_term(size + 1) - scorer.size_term(size);
        let mut joining = vec![0.0; survey.joining.len()];
        for (j, gain) in self.everywhere.additions(-REACH - entry) {
            joining[j] = odds(gain + entry + scorer.prior.log_weight(j));
            survey.joining[j] += weight * joining[j] / (1.0 + joining[j]);
        }
        for (position, &member) in self.members.iter().enumerate() {
            let own = self.among_neighbors.contribution(position) + scorer.prior.log_weight(member);
            let empty = odds(scorer.size_term(size - 1) - scorer.size_term(size) - own);
            // In so far as a feature could join as well as replace, it is no rival.
            let rival = |(at, gain): (usize, f64)| {
                let j = self.products.neighbors[at];
                let instead = odds(gain + scorer.prior.log_weight(j) - own);
                (j, (instead - empty * joining[j]).max(0.0))
            };
            let rivals = self.among_neighbors.replacements(position, own - REACH);
            let rivals: Vec<(usize, f64)> = rivals.into_iter().map(rival).collect();
            let unit = weight / (1.0 + empty + rivals.iter().map(|rival| rival.1).sum::<f64>());
            survey.replacing[member] += unit;
            (rivals.iter()).for_each(|&(j, odds)| survey.replacing[j] += unit * odds);
        }
    }

    /// The seed with its best partner, and their joint gain.
    fn best_pair(&self, context: &Context, seed: usize) -> Option<([usize; 2], f64)> {
        let (products, place) = (self.products, *self.products.places.get(&seed)?);
        let curvature = self.everywhere.curvature()[seed];
        if curvature < 10.0 * ROUNDING * self.curvature_ratios[seed] * context.total_weight {
            return None;
        }
        let with_members = cross(&slices(&self.weighted_members), &[&products.columns[place]]);
        let places = self.members.iter().map(|j| products.places[j]);
        let views: Vec<&[f64]> = places.map(|at| &products.with_neighbors[at][..]).collect();
        let mut partial = [products.with_neighbors[place].clone()];
        add_combination(
            &views,
            |i, _| -dot(&self.inverse[i], &with_members[0]),
            &mut partial,
        );
        let own_ratio = self.curvature_ratios[seed];
        for (product, &j) in partial[0].iter_mut().zip(&products.neighbors) {
            *product *= (own_ratio * self.curvature_ratios[j]).sqrt();
        }
        let gradient: Vec<f64> = self.gradient.iter().map(|output| output[seed]).collect();
        let (at, statistic) =
            self.among_neighbors
                .best_partner(&gradient, curvature, &partial[0])?;
        Some((
            [seed, products.neighbors[at]],
            self.among_neighbors.gain(statistic),
        ))
    }
}
