//! The `bregsparse._core` module: the only place that knows about Python.

mod design;
mod input;
mod output;
mod remote;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;

use crate::control::{Control, parallel_map};
use crate::error::{Error, Result, require};
use crate::icm::GdPrior;
use crate::kernels::{Columns, slices};
use crate::posterior::Posterior;
use crate::text::RowFormat;
use design::Design;
use input::{Loss, Observations, Task, columns_of};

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
            other => PyValueError::new_err(other.to_string()),
        }
    }
}

/// How to run: the attributes of `bregsparse._engine.Run`.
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

/// A finished search, which can go on to the posterior at any of its λ.
#[pyclass(frozen, module = "bregsparse._core")]
struct Path(crate::search::Path);

#[pymethods]
impl Path {
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        output::path(py, &self.0)
    }

    /// The columns of X that the search held in the end.
    fn working_set(&self) -> Vec<usize> {
        let set = &self.0.points[self.0.anchor].explorer.fitter.set;
        set.candidates().map(|j| set.origins[j].feature).collect()
    }
}

/// One `Path` for each task, or in its place the exception that the task raised.
#[pyfunction]
fn search(py: Python<'_>, x: &Design, tasks: Vec<Task>, run: Run) -> PyResult<Vec<Py<PyAny>>> {
    let problems = tasks.into_iter().map(|task| task.into_problem(x.shape));
    let problems = problems.collect::<Result<Vec<_>>>()?;
    let paths = x.with_source(py, 0, run, |source, control| {
        crate::search::solve(source, problems, control)
    })?;
    let wrap = |path: Result<crate::search::Path>| match path {
        Ok(path) => Ok(Py::new(py, Path(path))?.into_any()),
        Err(error) => Ok(PyErr::from(error).into_value(py).into_any()),
    };
    paths.into_iter().map(wrap).collect()
}

/// The posterior at the chosen point of each path.
#[pyfunction]
fn explore<'py>(
    py: Python<'py>,
    choices: Vec<(Bound<'py, Path>, usize)>,
    seed: u64,
    run: Run,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let points = choices
        .iter()
        .map(|(path, at)| path.get().0.points.get(*at));
    let points: Option<Vec<_>> = points.collect();
    let points = points.ok_or_else(|| PyValueError::new_err("no such point on the path"))?;
    let posteriors = run.detached(py, |control| {
        let explored = parallel_map(points, |point| {
            let mut explorer = point.explorer.clone();
            explorer.fitter.control = control.clone();
            let posterior = Posterior::explore(&mut explorer, seed)?;
            Ok(output::FlatPosterior::new(&explorer, posterior))
        });
        explored.into_iter().collect::<Result<Vec<_>>>()
    })?;
    posteriors.into_iter().map(|p| p.into_dict(py)).collect()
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
        crate::search::marginal_losses(source, problem, keep, control)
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
        crate::search::support_scores(source, problem, &features, &lambdas, control)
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

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::{
        Design, Path, divergence_terms, expand, explore, icm, inverse_link, marginal_losses,
        parse_rows, remote::merge_answers, search, support_scores,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
