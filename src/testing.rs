//! Helpers for the unit tests.

use std::sync::Arc;

use ndarray::{Array2, ShapeBuilder};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::control::Control;
use crate::design::Dense;
use crate::divergence::{Link, Response, Separable, generator};
use crate::geometry::RowMap;
use crate::kernels::{Columns, zeros};
use crate::problem::{Dispersion, Model, Problem};
use crate::scan::{Batch, LocalSource};
use crate::search::{Component, Context};

/// Uniform on (−1, 1).
pub fn random_columns(rows: usize, columns: usize, seed: u64) -> Columns {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..columns)
        .map(|_| (0..rows).map(|_| rng.random_range(-1.0..1.0)).collect())
        .collect()
}

#[track_caller]
pub fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance * (1.0 + expected.abs()),
        "{actual} is not {expected}"
    );
}

pub fn as_array(columns: &Columns) -> Array2<f64> {
    Array2::from_shape_fn((columns[0].len(), columns.len()).f(), |(i, j)| {
        columns[j][i]
    })
}

/// Correlated columns, and a y of this family that the first two drive.
pub fn regression(n: usize, p: usize, family: &str, effect: f64) -> (Columns, Problem) {
    let mut x = random_columns(n, p, 1);
    for j in 1..p {
        x[j] = x[j]
            .iter()
            .zip(&x[j - 1])
            .map(|(own, last)| own + 0.7 * last)
            .collect();
    }
    let noise = random_columns(n, 1, 2).remove(0);
    let latent = (0..n).map(|i| effect * (x[0][i] + x[1][i]) + noise[i]);
    let (y, link): (Vec<f64>, _) = match family {
        "bernoulli" => (latent.map(|z| f64::from(z > 0.0)).collect(), Link::Logit),
        _ => (latent.collect(), Link::Identity),
    };
    let (weights, rows) = (vec![1.0; n], RowMap::new(n, (0..n).collect(), None));
    let model = Model {
        divergence: Arc::new(Separable {
            generator: generator(family, 0.0).unwrap(),
            link,
        }),
        response: Response::new(vec![y], weights.clone(), zeros(n, 1)),
        fixed: vec![vec![1.0; n]],
        start: vec![0.0],
        profiled_share: 0.0,
        tau: 1e-5,
        dispersion: Dispersion::Known(if family == "gaussian" { 0.3 } else { 1.0 }),
    };
    let problem = Problem {
        model: Arc::new(model),
        frame: Arc::new(rows.frame(&weights, &[], true, Vec::new())),
        rows,
        n_features: p,
        covariate_basis: Vec::new(),
        lambdas: Some(vec![0.5]),
        size_penalty: 1.0,
        log_weights: None,
        max_size: p,
        screened: None,
        background: None,
        clusters: None,
        weights_are_trials: false,
        is_guarded: false,
        wants_posterior: true,
        effort: 1.0,
        seed: 0,
    };
    (x, problem)
}

/// Runs `test` after the first pass, with every column in the working set, in X's order.
pub fn with_all_columns(
    x: &Columns,
    problem: &Problem,
    test: impl AsyncFnOnce(&mut Context, Component),
) {
    let (array, control) = (as_array(x), Arc::new(Control::default()));
    let design = Dense(array.view());
    let source = LocalSource::new(&design, 0);
    let batch = Batch::new(&source, [problem.frame.clone()].into_iter());
    let run = async {
        let (mut context, mut plain) = Context::new(problem, &batch.passes[0], control.clone())
            .await
            .unwrap();
        plain
            .admit(&mut context, &Vec::from_iter(0..x.len()))
            .await
            .unwrap();
        test(&mut context, plain).await
    };
    batch.run_one(run, &control).unwrap();
}
