//! Predicts the evidence of every add, drop and swap by rank-one updates to a quadratic model
//! around one fit.
//!
//! A column's *score statistic* here is its squared gradient over its curvature given the members:
//! twice the fall in loss that it would bring without its prior.

use std::sync::Arc;

use super::{Fit, Fitter, Scale};
use crate::divergence::{Coupling, Expansion};
use crate::elementary::ln;
use crate::error::Result;
use crate::kernels::{Columns, add_combination, add_scaled, map_rows, slices, vectorized, zeros};
use crate::linalg::{Cholesky, RANK_TOLERANCE};
use crate::scan::largest;

/// A lone feature collapses below χ² = 8λ. Correlated ones may hold each other up to about
/// this share of that.
const SURVIVAL: f64 = 0.45;

/// Turns score statistics into gains in evidence.
#[derive(Clone, Copy)]
struct Gains {
    scale: Scale,
    lambda: f64,
    is_exact: bool,
}

impl Gains {
    /// A quadratic model may promise more loss than there is, which an estimated dispersion would
    /// take for a perfect fit.
    #[inline(always)]
    fn fall(&self, statistic: f64, loss: f64) -> f64 {
        let is_bounded = !self.is_exact && self.scale.is_estimated();
        f64::min(
            0.5 * statistic,
            if is_bounded {
                0.9 * loss
            } else {
                f64::INFINITY
            },
        )
    }

    /// 8λ over χ², which is above one for a feature that would collapse alone.
    #[inline(always)]
    fn weakness(&self, statistic: f64, loss: f64, size: usize) -> f64 {
        let dispersion = (self.scale).dispersion(loss - self.fall(statistic, loss), size + 1);
        8.0 * self.lambda * self.scale.n_outputs as f64 * dispersion / statistic
    }

    /// On top of `size` features that leave `loss`.
    fn of_each(&self, statistics: &[f64], loss: f64, size: usize) -> Vec<f64> {
        let (own, m) = (*self, self.scale.n_outputs as f64);
        let weaknesses = map_rows(
            [statistics],
            #[inline(always)]
            move |[statistic]| own.weakness(statistic, loss, size),
        );
        // The share of the unpenalised coefficient that ICM's fixed point gives up.
        let shrinkages = map_rows([&weaknesses], |[weakness]| {
            0.5 * weakness.min(1.0) / (1.0 + (1.0 - weakness.min(1.0)).sqrt())
        });
        let falls = map_rows([statistics, &shrinkages], move |[statistic, shrinkage]| {
            own.fall(statistic, loss) * (1.0 - shrinkage * shrinkage)
        });
        map_rows(
            [
                &self.scale.gains(loss, &falls, size),
                &shrinkages,
                &weaknesses,
            ],
            #[inline(always)]
            move |[gain, shrinkage, weakness]| {
                // Few of those that would collapse alone are held up by the others.
                let doubt = if weakness > 1.0 { 3.0 } else { 0.0 };
                gain - m * (own.lambda - 0.5 * ln(shrinkage)) - doubt
            },
        )
    }

    /// No smaller statistic can survive and bring `gain`.
    fn least_statistic(&self, gain: f64, loss: f64, size: usize) -> f64 {
        let m = self.scale.n_outputs as f64;
        let to_survive = 4.0 * SURVIVAL * self.lambda * m;
        let to_gain = gain + m * (self.lambda + 0.5 * std::f64::consts::LN_2);
        2.0 * self.scale.fall(loss, to_gain.max(to_survive), size)
    }
}

#[derive(Clone)]
struct Member {
    coef: Vec<f64>,
    /// Its curvature given the other members, ridge included.
    precision: f64,
    ridge: f64,
}

