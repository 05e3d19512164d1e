//! Conditional logistic regression: the likelihood of who the cases are, given their number in each
//! stratum, which no stratum's intercept changes.
//!
//! Let the samples of a stratum be independent cases with probabilities p = logistic(η + α), and
//! let S count them. For any α the loss is the logistic one plus log P(S = m), where m cases were
//! seen. That probability is the mean of φ(θ) = exp(−imθ) Π (1 − p + p exp(iθ)) over N evenly
//! spaced angles, but for the chances of S = m ± N, m ± 2N and so on. With α such that S has mean
//! m, those vanish once N is some nine standard deviations of S, and so does φ at all but about
//! fifteen angles. So the loss is exact to rounding in time linear in the stratum's size, where the
//! usual recursion takes size × cases.

use std::f64::consts::TAU;
use std::sync::Arc;

use faer::c64;

use super::coupled::Curvature;
use super::{Divergence, Expansion, Response, SampleCoupling};
use crate::elementary::{exp, ln};
use crate::error::{Result, require};
use crate::kernels::{Columns, dot, map_rows, sum_of, sums_of, vectorized};

/// exp(−this) is lost in rounding.
const NEGLIGIBLE: f64 = 36.0;

/// y is the outcome, 0 or 1, and a stratum's number. The weights must be whole numbers. The rows
/// may come in any order.
pub struct ConditionalLogistic;

/// A stratum that has both cases and controls. The others tell nothing.
pub(super) struct Stratum {
    rows: Vec<usize>,
    cases: f64,
    controls: f64,
}

/// `None` unless each row is a whole number of cases or of controls.
pub(super) fn strata(response: &Response) -> Option<Arc<[Stratum]>> {
    let (y, labels, frequencies) = (&response.y[0], response.y.get(1)?, &response.weights);
    let mut order: Vec<usize> = (0..y.len()).collect();
    order.sort_by(|&a, &b| labels[a].total_cmp(&labels[b]));
    let stratum = |rows: &[usize]| Stratum {
        rows: rows.to_vec(),
        cases: rows.iter().map(|&i| frequencies[i] * y[i]).sum(),
        controls: rows.iter().map(|&i| frequencies[i] * (1.0 - y[i])).sum(),
    };
    let strata = order.chunk_by(|&a, &b| labels[a] == labels[b]).map(stratum);
    let informative = strata.filter(|stratum| stratum.cases * stratum.controls > 0.0);
    let is_whole = |i: usize| frequencies[i].fract() == 0.0 && (y[i] == 0.0 || y[i] == 1.0);
    (0..y.len()).all(is_whole).then(|| informative.collect())
}

/// The probabilities logistic(η + α) and α, such that about the stratum's cases are expected.
fn tilt(stratum: &Stratum, eta: &[f64], frequencies: &[f64]) -> (Vec<f64>, f64) {
    let log_odds = (stratum.cases / stratum.controls).ln();
    let mut low = log_odds - eta.iter().fold(f64::NEG_INFINITY, |a, &b| a.max(b));
    let mut high = log_odds - eta.iter().fold(f64::INFINITY, |a, &b| a.min(b));
    let mut alpha = log_odds - dot(eta, frequencies) / (stratum.cases + stratum.controls);
    loop {
        let p = map_rows(
            [eta],
            #[inline(always)]
            move |[eta]| 1.0 / (1.0 + exp(-eta - alpha)),
        );
        let [mean, variance] = sums_of([&p, frequencies], |[p, w]| [w * p, w * p * (1.0 - p)]);
        let excess = mean - stratum.cases;
        *(if excess > 0.0 { &mut high } else { &mut low }) = alpha;
        let mut steps = [alpha - excess / variance, 0.5 * (low + high)].into_iter();
        match steps.find(|&next| low < next && next < high) {
            Some(next) if excess.abs() > 0.25 => alpha = next,
            _ => return (p, alpha),
        }
    }
}

