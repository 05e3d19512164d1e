//! Predicts the evidence of every add, drop and swap from a quadratic model around one fit.

use std::sync::Arc;

use crate::divergence::Expansion;
use crate::elementary::ln;
use crate::error::Result;
use crate::kernels::{
    Columns, add_combination, add_scaled, cross, for_each_above, map_rows, slices, vectorized,
    zeros,
};
use crate::linalg::{Cholesky, RANK_TOLERANCE};
use crate::mode::{Fit, Fitter, Scale};

/// A lone feature collapses below χ² = 8λ. Correlated ones may hold each other up to about
/// this share of that.
const SURVIVAL: f64 = 0.45;

/// The evidence that one feature brings, in terms of `reduction`: twice the fall in loss that it
/// would give without its prior.
#[derive(Clone, Copy)]
pub struct Gains {
    scale: Scale,
    lambda: f64,
    is_exact: bool,
}

impl Gains {
    #[inline(always)]
    fn fall(&self, reduction: f64, loss: f64) -> f64 {
        let is_bounded = !self.is_exact && self.scale.is_estimated();
        f64::min(
            0.5 * reduction,
            if is_bounded {
                0.9 * loss
            } else {
                f64::INFINITY
            },
        )
    }

    /// 8λ over χ², which is above one for a feature that would collapse alone.
    #[inline(always)]
    fn weakness(&self, reduction: f64, loss: f64, size: usize) -> f64 {
        let dispersion = (self.scale).dispersion(loss - self.fall(reduction, loss), size + 1);
        8.0 * self.lambda * self.scale.n_outputs as f64 * dispersion / reduction
    }

    /// On top of `size` features that leave `loss`.
    pub fn of(&self, reduction: f64, loss: f64, size: usize) -> f64 {
        self.of_each(&[reduction], loss, size)[0]
    }

    fn of_each(&self, reductions: &[f64], loss: f64, size: usize) -> Vec<f64> {
        let (own, m) = (*self, self.scale.n_outputs as f64);
        // The share of the unpenalised coefficient that ICM's fixed point gives up.
        let shrinkages = map_rows(
            [reductions],
            #[inline(always)]
            move |[reduction]| {
                let weakness = own.weakness(reduction, loss, size).min(1.0);
                0.5 * weakness / (1.0 + (1.0 - weakness).sqrt())
            },
        );
        let falls = map_rows([reductions, &shrinkages], move |[reduction, shrinkage]| {
            own.fall(reduction, loss) * (1.0 - shrinkage * shrinkage)
        });
        map_rows(
            [&self.scale.gains(loss, &falls, size), &shrinkages],
            #[inline(always)]
            move |[gain, shrinkage]| gain - m * (own.lambda - 0.5 * ln(shrinkage)),
        )
    }

    /// No smaller reduction can survive and bring `gain`.
    fn least_reduction(&self, gain: f64, loss: f64, size: usize) -> f64 {
        let m = self.scale.n_outputs as f64;
        let to_survive = 4.0 * SURVIVAL * self.lambda * m;
        let to_gain = gain + m * (self.lambda + 0.34);
        2.0 * self.scale.fall(loss, to_gain.max(to_survive), size)
    }
}

pub struct Tableau {
    pub gains: Gains,
    /// Where the loss is not quadratic, its expansion at the fit.
    pub expansion: Option<Arc<Expansion>>,
    pub loss: f64,
    pub size: usize,
    n_fixed: usize,
    /// For each member, its column of the Gram matrix.
    products: Vec<Arc<Vec<f64>>>,
    /// For each member, its coefficient in the regression of each column on the members.
    loadings: Columns,
    /// The diagonal of the inverse of the members' penalised Gram matrix.
    variances: Vec<f64>,
    ridges: Vec<f64>,
    coef: Columns,
    /// Each column's curvature given the members, and the least that counts as any.
    curvature: Vec<f64>,
    negligible: Vec<f64>,
    /// For each output, each column's downhill gradient.
    gradient: Columns,
    /// The rows that `add` has appended to the Cholesky factor.
    added: Columns,
}

