//! The vectors that a pass multiplies X by, scaled so that a column of noise gives a χ².

use super::explorer::Explorer;
use super::tableau::{Tableau, largest};
use crate::error::Result;
use crate::kernels::{Columns, add_combination, product, sum_of, weighted_gram, zeros};
use crate::linalg::Cholesky;
use crate::mode::{Fit, Fitter};

/// Several columns share a vector, as many as leave a copy of any one of them about this χ².
const COPY_STATISTIC: f64 = 45.0;
const MAX_SHARED_VECTORS: f64 = 16.0;

/// Finds the columns that could enter beside `fit`.
pub fn residuals(fitter: &Fitter, fit: &Fit) -> Result<Columns> {
    let expansion = fitter.expansion_at(fit)?;
    let curvature: f64 = expansion.weights.iter().sum();
    let factor = (fit.dispersion * curvature).sqrt().recip();
    let mut residuals = expansion.decoupled_residual();
    residuals.iter_mut().flatten().for_each(|r| *r *= factor);
    Ok(residuals)
}

/// Weighs and normalises combinations of columns.
fn finish(fitter: &Fitter, combinations: Columns) -> Columns {
    let weights = &fitter.model.response.weights;
    let weigh = |combination: Vec<f64>| {
        let norm = sum_of([&combination, weights], |[x, w]| w * x * x).sqrt();
        let mut vector = product(&combination, weights);
        vector.iter_mut().for_each(|x| *x /= norm);
        (norm > 0.0).then_some(vector)
    };
    combinations.into_iter().filter_map(weigh).collect()
}

/// Finds the columns that could stand in for a member. Each vector sums duals of the members:
/// combinations that see one member and none of the others, so that no two cancel.
/// With them comes the χ² that a copy of a member would reach at least.
pub fn stand_ins(fitter: &Fitter, fit: &Fit) -> (Columns, f64) {
    let set = &fitter.set;
    let columns = set.views(set.with_fixed(&fit.support));
    let gram = weighted_gram(&columns, &fitter.model.response.weights);
    let Ok(factor) = Cholesky::new(gram.clone(), columns.len()) else {
        return (Vec::new(), 0.0);
    };
    let duals = factor.inverse();
    let members = set.n_fixed..columns.len();
    let cost = |i: usize| duals[i][i] * gram[i * (columns.len() + 1)] / fitter.scale.total_weight;
    let total: f64 = members.clone().map(cost).sum();
    let budget = COPY_STATISTIC.recip().max(total / MAX_SHARED_VECTORS);

    let mut groups: Columns = Vec::new();
    let mut spent = f64::INFINITY;
    for i in members {
        if spent + cost(i) > budget {
            groups.push(vec![0.0; columns.len()]);
            spent = 0.0;
        }
        spent += cost(i);
        let group = groups.last_mut().expect("the first member opens a group");
        crate::kernels::add_scaled(group, 1.0, &duals[i]);
    }
    let mut combinations = zeros(fitter.model.n_rows(), groups.len());
    add_combination(&columns, |j, v| groups[v][j], &mut combinations);
    (finish(fitter, combinations), total.min(budget).recip())
}

fn seeds_per_vector(fitter: &Fitter) -> usize {
    (fitter.scale.total_weight / COPY_STATISTIC).max(1.0) as usize
}

/// How many of the best outsiders are worth trying as one half of a hidden pair.
pub fn seed_count(explorer: &Explorer) -> usize {
    let (rows, p) = (
        explorer.fitter.scale.nominal_rows,
        explorer.prior.n_candidates,
    );
    if rows >= 400.0 {
        // With so many samples, even features that hide each other stand out alone. Without
        // members, one seed shows how related the columns are.
        return usize::from(explorer.best.size() == 0);
    }
    // Before reporting that nothing matters, look harder.
    let effort = if explorer.best.size() == 0 { 5e7 } else { 1e7 };
    let vectors = (effort / (rows * p as f64)).max(1.0) as usize;
    (vectors * seeds_per_vector(&explorer.fitter))
        .min(8 + p / 40)
        .min(160)
}

/// Finds the columns that are correlated with the best outsiders, and may be hiding them.
pub fn partners(explorer: &mut Explorer) -> Result<Columns> {
    let count = seed_count(explorer);
    if count == 0 {
        return Ok(Vec::new());
    }
    let Some(tableau) = Tableau::new(&mut explorer.fitter, &explorer.best)? else {
        return Ok(Vec::new());
    };
    let (fitter, seeds) = (&explorer.fitter, largest(&tableau.reductions(), count));
    let per_vector = seeds_per_vector(fitter);
    let sum = |seeds: &[usize]| {
        let mut sum = zeros(fitter.model.n_rows(), 1);
        add_combination(
            &fitter.set.views(seeds.iter().copied()),
            |_, _| 1.0,
            &mut sum,
        );
        sum
    };
    Ok(finish(
        fitter,
        seeds.chunks(per_vector).flat_map(sum).collect(),
    ))
}
