//! Both solvers against the definition, and Lanczos's quadrature against the spectrum.

use super::lanczos::{Lanczos, Quadrature};
use super::*;
use crate::kernels::{dot, product};
use crate::problem::BackgroundPrior;
use crate::testing::{assert_close, random_columns, regression, with_all_columns};

#[test]
fn both_solvers_invert_the_covariance() {
    for is_matrix_free in [false, true] {
        let (x, mut problem) = regression(50, 30, "gaussian", 1.0);
        problem.background = Some(BackgroundPrior {
            probability: 0.5,
            is_expected: true,
            latent_variance: None,
            kinship: None,
            is_matrix_free: Some(is_matrix_free),
        });
        with_all_columns(&x, &problem, async |context, plain| {
            let (vectors, g) = (random_columns(50, 2, 5), 3.0);
            let weights: Vec<f64> = vectors[1].iter().map(|x| 1.1 + x).collect();
            let kinship = Arc::new(Kinship::new(context).await.unwrap());
            let solver = Solver::new(&kinship, &weights, g).unwrap();
            let solved = solver.absorb(context, &vectors, 1).await.unwrap().remove(0);
            let set = &plain.scorer.fitter.set;
            let columns = set.views(set.candidates());
            for (i, weight) in weights.iter().enumerate() {
                let effect: f64 = columns
                    .iter()
                    .map(|z| g * z[i] * dot(z, &solved.dual) / 30.0)
                    .sum();
                assert_close(solved.effect[i], effect, 1e-9);
                assert_close(solved.dual[i] / weight + effect, vectors[0][i], 1e-2);
            }
        });
    }
}

#[test]
fn gausss_rule_matches_the_spectrum() {
    let start = random_columns(200, 1, 1).remove(0);
    let exact = Quadrature {
        nodes: (0..200).map(|k| f64::from(k * k) / 4000.0).collect(),
        weights: product(&start, &start),
    };
    let (mut run, mut rule) = (Lanczos::new(start), Quadrature::default());
    (0..30).for_each(|_| run.advance(product(&run.current, &exact.nodes)));
    run.add_rule(&mut rule, 1.0).unwrap();
    for g in [0.01, 1.0, 3.0] {
        assert_close(rule.log_sum(g), exact.log_sum(g), 1e-6);
        assert_close(rule.inverse_sum(g), exact.inverse_sum(g), 1e-6);
    }
}
