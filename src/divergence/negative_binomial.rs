//! ψ″(x) = 1 / (x + x²/θ): overdispersed counts, with θ given or profiled out.

use std::sync::Arc;

use super::poisson::{Poisson, kullback_leibler};
use super::separable::chain;
use super::{Coupling, Divergence, Expansion, Generator, Link, Response, Terms};
use crate::elementary::ln;
use crate::error::Result;
use crate::kernels::{Columns, dot, map_rows, sum_of, sums_of};

const LOG_THETA_RANGE: (f64, f64) = (-9.0, 40.0);

pub struct NegativeBinomial {
    pub theta: f64,
}

impl Generator for NegativeBinomial {
    fn terms(&self, y: &[f64], mean: &[f64]) -> Result<Terms> {
        let theta = self.theta;

        let curvature = move |mean: f64| (1.0 / (mean + mean * mean / theta)).copysign(mean);
        Terms::from_fn(
            y,
            mean,
            #[inline(always)]
            move |y, mean| {
                // Two non-negative parts, so that nothing cancels however large y or θ is.
                let ratio = (y + theta) / (mean + theta);
                kullback_leibler(y, mean * ratio) + kullback_leibler(theta, theta * ratio)
            },
            curvature,
        )
    }
}

/// The whole likelihood at its best θ, less Poisson's constant. The shape is 1/θ; 0 is Poisson.
pub struct ProfiledNegativeBinomial {
    pub link: Link,
    /// Given one, nothing is profiled.
    pub shape: Option<f64>,
}

/// log Γ(x + 1) less Stirling's formula, and its first two derivatives.
fn stirling_error(x: f64) -> [f64; 3] {
    let mut errors = [0.0; 3];
    let mut x = x;
    if x < 8.0 {
        // Step up to where the series holds, by Γ(x + 1) = x Γ(x).
        let (start, mut product) = (x, 1.0);
        while x < 8.0 {
            x += 1.0;
            product *= x;
            errors[1] -= x.recip();
            errors[2] += x.powi(-2);
        }
        let (log_start, log_end) = (start.ln(), x.ln());
        errors[0] = (x + 0.5) * log_end - (start + 0.5) * log_start - (x - start) - product.ln();
        errors[1] += log_end - log_start + 0.5 / x - 0.5 / start;
        errors[2] += (1.0 - 0.5 / x) / x - (1.0 - 0.5 / start) / start;
    }
    let (r, r2) = (x.recip(), x.powi(-2));
    errors[0] += r * (1.0 / 12.0 - r2 * (1.0 / 360.0 - r2 * (1.0 / 1260.0 - r2 / 1680.0)));
    errors[1] -= r2 * (1.0 / 12.0 - r2 * (1.0 / 120.0 - r2 * (1.0 / 252.0 - r2 / 240.0)));
    errors[2] += r2 * r * (1.0 / 6.0 - r2 * (1.0 / 30.0 - r2 / 42.0));
    errors
}

/// The loss less Poisson's, and its first two derivatives in log θ.
fn excess_loss(response: &Response, mean: &[f64], theta: f64) -> [f64; 3] {
    let y = &response.y[0][..];
    let gaps = map_rows([y, mean], move |[y, mean]| (y - mean) / (mean + theta));
    // log(1 + gap) − gap
    let bends = map_rows(
        [y, mean, &gaps],
        #[inline(always)]
        move |[y, mean, gap]| {
            let series = gap * gap * (-0.5 + gap * (1.0 / 3.0 - gap * (0.25 - 0.2 * gap)));
            let direct = ln((y + theta) / (mean + theta)) - gap;
            if gap.abs() < 1e-3 { series } else { direct }
        },
    );
    let sums = sums_of(
        [y, mean, &response.weights, &gaps, &bends],
        |[y, mean, w, gap, bend]| {
            [
                -w * ((y + theta) * bend + (y - mean) * gap),
                -w * bend,
                -w * gap * gap / (y + theta),
            ]
        },
    );
    let normalizer = normalizer(response, theta);
    let [value, slope, curvature] = [0, 1, 2].map(|order| sums[order] + normalizer[order]);
    [value, theta * slope, theta * (slope + theta * curvature)]
}

