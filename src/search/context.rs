//! What all parts of one fit share: the problem, X, and what the first pass learnt about X.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Component, RowGroups, Survey, anchor_lambda};
use crate::control::Control;
use crate::error::{Result, require_memory};
use crate::kernels::{
    Columns, add_combination, add_scaled, cross, dot, product, slices, sum_of, total, zeros,
};
use crate::prior::SupportPrior;
use crate::problem::{Origin, Problem};
use crate::scan::{Passes, Request};
use crate::score::{Candidates, Fitter, Scorer, decoupled};
use crate::status::Status;

/// So many columns show how correlated X's columns are.
const N_SAMPLED_COLUMNS: usize = 32;
/// From this squared correlation on, columns are nearly copies.
const COPY_R2: f64 = 0.9;
/// So many random vectors estimate a quadratic form in every column, to about a sixth.
const N_SKETCH_VECTORS: usize = 64;
/// More outputs than this add nothing to telling rows apart.
const MAX_FINGERPRINT_OUTPUTS: usize = 50;

pub struct Context<'a> {
    pub problem: &'a Problem,
    pub passes: &'a Passes<'a>,
    pub control: Arc<Control>,
    /// What standardises each column: (x − centre) × factor. The factor is 0 for no candidate.
    pub centres: Vec<f64>,
    pub factors: Vec<f64>,
    /// Each standardised column's sum of squares given the covariates; 0 for no candidate.
    pub squares: Vec<f64>,
    pub n_candidates: usize,
    pub total_weight: f64,
    /// The mean squared correlation of two columns, less what chance gives.
    pub excess_correlation: f64,
    /// The share of pairs of columns that are nearly copies.
    pub copy_share: f64,
    /// A typical column's squared correlations with all columns, summed, less what chance gives.
    pub ld_score: f64,
    pub status: Status,
    /// Whether the guard has found the likelihood flattering in any component.
    pub is_likelihood_doubted: bool,
    null_residuals: Columns,
    row_groups: Option<Arc<RowGroups>>,
}

/// One sum of the columns, which a rotation or reflection of them leaves alone, so that neither the
/// labels of classes nor the sign of y matter: that along their third moment.
fn along_own_direction(columns: &Columns, weights: &[f64]) -> Vec<f64> {
    let mut lengths = vec![0.0; weights.len()];
    columns
        .iter()
        .for_each(|x| add_scaled(&mut lengths, 1.0, &product(x, x)));
    let unit = (dot(&lengths, weights) / total(weights))
        .max(1e-200)
        .recip();
    let moment = |x: &Vec<f64>| {
        sum_of([x, &lengths, weights], move |[x, length, w]| {
            w * x * unit.sqrt() * length * unit
        })
    };
    let mut direction: Vec<f64> = columns.iter().map(moment).collect();
    // Symmetric data have no third moment.
    if dot(&direction, &direction).sqrt() < 1e-8 * total(weights) {
        direction[0] = 1.0;
    }
    let mut sum = zeros(weights.len(), 1);
    add_combination(&slices(columns), |a, _| direction[a], &mut sum);
    sum.remove(0)
}

impl<'a> Context<'a> {
    /// Makes the first pass. Also returns the model without a background, with a survey at its
    /// empty support.
    pub async fn new(
        problem: &'a Problem,
        passes: &'a Passes<'a>,
        control: Arc<Control>,
    ) -> Result<(Self, Component)> {
        let model = &problem.model;
        let fixed = Candidates {
            columns: model.fixed.clone(),
            ..Candidates::default()
        };
        let lambda = anchor_lambda(problem.lambdas.as_deref());
        let start = model.start.clone();
        let fitter = Fitter::new(
            model.clone(),
            fixed,
            Vec::new(),
            start,
            lambda,
            control.clone(),
        )?;
        let null = &fitter.null_state;
        let residuals = problem
            .rows
            .transpose(decoupled(&null.expansion, null.residual().clone()));
        let mut context = Self {
            problem,
            passes,
            control,
            centres: Vec::new(),
            factors: Vec::new(),
            squares: Vec::new(),
            n_candidates: 0,
            total_weight: fitter.scale.total_weight,
            excess_correlation: 0.0,
            copy_share: 0.0,
            ld_score: 1.0,
            status: Status::new(),
            is_likelihood_doubted: false,
            null_residuals: residuals
                .iter()
                .take(MAX_FINGERPRINT_OUTPUTS)
                .cloned()
                .collect(),
            row_groups: None,
        };

        let probe = context.sample_correlations()?;
        let mut requests = vec![
            Request::Standardization,
            Request::Squares(residuals.clone()),
            Request::Squares(vec![probe]),
        ];
        if problem.rows.is_whitened() {
            let roots: Vec<f64> = model.response.weights.iter().map(|w| w.sqrt()).collect();
            let sketch = context
                .sketch()
                .iter()
                .map(|z| product(z, &roots))
                .collect();
            requests.push(Request::Squares(problem.rows.transpose(sketch)));
        }
        require_memory(16 * problem.n_features, "the statistics of every feature")?;
        let mut answers = passes.vectors(requests).await.into_iter();
        let [centres, factors, free, squared_gradients, likeness] =
            std::array::from_fn(|_| answers.next().unwrap_or_default());
        let n = context.total_weight;
        let square = |(&factor, free): (&f64, &f64)| if factor > 0.0 { n * free } else { 0.0 };
        context.squares = factors.iter().zip(&free).map(square).collect();
        context.n_candidates = factors.iter().filter(|&&factor| factor > 0.0).count();
        (context.centres, context.factors) = (centres, factors);
        context.set_ld_score(total(&likeness) / (n * n));

        let (p, weights) = (context.n_candidates, problem.log_weights.clone());
        let prior = SupportPrior::new(p, problem.max_size, problem.size_penalty, weights);
        let mut plain = Component::new(Scorer::new(fitter, prior)?, None, answers.next());
        plain.survey = Survey::marginal(&context, &plain, &residuals, squared_gradients);
        Ok((context, plain))
    }

