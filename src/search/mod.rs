//! Finds the best support: local moves inside a working set of columns, and surveys of all X that
//! decide which columns it should hold.

mod component;
mod context;
mod dense_start;
mod growth;
mod marginal;
pub mod moves;
mod path;
mod row_groups;
mod survey;

pub use component::Component;
pub use context::Context;
pub use growth::{Growth, grow};
pub use marginal::{marginal_losses, support_scores};
pub use path::{Path, anchor_lambda};
pub use row_groups::RowGroups;
pub use survey::{Survey, survey};
