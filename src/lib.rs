//! The numerical core of bregsparse: sparse regression with a Bregman-divergence likelihood and
//! the Gaussian and diffused-gamma prior of Goh and Dey (2018).
//!
//! A [`design::Design`] sees X and never y; a [`divergence::Divergence`] sees y and never X.
//! [`search`] joins them to find the best support, and [`posterior`] weighs its rivals.

pub mod control;
pub mod design;
pub mod divergence;
mod elementary;
pub mod error;
pub mod icm;
mod kernels;
mod linalg;
pub mod mode;
pub mod posterior;
pub mod problem;
mod python;
pub mod scan;
pub mod search;
#[cfg(test)]
mod testing;
mod text;

// A search makes very many small, short-lived vectors; the system allocator took a third of a
// small fit's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
