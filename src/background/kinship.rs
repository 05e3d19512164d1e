//! K on the model's rows: as a matrix, or as two products with X.

use crate::error::{Result, require_memory};
use crate::kernels::{Columns, cross, slices};
use crate::scan::Request;
use crate::search::Context;

/// About how many products with K a matrix-free fit makes, times two for their two passes, over
/// three for the quicker kernels of thin products. Forming and factoring K is weighed against it.
const MATRIX_FREE_PASSES: f64 = 2700.0;
/// A dense fit holds about so many n × n matrices at once.
const N_MATRICES: usize = 5;

pub enum Kinship {
    Dense(Columns),
    MatrixFree,
}

fn scaled(mut columns: Columns, factor: f64) -> Columns {
    columns.iter_mut().flatten().for_each(|x| *x *= factor);
    columns
}

impl Kinship {
    /// By cost alone: both give the same model.
    pub async fn new(context: &Context<'_>) -> Result<Self> {
        let problem = context.problem;
        let prior = problem
            .background
            .as_ref()
            .expect("a background was asked for");
        if let Some(given) = &prior.kinship {
            require_memory(N_MATRICES * given.len().pow(2), "the kinship matrix")?;
            return Ok(Self::Dense(
                problem.rows.apply_to_both_sides((**given).clone()),
            ));
        }
        let (n, p) = (
            problem.frame.weights.len() as f64,
            context.n_candidates as f64,
        );
        if prior
            .is_matrix_free
            .unwrap_or(0.5 * n + n * n / p > MATRIX_FREE_PASSES)
        {
            return Ok(Self::MatrixFree);
        }
        require_memory(N_MATRICES * (n * n) as usize, "the kinship matrix")?;
        let matrix = context.passes.vectors(vec![Request::KinshipMatrix]).await;
        Ok(Self::Dense(
            problem.rows.apply_to_both_sides(scaled(matrix, p.recip())),
        ))
    }

    pub async fn multiply(&self, context: &Context<'_>, vectors: Columns) -> Columns {
        match self {
            Self::Dense(matrix) => cross(&slices(matrix), &slices(&vectors)),
            Self::MatrixFree => {
                let rows = &context.problem.rows;
                let request = Request::Kinship(rows.transpose(vectors));
                let products = context.passes.vectors(vec![request]).await;
                rows.apply(scaled(products, (context.n_candidates as f64).recip()))
            }
        }
    }
}
