//! The model at one strength of the background, or without one, with its own working set.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Context, Survey};
use crate::background::Background;
use crate::error::Result;
use crate::kernels::Columns;
use crate::problem::Origin;
use crate::score::{Candidates, Fit, Scorer};

/// The working set sheds columns rather than outgrow this.
const MAX_BYTES: usize = 600 << 20;

#[derive(Clone)]
pub struct Component {
    pub scorer: Scorer,
    pub background: Option<Arc<Background>>,
    /// Under a whitening or a background, each column's curvature up to a constant factor, where
    /// that is known.
    pub curvatures: Option<Arc<Vec<f64>>>,
    /// The latest, at what was then the best support.
    pub survey: Survey,
    /// The features of the last support in which the guard found nothing left to try.
    pub cleared: Vec<usize>,
}

impl Component {
    pub fn new(
        scorer: Scorer,
        background: Option<Arc<Background>>,
        curvatures: Option<Vec<f64>>,
    ) -> Self {
        Self {
            scorer,
            background,
            curvatures: curvatures.map(Arc::new),
            survey: Survey::default(),
            cleared: Vec::new(),
        }
    }

    /// Whether each column admitted takes passes over X of its own.
    pub fn is_matrix_free(&self) -> bool {
        (self.background.as_ref()).is_some_and(|background| background.solver.is_matrix_free())
    }

    /// The most columns that the working set should hold.
    pub fn capacity(&self) -> usize {
        let vectors_each = if self.background.is_some() { 3 } else { 1 };
        let affordable = MAX_BYTES / (8 * vectors_each * self.scorer.fitter.model.n_rows());
        affordable.max(128 + 3 * self.scorer.best().size())
    }

    /// Ascending.
    pub fn features_of(&self, fit: &Fit) -> Vec<usize> {
        let mut features = self.scorer.fitter.set.features(fit.support.iter().copied());
        features.sort_unstable();
        features
    }

    pub fn best_features(&self) -> Vec<usize> {
        self.features_of(&self.scorer.best())
    }

    /// Roughly log Σ exp(score): the best score, and what each member shares with its rivals.
    pub fn log_mass(&self) -> f64 {
        let staying = self
            .survey
            .support
            .iter()
            .map(|&j| self.survey.replacing[j]);
        self.scorer.best_score()
            - staying
                .map(|share| share.clamp(1e-6, 1.0).ln())
                .sum::<f64>()
    }

    /// From each feature held to its column.
    pub fn columns(&self) -> FxHashMap<usize, usize> {
        let set = &self.scorer.fitter.set;
        set.candidates()
            .map(|j| (set.origins[j].feature, j))
            .collect()
    }

    /// Readies whitened columns for this working set.
    pub async fn candidates(
        &self,
        context: &mut Context<'_>,
        origins: Vec<Origin>,
        columns: Columns,
    ) -> Result<Candidates> {
        let absorbed = match &self.background {
            Some(background) => background.solver.absorb(context, &columns, 0).await?,
            None => Vec::new(),
        };
        Ok(Candidates {
            origins,
            columns,
            absorbed,
        })
    }

    /// Takes in those of these features that are not yet held, in order.
    pub async fn admit(&mut self, context: &mut Context<'_>, features: &[usize]) -> Result<()> {
        let mut held = self.columns();
        let is_new = |&feature: &usize| held.insert(feature, 0).is_none();
        let features: Vec<usize> = features.iter().copied().filter(is_new).collect();
        if !features.is_empty() {
            let (origins, columns) = context.gather(&features)?;
            let columns = context.problem.rows.whiten(columns);
            let candidates = self.candidates(context, origins, columns).await?;
            self.scorer.fitter.admit(candidates);
        }
        Ok(())
    }

    /// Fits a support given as features.
    pub async fn fit_features(
        &mut self,
        context: &mut Context<'_>,
        features: &[usize],
    ) -> Result<Arc<Fit>> {
        self.admit(context, features).await?;
        let columns = self.columns();
        let mut support: Vec<usize> =
            (features.iter().filter_map(|j| columns.get(j).copied())).collect();
        support.sort_unstable();
        self.scorer.fit(&support, &self.scorer.best())
    }

    /// Makes these features, in this order, the whole working set.
    pub async fn hold_only(&mut self, context: &mut Context<'_>, features: &[usize]) -> Result<()> {
        self.admit(context, features).await?;
        let mut columns = self.columns();
        let kept: Vec<usize> = features.iter().filter_map(|j| columns.remove(j)).collect();
        self.scorer.retain(&kept)
    }
}
