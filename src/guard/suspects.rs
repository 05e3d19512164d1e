//! Decides whether the guard could matter, so that most fits skip its pass.

use super::clusters;
use crate::error::Result;
use crate::kernels::{
    add_combination, dot, map_rows, product, slices, sum_of, sums_of, total, zeros,
};
use crate::score::{Fit, Fitter, Neighborhood, Scorer, State, decoupled};
use crate::search::{Context, RowGroups};

/// An error of fewer nats than this is smaller than the noise in what a trial would measure.
const LEAST_DOUBT: f64 = 1.0;
/// A feature with this much evidence beyond log p arises by chance in about one fit of twenty.
const CHANCE_MARGIN: f64 = 3.0;
/// So many columns show how the residuals' size goes with the size of X's rows.
const N_SAMPLED_COLUMNS: usize = 32;

/// The variance of a column's score if clusters are independent, over what the likelihood assumes.
fn variance_ratio(fitter: &Fitter, fit: &Fit, state: &State, clusters: &RowGroups) -> f64 {
    let (frequencies, n) = (&fitter.model.response.weights, fitter.scale.total_weight);
    let residual = &state.residual()[0];
    let spread = sum_of([residual, frequencies], |[r, w]| r * r / w);
    let ratio = |j: usize| {
        let x = fitter.set.whole_column(j);
        let scores = clusters.sums(&product(&x, residual));
        dot(&scores, &scores) / (dot(&product(&x, &x), frequencies) * spread / n)
    };
    let sampled = fitter.set.candidates().take(N_SAMPLED_COLUMNS);
    let unevenness = sampled.clone().map(ratio).sum::<f64>() / sampled.len() as f64;
    if fitter.set.has_background() || fitter.scale.n_outputs > 1 {
        return unevenness * n / (n - nuisance_terms(fitter));
    }
    let n_terms = (fitter.scale.n_fixed + fit.size()) as f64;
    let assumed = fit.dispersion * total(&state.expansion.weights) * (1.0 - n_terms / n);
    unevenness * spread / assumed
}

/// The fixed terms, where no estimated dispersion has allowed for them.
fn nuisance_terms(fitter: &Fitter) -> f64 {
    if fitter.scale.is_estimated() {
        0.0
    } else {
        fitter.scale.n_fixed as f64
    }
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
    let (weights, n) = (&state.expansion.weights, fitter.scale.total_weight);
    let residuals = decoupled(&state.expansion, state.expansion.residual.clone());
    let threshold = 2.0 * (scorer.prior.multiplicity() + CHANCE_MARGIN);
    let ratio = variance_ratio(fitter, fit, &state, &clusters);
    let shared_doubt = 0.5 * threshold * (1.0 - ratio.recip()).max(0.0);

    let mut suspects = Vec::new();
    for (position, &member) in fit.support.iter().enumerate() {
        let row = &fit.coef[(fitter.set.n_fixed + position) * m..][..m];
        let row = state.expansion.decoupled_coefficients(row);
        let effect = row.iter().map(|beta| beta * beta).sum::<f64>().sqrt();
        let mut along = zeros(n_rows, 1);
        add_combination(&slices(&residuals), |a, _| row[a] / effect, &mut along);
        let x = fitter.set.column(member);
        let terms = map_rows([x, &along[0], weights], move |[x, r, w]| {
            x * (r + effect * w * x)
        });
        let terms = clusters.sums(&terms);
        let unit = dot(&terms, &terms).sqrt().recip();
        let [sum, fourth] = sums_of([&terms], move |[s]| [s * unit, (s * unit).powi(4)]);
        // Only what the other terms leave of the column counts for it.
        let own_share = around.precision(position) / dot(&product(x, x), weights);
        let robust_statistic = sum * sum * own_share.min(1.0);
        // Where the variance is wrong for all, false members may have made each other look sure.
        if robust_statistic > threshold + 2.0 * (m - 1) as f64 && shared_doubt <= LEAST_DOUBT {
            continue;
        }

        let mut doubt = shared_doubt;
        // Edgeworth's term, for a sum that few rows carry. Normal x and y give 9 / n.
        doubt += threshold.powi(2) * (fourth - 9.0 / n).max(0.0) / 24.0;
        if !fitter.is_quadratic() {
            // With little loss left to explain, chance alone comes close to separating the data.
            let loss = fit.loss / fit.dispersion + around.contribution(position);
            doubt += scorer.prior.multiplicity().powi(2) / loss.max(1.0) / 2.0;
        }
        if doubt > LEAST_DOUBT {
            suspects.push((robust_statistic, member));
        }
    }
    suspects.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(suspects.into_iter().map(|(_, member)| member).collect())
}
