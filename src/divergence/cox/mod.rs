//! Cox's partial likelihood with Efron's rule for ties. It is no Bregman divergence, but it gives
//! the solver the same things: a loss, its gradient and its curvature in η.

mod risk_sets;

use std::array::from_fn;
use std::sync::Arc;

pub(super) use risk_sets::RiskSets;

use super::coupled::Curvature;
use super::{Divergence, Expansion, Response, SampleCoupling};
use crate::elementary::exp;
use crate::error::Result;
use crate::kernels::{Columns, map_rows, quartet, vectorized};

/// Efron's rule takes a step for each tied event; beyond this many the steps grow instead.
const MAX_STEPS: f64 = 10_000.0;
/// Risks are held in units of exp(a multiple of this), so that no η overflows, and yet nearly all
/// of them share a unit.
const UNIT_SPACING: f64 = 64.0;

/// y is time and event; then, optionally, a stratum's number; then, optionally, a start. A row is
/// at risk in its stratum after its start and up to its time. The rows may come in any order.
pub struct Cox;

/// Efron's steps through one tie. With S the survivors' risk, L that of the events and f the share
/// of them that is left at a step, the sums are of these terms of T = S + fL.
#[derive(Default)]
struct Steps {
    /// log T
    loss: f64,
    /// 1/T and f/T
    first: [f64; 2],
    /// 1/T², f/T² and f²/T²
    second: [f64; 3],
}

impl Steps {
    /// A fractional count ends in a step of that fraction, so that the loss is continuous in the
    /// weights and a whole weight acts as repeated rows do.
    #[inline(always)]
    fn new(count: f64, [survivors, events]: [f64; 2]) -> Self {
        let (mut sums, mut left, stride) = (Self::default(), count, (count / MAX_STEPS).max(1.0));
        while left > 0.0 {
            let (size, f) = (left.min(stride), left / count);
            let total = survivors + f * events;
            let inverse = total.recip();
            let (hazard, square) = (size * inverse, size * inverse * inverse);
            sums.loss += size * total.ln();
            sums.first = from_fn(|k| sums.first[k] + hazard * [1.0, f][k]);
            sums.second = from_fn(|k| sums.second[k] + square * [1.0, f, f * f][k]);
            left -= stride;
        }
        sums
    }
}

#[inline(always)]
fn add<const K: usize>(sum: &mut [f64; K], factor: f64, x: [f64; K]) {
    *sum = from_fn(|k| sum[k] + factor * x[k]);
}

/// The linear map from a column x to each tie's Σ risk · x, over its survivors and over its events.
struct Risks {
    sets: Arc<RiskSets>,
    n_rows: usize,
    /// For each member, the factor on the sum before it, and its own risk.
    members: Vec<[f64; 2]>,
    /// For each prefix, the factor from its unit to its tie's.
    prefixes: Vec<f64>,
    events: Vec<f64>,
}

impl Risks {
    /// Also gives the log of each tie's unit, which is the largest in its risk set.
    fn new(sets: Arc<RiskSets>, eta: &[f64], frequencies: &[f64]) -> (Self, Vec<f64>) {
        let units = map_rows([eta], |[eta]| {
            (eta / UNIT_SPACING).round_ties_even() * UNIT_SPACING
        });
        let risks = map_rows(
            [eta, &units, frequencies],
            #[inline(always)]
            |[eta, unit, w]| w * exp(eta - unit),
        );
        let convert = |from: f64, to: f64| if from == to { 1.0 } else { (from - to).exp() };
        let larger = |a: f64, b: f64| if a > b { a } else { b };

        let mut unit = 0.0;
        let members = sets.members.iter().map(|member| {
            let (before, own) = (unit, units[member.row]);
            let carried = if member.starts_chain {
                unit = own;
                0.0
            } else {
                unit = larger(before, own);
                convert(before, unit)
            };
            ([carried, risks[member.row] * convert(own, unit)], unit)
        });
        let (members, chain_units): (Vec<_>, Vec<_>) = members.unzip();

        let of_prefixes = (sets.prefixes.iter()).map(|p| (p.tie, chain_units[p.member]));
        let of_events = sets.events.iter().map(|e| (e.tie, units[e.row]));
        let mut tie_units = vec![f64::NEG_INFINITY; sets.counts.len()];
        (of_prefixes.clone().chain(of_events))
            .for_each(|(tie, unit)| tie_units[tie] = larger(tie_units[tie], unit));
        let prefixes = of_prefixes.map(|(tie, unit)| convert(unit, tie_units[tie]));
        let events =
            (sets.events.iter()).map(|e| risks[e.row] * convert(units[e.row], tie_units[e.tie]));
        let risks = Self {
            n_rows: eta.len(),
            members,
            prefixes: prefixes.collect(),
            events: events.collect(),
            sets,
        };
        (risks, tie_units)
    }

    /// The map, on `K` columns at once.
    #[inline(always)]
    fn sums<const K: usize>(&self, x: impl Fn(usize) -> [f64; K]) -> Vec<[[f64; K]; 2]> {
        let (mut running, mut sum) = (vec![[0.0; K]; self.members.len()], [0.0; K]);
        let members = self.sets.members.iter().zip(&self.members);
        for ((member, &[carried, risk]), running) in members.zip(&mut running) {
            if carried != 1.0 {
                sum = from_fn(|k| sum[k] * carried);
            }
            add(&mut sum, risk, x(member.row));
            *running = sum;
        }
        let mut sums = vec![[[0.0; K]; 2]; self.sets.counts.len()];
        for (prefix, &factor) in self.sets.prefixes.iter().zip(&self.prefixes) {
            add(&mut sums[prefix.tie][0], factor, running[prefix.member]);
        }
        for (event, &risk) in self.sets.events.iter().zip(&self.events) {
            add(&mut sums[event.tie][1], risk, x(event.row));
        }
        sums
    }

