//! Grows the working set, a pass at a time, until no column outside it would change the mode.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::dense_start::dense_starts;
use super::moves::{
    BACKWARD_MARGIN, backward, climb, overgrown, polish, promising_pairs, try_pairs,
};
use super::{Component, Context, survey};
use crate::background::log_bayes_factor;
use crate::divergence::pearson;
use crate::error::Result;
use crate::guard::calibrate;
use crate::kernels::{dot, map_rows, sum_of};
use crate::problem::Dispersion;
use crate::scan::largest;
use crate::score::{Neighborhood, Scorer};
use crate::status::Shortfall;

const MAX_ROUNDS: usize = 50;
/// The multiply-adds after which a search stops improving, at an effort of one.
const MAX_WORK: f64 = 2e11;
/// The most columns that a round admits. A deep search admits four times as many.
const ROUND_SIZE: usize = 256;
/// The same where each column takes a matrix-free solve.
const MATRIX_FREE_ROUND_SIZE: usize = 32;
/// A feature is admitted from this predicted probability on; or if it takes a solve, from the second.
const LEAST_PROBABILITY: [f64; 2] = [5e-4, 0.05];
/// How far below the best score the forward steps go: as a rule, and in a deep search.
const MARGINS: [f64; 2] = [6.0, 50.0];
/// So many members among related columns are a sign of a background.
const CROWDED: usize = 20;
/// The fewest features whose best partners are sought.
const LEAST_SEEDS: usize = 6;
/// Each seed's products with thousands of features are held at once.
const MAX_SEEDS: usize = 2000;
/// The multiply-adds spent on more of those: as a rule, and where columns are related.
const PAIR_WORK: [f64; 2] = [1e7, 2e8];
/// So many columns stand for the factors that all share, if each has so many samples; and a search
/// takes the factors out of its statistics so often at most.
const N_FACTOR_PROXIES: usize = 12;
const SAMPLES_PER_PROXY: f64 = 16.0;
const MAX_PURGES: usize = 2;
/// The range of χ² in which many faint signals show as an excess; and the mean and variance of how
/// far a χ² on one degree of freedom reaches into it.
const TAIL: Range<f64> = 4.0..12.0;
const NOISE_TAIL: (f64, f64) = (0.0785, 0.24);
/// A feature that adds less than this to the score has no say in the tail factor.
const DOUBTFUL_MARGIN: f64 = 4.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Growth {
    ToTheEnd,
    /// Stop as soon as a background promises more than the last round gained.
    UntilBackgroundPays,
}

