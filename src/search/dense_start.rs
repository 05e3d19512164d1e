//! Starts from the whole working set at once: a ridge fit, ICM, then backward elimination.
//!
//! Forward moves can be led astray by an early wrong pick; here all features compete together.
//! It all runs on the least-squares model at the best support, so it only proposes.

use super::moves::{BACKWARD_MARGIN, backward};
use crate::divergence::pearson;
use crate::error::Result;
use crate::icm::{self, Conditional};
use crate::kernels::{Columns, add_scaled, dot, product, weighted_gram, weighted_squares};
use crate::linalg::Cholesky;
use crate::prior::GdPrior;
use crate::score::Scorer;

/// One start takes each of these shares of the response's variance to be noise.
const NOISE_SHARES: [f64; 3] = [0.03, 0.1, 0.01];
const RIDGE_SWEEPS: usize = 5;
const ICM_SWEEPS: usize = 20;

struct LeastSquares<'a> {
    columns: &'a [&'a [f64]],
    weighted: &'a Columns,
    curvatures: &'a [f64],
    residual: Vec<f64>,
    dispersion: f64,
}

impl LeastSquares<'_> {
    fn refit_fixed(&mut self, n_fixed: usize) -> Result<()> {
        (0..n_fixed).try_for_each(|j| self.minimize(j, 0.0, 0.0).map(drop))
    }
}

impl Conditional for LeastSquares<'_> {
    fn minimize(&mut self, j: usize, current: f64, precision: f64) -> Result<f64> {
        let product = dot(self.columns[j], &self.residual) + self.curvatures[j] * current;
        let updated = product / (self.curvatures[j] + self.dispersion * precision);
        self.shift(j, updated - current)?;
        Ok(updated)
    }

    fn shift(&mut self, j: usize, change: f64) -> Result<()> {
        add_scaled(&mut self.residual, -change, &self.weighted[j]);
        Ok(())
    }
}

/// For one output and no background.
pub fn dense_starts(scorer: &mut Scorer) -> Result<()> {
    let (set, best) = (scorer.fitter.set.clone(), scorer.best());
    let expansion = scorer.fitter.state_at(&best)?.expansion.clone();
    let columns = set.views(0..set.len());
    let weighted: Columns = columns
        .iter()
        .map(|x| product(x, &expansion.weights))
        .collect();
    let curvatures = weighted_squares(&columns, &expansion.weights);
    let mut empty = LeastSquares {
        columns: &columns,
        weighted: &weighted,
        curvatures: &curvatures,
        residual: expansion.residual[0].clone(),
        dispersion: 0.0,
    };
    for (&member, beta) in best.support.iter().zip(&best.coef[set.n_fixed..]) {
        empty.shift(member, -beta)?;
    }
    (0..RIDGE_SWEEPS).try_for_each(|_| empty.refit_fixed(set.n_fixed))?;
    let total = pearson(&empty.residual, &expansion.weights);
    for &share in &NOISE_SHARES {
        let mut loss = LeastSquares {
            residual: empty.residual.clone(),
            dispersion: share * total / scorer.fitter.scale.total_weight,
            ..empty
        };
        let survivors = ridge_then_icm(scorer, &mut loss, total)?;
        let support = eliminate(
            scorer,
            &expansion.weights,
            &empty.residual,
            survivors,
            total,
        );
        let fit = scorer.fit(&support, &scorer.best())?;
        backward(scorer, fit, BACKWARD_MARGIN)?;
    }
    Ok(())
}

/// The survivors, strongest first.
fn ridge_then_icm(scorer: &Scorer, loss: &mut LeastSquares, total: f64) -> Result<Vec<usize>> {
    let candidates = scorer.fitter.set.candidates();
    let typical = loss.curvatures[candidates.clone()].iter().sum::<f64>() / candidates.len() as f64;
    // The prior that spreads the whole response evenly over the columns.
    let ridge = candidates.len() as f64 * typical / total;
    let prior = GdPrior {
        lambda: 0.5,
        tau: 0.05 * (loss.dispersion / typical).sqrt(),
    };
    let mut coef = vec![0.0; candidates.end];
    for sweep in 0..RIDGE_SWEEPS + ICM_SWEEPS {
        scorer.fitter.control.check()?;
        if sweep < RIDGE_SWEEPS {
            for j in candidates.clone() {
                coef[j] = loss.minimize(j, coef[j], ridge)?;
            }
        } else {
            icm::sweep(loss, &mut coef, prior)?;
        }
        loss.refit_fixed(candidates.start)?;
    }
    let mut survivors: Vec<usize> = candidates.filter(|&j| coef[j] != 0.0).collect();
    survivors.sort_by(|&a, &b| coef[b].abs().total_cmp(&coef[a].abs()));
    survivors.truncate((0.7 * scorer.fitter.scale.total_weight).min(600.0) as usize);
    Ok(survivors)
}

/// The most promising support on the way down that is larger than the best so far.
fn eliminate(
    scorer: &Scorer,
    weights: &[f64],
    residual: &[f64],
    mut members: Vec<usize>,
    total: f64,
) -> Vec<usize> {
    let set = &scorer.fitter.set;
    let gram = weighted_gram(&set.views(set.with_fixed(&members)), weights);
    let order = set.n_fixed + members.len();
    let mut rows: Vec<usize> = (0..order).collect();
    let factor = loop {
        let block = rows.iter().flat_map(|&i| rows.iter().map(move |&j| (i, j)));
        match Cholesky::new(
            block.map(|(i, j)| gram[i * order + j]).collect(),
            rows.len(),
        ) {
            Ok(factor) => break factor,
            Err(row) if row < set.n_fixed => return Vec::new(),
            Err(row) => drop((rows.remove(row), members.remove(row - set.n_fixed))),
        }
    };
    let products: Vec<f64> = set
        .with_fixed(&members)
        .map(|j| dot(set.column(j), residual))
        .collect();
    let mut coef = products.clone();
    factor.solve(&mut coef);
    let mut covariance = factor.inverse();
    let mut squares = (total - dot(&coef, &products)).max(1e-12 * total);

    let samples = scorer.fitter.scale.total_weight;
    let mut alive: Vec<usize> = (set.n_fixed..coef.len()).collect();
    let mut chosen = (f64::NEG_INFINITY, Vec::new());
    loop {
        let size = alive.len() as f64;
        // A feature's Occam factor is about two nats.
        let score = scorer.size_term(alive.len()) - 2.0 * size - 0.5 * samples * squares.ln();
        if score > chosen.0 {
            chosen = (
                score,
                alive.iter().map(|i| members[i - set.n_fixed]).collect(),
            );
        }
        if alive.len() <= (scorer.best().size() + 2).min(scorer.prior.max_size()) {
            break;
        }
        let cost = |&i: &usize| coef[i] * coef[i] / covariance[i][i];
        let weakest = (0..alive.len()).min_by(|&a, &b| cost(&alive[a]).total_cmp(&cost(&alive[b])));
        let gone = alive.remove(weakest.expect("some member is alive"));
        squares += cost(&gone);
        let pivot = std::mem::take(&mut covariance[gone]);
        let beta = coef[gone];
        add_scaled(&mut coef, -beta / pivot[gone], &pivot);
        for &i in &alive {
            add_scaled(&mut covariance[i], -pivot[i] / pivot[gone], &pivot);
        }
    }
    chosen.1.sort_unstable();
    chosen.1
}