    /// Sets `excess_correlation` from evenly spaced columns, and returns a unit sum of them.
    fn sample_correlations(&mut self) -> Result<Vec<f64>> {
        let (p, excluded) = (self.problem.n_features, &self.problem.frame.excluded);
        let count = N_SAMPLED_COLUMNS.min(p);
        let mut features: Vec<usize> = (0..count).map(|i| i * p / count).collect();
        features.retain(|j| excluded.binary_search(j).is_err());
        let (_, columns) = self.given_covariates(&features)?;
        let weighted = self.weighted(&columns);
        let gram = cross(&slices(&columns), &slices(&weighted));
        let is_sound = |&j: &usize| gram[j][j] > 1e-6 * self.total_weight;
        let sound: Vec<usize> = (0..gram.len()).filter(is_sound).collect();
        let pairs = (sound.iter().enumerate())
            .flat_map(|(at, &i)| sound[..at].iter().map(move |&j| (i, j)));
        let squares: Vec<f64> =
            (pairs.map(|(i, j)| gram[i][j].powi(2) / (gram[i][i] * gram[j][j]))).collect();
        if !squares.is_empty() {
            // One pair may be neighbours by chance.
            let n_copies = squares
                .iter()
                .filter(|&&r2| r2 > COPY_R2)
                .count()
                .saturating_sub(1);
            self.copy_share = n_copies as f64 / squares.len() as f64;
            self.excess_correlation = total(&squares) / squares.len() as f64 - 1.0 / self.freedom();
        }
        let mut probe = zeros(self.problem.model.n_rows(), 1);
        let views: Vec<&[f64]> = sound.iter().map(|&j| &weighted[j][..]).collect();
        let unit = (sound.len() as f64).sqrt().recip();
        add_combination(
            &views,
            |j, _| if j % 2 == 0 { unit } else { -unit },
            &mut probe,
        );
        Ok(self.problem.rows.scatter(probe.remove(0)))
    }

    /// From the probe's squared correlations with all columns, which see the neighbours that a
    /// sample of pairs would miss.
    fn set_ld_score(&mut self, squared_correlations: f64) {
        let p = self.n_candidates as f64;
        let chance = (p + (2.0 * p).sqrt()) / self.freedom();
        let widespread = if self.are_columns_related() {
            p * self.excess_correlation
        } else {
            0.0
        };
        self.ld_score = (squared_correlations - chance)
            .max(1.0 + widespread)
            .min(p.max(1.0));
    }

    /// The samples, less the intercept and the covariates.
    pub fn freedom(&self) -> f64 {
        let n_terms = self.problem.covariate_basis.len() + usize::from(self.problem.frame.centred);
        (self.total_weight - n_terms as f64).max(0.5)
    }

    /// The mean squared correlation of two columns.
    pub fn typical_r2(&self) -> f64 {
        self.freedom().recip() + self.excess_correlation.max(0.0)
    }

    /// Whether squared correlations among the columns are half again what chance gives.
    pub fn are_columns_related(&self) -> bool {
        self.excess_correlation * self.freedom() > 0.5
    }

    /// The multiply-adds of a product with X.
    pub fn pass_work(&self, nominal_rows: f64) -> f64 {
        nominal_rows * self.problem.n_features as f64
    }