pub struct Neighborhood {
    gains: Gains,
    loss: f64,
    size: usize,
    members: Vec<Member>,
    /// For each fixed column and member, its column of the Gram matrix.
    products: Vec<Arc<Vec<f64>>>,
    /// For each of those, its coefficient in the regression of each column on them all.
    loadings: Columns,
    /// Whether that regression had the members' ridges.
    is_penalized: bool,
    /// Each column's curvature given the members, and the least that counts as any.
    curvature: Vec<f64>,
    negligible: Vec<f64>,
    /// For each output, each column's downhill gradient.
    gradient: Columns,
    /// The rows that `add` has appended to the Cholesky factor.
    added: Columns,
}

/// Regresses columns on terms, given their `products` and the inverse of the terms' own Gram
/// matrix. Returns the loadings, and leaves in `squares` what the terms do not explain.
pub fn regress(products: &[&[f64]], inverse: &Columns, squares: &mut [f64]) -> Columns {
    let mut loadings = zeros(squares.len(), products.len());
    add_combination(products, |i, j| inverse[j][i], &mut loadings);
    vectorized(
        #[inline(always)]
        || {
            for (products, loadings) in products.iter().zip(&loadings) {
                for ((square, x), y) in squares.iter_mut().zip(*products).zip(loadings) {
                    *square -= x * y;
                }
            }
        },
    );
    loadings
}

/// Gradients or residuals, in coordinates where the outputs are about uncoupled.
pub fn decoupled(expansion: &Expansion, by_output: Columns) -> Columns {
    let Coupling::Outputs(coupling) = &expansion.coupling else {
        return by_output;
    };
    let inverse = coupling.metric.inverse_factor();
    let mut out = zeros(by_output[0].len(), by_output.len());
    add_combination(&slices(&by_output), |b, a| inverse[a][b], &mut out);
    out
}

impl Neighborhood {
    /// `None` if the members are too nearly collinear to predict anything.
    pub fn new(fitter: &mut Fitter, fit: &Fit) -> Result<Option<Self>> {
        let (set, m) = (fitter.set.clone(), fitter.scale.n_outputs);
        let terms: Vec<usize> = set.with_fixed(&fit.support).collect();
        let state = (!fitter.is_quadratic())
            .then(|| fitter.state_at(fit))
            .transpose()?;
        if let Some(state) = &state {
            fitter.follow_curvature(&state.expansion);
            fitter.work += (3 * m * set.len()) as f64 * fitter.scale.nominal_rows;
        }
        fitter.prepare_gram(&terms);
        fitter.work += (set.len() * (terms.len() * (2 * terms.len() + 10 * m) + 100)) as f64;

        let products: Vec<_> = (terms.iter().map(|&j| fitter.gram.column(j).clone())).collect();
        let views: Vec<&[f64]> = products.iter().map(|column| column.as_slice()).collect();
        let rows = || fit.coef.chunks(m).skip(set.n_fixed);
        let mut ridges = vec![0.0; set.n_fixed];
        ridges.extend(rows().map(|row| fitter.ridge(fit, row)));
        let mut block = fitter.gram_block(&terms);
        for (entry, ridge) in block.iter_mut().step_by(terms.len() + 1).zip(&ridges) {
            *entry += ridge + 10.0 * RANK_TOLERANCE * *entry * f64::from(state.is_some());
        }
        let Ok(factor) = Cholesky::new(block, terms.len()) else {
            return Ok(None);
        };
        let inverse = factor.inverse();
        let mut curvature = fitter.gram.diagonal().to_vec();
        let mut negligible: Vec<f64> = (curvature.iter().map(|c| RANK_TOLERANCE * c)).collect();
        terms.iter().for_each(|&j| negligible[j] = f64::INFINITY);
        let loadings = regress(&views, &inverse, &mut curvature);

        let gradient = match &state {
            Some(state) => {
                let all: Vec<usize> = (0..set.len()).collect();
                decoupled(&state.expansion, state.gradient(&set, &all))
            }
            None => {
                let mut gradient = set.marginal.clone();
                let origin = |at: usize| fitter.null.coef.get(at).copied().unwrap_or(0.0);
                let change = |i: usize, a: usize| origin(i * m + a) - fit.coef[i * m + a];
                add_combination(&views, change, &mut gradient);
                gradient
            }
        };
        let member = |(row, i): (&[f64], usize)| Member {
            coef: match &state {
                Some(state) => state.expansion.decoupled_coefficients(row),
                None => row.to_vec(),
            },
            precision: inverse[i][i].recip(),
            ridge: ridges[i],
        };
        Ok(Some(Self {
            gains: Gains {
                scale: fitter.scale,
                lambda: fitter.lambda,
                is_exact: state.is_none(),
            },
            loss: fit.loss,
            size: fit.size(),
            members: rows().zip(set.n_fixed..).map(member).collect(),
            products,
            loadings,
            is_penalized: true,
            curvature,
            negligible,
            gradient,
            added: Vec::new(),
        }))
    }