/// Returns whether the search ran to its end.
pub async fn grow(
    context: &mut Context<'_>,
    component: &mut Component,
    until: Growth,
) -> Result<bool> {
    let limit = component.scorer.fitter.work + MAX_WORK * context.problem.effort;
    let mut previous_score = component.scorer.best_score();
    if let Some(screened) = &context.problem.screened {
        component.admit(context, screened).await?;
    } else if component.background.is_none() && component.scorer.fitter.set.candidates().is_empty()
    {
        let first = largest(
            &component.survey.statistics,
            round_size(context, component),
            -1.0,
        );
        let first: Vec<usize> = first
            .into_iter()
            .filter(|&j| context.factors[j] > 0.0)
            .collect();
        component.admit(context, &first).await?;
    }
    if component.background.is_none() {
        forbid_interpolation(context, &mut component.scorer);
    }
    search_inside(context, component, false, limit)?;
    // Early, since an unguarded search of repeated rows would spend its passes on false features.
    calibrate(context, component).await?;

    let mut searched_deep_at: Option<usize> = None;
    let (mut purged_at, mut n_purges, mut are_seeds_purged) = (usize::MAX, 0, false);
    for _ in 0..MAX_ROUNDS {
        let (before, seeds) = (
            component.scorer.best(),
            pair_seeds(context, component, std::mem::take(&mut are_seeds_purged))?,
        );
        component.survey =
            survey(context, component, std::slice::from_ref(&before), &seeds).await?;
        let gain = component.scorer.best_score() - previous_score;
        previous_score = component.scorer.best_score();
        // Among related columns a background is fitted in any case, and many members are its proxies.
        let is_crowded = context.are_columns_related() && before.size() > CROWDED;
        let to_beat = if is_crowded {
            MARGINS[0]
        } else {
            gain.max(MARGINS[1])
        };
        if until == Growth::UntilBackgroundPays
            && log_bayes_factor(context, component, component.survey.inflation) > to_beat
        {
            return Ok(false);
        }
        if component.scorer.fitter.work > limit {
            break;
        }
        admit_promising(context, component).await?;
        let best = component.scorer.best();
        polish(&mut component.scorer, best, limit)?;
        let columns = component.columns();
        let held = |&[a, b]: &[usize; 2]| Some([*columns.get(&a)?, *columns.get(&b)?]);
        let pairs: Vec<_> = component.survey.pairs.iter().filter_map(held).collect();
        try_pairs(&mut component.scorer, &pairs)?;
        if component.best_features() != component.survey.support {
            search_inside(context, component, false, limit)?;
            continue;
        }
        // Factors that the columns share swamp their statistics, and so hide the seeds of pairs.
        let may_hide = context.are_columns_related()
            && component.background.is_none()
            && context.problem.screened.is_none();
        if may_hide && n_purges < MAX_PURGES && purged_at != component.survey.support.len() {
            (purged_at, n_purges) = (before.size(), n_purges + 1);
            let count = N_FACTOR_PROXIES.min((context.freedom() / SAMPLES_PER_PROXY) as usize);
            let wide = overgrown(&mut component.scorer, count)?.into();
            component.survey.statistics =
                survey(context, component, &[wide], &[]).await?.statistics;
            let count = round_size(context, component);
            admit_within_capacity(
                context,
                component,
                largest(&component.survey.statistics, count, 0.0),
            )
            .await?;
            are_seeds_purged = true;
            continue;
        }
        // A deep search that changed little is not worth repeating.
        let is_new = searched_deep_at.is_none_or(|size| size.abs_diff(before.size()) > 1);
        if is_new && may_be_astray(context, component) {
            searched_deep_at = Some(before.size());
            if context.problem.screened.is_none() && !component.is_matrix_free() {
                let count = 4 * round_size(context, component);
                let more = largest(&component.survey.statistics, count, 0.0);
                admit_within_capacity(context, component, more).await?;
            }
            search_inside(context, component, true, limit)?;
        }
        if component.best_features() == component.survey.support {
            return Ok(true);
        }
    }
    context.status.insert(Shortfall::Search);
    Ok(true)
}

/// Fewer where holding them would cost more than the passes do.
fn round_size(context: &Context, component: &Component) -> usize {
    if component.is_matrix_free() {
        return MATRIX_FREE_ROUND_SIZE;
    }
    let rows = component.scorer.fitter.scale.nominal_rows;
    let affordable = context.pass_work(rows).max(PAIR_WORK[0]) / (16.0 * rows);
    (affordable as usize).clamp(MATRIX_FREE_ROUND_SIZE, ROUND_SIZE)
}

/// The best columns of the working set, and after them those of the last survey; or those alone.
fn pair_seeds(
    context: &Context,
    component: &mut Component,
    is_survey_alone: bool,
) -> Result<Vec<usize>> {
    if context.problem.screened.is_some() {
        return Ok(Vec::new());
    }
    let best = component.scorer.best();
    let fitter = &mut component.scorer.fitter;
    let is_related = context.are_columns_related() && component.background.is_none();
    let work = PAIR_WORK[usize::from(is_related)] * context.problem.effort;
    let count = (work / context.pass_work(fitter.scale.nominal_rows)) as usize;
    let count = count.clamp(LEAST_SEEDS, MAX_SEEDS);
    let statistics = Neighborhood::new(fitter, &best)?.map(|around| around.statistics());
    let inside = largest(
        &statistics.unwrap_or_default(),
        if is_survey_alone {
            0
        } else {
            count.min(ROUND_SIZE / 2)
        },
        0.0,
    );
    let mut seeds = fitter.set.features(inside);
    let outside = largest(&component.survey.statistics, count, 0.0);
    let outside: Vec<usize> = outside.into_iter().filter(|j| !seeds.contains(j)).collect();
    seeds.extend(outside.into_iter().take(count - seeds.len()));
    Ok(seeds)
}

