//! Every divergence against finite differences, and the coupled ones against their definitions.

use super::*;
use crate::kernels::{dot, total, zeros};
use crate::testing::{assert_close, random_columns};

const N: usize = 24;
const LINKS: [&str; 7] = [
    "identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt",
];

/// Uniform between two numbers.
fn uniform(n: usize, low: f64, high: f64, seed: u64) -> Vec<f64> {
    let draws = random_columns(n, 1, seed).remove(0);
    map_rows([&draws], |[x]| low + (high - low) * (x + 1.0) / 2.0)
}

/// Whole numbers from `low` to `high`.
fn whole(n: usize, low: f64, high: f64, seed: u64) -> Vec<f64> {
    map_rows([&uniform(n, low, high + 1.0, seed)], |[x]| x.floor())
}

fn response(y: Columns, weights: Vec<f64>) -> Response {
    let offset = zeros(weights.len(), 1);
    Response::new(y, weights, offset)
}

fn separable(name: &str, parameter: f64, link: &str) -> Separable {
    Separable {
        generator: generator(name, parameter).unwrap(),
        link: Link::from_name(link).unwrap(),
    }
}

fn expand(divergence: &dyn Divergence, response: &Response, eta: &[f64]) -> Expansion {
    let eta = eta.chunks(response.weights.len()).map(<[f64]>::to_vec);
    let expansion = divergence.expand(response, &eta.collect(), 0.0);
    expansion.unwrap().expect("η is valid")
}

/// Central differences of the loss and of the residual. `eta` holds the outputs end to end.
fn slopes(d: &dyn Divergence, response: &Response, eta: &[f64], along: &[f64]) -> (f64, Vec<f64>) {
    const STEP: f64 = 1e-5;
    let [up, down] = [STEP, -STEP].map(|step| {
        let moved = map_rows([eta, along], |[eta, along]| eta + step * along);
        expand(d, response, &moved)
    });
    let slope = |[up, down]: [f64; 2]| (up - down) / (2.0 * STEP);
    let residuals = [&up.residual.concat()[..], &down.residual.concat()];
    (slope([up.loss, down.loss]), map_rows(residuals, slope))
}

#[track_caller]
fn assert_gradient(divergence: &dyn Divergence, response: &Response, eta: &[f64], tolerance: f64) {
    let residual = expand(divergence, response, eta).residual.concat();
    for along in random_columns(eta.len(), 3, 11) {
        let (slope, _) = slopes(divergence, response, eta, &along);
        assert_close(-dot(&residual, &along), slope, tolerance);
    }
}

/// For a loss of one output whose expected curvature is its second derivative.
#[track_caller]
fn assert_derivatives(divergence: &dyn Divergence, response: &Response, eta: &[f64]) {
    assert_gradient(divergence, response, eta, 1e-5);
    let expansion = expand(divergence, response, eta);
    assert!(expansion.weights.iter().all(|&weight| weight > 0.0));
    let columns = random_columns(eta.len(), 5, 12);
    let curvatures = expansion.curvatures_along(&slices(&columns));
    let one_by_one: Columns = columns.iter().map(|x| expansion.weigh(x)).collect();
    assert_eq!(expansion.weigh_all(&slices(&columns)), one_by_one);
    for (x, curvature) in columns.iter().zip(curvatures) {
        let (weighed, (_, changes)) = (expansion.weigh(x), slopes(divergence, response, eta, x));
        (weighed.iter().zip(changes)).for_each(|(&ours, change)| assert_close(ours, -change, 1e-6));
        assert_close(curvature, dot(x, &weighed), 1e-10);
    }
}

fn assert_weights_are_the_diagonal(divergence: &dyn Divergence, y: Columns, eta: &[f64]) {
    let expansion = expand(divergence, &response(y, vec![1.0; eta.len()]), eta);
    for (i, &weight) in expansion.weights.iter().enumerate() {
        let unit: Vec<f64> = (0..eta.len()).map(|j| f64::from(i == j)).collect();
        assert_close(weight, expansion.weigh(&unit)[i], 1e-10);
    }
}

