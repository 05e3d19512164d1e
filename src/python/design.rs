//! X as Python holds it. The arrays are borrowed for the length of a call, and never copied.

use std::sync::Arc;

use ndarray::{Array2, ShapeBuilder};
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;

use super::Run;
use super::input::{columns_of, positions};
use super::remote::{Remote, answer};
use crate::control::Control;
use crate::design::{self, Compressed, Dense, Genotypes, Probe, Sparse};
use crate::error::{Result, require};
use crate::kernels::{Columns, slices, zeros};
use crate::scan::{LocalSource, Source};

struct Packed {
    files: Vec<Py<PyArray2<u8>>>,
    file_samples: usize,
    samples: Vec<usize>,
    variants: Vec<usize>,
}

enum Storage {
    Dense(Py<PyUntypedArray>),
    Sparse {
        compressed: Compressed,
        /// Line starts, indices and values.
        arrays: [Py<PyUntypedArray>; 3],
    },
    Genotypes(Packed),
    Remote(Remote),
}

#[pyclass(frozen, module = "bregsparse._core")]
pub struct Design {
    storage: Storage,
    #[pyo3(get)]
    pub shape: (usize, usize),
}

/// Returns `$body`, with `$typed` borrowed from `$array` as whichever element type it has.
macro_rules! with_element_type {
    ($array:expr, $kind:ident, |$typed:ident| $body:expr) => {
        with_element_type!($array, $kind, [f64, f32, i8, u8, i16, u16, i32, i64], |$typed| $body)
    };
    ($array:expr, $kind:ident, [$($number:ty),*], |$typed:ident| $body:expr) => {{
        $(if let Ok(array) = $array.cast::<$kind<$number>>() {
            require(array.is_aligned(), "the array is not aligned in memory")?;
            let $typed = array.try_readonly()?;
            return $body;
        })*
        Err(PyTypeError::new_err("the array's element type is not supported"))
    }};
}

impl Packed {
    fn with_view<T>(
        &self,
        py: Python<'_>,
        variants: &[usize],
        work: impl FnOnce(&Genotypes) -> PyResult<T>,
    ) -> PyResult<T> {
        let borrows = self.files.iter().map(|file| file.bind(py).try_readonly());
        let borrows = borrows.collect::<std::result::Result<Vec<_>, _>>()?;
        let is_row_major = borrows.iter().all(|file| file.is_c_contiguous());
        require(is_row_major, "packed genotypes must be in C order")?;
        let files = borrows.iter().map(|file| file.as_slice());
        let files = files.collect::<std::result::Result<_, _>>()?;
        work(&Genotypes::new(
            files,
            self.file_samples,
            &self.samples,
            variants,
        )?)
    }
}

impl Design {
    fn with_design<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&dyn design::Design) -> PyResult<T>,
    ) -> PyResult<T> {
        match &self.storage {
            Storage::Dense(array) => {
                with_element_type!(array.bind(py), PyArray2, |x| work(&Dense(x.as_array())))
            }
            Storage::Sparse { compressed, arrays } => {
                let [starts, indices, values] = arrays.each_ref().map(|array| array.bind(py));
                with_element_type!(values, PyArray1, |values| {
                    with_element_type!(indices, PyArray1, [i32, i64], |indices| {
                        let starts: PyReadonlyArray1<_> = starts.extract()?;
                        work(&Sparse {
                            shape: self.shape,
                            compressed: *compressed,
                            starts: starts.as_slice()?,
                            indices: indices.as_slice()?,
                            values: values.as_slice()?,
                        })
                    })
                })
            }
            Storage::Genotypes(packed) => packed.with_view(py, &packed.variants, |x| work(x)),
            Storage::Remote(_) => Err(PyTypeError::new_err("this X is not held here")),
        }
    }

    /// Runs `work` on X without the GIL. X's columns are numbered from `offset`.
    pub(super) fn with_source<T: Send>(
        &self,
        py: Python<'_>,
        offset: usize,
        run: Run,
        work: impl FnOnce(&dyn Source, &Arc<Control>) -> Result<T> + Send,
    ) -> PyResult<T> {
        if let Storage::Remote(remote) = &self.storage {
            // Python waits for the workers, and sees Ctrl-C only on the thread that called.
            return Run { threads: 1, ..run }.detached(py, |control| work(remote, control));
        }
        self.with_design(py, |design| {
            run.detached(py, |control| {
                work(&LocalSource::new(design, offset), control)
            })
        })
    }
}

fn to_array<'py>(py: Python<'py>, rows: usize, columns: &Columns) -> Bound<'py, PyArray2<f64>> {
    let array = Array2::from_shape_vec((rows, columns.len()).f(), columns.concat());
    array
        .expect("the columns are equally long")
        .into_pyarray(py)
}

