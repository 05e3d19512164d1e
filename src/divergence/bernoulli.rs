//! ψ(x) = x log x + (1 − x) log(1 − x): binary outcomes and proportions.

use super::link::LEAST_PROBABILITY;
use super::{Coupling, Expansion, Generator, Link, Response, Terms};
use crate::elementary::ln;
use crate::error::Result;
use crate::kernels::{map_rows, sum_of};

pub struct Bernoulli;

/// x log(x / mean), which is 0 at x = 0.
#[inline(always)]
fn entropy_term(x: f64, mean: f64) -> f64 {
    x * ln((x / mean).max(f64::MIN_POSITIVE))
}

impl Generator for Bernoulli {
    fn terms(&self, y: &[f64], mean: &[f64]) -> Result<Terms> {
        let curvature = |mean: f64| 1.0 / (mean * (1.0 - mean));
        Terms::from_fn(
            y,
            mean,
            #[inline(always)]
            |y, mean| entropy_term(y, mean) + entropy_term(1.0 - y, 1.0 - mean),
            curvature,
        )
    }

    fn expand_directly(&self, link: Link, response: &Response, eta: &[f64]) -> Option<Expansion> {
        let (y, frequencies) = (&response.y[0][..], &response.weights[..]);
        let [log_means, log_complements, up, down] = link.log_probabilities(eta)?;
        let mut loss = sum_of(
            [y, frequencies, &log_means, &log_complements],
            |[y, w, a, b]| -w * (y * a + (1.0 - y) * b),
        );
        if sum_of([y], |[y]| y * (1.0 - y)) != 0.0 {
            loss += sum_of(
                [y, frequencies],
                #[inline(always)]
                |[y, w]| w * (entropy_term(y, 1.0) + entropy_term(1.0 - y, 1.0)),
            );
        }
        let columns = [y, frequencies, &up, &down];
        let residual = map_rows(columns, |[y, w, up, down]| w * (y * up - (1.0 - y) * down));
        Some(Expansion {
            loss,
            residual: vec![residual],
            weights: map_rows(columns, |[_, w, up, down]| {
                w * (up * down).max(LEAST_PROBABILITY)
            }),
            coupling: Coupling::None,
            shape: 0.0,
        })
    }
}