/// exp(iθ) and φ(θ) at the angles in [0, π) that matter, with φ doubled to stand for −θ too and
/// scaled to sum to P(S = m).
fn angles(stratum: &Stratum, p: &[f64], frequencies: &[f64]) -> (Vec<c64>, Vec<c64>) {
    let variance = sum_of([p, frequencies], |[p, w]| w * p * (1.0 - p));
    // Bernstein's inequality, with room for the two samples that a second derivative fixes.
    let reach = NEGLIGIBLE / 3.0 + (NEGLIGIBLE * (NEGLIGIBLE / 9.0 + 2.0 * variance)).sqrt() + 3.0;
    // Odd, since a factor of φ can vanish at θ = π.
    let count = (reach.min(stratum.cases.max(stratum.controls) + 1.0) as u64) | 1;
    let turn = |k: u64| c64::cis(TAU * (k % count) as f64 / count as f64);
    // |φ(θ)| ≤ exp(−variance (1 − cos θ))
    let matters = |z: &c64| (variance - 0.5) * (1.0 - z.re) < NEGLIGIBLE;
    let points: Vec<c64> = (0..=count / 2).map(turn).take_while(matters).collect();
    let phase = |k: u64| turn(k * stratum.cases as u64).conj() * (k.min(1) + 1) as f64;
    let mut values: Vec<c64> = (0..points.len() as u64).map(phase).collect();
    for (&p, &w) in p.iter().zip(frequencies) {
        for (value, z) in values.iter_mut().zip(&points) {
            let factor = (z - 1.0) * p + 1.0;
            *value *= if w == 1.0 { factor } else { factor.powf(w) };
        }
    }
    values.iter_mut().for_each(|value| *value /= count as f64);
    (points, values)
}

/// Two complex numbers, each as its real and its imaginary part.
type Pair = [f64; 4];

/// Within each stratum, −Re Σ u uᵀ over a few complex vectors u.
struct Shared {
    strata: Arc<[Stratum]>,
    /// How many pairs of vectors each stratum has.
    widths: Vec<usize>,
    /// Indexed by stratum, row and pair.
    factors: Vec<Pair>,
}

impl Shared {
    const SIGNS: Pair = [-1.0, 1.0, -1.0, 1.0];

    /// Visits each stratum's rows and factors with the products uᵀx.
    #[inline(always)]
    fn project(&self, x: &[f64], mut visit: impl FnMut(&[usize], &[Pair], &[Pair])) {
        let mut sums = vec![[0.0; 4]; self.widths.iter().copied().max().unwrap_or(0)];
        let mut rest = &self.factors[..];
        vectorized(
            #[inline(always)]
            || {
                for (Stratum { rows, .. }, &width) in self.strata.iter().zip(&self.widths) {
                    let factors;
                    (factors, rest) = rest.split_at(rows.len() * width);
                    for (pair, sums) in sums[..width].iter_mut().enumerate() {
                        let mut sum = [0.0; 4];
                        for (i, &row) in rows.iter().enumerate() {
                            let factor = factors[i * width + pair];
                            (0..4).for_each(|k| sum[k] += factor[k] * x[row]);
                        }
                        *sums = sum;
                    }
                    visit(rows, factors, &sums[..width]);
                }
            },
        );
    }

    #[inline(always)]
    fn negated_real_product(a: &[Pair], b: &[Pair]) -> f64 {
        let mut sums = [0.0; 4];
        for (a, b) in a.iter().zip(b) {
            (0..4).for_each(|k| sums[k] += a[k] * b[k]);
        }
        (0..4).map(|k| Self::SIGNS[k] * sums[k]).sum()
    }
}

impl SampleCoupling for Shared {
    fn multiply(&self, x: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; x.len()];
        self.project(
            x,
            #[inline(always)]
            |rows, factors, sums| {
                for (i, &row) in rows.iter().enumerate() {
                    out[row] = Self::negated_real_product(&factors[i * sums.len()..], sums);
                }
            },
        );
        out
    }

    fn squares(&self, columns: &[&[f64]]) -> Vec<f64> {
        let square = |x: &&[f64]| {
            let mut square = 0.0;
            self.project(x, |_, _, s| square += Self::negated_real_product(s, s));
            square
        };
        columns.iter().map(square).collect()
    }
}

/// The parts of an expansion, filled stratum by stratum.
struct Parts<'a> {
    y: &'a [f64],
    frequencies: &'a [f64],
    eta: &'a [f64],
    loss: f64,
    residual: Vec<f64>,
    curvature: Curvature<Shared>,
}

