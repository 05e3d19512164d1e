//! The calibration guard. The score trusts the likelihood's variance and tails, and that samples
//! are independent. Where a member may owe its place to a failure of those, the guard measures what
//! the best of all columns gains once the signs of its rows are flipped at random (Hemerik, Goeman
//! and Finos, 2020), or its rows are exchanged. It charges each further feature the excess of the
//! larger over what the prior allows for.

mod suspects;
mod trial;

use std::sync::Arc;

use crate::error::Result;
use crate::score::{Fit, Scorer};
use crate::search::moves::polish;
use crate::search::{Component, Context, RowGroups};
use crate::status::Shortfall;

const MAX_TRIALS: usize = 10;
/// A feature that only ties with chance, as perfect separators of a few samples do, loses by this.
const TIE_MARGIN: f64 = 0.25;
/// A larger support this close to the best has enough of the posterior to stand trial too.
const CONTENDER_MARGIN: f64 = 1.5;

/// From each size on, what each further feature pays.
#[derive(Clone, Default, PartialEq)]
pub struct Penalty(Vec<(usize, f64)>);

impl Penalty {
    pub fn of_size(&self, size: usize) -> f64 {
        let (mut total, mut end) = (0.0, size);
        for &(start, each) in self.0.iter().rev() {
            total += each * end.saturating_sub(start) as f64;
            end = end.min(start);
        }
        total
    }

    /// Charges `each` for every feature beyond the first `size`, up to where a later charge starts.
    fn set(&mut self, size: usize, each: f64) {
        self.0.push((size, each));
        self.0.sort_by_key(|&(start, _)| start);
    }

    fn is_set_at(&self, size: usize) -> bool {
        self.0.iter().any(|&(start, _)| start == size)
    }

    pub fn highest(&self) -> f64 {
        self.0.iter().fold(0.0, |top, &(_, each)| top.max(each))
    }
}

/// The sets of rows whose signs flip together: the user's clusters, or else equal rows.
fn clusters(context: &Context, equal_rows: &RowGroups) -> RowGroups {
    match &context.problem.clusters {
        Some(labels) => equal_rows.regroup(labels),
        None => equal_rows.clone(),
    }
}

/// Holds trials until the best support has no suspect that was not tried.
pub async fn calibrate(context: &mut Context<'_>, component: &mut Component) -> Result<()> {
    while context.problem.is_guarded
        && let Some((base, accused)) =
            next_base(context, component)?.or_else(|| appeal(&component.scorer))
    {
        if component.scorer.penalty.0.len() == MAX_TRIALS {
            if next_base(context, component)?.is_some() {
                context.status.insert(Shortfall::Guard);
            }
            break;
        }
        let gain = trial::chance_gain(context, component, &base, &accused).await?;
        let scorer = &mut component.scorer;
        scorer.penalty.set(
            base.size(),
            (gain + TIE_MARGIN - scorer.prior.multiplicity()).max(0.0),
        );
        context.is_likelihood_doubted |= scorer.penalty.highest() > suspects::LEAST_DOUBT;
        scorer.rerank()?;
        polish(scorer, scorer.best(), f64::INFINITY)?;
    }
    Ok(())
}

/// A support without its suspects, and with them. First all suspects stand trial together. Then the most doubtful left stands alone, since the
/// others' effects may have hidden the outlier that it feeds on.
fn next_base(context: &Context, component: &mut Component) -> Result<Option<(Arc<Fit>, Arc<Fit>)>> {
    let contenders = component.scorer.leaders(CONTENDER_MARGIN).into_iter();
    let accused = contenders.rev().max_by_key(|fit| fit.size());
    let accused = accused.expect("the best is a contender");
    if component.cleared == component.features_of(&accused) {
        return Ok(None);
    }
    let suspects = suspects::suspects(context, &mut component.scorer, &accused)?;
    for count in [suspects.len(), 1]
        .into_iter()
        .filter(|_| !suspects.is_empty())
    {
        let mut trusted = accused.support.clone();
        trusted.retain(|member| !suspects[..count].contains(member));
        let base = component.scorer.fit(&trusted, &accused)?;
        if !component.scorer.penalty.is_set_at(base.size()) {
            return Ok(Some((base, accused)));
        }
    }
    component.cleared = component.features_of(&accused);
    Ok(None)
}

/// The best support, and a larger one that only a penalty from a smaller base holds back. That
/// base's residual held the effects of the members that have since passed.
fn appeal(scorer: &Scorer) -> Option<(Arc<Fit>, Arc<Fit>)> {
    let (best, penalty) = (scorer.best(), &scorer.penalty);
    let is_held_back = |fit: &&Arc<Fit>| {
        let charge = penalty.of_size(fit.size()) - penalty.of_size(best.size());
        fit.size() > best.size()
            && scorer.score(fit) + charge > scorer.best_score() + CONTENDER_MARGIN
    };
    let larger = scorer.by_size().find(is_held_back)?;
    (!penalty.is_set_at(best.size())).then(|| (best.clone(), larger.clone()))
}
