//! How a loss becomes a log likelihood.

use crate::elementary::ln;
use crate::kernels::map_rows;
use crate::problem::{Dispersion, Model};

/// Up to this total weight, work is counted as if the rows were really repeated, so that weights
/// and repeats stop at the same point.
const MAX_REPEATED_ROWS: f64 = 20_000.0;

#[derive(Clone, Copy)]
pub struct Scale {
    pub dispersion: Dispersion,
    pub total_weight: f64,
    /// The number of samples that work is counted by.
    pub nominal_rows: f64,
    pub n_fixed: usize,
    pub n_outputs: usize,
    /// Deviance over Pearson's χ². Below one, the tails are heavier than the divergence thinks,
    /// and each sample counts for less.
    pub tail_factor: f64,
    pub is_tail_factor_final: bool,
    /// See [`Model::profiled_share`]; and log det of the fixed columns' curvature without features.
    pub profiled_share: f64,
    pub null_volume: f64,
}

impl Scale {
    pub fn new(model: &Model) -> Self {
        let total_weight: f64 = model.response.weights.iter().sum();
        Self {
            dispersion: model.dispersion,
            total_weight,
            nominal_rows: total_weight.min(MAX_REPEATED_ROWS.max(model.n_rows() as f64)),
            n_fixed: model.fixed.len(),
            n_outputs: model.n_outputs(),
            tail_factor: 1.0,
            is_tail_factor_final: false,
            profiled_share: model.profiled_share,
            null_volume: 0.0,
        }
    }

    pub fn is_estimated(&self) -> bool {
        matches!(self.dispersion, Dispersion::Estimated { .. })
    }

    /// Half the residual degrees of freedom, over all outputs, with `size` features.
    #[inline(always)]
    fn half_freedom(&self, size: usize) -> f64 {
        let freedom = (self.total_weight - (self.n_fixed + size) as f64).max(0.5);
        0.5 * self.tail_factor * freedom * self.n_outputs as f64
    }

    #[inline(always)]
    pub fn dispersion(&self, loss: f64, size: usize) -> f64 {
        match self.dispersion {
            Dispersion::Known(dispersion) => dispersion,
            Dispersion::Estimated { loss_floor } => loss.max(loss_floor) / self.half_freedom(size),
        }
    }

    pub fn log_likelihood(&self, loss: f64) -> f64 {
        match self.dispersion {
            Dispersion::Known(dispersion) => -loss / dispersion,
            Dispersion::Estimated { loss_floor } => {
                let half_count = 0.5 * self.total_weight * self.n_outputs as f64;
                -self.tail_factor * half_count * (loss.max(loss_floor) / half_count).ln()
            }
        }
    }

    /// The evidence gained by each fall in the loss of `size` features, before a newcomer's cost.
    pub fn gains(&self, loss: f64, falls: &[f64], size: usize) -> Vec<f64> {
        let half_freedom = self.half_freedom(size);
        match self.dispersion {
            Dispersion::Known(dispersion) => map_rows([falls], move |[fall]| fall / dispersion),
            Dispersion::Estimated { loss_floor } => map_rows(
                [falls],
                #[inline(always)]
                move |[fall]| {
                    half_freedom * ln(loss.max(loss_floor) / (loss - fall).max(loss_floor))
                },
            ),
        }
    }

    /// The inverse of [`Self::gains`].
    pub fn fall(&self, loss: f64, gain: f64, size: usize) -> f64 {
        match self.dispersion {
            Dispersion::Known(dispersion) => gain * dispersion,
            Dispersion::Estimated { loss_floor } => {
                -loss.max(loss_floor) * (-gain / self.half_freedom(size)).exp_m1()
            }
        }
    }
}