/// Each row as often as its weight says.
fn repeated(column: &[f64], weights: &[f64]) -> Vec<f64> {
    let runs = column.iter().zip(weights);
    runs.flat_map(|(&x, &w)| vec![x; w as usize]).collect()
}

fn assert_weights_are_repeats(divergence: &dyn Divergence, weighted: &Response, eta: &[f64]) {
    let repeat = |column: &[f64]| repeated(column, &weighted.weights);
    let y: Columns = weighted.y.iter().map(|y| repeat(y)).collect();
    let rows = response(y, vec![1.0; repeat(eta).len()]);
    let ours = expand(divergence, weighted, eta);
    let expected = expand(divergence, &rows, &repeat(eta));
    assert_close(ours.loss, expected.loss, 1e-11);
    assert_close(total(&ours.weights), total(&expected.weights), 1e-11);
}

#[test]
fn every_family_and_link_has_the_gradient_and_expected_curvature_of_its_loss() {
    let families = [
        ("gaussian", 0.0),
        ("bernoulli", 0.0),
        ("poisson", 0.0),
        ("gamma", 0.0),
        ("tweedie", 1.4),
        ("tweedie", 3.0),
        ("linex", -0.7),
        ("negative_binomial", 2.5),
    ];
    for link in LINKS {
        // Means between 0 and 1, which every family allows.
        let eta = match link {
            "identity" | "sqrt" => uniform(N, 0.2, 0.8, 1),
            "inverse" => uniform(N, 1.3, 4.0, 1),
            _ => uniform(N, -2.0, -0.2, 1),
        };
        let weights = uniform(N, 0.3, 3.0, 2);
        for (name, parameter) in families {
            let divergence = separable(name, parameter, link);
            let apart = response(vec![uniform(N, 0.05, 0.95, 3)], weights.clone());
            assert_gradient(&divergence, &apart, &eta, 1e-7);
            // The second derivative is linear in y, so its expectation is its value at y = μ.
            let means = divergence.link.means_and_slopes(&eta).0;
            let terms = divergence.generator.terms(&apart.y[0], &means).unwrap();
            let (away, at_means) = (
                expand(&divergence, &apart, &eta),
                response(vec![means], weights.clone()),
            );
            assert_derivatives(&divergence, &at_means, &eta);
            assert_eq!(away.weights, expand(&divergence, &at_means, &eta).weights);
            assert_close(away.loss, dot(&terms.divergence, &weights), 1e-12);
        }
    }
}

#[test]
fn the_loss_follows_its_gradient_far_into_the_tails() {
    let profiled = ProfiledNegativeBinomial {
        link: Link::Log,
        shape: None,
    };
    let cases: [(&dyn Divergence, &[f64]); 9] = [
        (
            &separable("bernoulli", 0.0, "logit"),
            &[-900.0, -40.0, 28.0, 33.0, 40.0, 900.0],
        ),
        (
            &separable("bernoulli", 0.0, "probit"),
            &[-60.0, -30.0, -9.0, 7.5, 9.0, 30.0, 60.0],
        ),
        (
            &separable("bernoulli", 0.0, "cloglog"),
            &[-900.0, -40.0, 3.4, 5.0, 40.0, 900.0],
        ),
        (&separable("bernoulli", 0.0, "log"), &[-900.0]),
        (
            &separable("poisson", 0.0, "log"),
            &[-900.0, -300.0, 299.0, 900.0],
        ),
        (&separable("poisson", 0.0, "logit"), &[-40.0, 40.0]),
        (&separable("poisson", 0.0, "probit"), &[-9.0, 9.0]),
        (
            &separable("negative_binomial", 2.0, "log"),
            &[-900.0, 400.0, 900.0],
        ),
        (&profiled, &[-900.0]),
    ];
    for (divergence, etas) in cases {
        for (&eta, y) in etas.iter().flat_map(|eta| [(eta, 0.0), (eta, 1.0)]) {
            assert_gradient(
                divergence,
                &response(vec![vec![y]], vec![1.0]),
                &[eta],
                1e-5,
            );
        }
    }
    let one = response(vec![vec![1.0]], vec![1.0]);
    assert_gradient(&separable("gamma", 0.0, "log"), &one, &[900.0], 1e-5);
    // From scipy.special.log_ndtr.
    for (link, loss) in [
        ("logit", 40.0),
        ("probit", 804.608_442_013_753_9),
        ("cloglog", 40.0),
    ] {
        let divergence = separable("bernoulli", 0.0, link);
        assert_close(expand(&divergence, &one, &[-40.0]).loss, loss, 1e-13);
    }
}

