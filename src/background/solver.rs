//! Solves (W⁻¹ + gK) a = x, as (I + g W^½ K W^½) t = W^½ x with a = W^½ t.

use std::sync::Arc;

use super::kinship::Kinship;
use crate::error::Result;
use crate::geometry::Absorbed;
use crate::kernels::{Columns, add_scaled, dot, map_rows, product};
use crate::linalg::Cholesky;
use crate::search::Context;
use crate::status::Shortfall;

/// Conjugate gradients stop when the relative error of xᵀa is surely below this: for a column, and
/// for a response, whose xᵀa is the whole loss.
const TOLERANCES: [f64; 2] = [1e-2, 1e-5];
const MAX_ITERATIONS: usize = 300;
/// So many systems share each pass.
const BATCH: usize = 96;

pub struct Solver {
    kinship: Arc<Kinship>,
    roots: Vec<f64>,
    pub strength: f64,
    factor: Option<Cholesky>,
}

/// One system on its way.
struct Iterate {
    solution: Absorbed,
    residual: Vec<f64>,
    direction: Vec<f64>,
    /// xᵀa so far. Its error is at most the residual's square, since no eigenvalue is below one.
    energy: f64,
    tolerance: f64,
}

impl Solver {
    /// `None` if K is not positive semidefinite, or the weights are too extreme.
    pub(super) fn new(kinship: &Arc<Kinship>, weights: &[f64], strength: f64) -> Option<Self> {
        let roots: Vec<f64> = weights.iter().map(|w| w.sqrt()).collect();
        let factor = match &**kinship {
            Kinship::MatrixFree => None,
            Kinship::Dense(matrix) => {
                let mut system = Vec::with_capacity(roots.len().pow(2));
                for (j, (column, root)) in matrix.iter().zip(&roots).enumerate() {
                    let factor = strength * root;
                    system.extend(map_rows([column, &roots], move |[k, root]| {
                        factor * k * root
                    }));
                    system[j * (roots.len() + 1)] += 1.0;
                }
                Some(Cholesky::new(system, roots.len()).ok()?)
            }
        };
        Some(Self {
            kinship: kinship.clone(),
            roots,
            strength,
            factor,
        })
    }

    pub fn is_matrix_free(&self) -> bool {
        self.factor.is_none()
    }

    /// log det(I + gWK), where it comes free.
    pub(super) fn log_determinant(&self) -> Option<f64> {
        self.factor.as_ref().map(Cholesky::log_determinant)
    }

    /// From vectors z with Σ zzᵀ = I to vectors v with Σ vvᵀ = (W⁻¹ + gK)⁻¹, if K is dense.
    pub(super) fn sketch(&self, mut vectors: Columns) -> Option<Columns> {
        self.factor.as_ref()?.solve_columns(&mut vectors, true);
        Some(self.times_roots(&vectors))
    }

    fn times_roots(&self, vectors: &[Vec<f64>]) -> Columns {
        vectors.iter().map(|x| product(x, &self.roots)).collect()
    }

    /// The first `n_responses` of `columns` are solved to a response's precision.
    pub async fn absorb(
        &self,
        context: &mut Context<'_>,
        columns: &Columns,
        n_responses: usize,
    ) -> Result<Vec<Absorbed>> {
        let mut absorbed = Vec::new();
        for batch in columns.chunks(BATCH) {
            context.control.check()?;
            let mut right = self.times_roots(batch);
            let Some(factor) = &self.factor else {
                let n_precise = n_responses.saturating_sub(absorbed.len());
                absorbed.extend(self.conjugate_gradients(context, right, n_precise).await?);
                continue;
            };
            factor.solve_columns(&mut right, false);
            absorbed.extend(batch.iter().zip(&right).map(|(x, t)| Absorbed {
                effect: map_rows([x, t, &self.roots], |[x, t, root]| x - t / root),
                dual: product(t, &self.roots),
            }));
        }
        Ok(absorbed)
    }

    async fn conjugate_gradients(
        &self,
        context: &mut Context<'_>,
        right: Columns,
        n_precise: usize,
    ) -> Result<Vec<Absorbed>> {
        let start = |(j, right): (usize, Vec<f64>)| Iterate {
            solution: Absorbed {
                effect: vec![0.0; right.len()],
                dual: vec![0.0; right.len()],
            },
            direction: right.clone(),
            residual: right,
            energy: 0.0,
            tolerance: TOLERANCES[usize::from(j < n_precise)],
        };
        let mut iterates: Vec<Iterate> = right.into_iter().enumerate().map(start).collect();
        for iteration in 0.. {
            let is_open =
                |own: &&mut Iterate| dot(&own.residual, &own.residual) > own.tolerance * own.energy;
            let open: Vec<&mut Iterate> = iterates.iter_mut().filter(is_open).collect();
            if open.is_empty() {
                break;
            }
            if iteration == MAX_ITERATIONS {
                context.status.insert(Shortfall::Background);
                break;
            }
            let duals: Columns = open
                .iter()
                .map(|own| product(&own.direction, &self.roots))
                .collect();
            let effects = self.kinship.multiply(context, duals.clone()).await;
            for ((own, dual), effect) in open.into_iter().zip(duals).zip(effects) {
                let g = self.strength;
                let image = map_rows(
                    [&own.direction, &effect, &self.roots],
                    move |[d, k, root]| d + g * k * root,
                );
                let square = dot(&own.residual, &own.residual);
                let step = square / dot(&own.direction, &image);
                add_scaled(&mut own.solution.dual, step, &dual);
                add_scaled(&mut own.solution.effect, step * g, &effect);
                add_scaled(&mut own.residual, -step, &image);
                own.energy += step * square;
                let kept = dot(&own.residual, &own.residual) / square;
                own.direction =
                    map_rows([&own.residual, &own.direction], move |[r, d]| r + kept * d);
            }
        }
        Ok(iterates.into_iter().map(|own| own.solution).collect())
    }
}