async fn admit_promising(context: &mut Context<'_>, component: &mut Component) -> Result<()> {
    if context.problem.screened.is_some() {
        return Ok(());
    }
    let (survey, is_matrix_free) = (&component.survey, component.is_matrix_free());
    let least = LEAST_PROBABILITY[usize::from(is_matrix_free)];
    // The statistic orders those that are all but sure.
    let mut priorities = map_rows(
        [&survey.probabilities(), &survey.statistics],
        move |[p, chi2]| {
            if p > least { p + 1e-6 * chi2 } else { 0.0 }
        },
    );
    component
        .columns()
        .keys()
        .for_each(|&j| priorities[j] = 0.0);
    let count = round_size(context, component) + component.scorer.best().size();
    let mut features = match is_matrix_free {
        true => clump(context, &largest(&priorities, 16 * count, 0.0), count)?,
        false => largest(&priorities, count, 0.0),
    };
    features.splice(0..0, survey.pairs.iter().flatten().copied());
    admit_within_capacity(context, component, features).await
}

/// The first `count` of these features that are not strongly correlated with an earlier one.
fn clump(context: &Context, features: &[usize], count: usize) -> Result<Vec<usize>> {
    let (mut leads, mut weighted) = (Vec::new(), Vec::new());
    for batch in features.chunks(count) {
        let (origins, columns) = context.gather(batch)?;
        for (origin, column) in origins.iter().zip(columns) {
            let is_apart = |lead: &Vec<f64>| dot(lead, &column).abs() < 0.5 * context.total_weight;
            if leads.len() < count && weighted.iter().all(is_apart) {
                leads.push(origin.feature);
                weighted.extend(context.weighted(&vec![column]));
            }
        }
        if leads.len() == count {
            break;
        }
    }
    Ok(leads)
}

/// If the newcomers would not fit, first sheds all but the best supports and their likeliest rivals.
async fn admit_within_capacity(
    context: &mut Context<'_>,
    component: &mut Component,
    mut features: Vec<usize>,
) -> Result<()> {
    features.truncate(component.capacity() / 2);
    let (room, set) = (
        component.capacity() - features.len(),
        &component.scorer.fitter.set,
    );
    if set.candidates().len() > room {
        let probabilities = component.survey.probabilities();
        let mut rivals = set.features(set.candidates());
        rivals.sort_by(|&a, &b| probabilities[b].total_cmp(&probabilities[a]));
        let leaders = component.scorer.leaders(BACKWARD_MARGIN);
        let members = leaders.iter().flat_map(|fit| component.features_of(fit));
        let kept: Vec<usize> = members.chain(rivals.into_iter().take(room / 2)).collect();
        component.hold_only(context, &kept).await?;
    }
    component.admit(context, &features).await
}

/// Whether greedy steps may have missed many signals, or been misled by a wrong one.
fn may_be_astray(context: &Context, component: &Component) -> bool {
    let (scorer, best) = (&component.scorer, component.scorer.best());
    let p = context.n_candidates as f64;
    let tail = sum_of([&component.survey.statistics], |[x]| {
        x.clamp(TAIL.start, TAIL.end) - TAIL.start
    });
    // Correlated columns reach the tail together, so that it varies more.
    let spread = (NOISE_TAIL.1 * p * context.ld_score).sqrt();
    let has_excess = scorer.fitter.scale.n_outputs == 1 && tail - NOISE_TAIL.0 * p > 3.0 * spread;
    // Greedy steps need some multiple of log p samples for each signal.
    let multiplicity = scorer.prior.multiplicity();
    let has_few_samples = context.total_weight < 4.0 * multiplicity * (best.size() + 1) as f64;
    let is_weak = |statistic: &f64| 0.5 * statistic < multiplicity + MARGINS[0];
    let is_unsure = best.size() == 0 || scorer.fitter.wald_statistics(&best).iter().any(is_weak);
    // With so few columns the prior is weak, and faint features make many local optima.
    let has_few_columns = scorer.prior.of_size(0) - scorer.prior.of_size(1) < 3.0;
    has_excess || (has_few_samples && is_unsure) || has_few_columns
}