#[test]
fn the_profiled_negative_binomial_has_the_gradient_of_its_loss() {
    let counts = map_rows([&uniform(N, 0.0, 3.5, 1)], |[x]| x.exp_m1().floor());
    let response = response(vec![counts], uniform(N, 0.3, 3.0, 2));
    for link in [Link::Log, Link::Sqrt, Link::Identity] {
        let (divergence, eta) = (
            ProfiledNegativeBinomial { link, shape: None },
            uniform(N, 1.0, 3.0, 3),
        );
        assert!(expand(&divergence, &response, &eta).shape > 0.0);
        // θ is found to about four digits.
        assert_gradient(&divergence, &response, &eta, 2e-3);
    }
}

#[test]
fn the_multinomial_has_the_derivatives_of_its_loss_however_wrong_a_class_is() {
    let response = response(vec![whole(N, 0.0, 3.0, 1)], uniform(N, 0.3, 3.0, 2));
    for size in [2.0, 60.0, 900.0] {
        let eta = uniform(3 * N, -size, size, 3);
        assert_gradient(&Multinomial, &response, &eta, 1e-5);
        let x = uniform(N, -1.0, 1.0, 4);
        let hessian = expand(&Multinomial, &response, &eta).hessian(&[&x]);
        for a in 0..3 {
            let mut along = zeros(N, 3);
            along[a] = x.clone();
            let (_, changes) = slopes(&Multinomial, &response, &eta, &along.concat());
            for (b, changes) in changes.chunks(N).enumerate() {
                assert_close(hessian[3 * a + b], -dot(&x, changes), 1e-6);
            }
        }
    }
}

/// Time, event, stratum and start, with many ties or with none.
fn survival(n: usize, has_ties: bool) -> Columns {
    let draw = if has_ties { whole } else { uniform };
    let (starts, lengths) = (draw(n, 0.0, 5.0, 1), draw(n, 1.0, 4.0, 2));
    let times = map_rows([&starts, &lengths], |[start, length]| start + length);
    let events = map_rows([&whole(n, 0.0, 2.0, 3)], |[x]| x.min(1.0));
    vec![times, events, whole(n, 0.0, 2.0, 4), starts]
}

fn log_sum_exp(terms: &[f64]) -> f64 {
    let top = terms.iter().fold(f64::NEG_INFINITY, |a, &b| a.max(b));
    top + terms.iter().map(|x| (x - top).exp()).sum::<f64>().ln()
}

fn efrons_loss(y: &[Vec<f64>], eta: &[f64]) -> f64 {
    let rows = || 0..eta.len();
    let term = |i: usize| {
        let is_at_risk = |&j: &usize| {
            let has_started = y.get(3).is_none_or(|starts| starts[j] < y[0][i]);
            has_started && y[0][j] >= y[0][i] && y.get(2).is_none_or(|s| s[j] == s[i])
        };
        let is_tied = |&j: &usize| y[0][j] == y[0][i] && y[1][j] == 1.0;
        let tied: Vec<usize> = rows().filter(is_at_risk).filter(is_tied).collect();
        let left = tied.iter().filter(|&&j| j >= i).count() as f64 / tied.len() as f64;
        let log_risk = |j: usize| eta[j] + if is_tied(&j) { left.ln() } else { 0.0 };
        log_sum_exp(&rows().filter(is_at_risk).map(log_risk).collect::<Vec<_>>()) - eta[i]
    };
    rows().filter(|&i| y[1][i] == 1.0).map(term).sum()
}