/// The part of the loss that does not depend on the mean, and its first two derivatives in θ.
fn normalizer(response: &Response, theta: f64) -> [f64; 3] {
    let mut sums = [0.0; 3];
    let at_theta = stirling_error(theta);
    for &(y, w) in response.tally() {
        let at_sum = stirling_error(y + theta);
        let outer = theta * (y + theta);
        sums[0] += w * (0.5 * (y / theta).ln_1p() - at_sum[0] + at_theta[0]);
        sums[1] += w * (-0.5 * y / outer - at_sum[1] + at_theta[1]);
        sums[2] += w * (0.5 * y * (y + 2.0 * theta) / (outer * outer) - at_sum[2] + at_theta[2]);
    }
    sums
}

/// The best 1/θ, and the loss that it adds to Poisson's, which is never positive.
fn profile(response: &Response, mean: &[f64], previous: f64) -> (f64, f64) {
    let data = [&response.y[0], mean, &response.weights];
    let excess_variance = sum_of(data, |[y, mean, w]| w * ((y - mean).powi(2) - y));
    // Large means dominate that sum, so they may hide overdispersion among the small ones.
    let pearson = sum_of(data, |[y, mean, w]| w * ((y - mean).powi(2) - y) / mean);
    let by_moments = match (excess_variance > 0.0, pearson > 0.0) {
        (_, true) => pearson / sum_of(data, |[_, mean, w]| w * mean),
        (true, false) => excess_variance / sum_of(data, |[_, mean, w]| w * mean * mean),
        (false, false) => return (0.0, 0.0),
    };
    let (mut low, mut high) = LOG_THETA_RANGE;
    let start = if previous > 0.0 { previous } else { by_moments };
    let mut log_theta = (-start.ln()).clamp(low + 1.0, high - 1.0);
    let mut loss = 0.0;
    for _ in 0..60 {
        let [value, slope, curvature] = excess_loss(response, mean, log_theta.exp());
        let step = (-slope / curvature.abs()).clamp(-2.0, 2.0);
        loss = value;
        if curvature > 0.0 && step.abs() < 0.02 {
            (log_theta, loss) = (log_theta + step, value + 0.5 * slope * step);
            break;
        }
        if excess_variance <= 0.0 && (value + slope).abs() < 0.2 * value {
            break; // The loss falls like 1/θ toward Poisson's, and will not pass it.
        }
        *(if slope > 0.0 { &mut high } else { &mut low }) = log_theta;
        log_theta += step;
        if !(low < log_theta && log_theta < high) {
            log_theta = 0.5 * (low + high);
        }
    }
    if loss < 0.0 {
        ((-log_theta).exp(), loss)
    } else {
        (0.0, 0.0)
    }
}

impl Divergence for ProfiledNegativeBinomial {
    fn with_shape(&self, shape: f64) -> Option<Arc<dyn Divergence>> {
        let (link, shape) = (self.link, Some(shape));
        Some(Arc::new(Self { link, shape }))
    }

    fn expand(&self, response: &Response, eta: &Columns, shape: f64) -> Result<Option<Expansion>> {
        let (y, frequencies) = (&response.y[0], &response.weights);
        let (mean, slope) = self.link.means_and_slopes(&eta[0]);
        let Terms {
            divergence,
            curvature,
        } = Poisson.terms(y, &mean)?;
        let poisson = dot(&divergence, frequencies);
        if !poisson.is_finite() || sum_of([&curvature], |[c]| c.abs() - c) != 0.0 {
            return Ok(None);
        }
        let (shape, excess) = match self.shape {
            None => profile(response, &mean, shape),
            Some(0.0) => (0.0, 0.0),
            Some(shape) => (shape, excess_loss(response, &mean, shape.recip())[0]),
        };
        let loss = if shape > 0.0 && poisson > 1e7 {
            // The excess cancels nearly all of Poisson's loss, and the sum would be noise.
            let theta = shape.recip();
            let terms = NegativeBinomial { theta }.terms(y, &mean)?;
            dot(&terms.divergence, frequencies) + normalizer(response, theta)[0]
        } else {
            poisson + excess
        };
        let curvature = match shape > 0.0 {
            true => map_rows([&mean], move |[mean]| 1.0 / (mean + shape * mean * mean)),
            false => curvature,
        };
        let expansion = |(residual, weights): (Vec<f64>, _)| Expansion {
            loss: loss + self.link.loss_beyond_limits(&eta[0], &residual),
            residual: vec![residual],
            weights,
            coupling: Coupling::None,
            shape,
        };
        let parts = chain(y, frequencies, &curvature, &mean, &slope);
        Ok(parts.filter(|_| loss.is_finite()).map(expansion))
    }
}
