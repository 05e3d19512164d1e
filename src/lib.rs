//! The numerical core of bregsparse: sparse regression with a Bregman-divergence likelihood and
//! the Gaussian and diffused-gamma prior of Goh and Dey (2018).
//!
//! A [`design::Design`] sees X and never y; a [`divergence::Divergence`] sees y and never X.
//! [`score`] joins them for one support, [`search`] finds the best, [`posterior`] weighs its
//! rivals, and [`fit`] runs them all.

pub mod background;
pub mod control;
pub mod design;
pub mod divergence;
mod elementary;
pub mod error;
pub mod fit;
pub mod geometry;
pub mod guard;
pub mod icm;
mod kernels;
mod linalg;
pub mod posterior;
pub mod prior;
pub mod problem;
#[cfg(feature = "python")]
mod python;
pub mod scan;
pub mod score;
pub mod search;
pub mod status;
#[cfg(test)]
mod testing;
pub mod text;

// A search makes very many small, short-lived vectors; the system allocator took a third of a
// small fit's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