#[test]
fn cox_follows_efrons_definition_with_strata_and_late_entry_at_any_spread_of_risks() {
    for (n, has_ties) in [(1, true), (5, false), (70, true), (70, false)] {
        for (width, size) in [
            (2, 2.0),
            (3, 2.0),
            (4, 2.0),
            (2, 900.0),
            (4, 45.0),
            (4, 900.0),
        ] {
            let (y, eta) = (&survival(n, has_ties)[..width], uniform(n, -size, size, 5));
            let loss = expand(&Cox, &response(y.to_vec(), vec![1.0; n]), &eta).loss;
            assert_close(loss, efrons_loss(y, &eta), 1e-12);
            assert_derivatives(&Cox, &response(y.to_vec(), uniform(n, 0.2, 3.0, 6)), &eta);
            assert_weights_are_repeats(&Cox, &response(y.to_vec(), whole(n, 1.0, 3.0, 6)), &eta);
            assert_weights_are_the_diagonal(&Cox, y.to_vec(), &eta);
        }
    }
}

#[test]
fn cox_is_continuous_in_the_weights() {
    let (eta, x) = (uniform(N, -2.0, 2.0, 5), uniform(N, -1.0, 1.0, 6));
    for (has_ties, weight) in [(false, 1.0), (true, 1.0), (true, 2.0), (false, 10_000.0)] {
        let at = |weight: f64| {
            let response = response(survival(N, has_ties), vec![weight; N]);
            let expansion = expand(&Cox, &response, &eta);
            let curvature = expansion.curvatures_along(&[&x])[0];
            [expansion.loss, dot(&expansion.residual[0], &x), curvature]
        };
        for change in [-1e-6, 1e-15, 1e-12, 1e-6] {
            for (moved, whole) in at(weight * (1.0 + change)).into_iter().zip(at(weight)) {
                assert_close(moved, whole, 1e-4);
            }
        }
    }
}

/// By the recursion for elementary symmetric polynomials, in logarithms.
fn conditional_loss(y: &[Vec<f64>], eta: &[f64]) -> f64 {
    let of_stratum = |stratum: usize| {
        let rows = (0..eta.len()).filter(|&i| y[1][i] == stratum as f64);
        let cases = rows.clone().filter(|&i| y[0][i] == 1.0).count();
        let mut sums = vec![-1e300; cases + 1];
        sums[0] = 0.0;
        for i in rows.clone() {
            for k in (1..=cases).rev() {
                sums[k] = log_sum_exp(&[sums[k], sums[k - 1] + eta[i]]);
            }
        }
        sums[cases] - rows.map(|i| y[0][i] * eta[i]).sum::<f64>()
    };
    (0..eta.len()).map(of_stratum).sum()
}

#[test]
fn the_conditional_likelihood_is_exact_for_matched_sets_and_large_centres() {
    let designs = [
        (60, 20.0, 0.4),
        (90, 6.0, 0.5),
        (300, 1.0, 0.03),
        (200, 0.0, 0.97),
        (900, 0.0, 0.4),
    ];
    for (n, last_stratum, share) in designs {
        let outcomes = map_rows([&uniform(n, 0.0, 1.0, 1)], |[x]| f64::from(x < share));
        let y = vec![outcomes, whole(n, 0.0, last_stratum, 2)];
        for size in [0.0, 2.0, 12.0, 200.0] {
            let eta = uniform(n, 3.0 - size, 3.0 + size, 3);
            let loss = expand(
                &ConditionalLogistic,
                &response(y.clone(), vec![1.0; n]),
                &eta,
            )
            .loss;
            assert_close(loss, conditional_loss(&y, &eta), 1e-12);
            let weighted = response(y.clone(), whole(n, 1.0, 3.0, 4));
            assert_derivatives(&ConditionalLogistic, &weighted, &eta);
            assert_weights_are_repeats(&ConditionalLogistic, &weighted, &eta);
            assert_weights_are_the_diagonal(&ConditionalLogistic, y.clone(), &eta);
        }
    }
}

#[test]
fn the_conditional_likelihood_refuses_fractional_weights() {
    let response = response(vec![vec![0.0, 1.0], vec![0.0; 2]], vec![1.0, 0.5]);
    assert!(
        ConditionalLogistic
            .expand(&response, &zeros(2, 1), 0.0)
            .is_err()
    );
}