    /// The map's transpose, with every risk raised to `POWER`: each row's risk times the sum of
    /// the first term over the ties that it outlives, and of the second at its own event.
    #[inline(always)]
    fn spread<const POWER: i32, const K: usize>(&self, terms: &[[[f64; K]; 2]]) -> Vec<[f64; K]> {
        let mut ending = vec![[0.0; K]; self.members.len()];
        for (prefix, factor) in self.sets.prefixes.iter().zip(&self.prefixes) {
            add(
                &mut ending[prefix.member],
                factor.powi(POWER),
                terms[prefix.tie][0],
            );
        }
        let (mut out, mut sum) = (vec![[0.0; K]; self.n_rows], [0.0; K]);
        let members = self.sets.members.iter().zip(&self.members);
        for ((member, &[carried, risk]), ending) in members.zip(ending).rev() {
            add(&mut sum, 1.0, ending);
            add(&mut out[member.row], risk.powi(POWER), sum);
            if carried != 1.0 {
                sum = from_fn(|k| sum[k] * carried.powi(POWER));
            }
        }
        for (event, risk) in self.sets.events.iter().zip(&self.events) {
            add(&mut out[event.row], risk.powi(POWER), terms[event.tie][1]);
        }
        out
    }
}

/// What the samples of each risk set share of the curvature.
struct Shared {
    risks: Risks,
    steps: Vec<Steps>,
}

impl Shared {
    #[inline(always)]
    fn multiply_lanes<const K: usize>(&self, columns: [&[f64]; K]) -> Vec<[f64; K]> {
        let mut terms = self.risks.sums::<K>(|row| from_fn(|k| columns[k][row]));
        for (terms, steps) in terms.iter_mut().zip(&self.steps) {
            let ([a, b, c], [s, l]) = (steps.second, *terms);
            *terms = [
                from_fn(|k| a * s[k] + b * l[k]),
                from_fn(|k| b * s[k] + c * l[k]),
            ];
        }
        self.risks.spread::<1, K>(&terms)
    }
}

impl SampleCoupling for Shared {
    fn multiply(&self, x: &[f64]) -> Vec<f64> {
        self.multiply_lanes([x]).into_flattened()
    }

    fn multiply_all(&self, columns: &[&[f64]]) -> Columns {
        let of_four = |columns: &[&[f64]]| {
            let rows = vectorized(
                #[inline(always)]
                || self.multiply_lanes(quartet(columns, 0, self.risks.n_rows)),
            );
            (0..columns.len()).map(move |k| rows.iter().map(|row| row[k]).collect())
        };
        columns.chunks(4).flat_map(of_four).collect()
    }

    fn squares(&self, columns: &[&[f64]]) -> Vec<f64> {
        let of_four = |columns: &[&[f64]]| {
            let four = quartet(columns, 0, self.risks.n_rows);
            vectorized(
                #[inline(always)]
                || {
                    let mut squares = [0.0; 4];
                    let sums = self.risks.sums::<4>(|row| from_fn(|k| four[k][row]));
                    for (steps, [s, l]) in self.steps.iter().zip(sums) {
                        let [a, b, c] = steps.second;
                        for k in 0..4 {
                            squares[k] += s[k] * (a * s[k] + 2.0 * b * l[k]) + c * l[k] * l[k];
                        }
                    }
                    squares
                },
            )
        };
        let squares = columns.chunks(4).flat_map(of_four);
        squares.take(columns.len()).collect()
    }
}

impl Divergence for Cox {
    fn expand(&self, response: &Response, eta: &Columns, _shape: f64) -> Result<Option<Expansion>> {
        let (eta, events, frequencies) = (&eta[0], &response.y[1], &response.weights);
        let sets = response.risk_sets();
        let (risks, units) = Risks::new(sets.clone(), eta, frequencies);
        let totals = sets.counts.iter().zip(risks.sums(|_| [1.0]));
        let steps: Vec<Steps> =
            (totals.map(|(&count, [[s], [l]])| Steps::new(count, [s, l]))).collect();
        let own = (sets.events.iter()).map(|e| frequencies[e.row] * (units[e.tie] - eta[e.row]));
        let loss = own.sum::<f64>() + steps.iter().map(|steps| steps.loss).sum::<f64>();
        if !loss.is_finite() {
            return Ok(None);
        }

        let terms = |of: fn(&Steps) -> [f64; 2]| -> Vec<_> {
            steps.iter().map(|steps| of(steps).map(|x| [x])).collect()
        };
        let expected = risks
            .spread::<1, 1>(&terms(|steps| steps.first))
            .into_flattened();
        let residual = map_rows([events, frequencies, &expected], |[e, w, mean]| {
            e * w - mean
        });
        let squares = risks
            .spread::<2, 1>(&terms(|steps| [steps.second[0], steps.second[2]]))
            .into_flattened();
        let curvature = Curvature {
            variances: map_rows([&expected, &squares, frequencies], |[mean, square, w]| {
                mean - square / w.max(1.0)
            }),
            diagonal: expected,
            shared: Shared { risks, steps },
        };
        Ok(Some(curvature.into_expansion(loss, residual, frequencies)))
    }
}
