//! Grows the working set, a pass at a time, until no column outside it would change the answer.

use rustc_hash::FxHashSet;

use super::explorer::{Explorer, FEW_COLUMNS};
use super::probes;
use super::strategy::{
    Effort, MANY_SAMPLES, MAX_DENSE_SAMPLES, are_related, relatives, search_working_set,
};
use crate::error::Result;
use crate::kernels::Columns;
use crate::problem::Problem;
use crate::scan::{Findings, Hit, Ranking, Source};

/// The working set sheds columns rather than outgrow this.
const MAX_BYTES: usize = 800 << 20;
const MAX_ROUNDS: usize = 50;
/// A stand-in or partner must have this χ² with its probe.
const LIKENESS: f64 = 14.0;
/// Among many samples the faintest likeness reaches that, yet could not stand in for anything.
const LEAST_SHARE_OF_COPY: f64 = 0.1;

#[derive(Default)]
pub struct Growth {
    rounds: usize,
    /// The most effort that was spent without changing much.
    wasted: Effort,
    /// See [`relatives`].
    relatives: f64,
    pub is_finished: bool,
    pub ran_out_of_rounds: bool,
}

fn first_size(explorer: &Explorer) -> usize {
    explorer.fitter.scale.nominal_rows.clamp(128.0, 256.0) as usize
}

/// The χ² on `m` degrees of freedom that is about as rare as `statistic` is on one.
fn equivalent(statistic: f64, m: usize) -> f64 {
    let extra = (m - 1) as f64;
    statistic + extra + (extra * statistic).sqrt()
}

fn has_plain_entrants(explorer: &Explorer, findings: &Findings) -> bool {
    let plain = 2.0 * (findings.n_candidates as f64).ln() + 12.0;
    explorer.fitter.scale.nominal_rows >= MANY_SAMPLES
        && findings.shortlists[0].highest() > equivalent(plain, explorer.fitter.scale.n_outputs)
}

impl Growth {
    /// What the next pass should rank by: first the residual, then likeness to given columns.
    pub fn rankings(&self, explorer: &mut Explorer) -> Result<Vec<Ranking>> {
        let best = explorer.best.clone();
        let ranking = |vectors: Columns, keep: usize, least: f64| Ranking {
            vectors,
            keep,
            least,
            adjusted: true,
        };
        let residuals = probes::residuals(&explorer.fitter, &best)?;
        let keep = match self.rounds {
            0 => 2 * first_size(explorer),
            _ => 4 * (first_size(explorer) + best.size()),
        };
        // Among many columns, noise alone will fill the list above this.
        let least = if explorer.prior.n_candidates > 16 * keep {
            3.0
        } else {
            0.0
        };
        let mut rankings = vec![ranking(residuals, keep, least)];
        if self.rounds == 0 {
            return Ok(rankings);
        }
        let (stand_ins, copy_statistic) = probes::stand_ins(&explorer.fitter, &best);
        let keep = 32 + 24 * best.size() / stand_ins.len().max(1);
        let least = LIKENESS.max(LEAST_SHARE_OF_COPY * copy_statistic);
        rankings.extend(stand_ins.into_iter().map(|v| ranking(vec![v], keep, least)));
        // If every column is held, the stand-ins only show how related the columns are.
        if explorer.fitter.set.candidates().len() < explorer.prior.n_candidates {
            let partners = probes::partners(explorer)?;
            rankings.extend(partners.into_iter().map(|v| ranking(vec![v], 8, LIKENESS)));
        }
        Ok(rankings)
    }

    /// Takes the place of the first pass.
    pub fn resume(
        &mut self,
        problem: &Problem,
        explorer: &mut Explorer,
        source: &dyn Source,
        features: &[usize],
    ) -> Result<()> {
        self.rounds = 1;
        admit(problem, explorer, source, features, true)?;
        search_working_set(explorer, true, Effort::Usual, self.relatives)
    }

    pub fn absorb(
        &mut self,
        problem: &Problem,
        explorer: &mut Explorer,
        source: &dyn Source,
        findings: Findings,
    ) -> Result<()> {
        let (before, is_first) = (explorer.best.clone(), self.rounds == 0);
        self.relatives = relatives(explorer, &findings).unwrap_or(self.relatives);
        // What is left over can be judged only once the plain signals are in.
        let is_early = is_first || (self.rounds == 1 && has_plain_entrants(explorer, &findings));
        let needed = match problem.screened {
            Some(_) => Effort::Thorough,
            None if is_early => Effort::Usual,
            None => Effort::needed(explorer, &findings, self.relatives),
        };
        let effort = if needed > self.wasted {
            needed
        } else {
            Effort::Usual
        };
        self.rounds += 1;

        let newcomers = match &problem.screened {
            Some(features) => features.clone(),
            None => self.choose(explorer, findings, effort, is_early),
        };
        let features_before = features_of(explorer, &before.support);
        admit(problem, explorer, source, &newcomers, is_first)?;
        if is_first || effort > Effort::Usual || !newcomers.is_empty() {
            search_working_set(explorer, is_first, effort, self.relatives)?;
        }
        if effort > self.wasted && explorer.best.size().abs_diff(before.size()) <= 1 {
            self.wasted = effort;
        }
        let has_moved =
            |explorer: &Explorer| features_of(explorer, &explorer.best.support) != features_before;
        let is_rugged = explorer.fitter.scale.total_weight < MANY_SAMPLES
            && are_related(explorer, self.relatives);
        if is_rugged && !(is_early || has_moved(explorer)) {
            explorer.beam_search()?;
        }
        let has_moved = has_moved(explorer);
        self.ran_out_of_rounds = has_moved && self.rounds == MAX_ROUNDS;
        self.is_finished = problem.screened.is_some()
            || explorer.prior.max_size() == 0
            || self.ran_out_of_rounds
            || !(is_early || has_moved);
        Ok(())
    }

