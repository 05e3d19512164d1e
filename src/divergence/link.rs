//! Links, as the map h from the linear predictor to the mean.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use crate::elementary::{exp, ln};
use crate::error::{Error, Result};
use crate::kernels::{map_rows, sum_of};

/// Probabilities stay this far from 0 and 1, where ψ″ is infinite.
pub(super) const LEAST_PROBABILITY: f64 = 1e-15;
/// The square of exp(±this) is still a normal number.
const LOG_LIMIT: f64 = 300.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Identity,
    Log,
    Logit,
    Probit,
    Cloglog,
    Inverse,
    Sqrt,
}

impl Link {
    pub fn from_name(name: &str) -> Result<Self> {
        Ok(match name {
            "identity" => Self::Identity,
            "log" => Self::Log,
            "logit" => Self::Logit,
            "probit" => Self::Probit,
            "cloglog" => Self::Cloglog,
            "inverse" => Self::Inverse,
            "sqrt" => Self::Sqrt,
            _ => return Err(Error::Invalid(format!("unknown link {name:?}"))),
        })
    }

    /// Beyond these values of η the mean would round to the edge of its range, where ψ″ may be
    /// infinite, so it is held still.
    fn limits(self) -> Option<(f64, f64)> {
        match self {
            Self::Log => Some((-LOG_LIMIT, LOG_LIMIT)),
            Self::Logit => Some((LEAST_PROBABILITY.ln(), -LEAST_PROBABILITY.ln())),
            Self::Probit => Some((-7.9, 7.9)),
            Self::Cloglog => Some((LEAST_PROBABILITY.ln(), (-LEAST_PROBABILITY.ln()).ln())),
            Self::Identity | Self::Inverse | Self::Sqrt => None,
        }
    }

    /// What a loss gains by going on along its tangent where the mean is held still. Without it
    /// the loss would be flat there, and its gradient not.
    pub(super) fn loss_beyond_limits(self, eta: &[f64], residual: &[f64]) -> f64 {
        self.limits().map_or(0.0, |(low, high)| {
            sum_of([eta, residual], move |[eta, r]| {
                r * (eta.max(low).min(high) - eta)
            })
        })
    }

    /// h(η) and h′(η); the mean is NaN outside the link's domain.
    pub fn means_and_slopes(self, eta: &[f64]) -> (Vec<f64>, Vec<f64>) {
        fn map(eta: &[f64], link: impl Fn(f64) -> (f64, f64)) -> (Vec<f64>, Vec<f64>) {
            eta.iter().map(|&eta| link(eta)).unzip()
        }
        let positive = |eta: f64| if eta > 0.0 { eta } else { f64::NAN };
        let (low, high) = self.limits().unwrap_or_default();
        match self {
            Self::Identity => (eta.to_vec(), vec![1.0; eta.len()]),
            Self::Log => {
                let means = map_rows(
                    [eta],
                    #[inline(always)]
                    |[eta]| exp(eta.clamp(-LOG_LIMIT, LOG_LIMIT)),
                );
                (means.clone(), means)
            }
            Self::Logit => {
                let means = map_rows(
                    [eta],
                    #[inline(always)]
                    |[eta]| {
                        (1.0 / (1.0 + exp(-eta))).clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
                    },
                );
                let slopes = map_rows([&means], |[mean]| mean * (1.0 - mean));
                (means, slopes)
            }
            Self::Probit => map(eta, |eta| {
                let eta = eta.clamp(low, high);
                (normal_probability(eta), normal_log_density(eta).exp())
            }),
            Self::Cloglog => map(eta, |eta| {
                let hazard = eta.clamp(low, high).exp();
                (-(-hazard).exp_m1(), hazard * (-hazard).exp())
            }),
            Self::Inverse => map(eta, |eta| (1.0 / positive(eta), -1.0 / (eta * eta))),
            Self::Sqrt => map(eta, |eta| (positive(eta) * eta, 2.0 * eta)),
        }
    }

    /// For a link to probabilities: log μ, log(1 − μ), h′/μ and h′/(1 − μ). Unlike μ itself, they
    /// keep their precision in both tails, and need no limits.
    pub(super) fn log_probabilities(self, eta: &[f64]) -> Option<[Vec<f64>; 4]> {
        let map = |link: fn(f64) -> [f64; 4]| {
            let rows: Vec<[f64; 4]> = eta.iter().map(|&eta| link(eta)).collect();
            [0, 1, 2, 3].map(|k| rows.iter().map(|row| row[k]).collect())
        };
        match self {
            Self::Logit => Some(logit_tails(eta)),
            Self::Probit => Some(map(probit_tails)),
            Self::Cloglog => Some(map(cloglog_tails)),
            _ => None,
        }
    }
}

fn normal_probability(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

fn normal_log_density(x: f64) -> f64 {
    -0.5 * (x * x + TAU.ln())
}

fn logit_tails(eta: &[f64]) -> [Vec<f64>; 4] {
    let lesser_odds = map_rows(
        [eta],
        #[inline(always)]
        |[eta]| exp(-eta.abs().min(LOG_LIMIT)),
    );
    let log_means = map_rows(
        [eta, &lesser_odds],
        #[inline(always)]
        |[eta, odds]| eta.min(0.0) - ln(1.0 + odds),
    );
    let log_complements = map_rows([eta, &log_means], |[eta, log_mean]| log_mean - eta);
    let [complements, means] = [-1.0, 1.0].map(|sign| {
        map_rows([eta, &lesser_odds], move |[eta, odds]| {
            (if sign * eta > 0.0 { 1.0 } else { odds }) / (1.0 + odds)
        })
    });
    [log_means, log_complements, complements, means]
}

fn probit_tails(eta: f64) -> [f64; 4] {
    let (z, log_density) = (eta.abs(), normal_log_density(eta));
    let (tail, density) = (normal_probability(-z), log_density.exp());
    let hazard = match z < 30.0 {
        true => density / tail,
        // Laplace's continued fraction, before the tail underflows.
        false => (1..8).rev().fold(z, |rest, k| z + f64::from(k) / rest),
    };
    let (log_tail, log_bulk) = (log_density - hazard.ln(), (-tail).ln_1p());
    match eta < 0.0 {
        true => [log_tail, log_bulk, hazard, density / (1.0 - tail)],
        false => [log_bulk, log_tail, density / (1.0 - tail), hazard],
    }
}

fn cloglog_tails(eta: f64) -> [f64; 4] {
    let held = eta.clamp(-LOG_LIMIT, LOG_LIMIT);
    let (hazard, beyond) = (held.exp(), eta - held);
    let log_mean = (-(-hazard).exp_m1()).ln() + beyond.min(0.0);
    let log_complement = -hazard * (1.0 + beyond.max(0.0));
    [log_mean, log_complement, hazard / hazard.exp_m1(), hazard]
}
