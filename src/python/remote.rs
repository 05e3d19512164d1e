//! X held elsewhere. Python carries the questions there and the answers back, as bytes.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use super::input::columns_of;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::kernels::Columns;
use crate::scan::{Answer, Query, Source};

/// An object with `scan(request) -> list[bytes]` and `gather(features) -> array`.
pub struct Remote(pub Py<PyAny>);

impl From<postcard::Error> for Error {
    fn from(cause: postcard::Error) -> Self {
        let advice = "the client and the workers must run the same version of bregsparse";
        Self::Invalid(format!("{advice} ({cause})"))
    }
}

impl Source for Remote {
    fn scan(&self, queries: &[Query], control: &Control) -> Result<Vec<Answer>> {
        let request = postcard::to_stdvec(queries)?;
        let answers: Vec<PyBackedBytes> = Python::attach(|py| {
            let request = PyBytes::new(py, &request);
            self.0.bind(py).call_method1("scan", (request,))?.extract()
        })?;
        control.advance(1.0);
        let parts = answers.iter().map(|answer| postcard::from_bytes(answer));
        Ok(Answer::merge(parts.collect::<postcard::Result<Vec<_>>>()?))
    }

    fn gather(&self, features: &[usize]) -> Result<Columns> {
        if features.is_empty() {
            return Ok(Vec::new());
        }
        Ok(Python::attach(|py| -> PyResult<_> {
            let columns = self.0.bind(py).call_method1("gather", (features,))?;
            Ok(columns_of(&columns.extract::<PyReadonlyArray2<f64>>()?))
        })?)
    }
}

/// A worker's answer to a request.
pub fn answer(source: &dyn Source, request: &[u8], control: &Control) -> Result<Vec<u8>> {
    let queries: Vec<Query> = postcard::from_bytes(request)?;
    Ok(postcard::to_stdvec(&source.scan(&queries, control)?)?)
}

/// Joins several answers into one of the same size, on the way to the client.
#[pyfunction]
pub fn merge_answers(answers: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    let merge = || -> Result<Vec<u8>> {
        let parts = answers.iter().map(|answer| postcard::from_bytes(answer));
        let merged = Answer::merge(parts.collect::<postcard::Result<Vec<_>>>()?);
        Ok(postcard::to_stdvec(&merged)?)
    };
    Ok(merge()?)
}
