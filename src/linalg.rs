//! Symmetric matrices, on faer. Always sequential: the callers own the threads.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::{evd, triangular_inverse, triangular_solve};
use faer::{Accum, Col, Mat, MatMut, MatRef, Par};

use crate::kernels::{Columns, add_combination, cross, dot, slices, zeros};

/// A column with less than this share of its norm left, given those before it, is dependent.
pub const RANK_TOLERANCE: f64 = 1e-10;

/// The factor L of a positive definite matrix LLᵀ.
#[derive(Clone, Default)]
pub struct Cholesky {
    size: usize,
    /// Column-major; the upper triangle is not used.
    lower: Vec<f64>,
}

impl Cholesky {
    /// Factors a flat symmetric matrix, or names the first column that depends on earlier ones.
    pub fn new(mut matrix: Vec<f64>, size: usize) -> Result<Self, usize> {
        let diagonal: Vec<f64> = matrix.iter().step_by(size + 1).copied().collect();
        let scratch = factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        factor::cholesky_in_place(
            MatMut::from_column_major_slice_mut(&mut matrix, size, size),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(scratch)),
            Default::default(),
        )
        .map_err(|factor::LltError::NonPositivePivot { index }| index)?;
        let is_sound = |j: &usize| matrix[j * (size + 1)].powi(2) > RANK_TOLERANCE * diagonal[*j];
        match (0..size).find(|j| !is_sound(j)) {
            Some(dependent) => Err(dependent),
            None => Ok(Self {
                size,
                lower: matrix,
            }),
        }
    }

    fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.lower, self.size, self.size)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn entry(&self, row: usize, column: usize) -> f64 {
        if row >= column {
            self.lower[column * self.size + row]
        } else {
            0.0
        }
    }

    pub fn log_determinant(&self) -> f64 {
        self.leading_log_determinant(self.size)
    }

    /// Of the first `size` rows and columns.
    pub fn leading_log_determinant(&self, size: usize) -> f64 {
        let diagonal = self.lower.iter().step_by(self.size + 1).take(size);
        2.0 * diagonal.map(|pivot| pivot.ln()).sum::<f64>()
    }

    /// Solves in place for the columns of a row-major right-hand side.
    pub fn solve(&self, right: &mut [f64]) {
        if self.size == 0 {
            return;
        }
        let width = right.len() / self.size;
        let mut right = match width {
            1 => MatMut::from_column_major_slice_mut(right, self.size, 1),
            _ => MatMut::from_row_major_slice_mut(right, self.size, width),
        };
        triangular_solve::solve_lower_triangular_in_place(self.view(), right.as_mut(), Par::Seq);
        triangular_solve::solve_upper_triangular_in_place(self.view().transpose(), right, Par::Seq);
    }

    /// Replaces each column x by (LLᵀ)⁻¹x, or if `is_half` by L⁻ᵀx.
    pub fn solve_columns(&self, columns: &mut Columns, is_half: bool) {
        let mut flat = columns.concat();
        let mut right = MatMut::from_column_major_slice_mut(&mut flat, self.size, columns.len());
        if !is_half {
            triangular_solve::solve_lower_triangular_in_place(
                self.view(),
                right.as_mut(),
                Par::Seq,
            );
        }
        triangular_solve::solve_upper_triangular_in_place(self.view().transpose(), right, Par::Seq);
        for (column, solved) in columns.iter_mut().zip(flat.chunks(self.size.max(1))) {
            column.copy_from_slice(solved);
        }
    }

    /// The rows of L⁻¹.
    pub fn inverse_factor(&self) -> Columns {
        let mut inverse = vec![0.0; self.lower.len()];
        let target = MatMut::from_row_major_slice_mut(&mut inverse, self.size, self.size);
        triangular_inverse::invert_lower_triangular(target, self.view(), Par::Seq);
        let rows = inverse.chunks(self.size.max(1));
        rows.map(<[f64]>::to_vec).collect()
    }

    /// (LLᵀ)⁻¹
    pub fn inverse(&self) -> Columns {
        let rows = self.inverse_factor();
        let mut inverse = zeros(self.size, self.size);
        let views: Vec<&[f64]> = rows.iter().map(Vec::as_slice).collect();
        add_combination(&views, |i, j| rows[i][j], &mut inverse);
        inverse
    }
}

