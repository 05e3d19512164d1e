//! The passes with flipped signs and with exchanged rows.

use super::clusters;
use crate::error::Result;
use crate::kernels::{Columns, dot, product, sum_of, total};
use crate::problem::Problem;
use crate::scan::Hit;
use crate::score::{Fit, Fitter, Precision, decoupled};
use crate::search::{Component, Context, RowGroups};

const N_RESAMPLINGS: usize = 40;
/// The same for every fit, so that the penalty is part of the model and no source of sampling error.
const SEED: u64 = 0;
/// The mean of so many of the flips' best gains is passed by chance in one fit of thirty.
const N_LARGEST: usize = 3;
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
    let columns = [
        &response.weights[..],
        &totals(equal_rows),
        &totals(&distinct),
    ];
    let mixed = sum_of(columns, |[w, all, alike]| if alike < all { w } else { -w });
    problem.clusters.is_none() && (problem.weights_are_trials || mixed > 0.0)
}

/// The spread of the residuals over what the likelihood assumes, and at least one: of their sums
/// over `conditions`, or else of each sample's.
fn overdispersion(fitter: &Fitter, fit: &Fit, conditions: Option<&RowGroups>) -> Result<f64> {
    let state = fitter.state_at(fit)?;
    let spread = |residual: &Vec<f64>| match conditions {
        Some(conditions) => sum_of([&conditions.sums(residual)], |[sum]| sum * sum),
        None => sum_of([residual, &fitter.model.response.weights], |[r, w]| {
            r * r / w
        }),
    };
    let squares = state.residual().iter().map(spread).sum::<f64>() / fitter.scale.n_outputs as f64;
    Ok((squares / (fit.dispersion * total(&state.expansion.weights))).max(1.0))
}

/// A way to cut a column's tie to the response.
enum Resampling {
    Signs(Vec<f64>),
    /// For each row, the row whose features it takes.
    Donors(Vec<usize>),
}

impl Resampling {
    fn apply(&self, column: &[f64]) -> Vec<f64> {
        match self {
            Self::Signs(signs) => product(column, signs),
            Self::Donors(donors) => donors.iter().map(|&row| column[row]).collect(),
        }
    }

    /// Applied to the residual, this resamples every column at once.
    fn transpose(&self, residual: &[f64]) -> Vec<f64> {
        let Self::Donors(donors) = self else {
            return self.apply(residual);
        };
        let mut sums = vec![0.0; residual.len()];
        donors
            .iter()
            .zip(residual)
            .for_each(|(&row, r)| sums[row] += r);
        sums
    }
}

/// What one of the best columns gains under one resampling.
struct Finalist {
    resampling: usize,
    gain: f64,
    /// Whether it is a suspect, or a copy of one.
    is_accused: bool,
}

/// The mean of the largest of the resamplings' best gains.
fn bad_case<'a>(finalists: impl Iterator<Item = &'a Finalist>) -> f64 {
    let mut gains = [0.0; N_RESAMPLINGS];
    finalists.for_each(|own| gains[own.resampling] = own.gain.max(gains[own.resampling]));
    gains.sort_by(|a, b| b.total_cmp(a));
    total(&gains[..N_LARGEST]) / N_LARGEST as f64
}

