//! The prior on supports: a function of their size, times a weight for each member.

use std::sync::Arc;

/// The log weight of the "many signals" part of the mixture.
const LOG_WEIGHT_OF_MANY: f64 = -14.0;

#[derive(Clone, Default)]
pub struct SupportPrior {
    n_candidates: usize,
    by_size: Arc<Vec<f64>>,
    /// For each feature of X, the log of its relative prior odds. `None` if they are equal.
    log_weights: Option<Arc<Vec<f64>>>,
    pub largest_log_weight: f64,
}

impl SupportPrior {
    /// Mixes p^(−k), for a few signals, with a beta-binomial for many.
    pub fn new(
        n_candidates: usize,
        max_size: usize,
        size_penalty: f64,
        log_weights: Option<Arc<Vec<f64>>>,
    ) -> Self {
        let p = n_candidates as f64;
        let mut by_size = Vec::new();
        let (mut few, mut many) = (0.0, LOG_WEIGHT_OF_MANY);
        for size in 0..=max_size.min(n_candidates) {
            let log_sum = f64::max(few, many) + (-(few - many).abs()).exp().ln_1p();
            by_size.push(size_penalty * log_sum);
            let next = (size + 1) as f64;
            few -= p.ln();
            many += (next / (2.0 * p - next)).ln();
        }
        Self {
            n_candidates,
            by_size: Arc::new(by_size),
            largest_log_weight: log_weights
                .iter()
                .flat_map(|logs| logs.iter())
                .fold(0.0, |a, &b| b.max(a)),
            log_weights,
        }
    }

    pub fn n_candidates(&self) -> usize {
        self.n_candidates
    }

    /// The evidence that the best of all candidates gains by chance, roughly: log p.
    pub fn multiplicity(&self) -> f64 {
        (self.n_candidates.max(1) as f64).ln()
    }

    pub fn max_size(&self) -> usize {
        self.by_size.len().saturating_sub(1)
    }

    pub fn cap(&mut self, max_size: usize) {
        Arc::make_mut(&mut self.by_size).truncate(max_size + 1);
    }

    /// The log prior of one support of this size, whose members have average weights.
    pub fn of_size(&self, size: usize) -> f64 {
        (self.by_size.get(size).copied()).unwrap_or(f64::NEG_INFINITY)
    }

    pub fn log_weight(&self, feature: usize) -> f64 {
        self.log_weights.as_ref().map_or(0.0, |logs| logs[feature])
    }
}
