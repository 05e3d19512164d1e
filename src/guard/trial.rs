//! The pass with flipped signs.

use super::clusters;
use crate::error::Result;
use crate::kernels::{Columns, product, sum_of, total};
use crate::problem::Problem;
use crate::scan::Hit;
use crate::score::{Fit, Fitter, Precision, decoupled};
use crate::search::{Component, Context, RowGroups};

const N_FLIPS: usize = 40;
/// The mean of so many of the flips' best gains is passed by chance in one fit of twenty-five.
const N_LARGEST: usize = 4;
/// The score statistic only ranks roughly, so this many of each flip's best columns are kept.
const FINALISTS_EACH: usize = 4;
/// So many of those are refitted; or the second, if each takes a matrix-free solve.
const N_REFITS: [usize; 2] = [48, 12];

/// Whether equal rows of X are independent trials of one condition, and not copies of one sample.
/// Trials mostly differ in y.
fn are_repeats_trials(problem: &Problem, equal_rows: &RowGroups) -> bool {
    let response = &problem.model.response;
    let distinct = equal_rows.split_by(&response.y);
    let totals = |groups: &RowGroups| groups.spread(&groups.sums(&response.weights));
    let columns = [&response.weights[..], &totals(equal_rows), &totals(&distinct)];
    let mixed = sum_of(columns, |[w, all, alike]| if alike < all { w } else { -w });
    problem.clusters.is_none() && (problem.weights_are_trials || mixed > 0.0)
}

/// The spread of the residuals over what the likelihood assumes, and at least one: of their sums
/// over `conditions`, or else of each sample's.
fn overdispersion(fitter: &Fitter, fit: &Fit, conditions: Option<&RowGroups>) -> Result<f64> {
    let state = fitter.state_at(fit)?;
    let spread = |residual: &Vec<f64>| match conditions {
        Some(conditions) => sum_of([&conditions.sums(residual)], |[sum]| sum * sum),
        None => sum_of([residual, &fitter.model.response.weights], |[r, w]| r * r / w),
    };
    let squares = state.residual().iter().map(spread).sum::<f64>() / fitter.scale.n_outputs as f64;
    Ok((squares / (fit.dispersion * total(&state.expansion.weights))).max(1.0))
}

/// The evidence that the best of all columns gains on top of `base` by chance, in a bad case.
pub async fn chance_gain(
    context: &mut Context<'_>,
    component: &Component,
    base: &Fit,
) -> Result<f64> {
    let equal_rows = context.equal_rows().await;
    let clusters = clusters(context, &equal_rows);
    let (original, rows) = (&component.scorer.fitter, &context.problem.rows);
    let state = original.state_at(base)?;
    let residuals = decoupled(&state.expansion, state.residual().clone());

    // Flipping every column's rows is the same as flipping the residual's.
    let flips = clusters.random_signs(N_FLIPS, context.problem.seed);
    let flipped =
        |signs: &Vec<f64>| rows.transpose(residuals.iter().map(|r| product(r, signs)).collect());
    let groups = flips.iter().map(flipped).collect();
    let lists = context
        .passes
        .largest(groups, FINALISTS_EACH)
        .await
        .into_iter()
        .enumerate();
    let lists = lists.flat_map(|(flip, hits)| hits.into_iter().map(move |hit| (flip, hit)));
    let mut finalists: Vec<(usize, Hit)> = lists.collect();
    finalists.sort_by(|a, b| b.1.statistic.total_cmp(&a.1.statistic));
    finalists.truncate(N_REFITS[usize::from(component.is_matrix_free())]);

    let features: Vec<usize> = finalists.iter().map(|(_, hit)| hit.feature).collect();
    let (origins, columns) = context.gather(&features)?;
    finalists.retain(|(_, hit)| origins.iter().any(|origin| origin.feature == hit.feature));
    let columns = rows.whiten(columns).into_iter().zip(&finalists);
    let columns: Columns = columns
        .map(|(x, &(flip, _))| product(&x, &flips[flip]))
        .collect();
    let mut fitter = original.clone();
    fitter.retain(&base.support);
    let members: Vec<usize> = fitter.set.candidates().collect();
    fitter.admit(component.candidates(context, origins, columns).await?);
    let start = Fit {
        support: members.clone(),
        ..base.without_factor()
    };
    fitter.prepare_gram(&fitter.set.with_fixed(&members).collect::<Vec<_>>());

    let mut gains = [0.0; N_FLIPS];
    for (column, (flip, _)) in fitter.set.candidates().skip(members.len()).zip(finalists) {
        let fit = fitter.fit(
            &start.neighbor(None, Some(column)),
            &start,
            Precision::Search,
        )?;
        gains[flip] = f64::max(gains[flip], fit.evidence - base.evidence);
    }
    gains.sort_by(|a, b| b.total_cmp(a));
    let gain = total(&gains[..N_LARGEST]) / N_LARGEST as f64;

    // The suspects' own effects widen the base's residual, and must not count as noise. A fitted
    // shape has allowed for that already.
    if base.shape > 0.0 {
        return Ok(gain);
    }
    let best = component.scorer.best();
    let conditions = are_repeats_trials(context.problem, &equal_rows).then_some(&*equal_rows);
    let widening = overdispersion(original, base, conditions)? / overdispersion(original, &best, conditions)?;
    Ok(gain / widening.max(1.0))
}
