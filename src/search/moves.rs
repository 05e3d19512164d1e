//! Local search inside the working set: forward, backward, single moves and pairs.

use std::sync::Arc;

use crate::error::Result;
use crate::kernels::sum_of;
use crate::scan::largest;
use crate::score::{Fit, Fitter, Neighborhood, Precision, Scorer};

/// How many predicted moves are refitted before a support counts as a local optimum.
const MAX_REFITS: usize = 20;
/// A move predicted this far below the current score may still turn out above it: in general, and
/// under a quadratic loss.
const SLACKS: [f64; 2] = [1.5, 0.5];
/// A pair that falls this far short of the best may still hold some of the posterior.
const PAIR_SLACK: f64 = 3.0;
/// Reading the working set costs more than a few products, so so many are computed at once.
const GRAM_BATCH: usize = 4;
/// Backward elimination goes on until the score is this far below the best.
pub const BACKWARD_MARGIN: f64 = 6.0;

/// Goes forward until the score has fallen `margin` below the best, comes back, and polishes;
/// until nothing improves, or the fitter's work has passed `limit`.
pub fn climb(scorer: &mut Scorer, margin: f64, limit: f64) -> Result<()> {
    loop {
        let top = forward(scorer, margin)?;
        let reached = scorer.best().key;
        backward(scorer, top, BACKWARD_MARGIN)?;
        polish(scorer, scorer.best(), limit)?;
        if scorer.best().key == reached || scorer.fitter.work > limit {
            return Ok(());
        }
    }
}

/// Adds features until the score has fallen `margin` below the best, and returns the last fit.
fn forward(scorer: &mut Scorer, margin: f64) -> Result<Arc<Fit>> {
    let mut fit = scorer.best();
    while scorer.score(&fit) > scorer.best_score() - margin {
        let support = forward_stage(scorer, &fit, margin)?;
        let record = scorer.best_score();
        let next = scorer.fit(&support, &fit)?;
        // Members may collapse as others enter; without a new best that could go in circles.
        if next.size() <= fit.size() && scorer.best_score() <= record {
            break;
        }
        fit = next;
    }
    Ok(fit)
}

/// Adds greedily on one quadratic model, until the support has doubled or passed a new best.
fn forward_stage(scorer: &mut Scorer, fit: &Fit, margin: f64) -> Result<Vec<usize>> {
    let mut support = fit.support.clone();
    let Some(mut around) = Neighborhood::new(&mut scorer.fitter, fit)? else {
        return Ok(support);
    };
    let end = (scorer.prior.max_size()).min(fit.size() + fit.size().max(8));
    let mut score = scorer.score(fit);
    while support.len() < end && score > scorer.best_score() - margin {
        scorer.fitter.control.check()?;
        let statistics = around.statistics();
        let top = largest(&statistics, 1, 0.0).pop();
        let Some(j) = top.filter(|&j| around.survives(statistics[j])) else {
            break;
        };
        let prior = scorer.size_term(support.len() + 1) - scorer.size_term(support.len());
        let change = around.gain(statistics[j]) + prior + scorer.log_weight(j);
        if change < 0.0 && score > scorer.best_score() {
            break;
        }
        if !scorer.fitter.gram.has(j) {
            let next = likely_entrants(&scorer.fitter, &statistics);
            scorer.fitter.prepare_gram(&next);
        }
        around.add(scorer.fitter.gram.column(j), j);
        support.push(j);
        score += change;
    }
    support.sort_unstable();
    Ok(support)
}

/// The best support and `count` more columns, added greedily and fitted without a prior. Where a
/// few factors drive the columns, these take what is left of them out of the residual.
pub fn overgrown(scorer: &mut Scorer, count: usize) -> Result<Fit> {
    let (best, fitter) = (scorer.best(), &mut scorer.fitter);
    let mut support = best.support.clone();
    if let Some(mut around) = Neighborhood::new(fitter, &best)? {
        while support.len() < best.size() + count
            && let Some(j) = largest(&around.statistics(), 1, 0.0).pop()
        {
            fitter.prepare_gram(&[j]);
            around.add(fitter.gram.column(j), j);
            support.push(j);
        }
    }
    support.sort_unstable();
    fitter.fit_unpenalized(&support, &best, Precision::Search)
}

/// The best columns, but only one of any that are alike.
fn likely_entrants(fitter: &Fitter, statistics: &[f64]) -> Vec<usize> {
    let are_alike = |a: usize, b: usize| {
        let weights = &fitter.model.response.weights;
        let columns = [fitter.set.column(a), fitter.set.column(b), weights];
        sum_of(columns, |[a, b, w]| a * b * w).abs() > 0.4 * fitter.scale.total_weight
    };
    let mut entrants: Vec<usize> = Vec::new();
    for j in largest(statistics, 8 * GRAM_BATCH, 0.0) {
        if entrants.len() < GRAM_BATCH && !entrants.iter().any(|&other| are_alike(other, j)) {
            entrants.push(j);
        }
    }
    entrants
}

