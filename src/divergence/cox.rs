//! Cox's partial likelihood with Efron's rule for ties. It is no Bregman divergence, but it gives
//! the solver the same things: a loss, its gradient and its curvature in η.

use super::{Coupling, Divergence, Expansion, Response, SampleCoupling};
use crate::elementary::exp;
use crate::error::Result;
use crate::kernels::{Columns, map_rows, product, quartet, sum_of, vectorized};

/// Efron's rule takes a step for each tied event; beyond this many the steps grow instead.
const MAX_STEPS: usize = 10_000;

/// y is time and event, with the latest time first, so that each risk set is a prefix.
pub struct Cox;

/// The samples that share an event time. With S the risk set's total at a step and f the share
/// of the tied events already gone, the sums are over Efron's steps.
struct Tie {
    /// Samples from `joined` on are at risk here but at no later event; from `start` on, they tie.
    joined: usize,
    start: usize,
    end: usize,
    /// Risks are held relative to a running maximum. This converts from the previous tie's.
    rescale: f64,
    /// Σ 1/S and Σ f/S
    first: [f64; 2],
    /// Σ 1/S², Σ f/S² and Σ f²/S²
    second: [f64; 3],
}

/// Each sample's risk times the sum of a tie's first term over the ties where it is at risk,
/// less the second term at its own event.
fn spread(ties: &[Tie], terms: &[[f64; 2]], risk: &[f64], events: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; risk.len()];
    let mut running = 0.0;
    for (tie, [at_risk, leaving]) in ties.iter().zip(terms).rev() {
        running += at_risk;
        for i in tie.joined..tie.end {
            let own_event = if i >= tie.start { events[i] } else { 0.0 };
            out[i] = risk[i] * (running - own_event * leaving);
        }
        running *= tie.rescale;
    }
    out
}

/// The ties without their sums, and for each sample the log of the unit of its risk.
fn find_ties(times: &[f64], events: &[f64], eta: &[f64]) -> (Vec<Tie>, Vec<f64>) {
    let (mut ties, mut units) = (Vec::new(), Vec::with_capacity(eta.len()));
    let (mut unit, mut end) = (eta[0], 0);
    for run in times.chunk_by(|a, b| a == b) {
        let (joined, start) = (units.len(), end);
        end += run.len();
        if events[start..end].contains(&1.0) {
            let largest = eta[joined..end].iter().fold(unit, |a, &b| a.max(b));
            let mut rescale = 1.0;
            if largest > unit + 30.0 {
                (rescale, unit) = ((unit - largest).exp(), largest);
            }
            units.resize(end, unit);
            ties.push(Tie {
                joined,
                start,
                end,
                rescale,
                first: [0.0; 2],
                second: [0.0; 3],
            });
        }
    }
    units.extend(&eta[units.len()..]);
    (ties, units)
}

/// What the samples of each risk set share of the curvature.
struct RiskSets {
    ties: Vec<Tie>,
    risk: Vec<f64>,
    events: Vec<f64>,
    /// The risk of the samples that had an event, and zero for the others.
    leaving: Vec<f64>,
}

impl RiskSets {
    /// Visits each tie with the columns' risk-weighted sums over its risk set and over its events.
    #[inline(always)]
    fn for_each_tie<const K: usize>(
        &self,
        columns: [&[f64]; K],
        mut visit: impl FnMut(&Tie, [f64; K], [f64; K]),
    ) {
        let mut at_risk = [0.0; K];
        for tie in &self.ties {
            let (mut joining, mut leaving) = ([0.0; K], [0.0; K]);
            for i in tie.joined..tie.end {
                let own = if i >= tie.start { self.leaving[i] } else { 0.0 };
                for (k, column) in columns.iter().enumerate() {
                    joining[k] += self.risk[i] * column[i];
                    leaving[k] += own * column[i];
                }
            }
            (0..K).for_each(|k| at_risk[k] = at_risk[k] * tie.rescale + joining[k]);
            visit(tie, at_risk, leaving);
        }
    }
}

impl SampleCoupling for RiskSets {
    fn multiply(&self, x: &[f64]) -> Vec<f64> {
        let mut terms = Vec::with_capacity(self.ties.len());
        self.for_each_tie([x], |tie, [at_risk], [leaving]| {
            let [a, b, c] = tie.second;
            terms.push([a * at_risk - b * leaving, b * at_risk - c * leaving]);
        });
        spread(&self.ties, &terms, &self.risk, &self.events)
    }

    fn squares(&self, columns: &[&[f64]]) -> Vec<f64> {
        let of_four = |columns: &[&[f64]]| {
            let mut sums = [0.0; 4];
            vectorized(
                #[inline(always)]
                || {
                    let four = quartet(columns, 0, self.risk.len());
                    self.for_each_tie(
                        four,
                        #[inline(always)]
                        |tie, at_risk, leaving| {
                            let [a, b, c] = tie.second;
                            for k in 0..4 {
                                let (s, l) = (at_risk[k], leaving[k]);
                                sums[k] += s * (a * s - 2.0 * b * l) + c * l * l;
                            }
                        },
                    );
                },
            );
            sums
        };
        let squares = columns.chunks(4).flat_map(of_four);
        squares.take(columns.len()).collect()
    }
}

impl Divergence for Cox {
    fn expand(&self, response: &Response, eta: &Columns, _shape: f64) -> Result<Option<Expansion>> {
        let (events, frequencies) = (&response.y[1], &response.weights);
        let (mut ties, units) = find_ties(&response.y[0], events, &eta[0]);
        let columns = [&eta[0][..], &units, frequencies, events];
        let risk = map_rows(
            columns,
            #[inline(always)]
            |[eta, unit, w, _]| w * exp(eta - unit),
        );
        let mut loss = sum_of(columns, |[eta, unit, w, event]| w * event * (unit - eta));

        let mut at_risk = 0.0;
        for tie in &mut ties {
            at_risk = at_risk * tie.rescale + risk[tie.joined..tie.end].iter().sum::<f64>();
            let (mut count, mut leaving) = (0.0, 0.0);
            for i in tie.start..tie.end {
                leaving += events[i] * risk[i];
                count += events[i] * frequencies[i];
            }
            let steps = ((count - 1e-9) as usize + 1).min(MAX_STEPS);
            for step in 0..steps {
                let (gone, share) = (step as f64 / steps as f64, count / steps as f64);
                let total = at_risk - gone * leaving;
                let hazard = share / total;
                loss += share * total.ln();
                tie.first = [tie.first[0] + hazard, tie.first[1] + gone * hazard];
                let square = hazard / total;
                for (sum, factor) in tie.second.iter_mut().zip([1.0, gone, gone * gone]) {
                    *sum += factor * square;
                }
            }
        }
        if !loss.is_finite() {
            return Ok(None);
        }

        let hazards: Vec<[f64; 2]> = ties.iter().map(|tie| tie.first).collect();
        let weights = spread(&ties, &hazards, &risk, events);
        let residual = map_rows([events, frequencies, &weights], |[e, w, mean]| e * w - mean);
        let risk_sets = RiskSets {
            leaving: product(events, &risk),
            events: events.clone(),
            ties,
            risk,
        };
        Ok(Some(Expansion {
            loss,
            residual: vec![residual],
            weights,
            coupling: Coupling::Samples(Box::new(risk_sets)),
            shape: 0.0,
        }))
    }
}
