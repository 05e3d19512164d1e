//! Results, flattened into the arrays of `bregsparse._supports` and `bregsparse._posterior`.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::mode::{Fit, WorkingSet};
use crate::posterior::{Inclusion, Posterior};
use crate::problem::Origin;
use crate::search::{Explorer, Path};

fn put<T: numpy::Element>(
    dict: &Bound<PyDict>,
    name: &str,
    values: impl IntoIterator<Item = T>,
    shape: &[usize],
) -> PyResult<()> {
    let array = PyArray1::from_iter(dict.py(), values);
    match shape {
        [] => dict.set_item(name, array),
        _ => dict.set_item(name, array.reshape(shape)?),
    }
}

/// Several fits, over the union of their columns.
#[derive(Default)]
struct FlatFits {
    n_fixed: usize,
    n_outputs: usize,
    origins: Vec<Origin>,
    starts: Vec<isize>,
    members: Vec<isize>,
    coef: Vec<f64>,
    /// Evidence, score, dispersion and shape.
    summaries: Vec<[f64; 4]>,
}

impl FlatFits {
    fn new(fits: &[(&Explorer, &Fit)]) -> Self {
        let fitter = &fits[0].0.fitter;
        let set = &fitter.set;
        let mut union: Vec<usize> = fits.iter().flat_map(|f| f.1.support.clone()).collect();
        union.sort_unstable_by_key(|&j| set.origins[j].feature);
        union.dedup();
        let mut flat = Self {
            n_fixed: set.n_fixed,
            n_outputs: fitter.scale.n_outputs,
            origins: union.iter().map(|&j| set.origins[j]).collect(),
            starts: vec![0],
            ..Self::default()
        };
        let mut position = vec![0; set.len()];
        (set.with_fixed(&union).zip(0..)).for_each(|(j, at)| position[j] = at);
        for (explorer, fit) in fits {
            (flat.members).extend(set.with_fixed(&fit.support).map(|j| position[j]));
            flat.starts.push(flat.members.len() as isize);
            flat.coef.extend(&fit.coef);
            (flat.summaries).push([fit.evidence, explorer.score(fit), fit.dispersion, fit.shape]);
        }
        flat
    }

    fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let dict = PyDict::new(py);
        let origins = || self.origins.iter();
        dict.set_item("n_fixed", self.n_fixed)?;
        put(
            &dict,
            "features",
            origins().map(|o| o.feature as isize),
            &[],
        )?;
        put(&dict, "centres", origins().map(|o| o.centre), &[])?;
        put(&dict, "scales", origins().map(|o| o.scale), &[])?;
        put(
            &dict,
            "coef",
            self.coef,
            &[self.members.len(), self.n_outputs],
        )?;
        put(&dict, "starts", self.starts, &[])?;
        put(&dict, "members", self.members, &[])?;
        for (i, name) in ["evidence", "score", "dispersion", "shape"]
            .iter()
            .enumerate()
        {
            put(&dict, name, self.summaries.iter().map(|s| s[i]), &[])?;
        }
        Ok(dict)
    }
}

pub fn path<'py>(py: Python<'py>, path: &Path) -> PyResult<Bound<'py, PyDict>> {
    let (dict, points) = (PyDict::new(py), &path.points);
    let anchor = &points[path.anchor].explorer;
    let modes: Vec<_> = points.iter().map(|p| (&p.explorer, &p.mode)).collect();
    let by_size: Vec<_> = path.by_size.iter().map(|fit| (anchor, &**fit)).collect();
    dict.set_item("modes", FlatFits::new(&modes).into_dict(py)?)?;
    dict.set_item("by_size", FlatFits::new(&by_size).into_dict(py)?)?;
    put(
        &dict,
        "lambdas",
        points.iter().map(|p| p.explorer.fitter.lambda),
        &[],
    )?;
    put(&dict, "losses", points.iter().map(|p| p.mode.loss), &[])?;
    let converged = points
        .iter()
        .map(|p| p.mode.converged && path.search_converged);
    put(&dict, "converged", converged, &[])?;
    dict.set_item("anchor", path.anchor)?;
    dict.set_item("null_loss", anchor.fitter.null.loss)?;
    put(
        &dict,
        "is_separated",
        points.iter().map(|p| p.is_separated),
        &[],
    )?;
    dict.set_item("n_candidates", anchor.prior.n_candidates)?;
    dict.set_item("max_size", anchor.prior.max_size())?;
    dict.set_item("bar", anchor.prior.highest_bar())?;
    dict.set_item("n_passes", path.n_passes)?;
    Ok(dict)
}

