//! Every way in which a fit can stop short of its goal.

use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(
    feature = "python",
    pyo3::pyclass(eq, frozen, hash, module = "bregsparse._core"),
    derive(Hash)
)]
pub enum Shortfall {
    /// The coefficients of the mode did not settle.
    Coefficients,
    /// So many fits failed that further supports got no score.
    FailedFits,
    /// The search was still improving at its limit on rounds or work.
    Search,
    /// The guard still had suspects after its last trial.
    Guard,
    /// The background's linear systems, Newton steps or share did not settle.
    Background,
    /// The errors of the inclusion probabilities missed their goal at the limit on work.
    Posterior,
    /// Rivals of the selected features did not all fit in the working set.
    WorkingSet,
}

pub type Status = BTreeSet<Shortfall>;
