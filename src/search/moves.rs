//! Local search inside the working set: forward, backward, single moves and pairs.

use std::sync::Arc;

use super::explorer::Explorer;
use super::tableau::{Tableau, largest};
use crate::error::Result;
use crate::kernels::sum_of;
use crate::mode::{Fit, Fitter};

/// How many predicted moves are refitted before a support counts as a local optimum.
const MAX_TRIALS: usize = 20;

impl Explorer {
    /// Adds features until the score has fallen `margin` below the best, and returns the last fit.
    pub fn forward(&mut self, start: Arc<Fit>, margin: f64) -> Result<Arc<Fit>> {
        let mut fit = start;
        while self.score(&fit) > self.best_score() - margin {
            let support = self.forward_stage(&fit, margin)?;
            let record = self.best_score();
            let next = self.fit(&support, &fit)?;
            // Members may collapse as others enter; without a new best that could go in circles.
            if next.size() <= fit.size() && self.best_score() <= record {
                break;
            }
            fit = next;
        }
        Ok(fit)
    }

    /// Adds greedily on one quadratic model, as far as that can be trusted or to a new best.
    fn forward_stage(&mut self, fit: &Fit, margin: f64) -> Result<Vec<usize>> {
        let mut support = fit.support.clone();
        let Some(mut tableau) = Tableau::new(&mut self.fitter, fit)? else {
            return Ok(support);
        };
        let end = (self.prior.max_size()).min(fit.size() + fit.size().max(8));
        let (mut evidence, mut score) = (fit.evidence, self.score(fit));
        while support.len() < end && score > self.best_score() - margin {
            self.fitter.control.check()?;
            let reductions = tableau.reductions();
            let top = largest(&reductions, 1).pop();
            let Some(j) = top.filter(|&j| tableau.survives(reductions[j])) else {
                break;
            };
            evidence += tableau.gains.of(reductions[j], tableau.loss, tableau.size);
            let next_score = evidence + self.prior.log(support.len() + 1);
            if next_score < score && score > self.best_score() {
                break;
            }
            if !self.fitter.gram.has(j) {
                let guesses = self.next_entrants(&reductions);
                (self.fitter.gram).prepare(&self.fitter.set, guesses.into_iter());
            }
            tableau.add(self.fitter.gram.column(j), j);
            support.push(j);
            score = next_score;
        }
        support.sort_unstable();
        Ok(support)
    }

    /// Reading the working set costs more than a few products, so this guesses who is next: the
    /// best columns, but only one of any that are alike.
    fn next_entrants(&self, reductions: &[f64]) -> Vec<usize> {
        let Fitter {
            set, scale, model, ..
        } = &self.fitter;
        let count = if scale.nominal_rows > 1000.0 { 6 } else { 3 };
        let are_alike = |a: usize, b: usize| {
            let columns = [set.column(a), set.column(b), &model.response.weights];
            sum_of(columns, |[a, b, w]| a * b * w).abs() > 0.4 * scale.total_weight
        };
        let mut guesses: Vec<usize> = Vec::new();
        for j in largest(reductions, 2 * count * count) {
            if guesses.len() < count && !guesses.iter().any(|&guess| are_alike(guess, j)) {
                guesses.push(j);
            }
        }
        guesses
    }

    /// Drops the weakest members in turn, until the support is smaller than the best and scores
    /// `margin` below it.
    pub fn backward(&mut self, start: Arc<Fit>, margin: f64) -> Result<()> {
        let mut fit = start;
        while fit.size() > 0 {
            let is_below = fit.size() < self.best.size();
            if is_below && self.score(&fit) < self.best_score() - margin {
                break;
            }
            if !self.eliminated.insert(fit.key) && margin.is_finite() {
                break;
            }
            let is_far = fit.size().abs_diff(self.best.size()) > 8 + self.best.size() / 4;
            let count = if is_far && fit.size() > 32 {
                fit.size() / 8
            } else {
                1
            };
            let support = self.without_weakest(&fit, count);
            fit = self.fit(&support, &fit)?;
        }
        Ok(())
    }