    /// Standardised columns on the model's rows, not yet whitened. Constant ones are left out.
    pub fn gather(&self, features: &[usize]) -> Result<(Vec<Origin>, Columns)> {
        self.control.check()?;
        // The copies, and what a background makes of them.
        require_memory(
            3 * features.len() * self.problem.frame.weights.len(),
            "copies of X's columns",
        )?;
        Ok(self
            .problem
            .standardize(features, self.passes.gather(features)?))
    }

    /// [`Self::gather`], less what the covariates explain.
    pub fn given_covariates(&self, features: &[usize]) -> Result<(Vec<Origin>, Columns)> {
        let (origins, mut columns) = self.gather(features)?;
        let basis = &self.problem.covariate_basis;
        let loadings = cross(&slices(&self.weighted(basis)), &slices(&columns));
        add_combination(
            &slices(basis),
            |b, j| -loadings[j][b] / self.total_weight,
            &mut columns,
        );
        Ok((origins, columns))
    }

    /// Times the frequency weights.
    pub fn weighted(&self, columns: &Columns) -> Columns {
        let weights = &self.problem.model.response.weights;
        columns.iter().map(|x| product(x, weights)).collect()
    }

    /// Vectors z with Σ zzᵀ = I: exactly where that takes few, and else on average.
    pub fn sketch(&self) -> Columns {
        let n = self.problem.model.n_rows();
        if n <= 2 * N_SKETCH_VECTORS {
            return (0..n)
                .map(|j| (0..n).map(|i| f64::from(i == j)).collect())
                .collect();
        }
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let unit = (N_SKETCH_VECTORS as f64).sqrt().recip();
        let mut entry = |_| if rng.random() { unit } else { -unit };
        (0..N_SKETCH_VECTORS)
            .map(|_| (0..n).map(&mut entry).collect())
            .collect()
    }

    /// Groups the rows that are equal in these fingerprints of X, and in the covariates and offset.
    pub fn group_rows(&self, mut fingerprints: Vec<f64>) -> RowGroups {
        if self.problem.rows.is_whitened() {
            return RowGroups::singletons(fingerprints.len());
        }
        let weights = &self.problem.model.response.weights;
        let spread = |x: &[f64]| (dot(&product(x, x), weights) / self.total_weight).sqrt();
        let unit = spread(&fingerprints).max(f64::MIN_POSITIVE);
        let mut others = slices(&self.problem.covariate_basis);
        let offset = along_own_direction(&self.problem.model.response.offset, weights);
        others.push(&offset);
        // Square roots of distinct numbers, so that different rows do not sum alike.
        let factor = |j: usize| unit / spread(others[j]).max(1e-150) / (j as f64 + 1.7).sqrt();
        let factors: Vec<f64> = (0..others.len()).map(factor).collect();
        add_combination(
            &others,
            |j, _| factors[j],
            std::slice::from_mut(&mut fingerprints),
        );
        RowGroups::of_ties(&fingerprints, 1e-11 * unit)
    }

    /// The rows that are equal in X, a given kinship, the covariates and the offset. The first call
    /// makes a pass.
    ///
    /// K times the residual puts the rows in an order that the data fix. Where X and y are discrete
    /// it ties unequal rows too, so K times a random vector tells those apart.
    pub async fn equal_rows(&mut self) -> Arc<RowGroups> {
        if let Some(groups) = &self.row_groups {
            return groups.clone();
        }
        let (weights, mut rng) = (
            &self.problem.frame.weights,
            Xoshiro256PlusPlus::seed_from_u64(0),
        );
        let mut vectors = self.null_residuals.clone();
        vectors.push(
            weights
                .iter()
                .map(|w| w * (rng.random::<f64>() - 0.5))
                .collect(),
        );
        let request = Request::Kinship(vectors.clone());
        let mut images = self.passes.vectors(vec![request]).await;
        if let Some(kinship) = (self.problem.background.as_ref()).and_then(|b| b.kinship.as_ref()) {
            let related = cross(&slices(kinship), &slices(&vectors));
            let unit = self.n_candidates.max(1) as f64;
            (images.iter_mut().zip(&related)).for_each(|(own, x)| add_scaled(own, unit, x));
        }
        let random = images.pop().expect("the random vector's image");
        let [ordered, distinct] = [along_own_direction(&images, weights), random]
            .map(|fingerprints| self.group_rows(self.problem.rows.select(fingerprints)));
        let groups = ordered.intersect(&distinct);
        self.row_groups.insert(Arc::new(groups)).clone()
    }
}
