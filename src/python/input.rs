//! Python's description of a fit, turned into the core's types.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::divergence::{
    Cox, Divergence, Generator, Link, Multinomial, ProfiledNegativeBinomial, Response, Separable,
    Terms, generator,
};
use crate::error::{Result, require};
use crate::geometry::RowMap;
use crate::kernels::Columns;
use crate::problem::{BackgroundPrior, Dispersion, Model, Problem};

pub fn columns_of(matrix: &PyReadonlyArray2<f64>) -> Columns {
    let matrix = matrix.as_array();
    matrix.columns().into_iter().map(|c| c.to_vec()).collect()
}

/// A ψ written in Python: a function from `(y, mean)` to the divergences and curvatures.
struct Callback(Py<PyAny>);

impl Generator for Callback {
    fn terms(&self, y: &[f64], mean: &[f64]) -> Result<Terms> {
        let terms = Python::attach(|py| -> PyResult<Terms> {
            let arguments = (PyArray1::from_slice(py, y), PyArray1::from_slice(py, mean));
            let answer = self.0.bind(py).call1(arguments)?;
            let [divergence, curvature] = answer.extract::<[PyReadonlyArray1<f64>; 2]>()?;
            Ok(Terms {
                divergence: divergence.as_array().to_vec(),
                curvature: curvature.as_array().to_vec(),
            })
        })?;
        let is_whole = terms.divergence.len() == y.len() && terms.curvature.len() == y.len();
        require(is_whole, "a family must give one value for each sample")?;
        Ok(terms)
    }
}

/// `bregsparse.families._loss.Loss`
#[derive(FromPyObject)]
pub struct Loss {
    name: String,
    link: String,
    parameter: f64,
    callback: Option<Py<PyAny>>,
}

impl Loss {
    pub fn into_generator(self) -> Result<Box<dyn Generator>> {
        match self.callback {
            Some(callback) => Ok(Box::new(Callback(callback))),
            None => generator(&self.name, self.parameter),
        }
    }

    pub fn into_divergence(self) -> Result<Arc<dyn Divergence>> {
        let link = Link::from_name(&self.link)?;
        Ok(match self.name.as_str() {
            "cox" => Arc::new(Cox),
            "conditional_logistic" => Arc::new(crate::divergence::ConditionalLogistic),
            "multinomial" => Arc::new(Multinomial),
            "profiled_negative_binomial" => {
                Arc::new(ProfiledNegativeBinomial { link, shape: None })
            }
            _ => Arc::new(Separable {
                generator: self.into_generator()?,
                link,
            }),
        })
    }
}

/// `bregsparse._fit.task.Observations`
#[derive(FromPyObject)]
pub struct Observations<'py> {
    y: PyReadonlyArray2<'py, f64>,
    weights: PyReadonlyArray1<'py, f64>,
    offset: PyReadonlyArray2<'py, f64>,
}

impl Observations<'_> {
    pub fn into_response(self) -> Response {
        let weights = self.weights.as_array().to_vec();
        Response::new(columns_of(&self.y), weights, columns_of(&self.offset))
    }
}

/// `bregsparse._fit.task.BackgroundPrior`
#[derive(FromPyObject)]
struct Background<'py> {
    probability: f64,
    is_expected: bool,
    latent_variance: Option<f64>,
    kinship: Option<PyReadonlyArray2<'py, f64>>,
    is_matrix_free: Option<bool>,
}

/// `bregsparse._fit.task.Task`
#[derive(FromPyObject)]
pub struct Task<'py> {
    loss: Loss,
    observations: Observations<'py>,
    rows: PyReadonlyArray1<'py, isize>,
    whitener: Option<PyReadonlyArray2<'py, f64>>,
    fixed: PyReadonlyArray2<'py, f64>,
    covariate_basis: PyReadonlyArray2<'py, f64>,
    start: PyReadonlyArray2<'py, f64>,
    centred: bool,
    excluded: Vec<usize>,
    screened: Option<Vec<usize>>,
    dispersion: Option<f64>,
    loss_floor: f64,
    profiled_share: f64,
    tau: f64,
    lambdas: Option<Vec<f64>>,
    size_penalty: f64,
    log_weights: Option<PyReadonlyArray1<'py, f64>>,
    max_size: usize,
    background: Option<Background<'py>>,
    clusters: Option<PyReadonlyArray1<'py, isize>>,
    weights_are_trials: bool,
    is_guarded: bool,
    wants_posterior: bool,
    effort: f64,
    seed: u64,
}

pub fn positions(indices: &PyReadonlyArray1<isize>) -> Vec<usize> {
    indices.as_array().iter().map(|&i| i as usize).collect()
}

impl Task<'_> {
    pub fn into_problem(self, (design_rows, p): (usize, usize)) -> Result<Problem> {
        let rows = positions(&self.rows);
        require(rows.iter().all(|&i| i < design_rows), "no such row")?;
        require(
            self.screened.iter().flatten().all(|&j| j < p),
            "no such column",
        )?;
        let whitener = self.whitener.map(|matrix| {
            let matrix = matrix.as_array();
            matrix.rows().into_iter().map(|row| row.to_vec()).collect()
        });
        let rows = RowMap::new(design_rows, rows, whitener);
        let model = Model {
            divergence: self.loss.into_divergence()?,
            response: self.observations.into_response(),
            fixed: columns_of(&self.fixed),
            start: self.start.as_array().iter().copied().collect(),
            profiled_share: self.profiled_share,
            tau: self.tau,
            dispersion: match self.dispersion {
                Some(known) => Dispersion::Known(known),
                None => Dispersion::Estimated {
                    loss_floor: self.loss_floor,
                },
            },
        };
        let basis = columns_of(&self.covariate_basis);
        let frame = rows.frame(&model.response.weights, &basis, self.centred, self.excluded);
        Ok(Problem {
            model: Arc::new(model),
            rows,
            frame: Arc::new(frame),
            n_features: p,
            covariate_basis: basis,
            lambdas: self.lambdas,
            size_penalty: self.size_penalty,
            log_weights: self
                .log_weights
                .map(|logs| Arc::new(logs.as_array().to_vec())),
            max_size: self.max_size,
            screened: self.screened,
            background: self.background.map(|prior| BackgroundPrior {
                probability: prior.probability,
                is_expected: prior.is_expected,
                latent_variance: prior.latent_variance,
                kinship: prior.kinship.map(|matrix| Arc::new(columns_of(&matrix))),
                is_matrix_free: prior.is_matrix_free,
            }),
            clusters: self.clusters.as_ref().map(positions),
            weights_are_trials: self.weights_are_trials,
            is_guarded: self.is_guarded,
            wants_posterior: self.wants_posterior,
            effort: self.effort,
            seed: self.seed,
        })
    }
}