impl Parts<'_> {
    /// `chance` is that of each of the row's repeats being a case, given the number of cases.
    fn set_row(&mut self, row: usize, chance: f64, diagonal: f64) {
        let w = self.frequencies[row];
        self.residual[row] = w * (self.y[row] - chance);
        self.curvature.variances[row] = w * chance * (1.0 - chance);
        self.curvature.diagonal[row] = w * diagonal;
    }

    /// With one case, the commonest design, the chances are a softmax.
    fn add_single_case(&mut self, Stratum { rows, .. }: &Stratum, odds: &mut Vec<f64>) {
        let top = (rows.iter()).fold(f64::NEG_INFINITY, |top, &row| top.max(self.eta[row]));
        odds.clear();
        odds.extend(rows.iter().map(|&row| (self.eta[row] - top).exp()));
        let weighted = rows.iter().zip(&*odds);
        let total: f64 = weighted.map(|(&i, odds)| self.frequencies[i] * odds).sum();
        self.loss += total.ln();
        for (&row, odds) in rows.iter().zip(odds) {
            let chance = *odds / total;
            self.loss += self.y[row] * (top - self.eta[row]);
            self.set_row(row, chance, chance);
            let factor = [0.0, self.frequencies[row] * chance, 0.0, 0.0];
            self.curvature.shared.factors.push(factor);
        }
        self.curvature.shared.widths.push(1);
    }

    /// With c = φ / P(S = m) and q = p exp(iθ) / (1 − p + p exp(iθ)) at each angle, a sample's
    /// chance is π = Σ c q, and the curvature is Σ c [diag q (1 − q) + (q − π)(q − π)ᵀ].
    fn add(&mut self, stratum: &Stratum) {
        let pick = |all: &[f64]| -> Vec<f64> { stratum.rows.iter().map(|&i| all[i]).collect() };
        let [y, frequencies, eta] = [self.y, self.frequencies, self.eta].map(pick);
        let (p, alpha) = tilt(stratum, &eta, &frequencies);
        let (points, values) = angles(stratum, &p, &frequencies);
        let probability: f64 = values.iter().map(|value| value.re).sum();
        let losses = map_rows(
            [&y, &eta],
            #[inline(always)]
            move |[y, eta]| {
                let against = (1.0 - 2.0 * y) * (eta + alpha);
                against.max(0.0) + ln(1.0 + exp(-against.abs()))
            },
        );
        self.loss += dot(&losses, &frequencies) + probability.ln();

        let roots: Vec<c64> = values.iter().map(|v| (v / probability).sqrt()).collect();
        let width = points.len().div_ceil(2);
        let mut q = vec![c64::ZERO; points.len()];
        for ((&row, p), w) in stratum.rows.iter().zip(p).zip(frequencies) {
            let (mut first, mut second) = (0.0, 0.0);
            for ((q, z), value) in q.iter_mut().zip(&points).zip(&values) {
                let factor = (z - 1.0) * p + 1.0;
                *q = z * factor.conj() * (p / factor.norm_sqr());
                first += (value * *q).re;
                second += (value * *q * *q).re;
            }
            let chance = first / probability;
            self.set_row(row, chance, chance - second / probability);
            let u = |k: usize| q.get(k).map_or(c64::ZERO, |q| roots[k] * (q - chance) * w);
            let pairs = (0..width).map(|pair| [u(2 * pair), u(2 * pair + 1)]);
            let factors = &mut self.curvature.shared.factors;
            factors.extend(pairs.map(|[a, b]| [a.re, a.im, b.re, b.im]));
        }
        self.curvature.shared.widths.push(width);
    }
}

impl Divergence for ConditionalLogistic {
    fn expand(&self, response: &Response, eta: &Columns, _shape: f64) -> Result<Option<Expansion>> {
        let strata = response.strata();
        let needs = "conditional logistic regression needs two classes and whole-number weights";
        require(strata.is_some(), needs)?;
        let (strata, n) = (strata.unwrap_or_default(), response.weights.len());
        let mut parts = Parts {
            y: &response.y[0],
            frequencies: &response.weights,
            eta: &eta[0],
            loss: 0.0,
            residual: vec![0.0; n],
            curvature: Curvature {
                diagonal: vec![0.0; n],
                variances: vec![0.0; n],
                shared: Shared {
                    strata: strata.clone(),
                    widths: Vec::with_capacity(strata.len()),
                    factors: Vec::with_capacity(n),
                },
            },
        };
        let mut odds = Vec::new();
        for stratum in strata.iter() {
            match stratum.cases == 1.0 {
                true => parts.add_single_case(stratum, &mut odds),
                false => parts.add(stratum),
            }
        }
        let expansion =
            (parts.curvature).into_expansion(parts.loss, parts.residual, parts.frequencies);
        Ok(expansion.loss.is_finite().then_some(expansion))
    }
}