/// One pass finds each resampling's best columns, and they are fitted on top of `base`.
async fn finalists(
    context: &mut Context<'_>,
    component: &Component,
    (base, accused): (&Fit, &Fit),
    resamplings: Vec<Resampling>,
) -> Result<Vec<Finalist>> {
    let (original, rows) = (&component.scorer.fitter, &context.problem.rows);
    let state = original.state_at(base)?;
    let residuals = decoupled(&state.expansion, state.residual().clone());
    let vectors =
        |own: &Resampling| rows.transpose(residuals.iter().map(|r| own.transpose(r)).collect());
    let lists = context
        .passes
        .largest(resamplings.iter().map(vectors).collect(), FINALISTS_EACH)
        .await;
    let lists = lists.into_iter().enumerate();
    let mut hits: Vec<(usize, Hit)> = lists
        .flat_map(|(at, hits)| hits.into_iter().map(move |hit| (at, hit)))
        .collect();
    hits.sort_by(|a, b| b.1.statistic.total_cmp(&a.1.statistic));
    // The suspects do not crowd out the others.
    let (suspects, limit) = (
        component.features_of(accused),
        N_REFITS[usize::from(component.is_matrix_free())],
    );
    let mut counts = [0; 2];
    hits.retain(|(_, hit)| {
        let count = &mut counts[usize::from(suspects.contains(&hit.feature))];
        *count += 1;
        *count <= limit
    });

    let (origins, columns) =
        context.gather(&hits.iter().map(|(_, hit)| hit.feature).collect::<Vec<_>>())?;
    hits.retain(|(_, hit)| origins.iter().any(|origin| origin.feature == hit.feature));
    let columns = rows.whiten(columns);
    let suspects = accused.support.iter().filter(|&&j| !base.holds(j));
    let suspects: Columns = suspects.map(|&j| original.set.whole_column(j)).collect();
    let is_copy =
        |x: &[f64], of: &[f64]| dot(x, of).powi(2) > (1.0 - 1e-6) * dot(x, x) * dot(of, of);
    let are_accused: Vec<bool> = columns
        .iter()
        .map(|x| suspects.iter().any(|own| is_copy(x, own)))
        .collect();
    let columns = columns
        .iter()
        .zip(&hits)
        .map(|(x, &(at, _))| resamplings[at].apply(x))
        .collect();
    let mut fitter = original.clone();
    fitter.retain(&base.support);
    let start = Fit {
        support: fitter.set.candidates().collect(),
        ..base.without_factor()
    };
    fitter.admit(component.candidates(context, origins, columns).await?);
    fitter.prepare_gram(&fitter.set.with_fixed(&start.support).collect::<Vec<_>>());
    let columns = fitter.set.candidates().skip(start.size());
    let finalist = |((column, (resampling, _)), is_accused)| {
        let fit = fitter.fit(
            &start.neighbor(None, Some(column)),
            &start,
            Precision::Search,
        )?;
        Ok(Finalist {
            resampling,
            gain: fit.evidence - base.evidence,
            is_accused,
        })
    };
    columns.zip(hits).zip(are_accused).map(finalist).collect()
}

/// The evidence that the best of all columns gains on top of `base` by chance, in a bad case.
pub async fn chance_gain(
    context: &mut Context<'_>,
    component: &Component,
    base: &Fit,
    accused: &Fit,
) -> Result<f64> {
    let equal_rows = context.equal_rows().await;
    let clusters = clusters(context, &equal_rows);
    let flips = clusters.random_signs(N_RESAMPLINGS, SEED).into_iter();
    let flipped = finalists(
        context,
        component,
        (base, accused),
        flips.map(Resampling::Signs).collect(),
    )
    .await?;
    let mut gain = bad_case(flipped.iter());
    if context.problem.clusters.is_none() || clusters.count == context.problem.model.n_rows() {
        // Flips leave a variant with a few carriers much as it is, and so would convict any. If no
        // other column comes near it, its rows are not unusual in X, and it is left out.
        let of_others = bad_case(flipped.iter().filter(|own| !own.is_accused));
        if of_others < 0.5 * gain {
            gain = of_others;
        }
        // Flips assume symmetry, which skewed columns and residuals lack, and exchanges do not.
        let donors = equal_rows.random_donors(N_RESAMPLINGS, SEED).into_iter();
        let exchanged = finalists(
            context,
            component,
            (base, accused),
            donors.map(Resampling::Donors).collect(),
        )
        .await?;
        gain = gain.max(bad_case(exchanged.iter()));
    }

    // The suspects' own effects widen the base's residual, and must not count as noise. A fitted
    // shape has allowed for that already.
    if base.shape > 0.0 {
        return Ok(gain);
    }
    let (original, best) = (&component.scorer.fitter, component.scorer.best());
    let conditions = are_repeats_trials(context.problem, &equal_rows).then_some(&*equal_rows);
    let widening =
        overdispersion(original, base, conditions)? / overdispersion(original, &best, conditions)?;
    Ok(gain / widening.max(1.0))
}