    /// The same fit's neighbourhood among other columns. `loadings` are of their unpenalised
    /// regression on the members, and may be empty if only additions are wanted.
    pub fn among(&self, gradient: Columns, curvature: Vec<f64>, loadings: Columns) -> Self {
        Self {
            members: self.members.clone(),
            products: Vec::new(),
            loadings,
            is_penalized: false,
            negligible: vec![0.0; curvature.len()],
            curvature,
            gradient,
            added: Vec::new(),
            ..*self
        }
    }

    pub fn curvature(&self) -> &[f64] {
        &self.curvature
    }

    /// The curvature of the member at `position`, given the others.
    pub fn precision(&self, position: usize) -> f64 {
        self.members[position].precision
    }

    /// Each column's statistic once its gradient has moved by `link` times `shift`, and its
    /// curvature by `link`² times `extra`. That is what a member's coming or going does to it.
    fn statistics_after(&self, link: &[f64], shift: &[f64], extra: f64) -> Vec<f64> {
        let moved = |output: usize| {
            let shift = shift[output];
            map_rows([&self.gradient[output], link], move |[g, link]| {
                (g + link * shift).powi(2)
            })
        };
        let mut squares = moved(0);
        (1..shift.len()).for_each(|output| add_scaled(&mut squares, 1.0, &moved(output)));
        let columns = [&squares, link, &self.curvature, &self.negligible];
        map_rows(columns, move |[square, link, curvature, least]| {
            let curvature = curvature + link * link * extra;
            if curvature > least {
                square / curvature
            } else {
                0.0
            }
        })
    }

    /// Each column's score statistic; zero for members and what they span.
    pub fn statistics(&self) -> Vec<f64> {
        self.statistics_after(&self.curvature, &vec![0.0; self.gradient.len()], 0.0)
    }

    fn gains_above(
        &self,
        statistics: &[f64],
        least: f64,
        loss: f64,
        size: usize,
    ) -> Vec<(usize, f64)> {
        let threshold = self.gains.least_statistic(least, loss, size).max(0.0);
        // Without a branch, which would often be mispredicted.
        let (mut columns, mut count) = (vec![0; statistics.len() + 1], 0);
        for (j, &statistic) in statistics.iter().enumerate() {
            columns[count] = j;
            count += usize::from(statistic > threshold);
        }
        let passing: Vec<f64> = columns[..count].iter().map(|&j| statistics[j]).collect();
        let gains = self.gains.of_each(&passing, loss, size);
        let mut entries: Vec<(usize, f64)> = columns.into_iter().zip(gains).collect();
        entries.retain(|entry| entry.1 > least);
        entries
    }

    /// The evidence that a further column with this statistic would gain.
    pub fn gain(&self, statistic: f64) -> f64 {
        self.gains.of_each(&[statistic], self.loss, self.size)[0]
    }

    /// The columns whose addition would gain more than `least`, with their gains.
    pub fn additions(&self, least: f64) -> Vec<(usize, f64)> {
        self.gains_above(&self.statistics(), least, self.loss, self.size)
    }

