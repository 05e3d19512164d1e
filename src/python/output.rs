//! Results, as classes whose attributes are those of the dataclasses in `bregsparse._model`.

use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::prelude::*;

use crate::fit;
use crate::status::Shortfall;

type Array = Py<PyAny>;

fn vector<T: Element>(py: Python<'_>, values: impl IntoIterator<Item = T>) -> Array {
    PyArray1::from_iter(py, values).into_any().unbind()
}

fn indices(py: Python<'_>, values: impl IntoIterator<Item = usize>) -> Array {
    vector(py, values.into_iter().map(|index| index as isize))
}

fn singles(py: Python<'_>, values: impl IntoIterator<Item = f64>) -> Array {
    vector(py, values.into_iter().map(|value| value as f32))
}

fn shaped(py: Python<'_>, values: Vec<f64>, shape: &[usize]) -> PyResult<Array> {
    Ok(PyArray1::from_vec(py, values)
        .reshape(shape)?
        .into_any()
        .unbind())
}

#[pyclass(frozen, get_all, module = "bregsparse._core")]
pub struct Supports {
    n_fixed: usize,
    features: Array,
    centres: Array,
    scales: Array,
    starts: Array,
    members: Array,
    coef: Array,
    evidence: Array,
    score: Array,
    dispersion: Array,
    shape: Array,
}

impl Supports {
    fn of(py: Python<'_>, own: fit::Supports) -> PyResult<Py<Self>> {
        let supports = Self {
            n_fixed: own.n_fixed,
            features: indices(py, own.origins.iter().map(|origin| origin.feature)),
            centres: vector(py, own.origins.iter().map(|origin| origin.centre)),
            scales: vector(py, own.origins.iter().map(|origin| origin.scale)),
            coef: shaped(py, own.coef, &[own.members.len(), own.n_outputs])?,
            starts: indices(py, own.starts),
            members: indices(py, own.members),
            evidence: vector(py, own.evidence),
            score: vector(py, own.score),
            dispersion: vector(py, own.dispersion),
            shape: vector(py, own.shape),
        };
        Py::new(py, supports)
    }
}

#[pyclass(frozen, get_all, module = "bregsparse._core")]
pub struct Signals {
    starts: Array,
    features: Array,
    gains: Array,
    purities: Array,
}

#[pyclass(frozen, get_all, module = "bregsparse._core")]
pub struct Posterior {
    supports: Py<Supports>,
    weights: Array,
    has_background: Array,
    covariances: Array,
    roots: Array,
    probabilities: Array,
    errors: Array,
    signals: Py<Signals>,
}

impl Posterior {
    fn of(py: Python<'_>, own: fit::PosteriorSummary) -> PyResult<Py<Self>> {
        let signals = || own.signals.iter();
        let ends = signals().scan(0, |end, signal| {
            *end += signal.features.len();
            Some(*end)
        });
        let signals = Signals {
            starts: indices(py, [0].into_iter().chain(ends)),
            features: indices(py, signals().flat_map(|signal| signal.features.clone())),
            gains: vector(py, signals().flat_map(|signal| signal.gains.clone())),
            purities: singles(py, signals().flat_map(|signal| signal.purities.clone())),
        };
        let posterior = Self {
            covariances: shaped(
                py,
                own.covariances,
                &[own.supports.members.len(), own.block, own.block],
            )?,
            supports: Supports::of(py, own.supports)?,
            weights: vector(py, own.weights),
            has_background: vector(py, own.has_background),
            roots: vector(py, own.roots),
            probabilities: singles(py, own.probabilities),
            errors: singles(py, own.errors),
            signals: Py::new(py, signals)?,
        };
        Py::new(py, posterior)
    }
}

#[pyclass(frozen, get_all, module = "bregsparse._core")]
pub struct Background {
    coef: Array,
    intercepts: Array,
    spread: f64,
}

impl Background {
    fn of(py: Python<'_>, own: fit::BackgroundEffects) -> PyResult<Py<Self>> {
        let background = Self {
            coef: shaped(py, own.coef.concat(), &[own.coef.len(), own.coef[0].len()])?,
            intercepts: vector(py, own.intercepts),
            spread: own.spread,
        };
        Py::new(py, background)
    }
}

#[pyclass(frozen, get_all, module = "bregsparse._core")]
pub struct Outcome {
    lambdas: Array,
    modes: Py<Supports>,
    chosen: usize,
    by_size: Py<Supports>,
    posterior: Option<Py<Posterior>>,
    background: Option<Py<Background>>,
    shares: Array,
    share_probabilities: Array,
    is_separated: bool,
    loss: f64,
    null_loss: f64,
    n_candidates: usize,
    max_size: usize,
    guard_penalty: f64,
    n_passes: usize,
    shortfalls: Vec<Shortfall>,
}

impl Outcome {
    pub fn of(py: Python<'_>, own: fit::Outcome) -> PyResult<Self> {
        Ok(Self {
            lambdas: vector(py, own.lambdas),
            modes: Supports::of(py, own.modes)?,
            chosen: own.chosen,
            by_size: Supports::of(py, own.by_size)?,
            posterior: own
                .posterior
                .map(|part| Posterior::of(py, part))
                .transpose()?,
            background: own
                .background
                .map(|part| Background::of(py, part))
                .transpose()?,
            shares: vector(py, own.shares),
            share_probabilities: vector(py, own.share_probabilities),
            is_separated: own.is_separated,
            loss: own.loss,
            null_loss: own.null_loss,
            n_candidates: own.n_candidates,
            max_size: own.max_size,
            guard_penalty: own.guard_penalty,
            n_passes: own.n_passes,
            shortfalls: own.status.into_iter().collect(),
        })
    }
}
