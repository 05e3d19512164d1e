//! Scores of supports that the caller names: single features for screening, or a whole support.

use std::sync::Arc;

use super::{Component, Context};
use crate::control::{Control, parallel_map};
use crate::error::Result;
use crate::problem::Problem;
use crate::scan::{Batch, Source, largest};
use crate::score::{Candidates, Fitter, Precision};

/// Makes the first pass, and goes on with `work`.
fn after_first_pass<T>(
    source: &dyn Source,
    problem: &Problem,
    control: &Arc<Control>,
    work: impl FnOnce(&Context, Component) -> Result<T>,
) -> Result<T> {
    let batch = Batch::new(source, [problem.frame.clone()].into_iter());
    let start = Context::new(problem, &batch.passes[0], control.clone());
    let (context, plain) = batch.run_one(start, control)??;
    work(&context, plain)
}

fn holding(context: &Context, fitter: &Fitter, features: &[usize]) -> Result<Fitter> {
    let (origins, columns) = context.gather(features)?;
    let mut fitter = fitter.clone();
    fitter.admit(Candidates {
        origins,
        columns: context.problem.rows.whiten(columns),
        absorbed: Vec::new(),
    });
    Ok(fitter)
}

/// The `keep` features with the best score statistics, best first, each with the loss that its
/// own unpenalised fit leaves.
pub fn marginal_losses(
    source: &dyn Source,
    problem: &Problem,
    keep: usize,
    control: &Arc<Control>,
) -> Result<Vec<(usize, f64)>> {
    after_first_pass(source, problem, control, |context, plain| {
        let mut statistics = plain.survey.statistics;
        let factors = statistics.iter_mut().zip(&context.factors);
        factors
            .filter(|(_, factor)| **factor == 0.0)
            .for_each(|(x, _)| *x = -1.0);
        let features = largest(&statistics, keep, -1.0);
        let fit_batch = |batch: &[usize]| -> Result<Vec<(usize, f64)>> {
            let mut fitter = holding(context, &plain.scorer.fitter, batch)?;
            let (set, null) = (fitter.set.clone(), fitter.null.clone());
            let loss = |j: usize| {
                let fit = fitter.fit_unpenalized(&[j], &null, Precision::Search)?;
                Ok((set.origins[j].feature, fit.loss))
            };
            set.candidates().map(loss).collect()
        };
        let width = ((1 << 22) / problem.model.n_rows()).clamp(1, 256);
        let batches = parallel_map(features.chunks(width).collect(), fit_batch);
        Ok(batches.into_iter().collect::<Result<Vec<_>>>()?.concat())
    })
}

/// The score of exactly these features, without a background, at each λ: −∞ where they have none.
pub fn support_scores(
    source: &dyn Source,
    problem: &Problem,
    features: &[usize],
    lambdas: &[f64],
    control: &Arc<Control>,
) -> Result<Vec<f64>> {
    after_first_pass(source, problem, control, |context, plain| {
        let mut scorer = plain.scorer;
        scorer.fitter = holding(context, &scorer.fitter, features)?;
        let support: Vec<usize> = scorer.fitter.set.candidates().collect();
        let null = scorer.fitter.null.clone();
        let score = |&lambda: &f64| {
            scorer.fitter.lambda = lambda;
            let fit = scorer.fitter.fit(&support, &null, Precision::Full)?;
            Ok(match fit.size() == features.len() {
                true => scorer.score(&fit),
                false => f64::NEG_INFINITY,
            })
        };
        lambdas.iter().map(score).collect()
    })
}
