//! Priors: on the coefficients of a support, and on supports.

mod gd;
mod support;

pub use gd::GdPrior;
pub use support::SupportPrior;
