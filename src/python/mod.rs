//! The `bregsparse._core` module: the only place that knows about Python.

mod design;
mod input;
mod output;
mod remote;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::control::Control;
use crate::error::{Error, Result, require};
use crate::kernels::{Columns, slices};
use crate::prior::GdPrior;
use crate::text::RowFormat;
use design::Design;
use input::{Loss, Observations, Task, columns_of};
use output::Outcome;

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::Callback(Box::new(error))
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Callback(cause) => match cause.downcast::<PyErr>() {
                Ok(original) => *original,
                Err(other) => PyRuntimeError::new_err(other.to_string()),
            },
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
            other => PyValueError::new_err(other.to_string()),
        }
    }
}

/// How to run: the attributes of `bregsparse._fit.core.Run`.
#[derive(FromPyObject)]
struct Run {
    threads: usize,
    progress: Option<Py<PyAny>>,
}

impl Run {
    fn sequential() -> Self {
        Self {
            threads: 1,
            progress: None,
        }
    }

    /// Runs `work` without the GIL, watching for Ctrl-C.
    fn detached<T: Send>(
        self,
        py: Python<'_>,
        work: impl FnOnce(&Arc<Control>) -> Result<T> + Send,
    ) -> PyResult<T> {
        let Self { threads, progress } = self;
        let control = Arc::new(Control::new(Box::new(move |passes| {
            Python::attach(|py| {
                py.check_signals()?;
                if let Some(progress) = &progress {
                    progress.call1(py, (passes,))?;
                }
                Ok(())
            })
        })));
        let guarded = AssertUnwindSafe(|| control.run(threads, || work(&control)));
        let outcome = py.detach(move || catch_unwind(guarded)).map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            let text = text.unwrap_or("no message");
            PyRuntimeError::new_err(format!("internal error in bregsparse: {text}"))
        })?;
        Ok(outcome?)
    }
}

/// One `Outcome` for each task, or in its place the exception that the task raised.
#[pyfunction]
fn fit(
    py: Python<'_>,
    x: &Design,
    tasks: Vec<Task>,
    choose_lambda: Py<PyAny>,
    run: Run,
) -> PyResult<Vec<Py<PyAny>>> {
    let problems = tasks.into_iter().map(|task| task.into_problem(x.shape));
    let problems = problems.collect::<Result<Vec<_>>>()?;
    let choose = |scores: Vec<f64>, anchor: usize, is_separated: Vec<bool>| {
        let arguments = (scores, anchor, is_separated);
        Ok(Python::attach(|py| {
            choose_lambda.call1(py, arguments)?.extract(py)
        })?)
    };
    let outcomes = x.with_source(py, 0, run, |source, control| {
        crate::fit::solve(source, &problems, &choose, control)
    })?;
    let wrap = |outcome| match outcome {
        Ok(outcome) => Ok(Py::new(py, Outcome::of(py, outcome)?)?.into_any()),
        Err(error) => Ok(PyErr::from(error).into_value(py).into_any()),
    };
    outcomes.into_iter().map(wrap).collect()
}

#[pyfunction]
fn marginal_losses(
    py: Python<'_>,
    x: &Design,
    task: Task,
    keep: usize,
    run: Run,
) -> PyResult<(Vec<usize>, Vec<f64>)> {
    let problem = task.into_problem(x.shape)?;
    let losses = x.with_source(py, 0, run, |source, control| {
        crate::search::marginal_losses(source, &problem, keep, control)
    })?;
    Ok(losses.into_iter().unzip())
}

#[pyfunction]
fn support_scores(
    py: Python<'_>,
    x: &Design,
    task: Task,
    features: Vec<usize>,
    lambdas: Vec<f64>,
) -> PyResult<Vec<f64>> {
    let problem = task.into_problem(x.shape)?;
    require(features.iter().all(|&j| j < x.shape.1), "no such column")?;
    x.with_source(py, 0, Run::sequential(), |source, control| {
        crate::search::support_scores(source, &problem, &features, &lambdas, control)
    })
}

/// The coefficients, the objective after each sweep, and whether the loop converged.
#[pyfunction]
fn icm(
    py: Python<'_>,
    x: PyReadonlyArray2<f64>,
    observations: Observations,
    loss: Loss,
    init: Vec<f64>,
    prior: (f64, f64),
) -> PyResult<(Vec<f64>, Vec<f64>, bool)> {
    let (columns, response) = (columns_of(&x), observations.into_response());
    let divergence = loss.into_divergence()?;
    let (lambda, tau) = prior;
    let prior = GdPrior { lambda, tau };
    let descent = Run::sequential().detached(py, |control| {
        let columns = slices(&columns);
        crate::icm::descend(&*divergence, &response, &columns, init, prior, control)
    })?;
    Ok((descent.coef, descent.objective, descent.converged))
}

type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// Each sample's divergence and ψ″(μ).
#[pyfunction]
fn divergence_terms<'py>(
    py: Python<'py>,
    loss: Loss,
    y: PyReadonlyArray1<f64>,
    mean: PyReadonlyArray1<f64>,
) -> PyResult<(Vector<'py>, Vector<'py>)> {
    let terms = (loss.into_generator()?).terms(y.as_slice()?, mean.as_slice()?)?;
    let array = |values| PyArray1::from_vec(py, values);
    Ok((array(terms.divergence), array(terms.curvature)))
}

/// The means at these linear predictors.
#[pyfunction]
fn inverse_link<'py>(
    py: Python<'py>,
    link: &str,
    eta: PyReadonlyArray1<f64>,
) -> PyResult<Vector<'py>> {
    let link = crate::divergence::Link::from_name(link)?;
    let (means, _) = link.means_and_slopes(eta.as_slice()?);
    Ok(PyArray1::from_vec(py, means))
}

/// The loss, its downhill gradient and its curvature in η, as the solver sees them; `None`
/// where η gives no valid mean.
#[pyfunction]
fn expand(
    observations: Observations,
    loss: Loss,
    eta: PyReadonlyArray2<f64>,
) -> PyResult<Option<(f64, Columns, Vec<f64>)>> {
    let (response, eta) = (observations.into_response(), columns_of(&eta));
    let expansion = loss.into_divergence()?.expand(&response, &eta, 0.0)?;
    Ok(expansion.map(|expansion| (expansion.loss, expansion.residual, expansion.weights)))
}

/// The numbers, row after row, and the position of the first row that has a fault.
#[pyfunction]
fn parse_rows<'py>(
    py: Python<'py>,
    rows: Vec<PyBackedStr>,
    width: usize,
    separator: char,
    decimal: char,
    missing: Vec<String>,
) -> PyResult<(Vector<'py>, Option<usize>)> {
    let format = RowFormat::new(width, separator, decimal, &missing);
    let format = format.ok_or_else(|| PyValueError::new_err("no such format of numbers"))?;
    let mut numbers = Vec::new();
    let fault = (rows.iter()).position(|row| format.parse(row, &mut numbers).is_none());
    Ok((PyArray1::from_vec(py, numbers), fault))
}

// Nothing tests it without the GIL, so a free-threaded Python turns that on.
#[pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use super::{
        Design, Outcome, divergence_terms, expand, fit, icm, inverse_link, marginal_losses,
        parse_rows, remote::merge_answers, support_scores,
    };

    #[pymodule_export]
    use crate::status::Shortfall;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