pub struct FlatPosterior {
    supports: FlatFits,
    block: usize,
    weights: Vec<f64>,
    /// For each member of each support, the covariance of its coefficients.
    covariances: Vec<f64>,
    draw_weights: Vec<f64>,
    /// For each support with a draw weight, the packed rows of R, where RᵀR is its covariance.
    roots: Vec<f32>,
    features: Vec<isize>,
    inclusion: Inclusion,
    log_mass: f64,
}

impl FlatPosterior {
    pub fn new(explorer: &Explorer, posterior: Posterior) -> Self {
        let block = explorer.fitter.null_expansion.block();
        let draw_weights = posterior.draw_weights();
        let (mut covariances, mut roots) = (Vec::new(), Vec::new());
        for ((fit, _), &draw_weight) in posterior.components.iter().zip(&draw_weights) {
            let start = covariances.len();
            covariances.resize(start + fit.factor.size() * block, 0.0);
            for (i, row) in fit.factor.inverse_factor().iter().enumerate() {
                let blocks = covariances[start..].chunks_mut(block * block);
                // The row is zero beyond its diagonal.
                for (covariance, part) in blocks.zip(row.chunks(block)).take(i / block + 1) {
                    for (line, a) in covariance.chunks_mut(block).zip(part) {
                        (line.iter_mut().zip(part)).for_each(|(x, b)| *x += fit.dispersion * a * b);
                    }
                }
                if draw_weight > 0.0 {
                    // Without the dispersion, whose units might not fit single precision.
                    roots.extend(row[..=i].iter().map(|&x| x as f32));
                }
            }
        }
        let fits: Vec<_> = (posterior
            .components
            .iter()
            .map(|(fit, _)| (explorer, &**fit)))
        .collect();
        let set: &WorkingSet = &explorer.fitter.set;
        Self {
            supports: FlatFits::new(&fits),
            block,
            weights: posterior.components.iter().map(|c| c.1).collect(),
            covariances,
            draw_weights,
            roots,
            features: set.origins.iter().map(|o| o.feature as isize).collect(),
            log_mass: explorer.score(fits[0].1) - posterior.mode_share.max(1e-300).ln(),
            inclusion: posterior.inclusion,
        }
    }

    pub fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let (dict, inclusion) = (PyDict::new(py), self.inclusion);
        let shape = [self.supports.members.len(), self.block, self.block];
        dict.set_item("supports", self.supports.into_dict(py)?)?;
        dict.set_item("log_mass", self.log_mass)?;
        put(&dict, "weights", self.weights, &[])?;
        put(&dict, "covariances", self.covariances, &shape)?;
        put(&dict, "draw_weights", self.draw_weights, &[])?;
        put(&dict, "roots", self.roots, &[])?;

        // The notable features come first, in the order of the two matrices.
        let probabilities = &inclusion.probabilities;
        let is_minor = |j: &usize| probabilities[*j] > 0.0 && !inclusion.notable.contains(j);
        let mut order = inclusion.notable.clone();
        order.extend((0..probabilities.len()).filter(is_minor));
        put(
            &dict,
            "features",
            order.iter().map(|&j| self.features[j]),
            &[],
        )?;
        put(
            &dict,
            "probabilities",
            order.iter().map(|&j| probabilities[j]),
            &[],
        )?;
        let square = [inclusion.notable.len(); 2];
        for (name, matrix) in [
            ("correlations", inclusion.correlations),
            ("joint", inclusion.joint),
        ] {
            put(
                &dict,
                name,
                matrix.into_iter().flatten().map(|x| x as f32),
                &square,
            )?;
        }
        Ok(dict)
    }
}