impl Tableau {
    /// `None` if the members are too nearly collinear to predict anything.
    pub fn new(fitter: &mut Fitter, fit: &Fit) -> Result<Option<Self>> {
        let (set, m) = (fitter.set.clone(), fitter.scale.n_outputs);
        let members: Vec<usize> = set.with_fixed(&fit.support).collect();
        let expansion = (!fitter.is_quadratic()).then(|| fitter.expansion_at(fit));
        let expansion = expansion.transpose()?;
        if let Some(expansion) = &expansion {
            fitter.gram.follow(expansion, fitter.scale.total_weight);
        }
        fitter.gram.update(&set);
        let n_products = fitter.gram.prepare(&set, members.iter().copied());
        let n_vectors = n_products + if expansion.is_some() { 2 * m } else { 0 };
        let per_column = members.len() * (2 * members.len() + 30 * m) + 30;
        fitter.work += set.len() as f64
            * (per_column as f64 + 3.0 * fitter.scale.nominal_rows * n_vectors as f64);

        let products: Vec<_> = (members.iter().map(|&j| fitter.gram.column(j).clone())).collect();
        let views: Vec<&[f64]> = products.iter().map(|column| column.as_slice()).collect();
        let mut ridges = vec![0.0; set.n_fixed];
        ridges.extend((fit.coef.chunks(m).skip(set.n_fixed)).map(|row| fitter.ridge(fit, row)));
        let mut block = fitter.gram.block(&set, &members);
        for (entry, ridge) in block.iter_mut().step_by(members.len() + 1).zip(&ridges) {
            *entry += ridge + 10.0 * RANK_TOLERANCE * *entry * f64::from(expansion.is_some());
        }
        let Ok(factor) = Cholesky::new(block, members.len()) else {
            return Ok(None);
        };
        let inverse = factor.inverse();
        let mut loadings = zeros(set.len(), members.len());
        add_combination(&views, |i, j| inverse[j][i], &mut loadings);

        let mut curvature = fitter.gram.diagonal().to_vec();
        let mut negligible: Vec<f64> = (curvature.iter().map(|c| RANK_TOLERANCE * c)).collect();
        members.iter().for_each(|&j| negligible[j] = f64::INFINITY);
        vectorized(
            #[inline(always)]
            || {
                for (products, loadings) in views.iter().zip(&loadings) {
                    for ((curvature, x), y) in curvature.iter_mut().zip(*products).zip(loadings) {
                        *curvature -= x * y;
                    }
                }
            },
        );

        let rows = fit.coef.chunks(m);
        let (gradient, coef) = match &expansion {
            Some(expansion) => {
                let residual = expansion.decoupled_residual();
                let coef = rows.map(|row| expansion.decoupled_coefficients(row));
                (
                    cross(&set.views(0..set.len()), &slices(&residual)),
                    coef.collect(),
                )
            }
            None => {
                let mut gradient = set.marginal.clone();
                let origin = |at: usize| fitter.null.coef.get(at).copied().unwrap_or(0.0);
                let change = |i: usize, a: usize| origin(i * m + a) - fit.coef[i * m + a];
                add_combination(&views, change, &mut gradient);
                (gradient, rows.map(<[f64]>::to_vec).collect())
            }
        };
        Ok(Some(Self {
            gains: Gains {
                scale: fitter.scale,
                lambda: fitter.lambda,
                is_exact: expansion.is_none(),
            },
            expansion,
            loss: fit.loss,
            size: fit.size(),
            n_fixed: set.n_fixed,
            variances: inverse.iter().enumerate().map(|(i, row)| row[i]).collect(),
            products,
            loadings,
            ridges,
            coef,
            curvature,
            negligible,
            gradient,
            added: Vec::new(),
        }))
    }

    /// Each column's reduction once its gradient has moved by `link` times `pull`, and its
    /// curvature by `link`² times `bend`. That is what a member's coming or going does to it.
    fn reductions_after(&self, link: &[f64], pull: &[f64], bend: f64) -> Vec<f64> {
        let moved = |output: usize| {
            let pull = pull[output];
            map_rows([&self.gradient[output], link], move |[g, link]| {
                (g + link * pull).powi(2)
            })
        };
        let mut squares = moved(0);
        (1..pull.len()).for_each(|output| add_scaled(&mut squares, 1.0, &moved(output)));
        let columns = [&squares, link, &self.curvature, &self.negligible];
        map_rows(columns, move |[square, link, curvature, least]| {
            let curvature = curvature + link * link * bend;
            if curvature > least {
                square / curvature
            } else {
                0.0
            }
        })
    }

    /// The reduction that each column would bring; zero for members and what they span.
    pub fn reductions(&self) -> Vec<f64> {
        self.reductions_after(&self.curvature, &vec![0.0; self.gradient.len()], 0.0)
    }

