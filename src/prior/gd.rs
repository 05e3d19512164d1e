//! The Gaussian and diffused-gamma (GD) prior on coefficients.

/// The prior β | d ~ N(0, 1/d), with π(d) ∝ d^(λ − 1/2) exp(−τ² d / 2).
#[derive(Clone, Copy)]
pub struct GdPrior {
    pub lambda: f64,
    pub tau: f64,
}

impl GdPrior {
    /// The conditional mode of d, given β².
    pub fn precision(self, square: f64) -> f64 {
        2.0 * self.lambda / (self.tau * self.tau + square)
    }

    /// What is left of −log prior once d is profiled out. ICM descends the loss plus this.
    pub fn penalty(self, square: f64) -> f64 {
        self.lambda * (self.tau * self.tau + square).ln()
    }

    /// The published rule |β| ≤ 2/√d, which for λ ≤ 2 would zero everything; there a
    /// coefficient is zeroed once it has fallen to τ.
    pub fn has_collapsed(self, square: f64) -> bool {
        let excess = self.lambda - 2.0;
        square * if excess > 0.0 { 0.5 * excess } else { 1.0 } <= self.tau * self.tau
    }
}