/// Adds Σ xxᵀ to the lower triangle.
pub fn add_outer_products(lower: &mut Mat<f64>, columns: &Columns) {
    let flat = columns.concat();
    let panel = MatRef::from_column_major_slice(&flat, lower.nrows(), columns.len());
    let whole = BlockStructure::Rectangular;
    let (half, add) = (BlockStructure::TriangularLower, Accum::Add);
    triangular::matmul(
        lower,
        half,
        add,
        panel,
        whole,
        panel.transpose(),
        whole,
        1.0,
        Par::Seq,
    );
}

/// The symmetric matrix with this lower triangle.
pub fn symmetric_columns(lower: &Mat<f64>) -> Columns {
    let n = lower.nrows();
    let column = |j: usize| (0..n).map(|i| lower[(i.max(j), i.min(j))]).collect();
    (0..n).map(column).collect()
}

/// The eigenvalues of a symmetric matrix, and its eigenvectors if `vectors` has room for them.
/// `None` if an entry is not finite.
pub fn eigenvalues(matrix: MatRef<f64>, vectors: Option<MatMut<f64>>) -> Option<Vec<f64>> {
    let wanted = match vectors {
        Some(_) => evd::ComputeEigenvectors::Yes,
        None => evd::ComputeEigenvectors::No,
    };
    let n = matrix.nrows();
    let scratch = evd::self_adjoint_evd_scratch::<f64>(n, wanted, Par::Seq, Default::default());
    let mut values = Col::<f64>::zeros(n);
    evd::self_adjoint_evd(
        matrix,
        values.as_diagonal_mut(),
        vectors,
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Default::default(),
    )
    .ok()?;
    Some(values.iter().copied().collect())
}

/// An orthonormal basis of the columns, by Gram and Schmidt's method, and log det of their Gram
/// matrix. Dependent columns are passed over.
pub fn orthonormal_basis(columns: Columns) -> (Columns, f64) {
    let (mut basis, mut log_determinant) = (Columns::new(), 0.0);
    for column in columns {
        let whole = dot(&column, &column);
        let mut rest = vec![column];
        project_out(&basis, &mut rest);
        let left = dot(&rest[0], &rest[0]);
        if left > RANK_TOLERANCE * whole {
            log_determinant += left.ln();
            basis.push(rest[0].iter().map(|x| x / left.sqrt()).collect());
        }
    }
    (basis, log_determinant)
}

/// Takes from each vector its projection on an orthonormal basis.
pub fn project_out(basis: &Columns, vectors: &mut Columns) {
    let loadings = cross(&slices(basis), &slices(vectors));
    add_combination(&slices(basis), |b, v| -loadings[v][b], vectors);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, random_columns};

    #[test]
    fn inverts_and_solves() {
        for size in [1, 2, 7, 40] {
            let x = random_columns(3 * size, size, 1);
            let gram = cross(&slices(&x), &slices(&x));
            let factor = Cholesky::new(gram.concat(), size).unwrap();
            let mut solution = gram[size - 1].clone();
            factor.solve(&mut solution);
            for (i, column) in factor.inverse().iter().enumerate() {
                assert_close(solution[i], f64::from(i == size - 1), 1e-10);
                for (j, other) in gram.iter().enumerate() {
                    assert_close(dot(column, other), f64::from(i == j), 1e-10);
                }
            }
        }
    }

    #[test]
    fn names_the_dependent_column() {
        let mut x = random_columns(20, 5, 2);
        x[3] = x[1].clone();
        let gram = cross(&slices(&x), &slices(&x));
        assert_eq!(Cholesky::new(gram.concat(), 5).err(), Some(3));
    }
}