    fn choose(
        &self,
        explorer: &Explorer,
        findings: Findings,
        effort: Effort,
        is_early: bool,
    ) -> Vec<usize> {
        let (first_size, scale) = (first_size(explorer), &explorer.fitter.scale);
        let n_candidates = findings.n_candidates;
        let mut lists = findings
            .shortlists
            .into_iter()
            .map(|list| list.into_sorted());
        let entrants = lists.next().unwrap_or_default();
        let above = |statistic: f64| {
            let threshold = equivalent(statistic, scale.n_outputs);
            entrants.partition_point(|hit| hit.statistic > threshold)
        };
        let count = match self.rounds {
            // Long columns are dear to hold, and their statistics leave little doubt.
            1 if scale.nominal_rows > 4000.0 => above(4.0).clamp(32, first_size),
            1 if n_candidates <= 2 * first_size => n_candidates,
            1 => first_size,
            _ if effort > Effort::Usual && scale.nominal_rows < MAX_DENSE_SAMPLES => entrants.len(),
            _ if effort > Effort::Usual && scale.nominal_rows <= 4000.0 => {
                2 * (first_size + 3 * explorer.best.size())
            }
            // The plain entrants still swell the residual, and dim the fainter ones.
            _ if is_early && scale.nominal_rows <= 4000.0 => {
                above(7.0).min(first_size + explorer.best.size())
            }
            _ => {
                let promising = above((2.0 * (n_candidates as f64).ln() - 6.0).max(7.0));
                (promising.min(first_size + explorer.best.size())).max(above(7.0).min(24))
            }
        };

        let mut alike: Vec<Hit> = lists.flatten().collect();
        alike.sort_by(|a, b| b.statistic.total_cmp(&a.statistic));
        let mut seen = FxHashSet::default();
        let hits = entrants.iter().take(count).chain(&alike);
        let features = hits.map(|hit| hit.feature).filter(|&j| seen.insert(j));
        features.take(capacity(explorer) / 2).collect()
    }
}

fn admit(
    problem: &Problem,
    explorer: &mut Explorer,
    source: &dyn Source,
    features: &[usize],
    is_first: bool,
) -> Result<()> {
    make_room(explorer, features.len())?;
    let (origins, columns) = problem.standardize(features, source.gather(features)?);
    explorer.fitter.admit(origins, columns);
    if is_first {
        forbid_interpolation(explorer);
    }
    Ok(())
}

fn features_of(explorer: &Explorer, support: &[usize]) -> Vec<usize> {
    let origins = &explorer.fitter.set.origins;
    let mut features: Vec<usize> = support.iter().map(|&j| origins[j].feature).collect();
    features.sort_unstable();
    features
}

/// Repeated rows count as samples, but enough columns would fit them exactly, and an estimated
/// dispersion would take that for overwhelming evidence.
fn forbid_interpolation(explorer: &mut Explorer) {
    let (fitter, p) = (&explorer.fitter, explorer.prior.n_candidates);
    if !fitter.scale.is_estimated() || p <= FEW_COLUMNS || fitter.model.n_rows() > 20_000 {
        return;
    }
    let prints = fitter.set.row_prints().into_iter().map(f32::to_bits);
    let values = fitter.model.response.y[0].iter().map(|y| y.to_bits());
    let n_distinct = prints.zip(values).collect::<FxHashSet<_>>().len();
    if p + fitter.scale.n_fixed >= n_distinct {
        explorer.prior.cap(n_distinct / 2);
    }
}

fn capacity(explorer: &Explorer) -> usize {
    let affordable = MAX_BYTES / (8 * explorer.fitter.model.n_rows());
    affordable.max(128 + 3 * explorer.best.size())
}

/// If the newcomers would not fit, keeps only the members and their closest rivals.
fn make_room(explorer: &mut Explorer, newcomers: usize) -> Result<()> {
    let room = capacity(explorer).saturating_sub(newcomers);
    if explorer.fitter.set.candidates().len() <= room {
        return Ok(());
    }
    let best = explorer.best.clone();
    let slots = explorer.slots(&best, explorer.best_score() - 12.0)?;
    let rivals = slots.into_iter().flat_map(|slot| slot.entries);
    explorer.keep_rivals(rivals, room.saturating_sub(best.size()))
}
