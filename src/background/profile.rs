//! The restricted likelihood of every g at once, for a weighted least-squares problem.
//!
//! With Π the projection off the model's terms, it needs log det(I + gA) and zᵀ(I + gA)⁻¹z for
//! A = Π W^½ K W^½ Π: from A's eigenvalues where those are cheap, and else from Lanczos's method
//! with random probes (Border and Becker, 2019).

use faer::Mat;

use super::Grid;
use super::kinship::Kinship;
use super::lanczos::{Lanczos, Quadrature};
use crate::error::Result;
use crate::kernels::{Columns, log_sum_exp, product};
use crate::linalg::{eigenvalues, orthonormal_basis, project_out};
use crate::problem::Dispersion;
use crate::search::Context;
use crate::status::Shortfall;

/// Up to this many distinct rows, the eigenvalues cost no more than the probes.
const MAX_DECOMPOSED_ROWS: usize = 400;
/// With a dense K, and matrix-free. The share's numerical error is its statistical one over the
/// root of this.
const N_PROBES: [usize; 2] = [47, 15];
/// Lanczos's method stops when further steps change the log likelihood of probable g by less.
const TOLERANCE: f64 = 0.1;
const PROBE_SEED: u64 = 1;
const MAX_STEPS: usize = 200;

/// A weighted least-squares problem.
pub struct Working<'a> {
    pub weights: Vec<f64>,
    pub terms: &'a Columns,
    pub responses: &'a Columns,
    /// The number of samples, for the degrees of freedom.
    pub n_samples: f64,
    /// What multiplies the grid's values of g.
    pub unit: f64,
}

pub struct Profile {
    /// Of A's spectrum.
    pub trace: Quadrature,
    /// log det of the terms' Gram matrix under W.
    pub log_volume: f64,
    /// For each g of the grid, against no background.
    pub log_likelihoods: Vec<f64>,
}

/// The place of the median of unnormalised log probabilities.
pub fn median(logs: &[f64]) -> usize {
    let (log_total, mut below) = (log_sum_exp(logs), 0.0);
    let is_past = |log: &f64| {
        below += (log - log_total).exp();
        below >= 0.5
    };
    logs.iter().position(is_past).unwrap_or(logs.len() - 1)
}