    /// By Wald's statistic. Of two members that may be covering for each other, one stays.
    fn without_weakest(&self, fit: &Fit, count: usize) -> Vec<usize> {
        let statistics = self.wald_statistics(fit);
        let mut order: Vec<usize> = (0..fit.size()).collect();
        order.sort_by(|&a, &b| statistics[a].total_cmp(&statistics[b]));
        let mut dropped = vec![order[0]];
        if count > 1 {
            let covariance = fit.factor.inverse();
            let block = covariance.len() / (self.fitter.set.n_fixed + fit.size());
            let row = |position: usize| (self.fitter.set.n_fixed + position) * block;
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

    /// χ² for each member, leaving out the covariance between its outputs.
    pub fn wald_statistics(&self, fit: &Fit) -> Vec<f64> {
        let mut variances = vec![0.0; fit.factor.size()];
        for row in fit.factor.inverse_factor() {
            (variances.iter_mut().zip(row)).for_each(|(variance, x)| *variance += x * x);
        }
        let m = self.fitter.scale.n_outputs;
        let copies = fit.coef.len() / variances.len().max(1);
        let term = |i: usize| fit.coef[i].powi(2) / (variances[i / copies] * fit.dispersion);
        let rows = (0..fit.size()).map(|position| (self.fitter.set.n_fixed + position) * m);
        rows.map(|row| (row..row + m).map(term).sum()).collect()
    }

    /// Adds, drops and swaps one feature at a time while that improves on `start`.
    pub fn polish(&mut self, start: Arc<Fit>) -> Result<()> {
        // How far below the current score a prediction may be and still turn out above it.
        let slack = if self.fitter.is_quadratic() { 0.5 } else { 1.5 };
        let mut fit = start;
        loop {
            let floor = self.score(&fit) - slack;
            let mut moves = Vec::new();
            for slot in self.slots(&fit, floor)? {
                if slot.member.is_some() && slot.base_score > floor {
                    moves.push((slot.base_score, slot.member, None));
                }
                let entries = slot.entries.iter();
                moves.extend(entries.map(|&(j, score)| (score, slot.member, Some(j))));
            }
            moves.sort_by(|a, b| b.0.total_cmp(&a.0));
            let mut improved = fit.clone();
            for &(predicted, removed, added) in moves.iter().take(MAX_TRIALS) {
                if predicted < self.score(&improved) - slack {
                    break;
                }
                let trial = self.fit(&fit.neighbor(removed, added), &fit)?;
                if self.score(&trial) > self.score(&improved) + 1e-9 {
                    improved = trial;
                }
            }
            if improved.key == fit.key {
                return Ok(());
            }
            fit = improved;
        }
    }

    /// Fits the pairs whose addition may score above `floor`. Correlated features with opposite
    /// effects hide each other, so neither would be added alone.
    pub fn add_pairs(&mut self, fit: &Fit, n_seeds: usize, floor: f64) -> Result<Vec<Arc<Fit>>> {
        let without = fit.evidence + self.prior.log(fit.size() + 2);
        let Some(tableau) = Tableau::new(&mut self.fitter, fit)? else {
            return Ok(Vec::new());
        };
        let seeds = largest(&tableau.reductions(), n_seeds);
        (self.fitter.gram).prepare(&self.fitter.set, seeds.iter().copied());
        let pair = |&j: &usize| {
            let (partner, reduction) = tableau.best_partner(self.fitter.gram.column(j), j);
            (j.min(partner), j.max(partner), reduction)
        };
        let mut pairs: Vec<_> = seeds.iter().map(pair).filter(|p| p.0 != p.1).collect();
        pairs.sort_by(|a, b| b.2.total_cmp(&a.2));
        let mut fits = Vec::new();
        for &(first, second, reduction) in pairs.iter().take(MAX_TRIALS / 2) {
            // Priced as one feature, which leaves slack of about the second one's cost.
            if without + tableau.gains.of(reduction, fit.loss, fit.size()) > floor {
                let mut support = [&fit.support[..], &[first, second]].concat();
                support.sort_unstable();
                fits.push(self.fit(&support, fit)?);
            }
        }
        Ok(fits)
    }
}
