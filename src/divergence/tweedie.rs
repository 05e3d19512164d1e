//! ψ″(x) = x^(−power), and its limit at power 2, ψ(x) = −log x.

use super::{Generator, Terms};
use crate::elementary::{exp, ln};
use crate::error::Result;
use crate::kernels::map_rows;

/// For any power but 1 and 2.
pub struct Tweedie {
    pub power: f64,
}

impl Generator for Tweedie {
    fn terms(&self, y: &[f64], mean: &[f64]) -> Result<Terms> {
        let (one, two) = (1.0 - self.power, 2.0 - self.power);
        let powers = map_rows(
            [mean],
            #[inline(always)]
            move |[mean]| exp(one * ln(mean)),
        );
        let divergence = map_rows(
            [y, mean, &powers],
            #[inline(always)]
            move |[y, mean, power]| exp(two * ln(y)) / (one * two) + power * (mean / two - y / one),
        );
        let curvature = map_rows([&powers, mean], |[power, mean]| power / mean);
        Ok(Terms {
            divergence,
            curvature,
        })
    }
}

pub struct ItakuraSaito;

impl Generator for ItakuraSaito {
    fn terms(&self, y: &[f64], mean: &[f64]) -> Result<Terms> {
        Terms::from_fn(
            y,
            mean,
            #[inline(always)]
            |y, mean| (y / mean - 1.0) - ln(y / mean),
            |mean| mean.powi(-2),
        )
    }
}