impl Profile {
    /// `None` if the numbers overflow.
    pub async fn new(
        context: &mut Context<'_>,
        grid: &Grid,
        kinship: &Kinship,
        working: Working<'_>,
    ) -> Result<Option<Self>> {
        let roots: Vec<f64> = working.weights.iter().map(|w| w.sqrt()).collect();
        let times_roots = |columns: &Columns| {
            columns
                .iter()
                .map(|x| product(x, &roots))
                .collect::<Columns>()
        };
        let (basis, log_volume) = orthonormal_basis(times_roots(working.terms));
        let projected = |columns: &Columns| {
            let mut columns = times_roots(columns);
            project_out(&basis, &mut columns);
            columns
        };
        let (responses, n) = (projected(working.responses), roots.len());
        let (m, dispersion) = (responses.len() as f64, context.problem.model.dispersion);
        let freedom = (working.n_samples - basis.len() as f64).max(0.0);
        let profile = |trace: Quadrature, squares: &Quadrature| {
            let fit = |g: f64| match dispersion {
                Dispersion::Known(dispersion) => -0.5 * squares.inverse_sum(g) / dispersion,
                Dispersion::Estimated { loss_floor } => {
                    -0.5 * m * freedom * squares.inverse_sum(g).max(2.0 * loss_floor).ln()
                }
            };
            let without = fit(0.0);
            let strengths = grid.strengths.iter().map(|g| g * working.unit);
            let logs: Vec<f64> = strengths
                .map(|g| fit(g) - without - 0.5 * m * trace.log_sum(g))
                .collect();
            logs.iter().all(|log| log.is_finite()).then_some(Self {
                trace,
                log_volume,
                log_likelihoods: logs,
            })
        };

        let groups = context.equal_rows().await;
        if let Kinship::Dense(matrix) = kinship
            && groups.count.max(n / 3) <= MAX_DECOMPOSED_ROWS
        {
            let half = projected(matrix);
            let whole = projected(
                &(0..n)
                    .map(|i| half.iter().map(|x| x[i]).collect())
                    .collect(),
            );
            return Ok(
                decompose(&whole, &responses).and_then(|(trace, squares)| profile(trace, &squares))
            );
        }

        let n_probes = N_PROBES[usize::from(matches!(kinship, Kinship::MatrixFree))];
        // Equal rows get equal signs, which is unbiased once each has the root of its share of them.
        let totals = groups.spread(&groups.sums(&working.weights));
        let shares: Vec<f64> = (working.weights.iter().zip(totals))
            .map(|(w, all)| (w / all).sqrt())
            .collect();
        let signs = groups.random_signs(n_probes, PROBE_SEED);
        let mut probes: Columns = signs.iter().map(|signs| product(signs, &shares)).collect();
        project_out(&basis, &mut probes);
        let n_responses = responses.len();
        let mut runs: Vec<Lanczos> = responses
            .into_iter()
            .chain(probes)
            .map(Lanczos::new)
            .collect();
        let (mut earlier, mut next_check) = (Vec::new(), 6);
        for step in 1.. {
            context.control.check()?;
            let open: Vec<&mut Lanczos> = runs.iter_mut().filter(|run| !run.is_exhausted).collect();
            let vectors = open
                .iter()
                .map(|run| product(&run.current, &roots))
                .collect();
            let images = projected(&kinship.multiply(context, vectors).await);
            open.into_iter()
                .zip(images)
                .for_each(|(run, image)| run.advance(image));
            if step < next_check {
                continue;
            }
            next_check += (step / 4).max(2);
            let (mut trace, mut squares) = (Quadrature::default(), Quadrature::default());
            let mut rules = runs
                .iter()
                .enumerate()
                .map(|(at, run)| match at < n_responses {
                    true => run.add_rule(&mut squares, 1.0),
                    false => run.add_rule(&mut trace, (n_probes as f64).recip()),
                });
            let is_finite = rules.all(|rule| rule.is_some());
            let Some(latest) = is_finite.then(|| profile(trace, &squares)).flatten() else {
                return Ok(None);
            };
            let logs = latest.log_posteriors(grid);
            let log_total = log_sum_exp(&logs);
            let change =
                |(now, before): (&f64, &f64)| (now - log_total).exp() * (now - before).abs();
            if step >= MAX_STEPS {
                context.status.insert(Shortfall::Background);
            } else if earlier.is_empty()
                || logs.iter().zip(&earlier).map(change).sum::<f64>() > TOLERANCE
            {
                earlier = logs;
                continue;
            }
            return Ok(Some(latest));
        }
        unreachable!("the loop returns by its last step")
    }

    /// The log odds of each g against no background.
    pub fn log_posteriors(&self, grid: &Grid) -> Vec<f64> {
        (self
            .log_likelihoods
            .iter()
            .zip(&grid.log_odds)
            .map(|(a, b)| a + b))
        .collect()
    }
}

/// The exact quadratures of A's trace, and of the responses' quadratic forms.
fn decompose(matrix: &Columns, responses: &Columns) -> Option<(Quadrature, Quadrature)> {
    let n = matrix.len();
    let mut vectors = Mat::zeros(n, n);
    let values = eigenvalues(
        Mat::from_fn(n, n, |i, j| matrix[j][i]).as_ref(),
        Some(vectors.as_mut()),
    )?;
    let nodes: Vec<f64> = values.iter().map(|value| value.max(0.0)).collect();
    let square = |k: usize| {
        let loading = |response: &Vec<f64>| crate::kernels::dot(vectors.col_as_slice(k), response);
        responses
            .iter()
            .map(|response| loading(response).powi(2))
            .sum()
    };
    let squares = Quadrature {
        nodes: nodes.clone(),
        weights: (0..n).map(square).collect(),
    };
    let weights = vec![1.0; n];
    Some((Quadrature { nodes, weights }, squares))
}
