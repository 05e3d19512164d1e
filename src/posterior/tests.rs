//! The chains against enumeration.

use super::supports::rake;
use super::*;
use crate::search::{Growth, grow};
use crate::testing::{assert_close, regression, with_all_columns};

#[test]
fn probabilities_match_enumeration_within_their_errors() {
    let mut n_doubtful = 0;
    let effects = [0.05, 0.1, 0.15, 0.25];
    for (family, effect) in ["gaussian", "bernoulli"]
        .into_iter()
        .flat_map(|f| effects.map(|e| (f, e)))
    {
        let (x, problem) = regression(80, 7, family, effect);
        with_all_columns(&x, &problem, async |context, mut plain| {
            let (mut scorer, mut exact, mut all) = (plain.scorer.clone(), [0.0; 7], 0.0);
            for subset in 0..1 << 7 {
                let support: Vec<usize> = (1..=7).filter(|j| subset >> (j - 1) & 1 == 1).collect();
                let fit = scorer.fit(&support, &scorer.best()).unwrap();
                let mass = f64::from(fit.support == support) * scorer.score(&fit).exp();
                support.iter().for_each(|j| exact[j - 1] += mass);
                all += mass;
            }
            grow(context, &mut plain, Growth::ToTheEnd).await.unwrap();
            let posterior = Posterior::explore(context, &mut [plain]).await.unwrap();
            n_doubtful += exact
                .iter()
                .filter(|&mass| (0.2..0.8).contains(&(mass / all)))
                .count();
            for (j, mass) in exact.iter().enumerate() {
                let gap = (posterior.probabilities[j] - mass / all).abs();
                assert!(
                    gap < 0.01 + 3.0 * posterior.errors[j],
                    "{family}, {j}: off by {gap}"
                );
                let holders = posterior
                    .supports
                    .iter()
                    .filter(|(draw, _)| draw.fit.holds(j + 1));
                assert_close(
                    holders.map(|support| support.1).sum(),
                    posterior.probabilities[j],
                    0.01,
                );
            }
        });
    }
    assert!(n_doubtful >= 2);
}

#[test]
fn raking_meets_the_margins() {
    let mut weights = [0.4, 0.3, 0.2, 0.1];
    rake(&mut weights, &[(vec![0, 1], 0.5), (vec![0, 2], 0.9)]);
    assert_close(weights[0] + weights[1], 0.5, 1e-6);
    assert_close(weights[0] + weights[2], 0.9, 1e-6);
    assert_close(weights.iter().sum(), 1.0, 1e-12);
}