fn search_inside(
    context: &Context,
    component: &mut Component,
    is_deep: bool,
    limit: f64,
) -> Result<()> {
    let (is_plain, scorer) = (component.background.is_none(), &mut component.scorer);
    if scorer.fitter.set.candidates().is_empty() {
        return Ok(());
    }
    let margin = MARGINS[usize::from(is_deep)];
    climb(scorer, margin, limit)?;
    let settled = scorer.best().key;
    if is_deep && is_plain && scorer.fitter.scale.n_outputs == 1 {
        dense_starts(scorer)?;
    }
    if is_deep || context.problem.screened.is_some() {
        let pairs = promising_pairs(scorer, ROUND_SIZE / 4)?;
        try_pairs(scorer, &pairs)?;
        for leader in scorer.leaders(BACKWARD_MARGIN).into_iter().skip(1).take(3) {
            polish(scorer, leader, limit)?;
        }
    }
    if scorer.best().key != settled {
        climb(scorer, margin, limit)?;
    }
    // A background's scores are compared with these, so it ends their freedom to change scale.
    if is_plain && !scorer.fitter.scale.is_tail_factor_final {
        update_tail_factor(scorer, limit)?;
    }
    Ok(())
}

/// Repeated rows count as samples, but enough columns would fit them exactly, and an estimated
/// dispersion would take that for overwhelming evidence.
fn forbid_interpolation(context: &Context, scorer: &mut Scorer) {
    let (fitter, p) = (&scorer.fitter, context.n_candidates);
    if !fitter.scale.is_estimated() || fitter.set.candidates().is_empty() {
        return;
    }
    let (y, enough) = (&fitter.model.response.y[0], 2 * scorer.prior.max_size());
    let some: FxHashSet<u64> = y.iter().take(2 * enough).map(|y| y.to_bits()).collect();
    if some.len() >= enough {
        return;
    }
    let groups = context.group_rows(fitter.set.row_fingerprints(fitter.model.n_rows()));
    let n_distinct = groups.split_by(&fitter.model.response.y).count;
    if p + fitter.scale.n_fixed >= n_distinct {
        scorer.prior.cap(n_distinct / 2);
    }
}

/// Sets the tail factor from the best support, and searches again if that changed it much.
fn update_tail_factor(scorer: &mut Scorer, limit: f64) -> Result<()> {
    let Dispersion::Estimated { loss_floor } = scorer.fitter.scale.dispersion else {
        return Ok(());
    };
    if scorer.fitter.is_quadratic() {
        return Ok(()); // The deviance is Pearson's χ², so the factor is one.
    }
    for _ in 0..4 {
        let (best, floor) = (scorer.best(), scorer.best_score() - DOUBTFUL_MARGIN);
        // A false feature that absorbs an outlier would vouch for light tails, and so for itself.
        let trusted = scorer
            .by_size()
            .find(|fit| scorer.score(fit) > floor)
            .unwrap_or(&best);
        let expansion = &scorer.fitter.state_at(trusted)?.expansion;
        let pearson = pearson(&expansion.residual[0], &expansion.weights);
        let factor = (2.0 * trusted.loss / pearson).clamp(1e-3, 1e3);
        let change = (factor / scorer.fitter.scale.tail_factor).ln().abs();
        if best.loss <= loss_floor || change.is_nan() || change < 0.02 {
            break;
        }
        scorer.fitter.scale.tail_factor = factor;
        scorer.restart(&[])?;
        let refitted = scorer.fit(&best.support, &best)?;
        backward(scorer, refitted, BACKWARD_MARGIN)?;
        climb(scorer, MARGINS[0], limit)?;
    }
    Ok(())
}
