//! Scores supports under one likelihood and one λ, and remembers the best.

use std::sync::Arc;

use super::{Cache, Fit, Fitter, Neighborhood, Precision, key_of};
use crate::error::{Error, Result};
use crate::guard::Penalty;
use crate::prior::SupportPrior;

/// Scoring gives up at so many [`Fitter::failures`] if the best fit is one, else at twice so many.
const MAX_FAILURES: usize = 2000;
/// How many of the best supports are remembered.
const N_LEADERS: usize = 16;

#[derive(Clone)]
pub struct Scorer {
    pub fitter: Fitter,
    pub prior: SupportPrior,
    pub penalty: Penalty,
    /// What the background adds to every support's evidence, and the log of its prior odds.
    pub log_offset: f64,
    /// Where each support led: to its own fit, or to a smaller one if it has no score.
    cache: Cache<Arc<Fit>>,
    /// The best fits, best first.
    leaders: Vec<Arc<Fit>>,
    /// The best fit of each size, without its factor.
    by_size: Vec<Option<Arc<Fit>>>,
}

impl Scorer {
    pub fn new(fitter: Fitter, prior: SupportPrior) -> Result<Self> {
        let mut scorer = Self {
            fitter,
            prior,
            penalty: Penalty::default(),
            log_offset: 0.0,
            cache: Cache::default(),
            leaders: Vec::new(),
            by_size: Vec::new(),
        };
        scorer.restart(&[])?;
        Ok(scorer)
    }

    /// Forgets every score, as after a change to the fitter, and refits `starts`.
    pub fn restart(&mut self, starts: &[Arc<Fit>]) -> Result<()> {
        (self.cache, self.leaders, self.by_size) = Default::default();
        let null = self.fitter.null.clone();
        let empty = self.fitter.fit(&[], &null, Precision::Search)?;
        self.record(Arc::new(empty));
        (starts.iter()).try_for_each(|start| self.fit(&start.support, start).map(drop))
    }

    /// A copy that remembers the best supports alone.
    pub fn without_cache(&self) -> Self {
        Self {
            fitter: self.fitter.clone(),
            prior: self.prior.clone(),
            penalty: self.penalty.clone(),
            log_offset: self.log_offset,
            cache: Cache::default(),
            leaders: self.leaders.clone(),
            by_size: self.by_size.clone(),
        }
    }

    /// Knows the empty support alone.
    pub fn at_lambda(&self, lambda: f64) -> Result<Self> {
        let mut scorer = self.without_cache();
        scorer.fitter.lambda = lambda;
        scorer.restart(&[])?;
        Ok(scorer)
    }

    /// Keeps only these columns, in this order. They must hold every leader's members.
    pub fn retain(&mut self, kept: &[usize]) -> Result<()> {
        let mut position = vec![usize::MAX; self.fitter.set.len()];
        (kept.iter().zip(self.fitter.set.n_fixed..)).for_each(|(&j, at)| position[j] = at);
        let is_kept = |fit: &&Arc<Fit>| fit.support.iter().all(|&j| position[j] != usize::MAX);
        let known = self.leaders.iter().filter(is_kept);
        let m = self.fitter.scale.n_outputs;
        let starts: Vec<_> =
            (known.map(|fit| Arc::new(fit.renumbered(m, |j| position[j])))).collect();
        self.fitter.retain(kept);
        self.restart(&starts)
    }

    /// Whether so many fits went wrong that new supports no longer get a score.
    pub fn has_given_up(&self) -> bool {
        self.fitter.failures > 2 * MAX_FAILURES
    }

    /// The part of the score that depends on the size alone.
    pub fn size_term(&self, size: usize) -> f64 {
        self.prior.of_size(size) - self.penalty.of_size(size)
    }

    pub fn log_weight(&self, column: usize) -> f64 {
        self.prior
            .log_weight(self.fitter.set.origins[column].feature)
    }

    pub fn score(&self, fit: &Fit) -> f64 {
        let weights: f64 = fit.support.iter().map(|&j| self.log_weight(j)).sum();
        fit.evidence + self.log_offset + self.size_term(fit.size()) + weights
    }

    pub fn best(&self) -> Arc<Fit> {
        self.leaders[0].clone()
    }

    pub fn best_score(&self) -> f64 {
        self.score(&self.leaders[0])
    }

    /// The best fits that are within `reach` of the very best, best first.
    pub fn leaders(&self, reach: f64) -> Vec<Arc<Fit>> {
        let is_close = |fit: &&Arc<Fit>| self.score(fit) >= self.best_score() - reach;
        self.leaders.iter().filter(is_close).cloned().collect()
    }

    /// The best fit found of each size, by size.
    pub fn by_size(&self) -> impl Iterator<Item = &Arc<Fit>> {
        self.by_size.iter().flatten()
    }

