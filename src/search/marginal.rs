//! Scores of supports that the caller names: single features for screening, or a whole support.

use std::sync::Arc;

use super::Search;
use crate::control::{Control, parallel_map};
use crate::error::Result;
use crate::mode::Precision;
use crate::problem::Problem;
use crate::scan::{Findings, Source};

/// Starts a search, and makes its first pass for the best `keep` features.
fn first_pass(
    source: &dyn Source,
    problem: Problem,
    keep: usize,
    control: &Arc<Control>,
) -> Result<(Search, Findings)> {
    let mut search = Search::new(problem, control.clone())?;
    let mut query = search.query()?;
    query.rankings[0].keep = keep;
    let findings = source.scan(&[query], control)?.remove(0);
    search.count_candidates(findings.n_candidates);
    Ok((search, findings))
}

/// The `keep` features with the best score statistics, best first, each with the loss that its
/// own unpenalised fit leaves.
pub fn marginal_losses(
    source: &dyn Source,
    problem: Problem,
    keep: usize,
    control: &Arc<Control>,
) -> Result<Vec<(usize, f64)>> {
    let (search, mut findings) = first_pass(source, problem, keep, control)?;
    let hits = findings.shortlists.remove(0).into_sorted();
    let features: Vec<usize> = hits.iter().map(|hit| hit.feature).collect();
    let fit_batch = |batch: &[usize]| -> Result<Vec<(usize, f64)>> {
        control.check()?;
        let mut fitter = search.explorer.fitter.clone();
        fitter.lambda = 0.0;
        let (origins, columns) = search.problem.standardize(batch, source.gather(batch)?);
        fitter.admit(origins, columns);
        let (set, null) = (fitter.set.clone(), fitter.null.clone());
        let loss = |j: usize| {
            let fit = fitter.fit(&[j], &null, Precision::Search)?;
            Ok((set.origins[j].feature, fit.loss))
        };
        set.candidates().map(loss).collect()
    };
    let width = ((1 << 22) / search.problem.model.n_rows()).clamp(1, 256);
    let batches = parallel_map(features.chunks(width).collect(), fit_batch);
    Ok(batches.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// The score of exactly these features at each λ: −∞ where they have none.
pub fn support_scores(
    source: &dyn Source,
    problem: Problem,
    features: &[usize],
    lambdas: &[f64],
    control: &Arc<Control>,
) -> Result<Vec<f64>> {
    let (search, _) = first_pass(source, problem, 1, control)?;
    let mut explorer = search.explorer;
    let (origins, columns) = search
        .problem
        .standardize(features, source.gather(features)?);
    explorer.fitter.admit(origins, columns);
    let support: Vec<usize> = explorer.fitter.set.candidates().collect();
    let null = explorer.fitter.null.clone();
    let score = |&lambda: &f64| {
        explorer.fitter.lambda = lambda;
        let fit = explorer.fitter.fit(&support, &null, Precision::Full)?;
        Ok(match fit.size() == features.len() {
            true => explorer.score(&fit),
            false => f64::NEG_INFINITY,
        })
    };
    lambdas.iter().map(score).collect()
}
