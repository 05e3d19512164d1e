//! Scores against the closed form, and predicted moves against refits.

use super::*;
use crate::kernels::dot;
use crate::testing::{assert_close, regression, with_all_columns};

#[test]
fn gaussian_evidence_is_the_density_of_y() {
    let (n, dispersion) = (40, 0.3);
    let (x, problem) = regression(n, 5, "gaussian", 1.0);
    with_all_columns(&x, &problem, async |_, mut plain| {
        let (scorer, y) = (&mut plain.scorer, &problem.model.response.y[0]);
        let fit = scorer.fit(&[1, 2], &scorer.best()).unwrap();
        // A very wide normal prior stands for the intercept's flat one.
        let variances = [1e5, fit.coef[1].powi(2), fit.coef[2].powi(2)];
        let entry = |at: usize| {
            let (a, b) = (at / n, at % n);
            let column = |j: usize| scorer.fitter.set.column(j);
            let shared = (0..3).map(|j| variances[j] * column(j)[a] * column(j)[b]);
            shared.sum::<f64>() + dispersion * f64::from(a == b)
        };
        let covariance = Cholesky::new((0..n * n).map(entry).collect(), n).unwrap();
        let mut solved = y.clone();
        covariance.solve(&mut solved);
        let log_density = -0.5 * (dot(y, &solved) + covariance.log_determinant());
        let constant = 0.5 * (n as f64 * f64::ln(dispersion) + variances[0].ln());
        assert_close(fit.evidence, log_density + constant, 1e-4);
    });
}

#[test]
fn predicted_moves_match_refits() {
    for (family, effect, tolerance) in [("gaussian", 0.15, 0.15), ("bernoulli", 0.15, 0.6)] {
        let (x, problem) = regression(600, 8, family, effect);
        with_all_columns(&x, &problem, async |_, mut plain| {
            let scorer = &mut plain.scorer;
            let fit = scorer.fit(&[2], &scorer.best()).unwrap();
            let around = Neighborhood::new(&mut scorer.fitter, &fit)
                .unwrap()
                .unwrap();
            let floor = scorer.score(&fit) - 100.0;
            let (without, swaps) = scorer.replacements(&fit, &around, 0, floor);
            let adds = scorer.additions(&fit, &around, floor);
            let mut moves = vec![(Some(2), None, without)];
            moves.extend(adds.iter().map(|&(j, score)| (None, Some(j), score)));
            moves.extend(swaps.iter().map(|&(j, score)| (Some(2), Some(j), score)));
            let mut n_compared = 0;
            for (removed, added, predicted) in moves {
                let Some(refit) = scorer.fit_neighbor(&fit, removed, added).unwrap() else {
                    continue;
                };
                // A feature on the brink of collapse is predicted with doubt, on purpose.
                if scorer
                    .fitter
                    .wald_statistics(&refit)
                    .iter()
                    .all(|&chi2| chi2 > 6.0)
                {
                    let (exact, change) = (scorer.score(&refit), predicted - scorer.score(&fit));
                    let allowed = tolerance * (1.0 + 0.1 * change.abs());
                    assert!(
                        (predicted - exact).abs() < allowed,
                        "{family}: {predicted} is not {exact}"
                    );
                    n_compared += 1;
                }
            }
            assert!(n_compared >= 2, "{family}: {n_compared} moves");
        });
    }
}

#[test]
fn the_cache_forgets_what_is_not_used() {
    let mut cache = Cache::default();
    for key in 0..100 {
        cache.insert(key, key, 8 << 20);
        assert_eq!(cache.get(0), Some(0));
    }
    assert_eq!((cache.get(1), cache.get(99)), (None, Some(99)));
}
