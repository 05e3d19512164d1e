//! Finds the best support. Each search is a series of questions about X, so that any number of
//! responses can share every pass.

mod beam;
mod dense_start;
mod explorer;
mod growth;
mod guard;
mod marginal;
mod moves;
mod neighborhood;
mod path;
mod probes;
mod size_prior;
mod strategy;
mod tableau;

use std::sync::Arc;

pub use explorer::{Explorer, FEW_COLUMNS};
pub use marginal::{marginal_losses, support_scores};
pub use neighborhood::Slot;
pub use path::{Path, PathPoint};

use crate::control::{Control, parallel_map};
use crate::error::Result;
use crate::mode::{Fit, Fitter, Key};
use crate::problem::Problem;
use crate::scan::{Findings, Query, Source};
use growth::Growth;
use guard::Trial;
use size_prior::SizePrior;

const MAX_TRIALS: usize = 5;

struct Search {
    problem: Problem,
    explorer: Explorer,
    growth: Growth,
    /// The guard's trial that awaits a pass, and the bases it has tried.
    trial: Option<Trial>,
    tried: Vec<Key>,
    n_passes: usize,
}

impl Search {
    fn new(problem: Problem, control: Arc<Control>) -> Result<Self> {
        let lambda = path::anchor_lambda(problem.lambdas.as_deref());
        let fitter = Fitter::new(problem.model.clone(), lambda, control)?;
        Ok(Self {
            explorer: Explorer::new(fitter, SizePrior::default())?,
            problem,
            growth: Growth::default(),
            trial: None,
            tried: Vec::new(),
            n_passes: 0,
        })
    }

    fn is_finished(&self) -> bool {
        self.growth.is_finished && self.trial.is_none()
    }

    fn query(&mut self) -> Result<Query> {
        let set = self.explorer.fitter.set.clone();
        let (mut rankings, mut known) = match &self.trial {
            Some(trial) => {
                let residuals = probes::residuals(&self.explorer.fitter, &trial.base)?;
                (trial.rankings(&residuals), Vec::new())
            }
            None => {
                let held = set.candidates().map(|j| set.origins[j].feature);
                (self.growth.rankings(&mut self.explorer)?, held.collect())
            }
        };
        known.sort_unstable();
        let stretch = self.problem.rows.stretch(set.views(set.candidates()));
        for ranking in &mut rankings {
            ranking.vectors =
                (self.problem.rows).pull_back(std::mem::take(&mut ranking.vectors), stretch);
        }
        Ok(Query {
            frame: self.problem.frame.clone(),
            rankings,
            known,
        })
    }

    fn resumed(mut self, source: &dyn Source) -> Result<Self> {
        if let Some(earlier) = self.problem.earlier.clone() {
            self.count_candidates(earlier.n_candidates);
            self.growth
                .resume(&self.problem, &mut self.explorer, source, &earlier.features)?;
        }
        Ok(self)
    }

    fn count_candidates(&mut self, n_candidates: usize) {
        let (max_size, penalty) = (self.problem.max_size, self.problem.size_penalty);
        self.explorer.prior = SizePrior::new(n_candidates, max_size, penalty);
    }

    fn absorb(&mut self, source: &dyn Source, findings: Findings) -> Result<()> {
        if self.n_passes == 0 && self.problem.earlier.is_none() {
            self.count_candidates(findings.n_candidates);
        }
        self.n_passes += 1;
        let (problem, explorer) = (&self.problem, &mut self.explorer);
        match self.trial.take() {
            None => self.growth.absorb(problem, explorer, source, findings)?,
            Some(trial) => {
                let lists = findings.shortlists.into_iter().map(|l| l.into_sorted());
                let gain = trial.chance_gain(problem, &explorer.fitter, source, lists.collect())?;
                let gain = gain / guard::inflation(explorer, &trial.base)?;
                let excess = gain - (explorer.prior.n_candidates as f64).ln();
                explorer.set_bar(trial.base.size(), excess.max(0.0));
                explorer.polish(explorer.best.clone())?;
            }
        }
        if self.growth.is_finished {
            self.plan_trial()?;
        }
        Ok(())
    }

    /// First all suspects stand trial together. Then the most doubtful left stands alone, since the
    /// others' effects may have hidden the outlier that it feeds on.
    fn plan_trial(&mut self) -> Result<()> {
        let Some(seed) = self.problem.calibration_seed else {
            return Ok(());
        };
        // A support just behind the best could still win at another λ.
        let floor = self.explorer.best_score() - 0.5;
        let is_contender = |fit: &Arc<Fit>| self.explorer.score(fit) > floor;
        let contenders = self.explorer.leaders(3).into_iter().filter(is_contender);
        let best = contenders.rev().max_by_key(|fit| fit.size());
        let best = best.unwrap_or_else(|| self.explorer.best.clone());
        let mut suspects = guard::suspects(&mut self.explorer, &best)?;
        suspects.truncate(if self.tried.is_empty() { usize::MAX } else { 1 });
        if suspects.is_empty() || self.tried.len() == MAX_TRIALS {
            return Ok(());
        }
        let mut trusted = best.support.clone();
        trusted.retain(|member| !suspects.contains(member));
        let base = self.explorer.fit(&trusted, &best)?;
        if !self.tried.contains(&base.key) {
            self.tried.push(base.key);
            self.trial = Some(Trial::new(&self.explorer.fitter, base, seed));
        }
        Ok(())
    }

    fn into_path(self) -> Result<Path> {
        Ok(Path {
            n_passes: self.n_passes,
            search_converged: !(self.growth.ran_out_of_rounds || self.explorer.has_given_up()),
            ..Path::trace(self.explorer, self.problem.lambdas.as_deref())?
        })
    }
}

/// Solves the problems side by side. The outer error is X's; each inner one is a problem's own.
pub fn solve(
    source: &dyn Source,
    problems: Vec<Problem>,
    control: &Arc<Control>,
) -> Result<Vec<Result<Path>>> {
    let mut searches = parallel_map(problems, |problem| {
        Search::new(problem, control.clone())?.resumed(source)
    });
    loop {
        let is_open = |search: &&mut Result<Search>| matches!(search, Ok(s) if !s.is_finished());
        let open: Vec<&mut Result<Search>> = searches.iter_mut().filter(is_open).collect();
        let asked = parallel_map(open, |search| {
            Some((attempt(search, Search::query)?, search))
        });
        let (queries, asking): (Vec<Query>, Vec<_>) = asked.into_iter().flatten().unzip();
        if queries.is_empty() {
            break;
        }
        let findings = source.scan(&queries, control)?;
        drop(queries);
        parallel_map(
            asking.into_iter().zip(findings).collect(),
            |(search, findings)| attempt(search, |search| search.absorb(source, findings)),
        );
    }
    Ok(parallel_map(searches, |search| search?.into_path()))
}

/// Takes one step of a search, which a failure ends.
fn attempt<T>(
    state: &mut Result<Search>,
    step: impl FnOnce(&mut Search) -> Result<T>,
) -> Option<T> {
    step(state.as_mut().ok()?)
        .map_err(|error| *state = Err(error))
        .ok()
}