    fn gains_above(
        &self,
        reductions: Vec<f64>,
        least: f64,
        loss: f64,
        size: usize,
    ) -> Vec<(usize, f64)> {
        let threshold = self.gains.least_reduction(least, loss, size).max(0.0);
        // Without a branch, which would often be mispredicted.
        let (mut columns, mut count) = (vec![0; reductions.len()], 0);
        for (j, &reduction) in reductions.iter().enumerate() {
            columns[count] = j;
            count += usize::from(reduction > threshold);
        }
        let passing: Vec<f64> = columns[..count].iter().map(|&j| reductions[j]).collect();
        let gains = self.gains.of_each(&passing, loss, size);
        let mut entries: Vec<(usize, f64)> = columns.into_iter().zip(gains).collect();
        entries.retain(|entry| entry.1 > least);
        entries
    }

    /// The columns whose addition would gain more than `least`, with their gains.
    pub fn additions(&self, least: f64) -> Vec<(usize, f64)> {
        self.gains_above(self.reductions(), least, self.loss, self.size)
    }

    /// The reduction that the member at `position` brings, and the loss without it.
    fn without(&self, position: usize) -> (f64, f64) {
        let i = self.n_fixed + position;
        let precision = self.variances[i].recip();
        let shrinkage = (self.ridges[i] / precision).min(0.9);
        let square: f64 = self.coef[i].iter().map(|beta| beta * beta).sum();
        let reduction = square * precision / (1.0 - shrinkage);
        (
            reduction,
            self.loss + 0.5 * reduction * (1.0 - shrinkage * shrinkage),
        )
    }

    /// The evidence that the member at `position` brings to the others.
    pub fn contribution(&self, position: usize) -> f64 {
        let (reduction, loss) = self.without(position);
        self.gains.of(reduction, loss, self.size - 1)
    }

    /// [`Self::additions`] to the support without the member at `position`.
    pub fn replacements(&self, position: usize, least: f64) -> Vec<(usize, f64)> {
        let i = self.n_fixed + position;
        let precision = self.variances[i].recip();
        let pull: Vec<f64> = self.coef[i].iter().map(|beta| beta * precision).collect();
        let reductions = self.reductions_after(&self.loadings[i], &pull, precision);
        self.gains_above(reductions, least, self.without(position).1, self.size - 1)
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

    /// The best column to add together with `j`, and their joint reduction.
    pub fn best_partner(&self, products: &[f64], j: usize) -> (usize, f64) {
        let variance = self.curvature[j].recip();
        let pull: Vec<f64> = self.gradient.iter().map(|g| -g[j] * variance).collect();
        let mut reductions = self.reductions_after(&self.partial(products, j), &pull, -variance);
        reductions[j] = 0.0;
        let own: f64 = self.gradient.iter().map(|g| g[j] * g[j] * variance).sum();
        let partner = largest(&reductions, 1).pop().unwrap_or(j);
        (partner, own + reductions[partner])
    }

    /// Takes in column `j`, given its Gram column. Only additions can be predicted afterwards.
    pub fn add(&mut self, products: &[f64], j: usize) {
        let mut row = self.partial(products, j);
        let pivot = self.curvature[j].sqrt();
        row.iter_mut().for_each(|x| *x /= pivot);
        let mut reduction = 0.0;
        for gradient in &mut self.gradient {
            let statistic = gradient[j] / pivot;
            reduction += statistic * statistic;
            add_scaled(gradient, -statistic, &row);
        }
        (self.curvature.iter_mut().zip(&row)).for_each(|(curvature, x)| *curvature -= x * x);
        self.negligible[j] = f64::INFINITY;
        self.loss -= self.gains.fall(reduction, self.loss);
        self.size += 1;
        self.added.push(row);
    }

    /// Whether a column with this reduction would outlive its own prior.
    pub fn survives(&self, reduction: f64) -> bool {
        self.gains.weakness(reduction, self.loss, self.size) < 1.0
    }
}

/// The positions of the `count` largest positive values, largest first.
pub fn largest(values: &[f64], count: usize) -> Vec<usize> {
    let mut top: Vec<usize> = Vec::with_capacity(count + 1);
    for_each_above(values, 0.0, |j, value| {
        top.insert(top.partition_point(|&l| values[l] >= value), j);
        top.truncate(count);
        match top.len() == count {
            true => top.last().map_or(f64::INFINITY, |&l| values[l]),
            false => 0.0,
        }
    });
    top
}