    /// The statistic of the member at `position`, and the loss without it.
    fn without(&self, position: usize) -> (f64, f64) {
        let member = &self.members[position];
        let shrinkage = (member.ridge / member.precision).min(0.9);
        let square: f64 = member.coef.iter().map(|beta| beta * beta).sum();
        let statistic = square * member.precision / (1.0 - shrinkage);
        (
            statistic,
            self.loss + 0.5 * statistic * (1.0 - shrinkage * shrinkage),
        )
    }

    /// The evidence that the member at `position` brings to the others.
    pub fn contribution(&self, position: usize) -> f64 {
        let (statistic, loss) = self.without(position);
        self.gains.of_each(&[statistic], loss, self.size - 1)[0]
    }

    /// [`Self::additions`] to the support without the member at `position`.
    pub fn replacements(&self, position: usize, least: f64) -> Vec<(usize, f64)> {
        let Member {
            coef,
            precision,
            ridge,
        } = &self.members[position];
        let shift: Vec<f64> = coef.iter().map(|beta| beta * precision).collect();
        let extra = match self.is_penalized {
            true => *precision,
            false => precision - ridge.min(0.9 * precision),
        };
        let link = &self.loadings[self.loadings.len() - self.members.len() + position];
        let statistics = self.statistics_after(link, &shift, extra);
        self.gains_above(&statistics, least, self.without(position).1, self.size - 1)
    }

    /// Column `j` of the Gram matrix, given the members.
    fn partial(&self, products: &[f64], j: usize) -> Vec<f64> {
        let members = self.products.iter().map(|column| column.as_slice());
        let views: Vec<&[f64]> = members.chain(slices(&self.added)).collect();
        let factor = |i: usize, _| match i.checked_sub(self.loadings.len()) {
            None => -self.loadings[i][j],
            Some(later) => -self.added[later][j],
        };
        let mut partial = [products.to_vec()];
        add_combination(&views, factor, &mut partial);
        let [partial] = partial;
        partial
    }

    /// The best column to add together with one that has this gradient and curvature, and these
    /// products with the columns, all given the members; and the pair's joint statistic.
    pub fn best_partner(
        &self,
        gradient: &[f64],
        curvature: f64,
        products: &[f64],
    ) -> Option<(usize, f64)> {
        let shift: Vec<f64> = gradient.iter().map(|g| -g / curvature).collect();
        // The slight ridge keeps the column itself, and its copies, from a division of 0 by 0.
        let statistics = self.statistics_after(products, &shift, (1e-6 - 1.0) / curvature);
        let own: f64 = gradient.iter().map(|g| g * g / curvature).sum();
        let partner = largest(&statistics, 1, 0.0).pop()?;
        Some((partner, own + statistics[partner]))
    }

    /// [`Self::best_partner`] for column `j`, given its Gram column.
    pub fn best_partner_of(&self, j: usize, products: &[f64]) -> Option<(usize, f64)> {
        let gradient: Vec<f64> = self.gradient.iter().map(|output| output[j]).collect();
        self.best_partner(&gradient, self.curvature[j], &self.partial(products, j))
    }

    /// Takes in column `j`, given its Gram column. Only additions can be predicted afterwards.
    pub fn add(&mut self, products: &[f64], j: usize) {
        let mut row = self.partial(products, j);
        let pivot = self.curvature[j].sqrt();
        row.iter_mut().for_each(|x| *x /= pivot);
        let mut statistic = 0.0;
        for gradient in &mut self.gradient {
            let z = gradient[j] / pivot;
            statistic += z * z;
            add_scaled(gradient, -z, &row);
        }
        (self.curvature.iter_mut().zip(&row)).for_each(|(curvature, x)| *curvature -= x * x);
        self.negligible[j] = f64::INFINITY;
        self.loss -= self.gains.fall(statistic, self.loss);
        self.size += 1;
        self.added.push(row);
    }

    /// Whether a column with this statistic would outlive its own prior.
    pub fn survives(&self, statistic: f64) -> bool {
        self.gains.weakness(statistic, self.loss, self.size) < 1.0
    }
}
