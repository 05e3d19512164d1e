//! The prior on the background's strength, and whether the data give cause to fit one.

use crate::kernels::{log_sum_exp, total};
use crate::problem::BackgroundPrior;
use crate::search::{Component, Context};

/// The log odds of the shares that are weighed, and their spacing.
const LOG_ODDS: (f64, f64) = (-12.0, 6.0);
const STEP: f64 = 0.025;
/// Unless a background is expected, its effects are too small to detect one by one: each may add
/// at most this much to its own feature's χ², and with those of the feature's near-copies at most
/// the second. Larger ones are for the sparse part to select.
const MAX_CHI2: (f64, f64) = (2.0, 3.0);
/// The background is fitted from this approximate probability on: where columns are unrelated, so
/// that a background is nearly noise and changes little; and where they are related.
const LEAST_PROBABILITY: [f64; 2] = [0.8, 0.005];

/// Values of g, uniform a priori in their share of the variance.
#[derive(Default)]
pub struct Grid {
    pub strengths: Vec<f64>,
    pub shares: Vec<f64>,
    /// The log prior odds of each against no background.
    pub log_odds: Vec<f64>,
    /// The loss's curvature for each unit of weight.
    mean_curvature: f64,
}

impl Grid {
    pub fn new(context: &Context, plain: &Component, prior: &BackgroundPrior) -> Self {
        let curvature =
            total(&plain.scorer.fitter.null_state.expansion.weights) * context.problem.rows.gain();
        let mean_curvature = curvature / context.total_weight;
        let noise = prior.latent_variance.unwrap_or(mean_curvature.recip());
        let largest = match prior.is_expected || prior.kinship.is_some() {
            true => f64::INFINITY,
            false => {
                (MAX_CHI2.0 * context.n_candidates as f64).min(MAX_CHI2.1 / context.copy_share)
                    / curvature
            }
        };
        let mut grid = Self {
            mean_curvature,
            ..Self::default()
        };
        let steps = 0..=((LOG_ODDS.1 - LOG_ODDS.0) / STEP) as usize;
        let all_odds = steps.map(|step| (LOG_ODDS.0 + STEP * step as f64).exp());
        for odds in all_odds.take_while(|odds| odds * noise <= largest) {
            let share = odds / (1.0 + odds);
            let mass = prior.probability * share * (1.0 - share) * STEP;
            grid.strengths.push(odds * noise);
            grid.shares.push(share);
            grid.log_odds.push((mass / (1.0 - prior.probability)).ln());
        }
        grid
    }

    pub fn len(&self) -> usize {
        self.strengths.len()
    }

    pub fn is_empty(&self) -> bool {
        self.strengths.is_empty()
    }

    /// The log odds of each g against none, from a pass's mean χ² alone. K is taken to have equal
    /// eigenvalues, as many as there are independent columns.
    fn approximate_log_odds(
        &self,
        context: &Context,
        n_outputs: usize,
        inflation: f64,
    ) -> Vec<f64> {
        let independent = context.n_candidates as f64 / context.ld_score;
        let log_odds = |(g, prior): (&f64, &f64)| {
            let share = g * self.mean_curvature / (1.0 + g * self.mean_curvature);
            let excess = share * context.freedom() / independent;
            let each = inflation * excess / (1.0 + excess) - excess.ln_1p();
            prior + 0.5 * n_outputs as f64 * independent * each
        };
        self.strengths
            .iter()
            .zip(&self.log_odds)
            .map(log_odds)
            .collect()
    }
}

/// Roughly the log posterior odds of a background, at a fit whose survey has this mean χ².
pub fn log_bayes_factor(context: &Context, plain: &Component, inflation: f64) -> f64 {
    let Some(prior) = &context.problem.background else {
        return f64::NEG_INFINITY;
    };
    let (grid, m) = (
        Grid::new(context, plain, prior),
        plain.scorer.fitter.scale.n_outputs,
    );
    log_sum_exp(&grid.approximate_log_odds(context, m, inflation))
}

/// What the passes of the search without a background say about one.
pub struct Screening {
    /// The approximate posterior probability of each g of the grid.
    pub posterior: Vec<f64>,
    pub is_worth_fitting: bool,
}

impl Screening {
    /// Judges at the mode, and at the empty support too, since features may have absorbed the
    /// background. `null_inflation` is the first pass's mean χ².
    pub fn new(context: &Context, grid: &Grid, plain: &Component, null_inflation: f64) -> Self {
        let (scorer, m) = (&plain.scorer, plain.scorer.fitter.scale.n_outputs);
        let empty = scorer
            .by_size()
            .next()
            .expect("the empty support has a score");
        let deficit = scorer.best_score() - scorer.score(empty);
        let mut at_empty = grid.approximate_log_odds(context, m, null_inflation);
        at_empty.iter_mut().for_each(|log| *log -= deficit);
        let at_mode = grid.approximate_log_odds(context, m, plain.survey.inflation);
        let logs = if log_sum_exp(&at_empty) > log_sum_exp(&at_mode) {
            at_empty
        } else {
            at_mode
        };
        let log_total = log_sum_exp(&[0.0, log_sum_exp(&logs)]);
        let posterior: Vec<f64> = logs.iter().map(|log| (log - log_total).exp()).collect();
        let least = LEAST_PROBABILITY[usize::from(context.are_columns_related())];
        Self {
            is_worth_fitting: total(&posterior) > least,
            posterior,
        }
    }
}