/// Drops the weakest members in turn, until the support is smaller than the best and scores
/// `margin` below it.
pub fn backward(scorer: &mut Scorer, start: Arc<Fit>, margin: f64) -> Result<()> {
    let mut fit = start;
    while fit.size() > 0 {
        let best_size = scorer.best().size();
        if fit.size() < best_size && scorer.score(&fit) < scorer.best_score() - margin {
            break;
        }
        // A large support sheds several at a time, and fewer as it nears the best's size.
        let count = fit.size().abs_diff(best_size).min(fit.size() / 4) / 4;
        let support = without_weakest(&scorer.fitter, &fit, count.max(1));
        fit = scorer.fit(&support, &fit)?;
    }
    Ok(())
}

/// By Wald's statistic. Of two members that may be covering for each other, one stays.
fn without_weakest(fitter: &Fitter, fit: &Fit, count: usize) -> Vec<usize> {
    let statistics = fitter.wald_statistics(fit);
    let mut order: Vec<usize> = (0..fit.size()).collect();
    order.sort_by(|&a, &b| statistics[a].total_cmp(&statistics[b]));
    let mut dropped = vec![order[0]];
    if count > 1 {
        let covariance = fit.factor.inverse();
        let block = covariance.len() / (fitter.set.n_fixed + fit.size());
        let row = |position: usize| (fitter.set.n_fixed + position) * block;
        let are_linked = |a: usize, b: usize| {
            covariance[a][b].powi(2) > 0.1 * covariance[a][a] * covariance[b][b]
        };
        for &next in &order[1..count] {
            if !dropped.iter().any(|&gone| are_linked(row(gone), row(next))) {
                dropped.push(next);
            }
        }
    }
    let kept = (0..fit.size()).filter(|position| !dropped.contains(position));
    kept.map(|position| fit.support[position]).collect()
}

/// Adds, drops and swaps one feature at a time while that improves on `start`.
pub fn polish(scorer: &mut Scorer, start: Arc<Fit>, limit: f64) -> Result<()> {
    let (mut fit, slack) = (start, SLACKS[usize::from(scorer.fitter.is_quadratic())]);
    while scorer.fitter.work <= limit {
        let Some(around) = Neighborhood::new(&mut scorer.fitter, &fit)? else {
            break;
        };
        let floor = scorer.score(&fit) - slack;
        let additions = scorer.additions(&fit, &around, floor).into_iter();
        let mut moves: Vec<_> = additions.map(|(j, score)| (score, None, Some(j))).collect();
        for (position, &member) in fit.support.iter().enumerate() {
            let (without, rivals) = scorer.replacements(&fit, &around, position, floor);
            moves.push((without, Some(member), None));
            moves.extend(
                rivals
                    .iter()
                    .map(|&(j, score)| (score, Some(member), Some(j))),
            );
        }
        moves.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut improved = fit.clone();
        for &(predicted, removed, added) in moves.iter().take(MAX_REFITS) {
            // Once there is progress, only a move that promises more is worth a fit.
            let slack = if improved.key == fit.key { slack } else { 0.0 };
            if predicted < scorer.score(&improved) - slack {
                break;
            }
            let trial = scorer.fit(&fit.neighbor(removed, added), &fit)?;
            if scorer.score(&trial) > scorer.score(&improved) + 1e-9 {
                improved = trial;
            }
        }
        if improved.key == fit.key {
            break;
        }
        fit = improved;
    }
    Ok(())
}

/// The pairs that would add most to the best support, of which one is among the `n_seeds` best
/// columns. Correlated features with opposite effects hide each other from single moves.
pub fn promising_pairs(scorer: &mut Scorer, n_seeds: usize) -> Result<Vec<[usize; 2]>> {
    let best = scorer.best();
    let Some(around) = Neighborhood::new(&mut scorer.fitter, &best)? else {
        return Ok(Vec::new());
    };
    let seeds = largest(&around.statistics(), n_seeds, 0.0);
    scorer.fitter.prepare_gram(&seeds);
    let pair = |&j: &usize| {
        let (partner, statistic) = around.best_partner_of(j, scorer.fitter.gram.column(j))?;
        Some(([j, partner], around.gain(statistic)))
    };
    Ok(best_pairs(
        scorer,
        best.size(),
        seeds.iter().filter_map(pair).collect(),
    ))
}

/// Of pairs with their joint gain, the best that may pay their way on top of `size` features. The
/// gain is priced as one feature's, which leaves slack of about the second one's Occam factor.
pub fn best_pairs(
    scorer: &Scorer,
    size: usize,
    mut pairs: Vec<([usize; 2], f64)>,
) -> Vec<[usize; 2]> {
    let cost = scorer.size_term(size) - scorer.size_term(size + 2) - PAIR_SLACK;
    pairs.retain(|&([first, second], gain)| first != second && gain > cost);
    pairs.sort_by(|a, b| b.1.total_cmp(&a.1));
    pairs
        .iter()
        .take(MAX_REFITS / 2)
        .map(|pair| pair.0)
        .collect()
}

/// Adds each pair to the best support, and drops what that makes redundant.
pub fn try_pairs(scorer: &mut Scorer, pairs: &[[usize; 2]]) -> Result<()> {
    let base = scorer.best();
    for pair in pairs {
        let mut support = [&base.support[..], pair].concat();
        support.sort_unstable();
        support.dedup();
        let fit = scorer.fit(&support, &base)?;
        backward(scorer, fit, BACKWARD_MARGIN)?;
    }
    Ok(())
}
