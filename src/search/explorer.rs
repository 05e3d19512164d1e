//! The supports scored so far at one λ.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::size_prior::SizePrior;
use crate::error::{Error, Result};
use crate::mode::{Fit, Fitter, Key, Precision, key_of};

/// A working set this small is cheap to search much harder, and needs it: the prior on supports
/// is then so weak that faint features make many local optima.
pub const FEW_COLUMNS: usize = 16;
/// The [`Fitter::failures`] at which the search gives up.
const MAX_FAILURES: usize = 2000;

#[derive(Clone)]
pub struct Explorer {
    pub fitter: Fitter,
    pub prior: SizePrior,
    pub best: Arc<Fit>,
    /// Every distinct fit, in the order found.
    pub fits: Vec<Arc<Fit>>,
    /// Where each support led: to its own fit, or to a smaller one if it has no score.
    outcomes: FxHashMap<Key, Arc<Fit>>,
    /// Supports that backward elimination has already passed through.
    pub(super) eliminated: FxHashSet<Key>,
}

impl Explorer {
    pub fn new(mut fitter: Fitter, prior: SizePrior) -> Result<Self> {
        let null = fitter.null.clone();
        // The scale may have changed since the fitter was made.
        let best = Arc::new(fitter.fit(&[], &null, Precision::Search)?);
        Ok(Self::starting_from(best, fitter, prior))
    }

    fn starting_from(empty: Arc<Fit>, fitter: Fitter, prior: SizePrior) -> Self {
        Self {
            fitter,
            prior,
            fits: vec![empty.clone()],
            outcomes: FxHashMap::from_iter([(empty.key, empty.clone())]),
            eliminated: FxHashSet::default(),
            best: empty,
        }
    }

    /// Knows the empty support alone, whose score no λ changes.
    pub fn at_lambda(&self, lambda: f64) -> Self {
        let fitter = Fitter {
            lambda,
            ..self.fitter.clone()
        };
        Self::starting_from(self.fits[0].clone(), fitter, self.prior.clone())
    }

    /// Whether so many fits went wrong that new supports no longer get a score.
    pub fn has_given_up(&self) -> bool {
        self.fitter.failures > 2 * MAX_FAILURES
    }

    /// Forgets every score, and refits one support.
    pub fn restart(&mut self, from: &Fit) -> Result<Arc<Fit>> {
        *self = Self::new(self.fitter.clone(), self.prior.clone())?;
        self.fit(&from.support, from)
    }

    /// Shrinks the working set to the members of the best supports, and the `count` of `rivals`
    /// that have the highest merit. Forgets the other supports.
    pub fn keep_rivals(
        &mut self,
        rivals: impl Iterator<Item = (usize, f64)>,
        count: usize,
    ) -> Result<()> {
        let mut leaders = self.leaders(8);
        leaders.retain(|fit| self.score(fit) > self.best_score() - 4.5);
        leaders.insert(0, self.best.clone()); // Among ties it may not be one of the leaders.
        let mut rivals: Vec<(usize, f64)> = rivals.collect();
        rivals.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut kept = FxHashSet::default();
        for (rival, _) in rivals {
            kept.extend((kept.len() < count).then_some(rival));
        }
        kept.extend(leaders.iter().flat_map(|fit| &fit.support));
        let mut kept: Vec<usize> = kept.into_iter().collect();
        kept.sort_unstable();
        self.fitter.retain(&kept);

        let n_fixed = self.fitter.set.n_fixed;
        let renumbered = |fit: &Fit| Fit {
            support: (fit
                .support
                .iter()
                .map(|j| n_fixed + kept.binary_search(j).expect("members are kept")))
            .collect(),
            ..fit.clone()
        };
        self.restart(&renumbered(&leaders[0]))?;
        for leader in leaders.iter().map(|fit| renumbered(fit)) {
            self.fit(&leader.support, &leader)?;
        }
        Ok(())
    }

    pub fn score(&self, fit: &Fit) -> f64 {
        fit.evidence + self.prior.log(fit.size())
    }

    pub fn best_score(&self) -> f64 {
        self.score(&self.best)
    }

    pub fn has_few_columns(&self) -> bool {
        self.fitter.set.candidates().len() <= FEW_COLUMNS
    }

    /// Whether a small sample is fitted almost perfectly. Then predictions saturate, and even
    /// improbable supports decide how new samples rank.
    pub fn is_saturated(&self) -> bool {
        let null = &self.fitter.null;
        !self.fitter.is_quadratic()
            && self.fitter.scale.n_outputs == 1
            && null.loss < 100.0 * null.dispersion
            && self.best.loss < 0.25 * null.loss
    }

    /// The score of a support that has been tried: −∞ if it has none.
    pub fn known_score(&self, key: Key) -> Option<f64> {
        self.outcomes.get(&key).map(|fit| match fit.key == key {
            true => self.score(fit),
            false => f64::NEG_INFINITY,
        })
    }

    /// Fits an ascending support, unless that was done before. The fit may have fewer members.
    pub fn fit(&mut self, support: &[usize], near: &Fit) -> Result<Arc<Fit>> {
        debug_assert!(support.is_sorted_by(|a, b| a < b));
        self.fitter.control.check()?;
        let key = key_of(support);
        if let Some(fit) = self.outcomes.get(&key) {
            return Ok(fit.clone());
        }
        let fit = match self.fitter.failures {
            failures if failures > MAX_FAILURES && !self.best.converged => {
                return Err(Error::OnTheEdge);
            }
            // The best is sound but all around it is trouble, so nothing new gets a score.
            _ if self.has_given_up() => (*self.fits[0]).clone(),
            _ => self.fitter.fit(support, near, Precision::Search)?,
        };
        let fit = match self.outcomes.get(&fit.key) {
            Some(known) if known.key == fit.key => known.clone(),
            _ => self.record(Arc::new(fit)),
        };
        self.outcomes.insert(key, fit.clone());
        Ok(fit)
    }

    fn record(&mut self, fit: Arc<Fit>) -> Arc<Fit> {
        if self.score(&fit) > self.best_score() + 1e-9 {
            self.best = fit.clone();
        }
        self.outcomes.insert(fit.key, fit.clone());
        self.fits.push(fit.clone());
        fit
    }

    /// The best fits, best first.
    pub fn leaders(&self, count: usize) -> Vec<Arc<Fit>> {
        let mut fits = self.fits.clone();
        fits.sort_by(|a, b| self.score(b).total_cmp(&self.score(a)));
        fits.truncate(count);
        fits
    }

    pub fn set_bar(&mut self, size: usize, bar: f64) {
        self.prior.set_bar(size, bar);
        self.best = self.leaders(1).remove(0);
    }

    /// The best fit, with the first of any equal columns as the member.
    pub fn mode(&mut self, precision: Precision) -> Result<Fit> {
        let mut best = self.best.clone();
        for j in best.support.clone() {
            let first = self.fitter.set.first_copy(j);
            if first != j {
                best = self.fit(&best.neighbor(Some(j), Some(first)), &best)?;
            }
        }
        match precision {
            Precision::Search => Ok((*best).clone()),
            Precision::Full => self.fitter.fit(&best.support, &best, precision),
        }
    }
}
