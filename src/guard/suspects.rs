//! Decides whether the guard could matter, so that most fits skip its pass.

use super::clusters;
use crate::error::Result;
use crate::kernels::{add_combination, dot, map_rows, product, slices, sum_of, total, zeros};
use crate::score::{Fit, Fitter, Neighborhood, Scorer, State, decoupled};
use crate::search::{Context, RowGroups};

/// An error of fewer nats than this is smaller than the noise in what a trial would measure.
pub const LEAST_DOUBT: f64 = 1.0;
/// The estimates of that error are rough, so a margin is safe only at this multiple of it.
const DOUBT_FACTOR: f64 = 2.0;
/// A feature with this much evidence beyond log p arises by chance in about one fit of twenty.
const CHANCE_MARGIN: f64 = 3.0;
/// So many columns show how the residuals' size goes with the size of X's rows.
const N_SAMPLED_COLUMNS: usize = 32;

/// The variance of a column's score if clusters are independent, over what the likelihood assumes.
fn variance_ratio(fitter: &Fitter, fit: &Fit, state: &State, clusters: &RowGroups) -> f64 {
    let (residual, weights) = (&state.residual()[0], &state.expansion.weights);
    let ratio = |j: usize| {
        let x = fitter.set.whole_column(j);
        let scores = clusters.sums(&product(&x, residual));
        dot(&scores, &scores) / sum_of([&x, weights], |[x, w]| w * x * x)
    };
    // The last columns had the least cause to be admitted.
    let sampled = fitter.set.candidates().rev().take(N_SAMPLED_COLUMNS);
    let mean = sampled.clone().map(ratio).sum::<f64>() / sampled.len() as f64;
    if fitter.set.has_background() || fitter.scale.n_outputs > 1 {
        // The residual's variance is not the curvature there, so its own size is the unit.
        let spread = sum_of([residual, &fitter.model.response.weights], |[r, w]| {
            r * r / w
        });
        return mean * total(weights) / spread;
    }
    let n_terms = (fitter.scale.n_fixed + fit.size()) as f64;
    mean / (fit.dispersion * (1.0 - n_terms / fitter.scale.total_weight))
}

/// By how much clusters and weights raise the variance of a column's score in the model without
/// features. Unlike a fit's own residual, this one cannot have been fitted away.
fn design_effect(fitter: &Fitter, clusters: &RowGroups) -> f64 {
    let (residual, frequencies) = (
        &fitter.null_state.residual()[0],
        &fitter.model.response.weights,
    );
    if clusters.count == residual.len() && frequencies.iter().all(|&w| w == 1.0) {
        return 1.0;
    }
    let squares = |j: usize| {
        let terms = product(&fitter.set.whole_column(j), residual);
        let scores = clusters.sums(&terms);
        (
            dot(&scores, &scores),
            sum_of([&terms, frequencies], |[s, w]| s * s / w),
        )
    };
    let (together, apart): (Vec<f64>, Vec<f64>) = fitter
        .set
        .candidates()
        .rev()
        .take(N_SAMPLED_COLUMNS)
        .map(squares)
        .unzip();
    total(&together) / total(&apart)
}

/// Σs⁴ / (Σs²)²: the reciprocal of the number of terms that carry a sum.
fn concentration(terms: &[f64]) -> f64 {
    let unit = dot(terms, terms).recip();
    sum_of([terms], move |[s]| (s * s * unit).powi(2))
}

/// The members that the likelihood may flatter by more than [`LEAST_DOUBT`], least secure first.
///
/// A member's score is a sum of terms s, one for each cluster. If those are symmetric, then
/// whatever their sizes, (Σs)² / Σs² exceeds t with probability at most 2 exp(−t/2) (Hoeffding).
/// A member that passes by that bound is seldom a suspect.
pub fn suspects(context: &Context, scorer: &mut Scorer, fit: &Fit) -> Result<Vec<usize>> {
    if fit.size() == 0 {
        return Ok(Vec::new());
    }
    let Some(around) = Neighborhood::new(&mut scorer.fitter, fit)? else {
        return Ok(fit.support.clone());
    };
    let (fitter, m) = (&scorer.fitter, scorer.fitter.scale.n_outputs);
    let n_rows = fitter.model.n_rows();
    // Rows may tie in these few columns alone, which errs toward a trial.
    let clusters = clusters(
        context,
        &context.group_rows(fitter.set.row_fingerprints(n_rows)),
    );
    let state = fitter.state_at(fit)?;
    let (weights, multiplicity) = (&state.expansion.weights, scorer.prior.multiplicity());
    let residuals = decoupled(&state.expansion, state.expansion.residual.clone());
    let threshold = 2.0 * (multiplicity + CHANCE_MARGIN);
    let ratio =
        variance_ratio(fitter, fit, &state, &clusters).max(design_effect(fitter, &clusters));
    let excess_variance = (1.0 - ratio.recip()).max(0.0);

    let mut suspects = Vec::new();
    for (position, &member) in fit.support.iter().enumerate() {
        let row = &fit.coef[(fitter.set.n_fixed + position) * m..][..m];
        let row = state.expansion.decoupled_coefficients(row);
        let effect = row.iter().map(|beta| beta * beta).sum::<f64>().sqrt();
        let mut along = zeros(n_rows, 1);
        add_combination(&slices(&residuals), |a, _| row[a] / effect, &mut along);
        let x = fitter.set.column(member);
        let without = map_rows([x, &along[0], weights], move |[x, r, w]| r + effect * w * x);
        let terms = clusters.sums(&product(x, &without));
        // Only what the other terms leave of the column counts for it.
        let own_share = around.precision(position) / sum_of([x, weights], |[x, w]| w * x * x);
        let robust_statistic = total(&terms).powi(2) / dot(&terms, &terms) * own_share.min(1.0);
        // Where the variance is wrong for all, false members may have made each other look sure.
        let is_variance_sound = 0.5 * threshold * excess_variance <= LEAST_DOUBT;
        if is_variance_sound && robust_statistic > threshold + 2.0 * (m - 1) as f64 {
            continue;
        }

        // Edgeworth's term, for a sum that fewer rows carry than a normal column's would.
        let of_residual = concentration(&clusters.sums(&without));
        let normal = 3.0 * of_residual / (1.0 + 2.0 * of_residual);
        let excess_kurtosis = (concentration(&terms) - normal).max(0.0);
        // With little loss left to explain, chance alone comes close to separating the data.
        let gain = around.contribution(position);
        let separation = match fitter.is_quadratic() {
            true => 0.0,
            false => 0.5 * multiplicity.powi(2) / (fit.loss / fit.dispersion + gain).max(1.0),
        };
        let doubt = |chi2: f64| {
            0.5 * chi2 * excess_variance + chi2 * chi2 * excess_kurtosis / 24.0 + separation
        };
        let is_in_reach = gain - multiplicity < DOUBT_FACTOR * doubt(threshold.max(2.0 * gain));
        // Otherwise the posterior would escape one component's penalty by moving to another.
        let is_weak = context.is_likelihood_doubted && gain - multiplicity < multiplicity;
        if is_weak || (doubt(threshold) > LEAST_DOUBT && is_in_reach) {
            suspects.push((robust_statistic, member));
        }
    }
    suspects.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(suspects.into_iter().map(|(_, member)| member).collect())
}