    /// Fits an ascending support, unless that was done before. The fit may have fewer members.
    pub fn fit(&mut self, support: &[usize], near: &Fit) -> Result<Arc<Fit>> {
        debug_assert!(support.is_sorted_by(|a, b| a < b));
        let key = key_of(support);
        if let Some(fit) = self.cache.get(key) {
            return Ok(fit);
        }
        self.fitter.control.check()?;
        if self.fitter.failures > MAX_FAILURES && !self.best().converged {
            return Err(Error::OnTheEdge);
        }
        // The best is sound but all around it is trouble, so nothing new gets a score.
        let support = if self.has_given_up() { &[] } else { support };
        let fit = self.fitter.fit(support, near, Precision::Search)?;
        let fit = match self.cache.get(fit.key) {
            Some(known) if known.key == fit.key => known,
            _ => self.record(Arc::new(fit)),
        };
        self.cache.insert(key, fit.clone(), size_of::<Fit>());
        Ok(fit)
    }

    /// The fit with one member out, one column in, or both; `None` if that has no score.
    pub fn fit_neighbor(
        &mut self,
        fit: &Fit,
        removed: Option<usize>,
        added: Option<usize>,
    ) -> Result<Option<Arc<Fit>>> {
        let support = fit.neighbor(removed, added);
        let neighbor = self.fit(&support, fit)?;
        Ok((neighbor.size() == support.len()).then_some(neighbor))
    }

    fn record(&mut self, fit: Arc<Fit>) -> Arc<Fit> {
        self.cache.insert(fit.key, fit.clone(), fit.bytes());
        self.rank(&fit);
        self.by_size
            .resize(self.by_size.len().max(fit.size() + 1), None);
        let rival = self.by_size[fit.size()].as_ref();
        if rival.is_none_or(|rival| self.score(&fit) > self.score(rival)) {
            self.by_size[fit.size()] = Some(Arc::new(fit.without_factor()));
        }
        fit
    }

    /// Of supports that tie to within rounding, the one found first stays ahead.
    fn rank(&mut self, fit: &Arc<Fit>) {
        let score = self.score(fit) - 1e-9;
        let place = (self.leaders).partition_point(|leader| self.score(leader) >= score);
        if place < N_LEADERS && self.leaders.iter().all(|leader| leader.key != fit.key) {
            self.leaders.insert(place, fit.clone());
            self.leaders.truncate(N_LEADERS);
        }
    }

    /// Ranks the known supports again, after a change to the terms that depend on size.
    pub fn rerank(&mut self) -> Result<()> {
        let mut known = std::mem::take(&mut self.leaders);
        known.iter().for_each(|fit| self.rank(fit));
        known = self.by_size().cloned().collect();
        for fit in known {
            if self.score(&fit) > self.best_score() - 3.0 {
                let fit = self.fit(&fit.support, &fit)?;
                self.rank(&fit);
            }
        }
        Ok(())
    }

    /// The columns that would lift the score above `floor` by joining `fit`, with that score.
    pub fn additions(&self, fit: &Fit, around: &Neighborhood, floor: f64) -> Vec<(usize, f64)> {
        let base = self.score(fit) - self.size_term(fit.size()) + self.size_term(fit.size() + 1);
        let least = floor - base - self.prior.largest_log_weight;
        self.weighted(around.additions(least), base, floor)
    }

    /// The predicted score without the member at `position`, and [`Self::additions`] to that.
    pub fn replacements(
        &self,
        fit: &Fit,
        around: &Neighborhood,
        position: usize,
        floor: f64,
    ) -> (f64, Vec<(usize, f64)>) {
        let own = around.contribution(position) + self.log_weight(fit.support[position]);
        let base = self.score(fit) - own;
        let least = floor - base - self.prior.largest_log_weight;
        let rivals = self.weighted(around.replacements(position, least), base, floor);
        (
            base - self.size_term(fit.size()) + self.size_term(fit.size() - 1),
            rivals,
        )
    }

    fn weighted(&self, mut gains: Vec<(usize, f64)>, base: f64, floor: f64) -> Vec<(usize, f64)> {
        gains.retain_mut(|(j, gain)| {
            *gain += base + self.log_weight(*j);
            *gain > floor
        });
        gains
    }

    /// The best fit, with the first of any equal columns as the member.
    pub fn mode(&mut self, precision: Precision) -> Result<Fit> {
        let mut best = self.best();
        for j in best.support.clone() {
            let first = self.fitter.set.first_copy(j);
            if first != j && self.log_weight(first) >= self.log_weight(j) {
                best = self.fit(&best.neighbor(Some(j), Some(first)), &best)?;
            }
        }
        match precision {
            Precision::Search => Ok((*best).clone()),
            Precision::Full => self.fitter.fit(&best.support, &best, precision),
        }
    }
}