#[pymethods]
impl Design {
    #[staticmethod]
    fn dense(array: Bound<'_, PyUntypedArray>) -> PyResult<Self> {
        require(array.ndim() == 2, "X must have two dimensions")?;
        Ok(Self {
            shape: (array.shape()[0], array.shape()[1]),
            storage: Storage::Dense(array.unbind()),
        })
    }

    /// From SciPy's `indptr`, `indices` and `data`.
    #[staticmethod]
    fn sparse(shape: (usize, usize), by_column: bool, arrays: [Py<PyUntypedArray>; 3]) -> Self {
        let compressed = match by_column {
            true => Compressed::Columns,
            false => Compressed::Rows,
        };
        let storage = Storage::Sparse { compressed, arrays };
        Self { storage, shape }
    }

    #[staticmethod]
    fn genotypes(
        files: Vec<Py<PyArray2<u8>>>,
        file_samples: usize,
        samples: PyReadonlyArray1<isize>,
        variants: PyReadonlyArray1<isize>,
    ) -> Self {
        Self {
            shape: (samples.len(), variants.len()),
            storage: Storage::Genotypes(Packed {
                files,
                file_samples,
                samples: positions(&samples),
                variants: positions(&variants),
            }),
        }
    }

    #[staticmethod]
    fn remote(carrier: Py<PyAny>, shape: (usize, usize)) -> Self {
        let storage = Storage::Remote(Remote(carrier));
        Self { storage, shape }
    }

    /// Answers a remote client's request, as the block of columns that starts at `offset`.
    fn answer(&self, py: Python<'_>, request: &[u8], offset: usize) -> PyResult<Vec<u8>> {
        self.with_source(py, offset, Run::sequential(), |source, control| {
            answer(source, request, control)
        })
    }

    /// Dense copies of some columns. Missing genotypes are NaN unless they are imputed.
    #[pyo3(signature = (indices, impute = true))]
    fn columns<'py>(
        &self,
        py: Python<'py>,
        indices: PyReadonlyArray1<isize>,
        impute: bool,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let indices = positions(&indices);
        if indices.iter().any(|&j| j >= self.shape.1) {
            return Err(PyIndexError::new_err("a column index is out of range"));
        }
        let columns = match &self.storage {
            Storage::Genotypes(packed) => {
                let variants: Vec<usize> = indices.iter().map(|&j| packed.variants[j]).collect();
                packed.with_view(py, &variants, |x| {
                    let decode = |j| x.decode(j, impute);
                    Ok(py.detach(|| (0..variants.len()).map(decode).collect()))
                })
            }
            _ => self.with_source(py, 0, Run::sequential(), |x, _| x.gather(&indices)),
        }?;
        Ok(to_array(py, self.shape.0, &columns))
    }

    /// For each variant, the samples with none, one and two copies, and with a missing call.
    fn genotype_counts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<i64>>> {
        let Storage::Genotypes(packed) = &self.storage else {
            return Err(PyTypeError::new_err("this X does not hold genotypes"));
        };
        let counts = packed.with_view(py, &packed.variants, |x| {
            Run::sequential().detached(py, |control| {
                let mut counts = Array2::zeros((self.shape.1, 4));
                for (j, mut row) in counts.outer_iter_mut().enumerate() {
                    control.check()?;
                    let [two, missing, one, none] = x.counts(j).map(i64::from);
                    row.assign(&ndarray::aview1(&[none, one, two, missing]));
                }
                Ok(counts)
            })
        })?;
        Ok(counts.into_pyarray(py))
    }

    /// Xᵀ `vectors` in one pass on one thread, in single precision for genotypes.
    fn products<'py>(
        &self,
        py: Python<'py>,
        vectors: PyReadonlyArray2<f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        require(
            vectors.shape()[0] == self.shape.0,
            "the vectors must be as long as X's columns",
        )?;
        let (vectors, p) = (columns_of(&vectors), self.shape.1);
        let products = self.with_design(py, |design| {
            Run::sequential().detached(py, |control| {
                let probe = Probe {
                    vectors: slices(&vectors),
                    weightings: Vec::new(),
                };
                let (sweep, width) = (design.sweep(&probe), design.block_width());
                let mut products = zeros(0, vectors.len());
                for first in (0..p).step_by(width) {
                    control.check()?;
                    let block = sweep(first..p.min(first + width)).products;
                    (products.iter_mut().zip(block)).for_each(|(all, part)| all.extend(part));
                }
                Ok(products)
            })
        })?;
        Ok(to_array(py, p, &products))
    }
}
