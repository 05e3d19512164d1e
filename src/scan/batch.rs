//! Lets any number of fits share their passes over X.
//!
//! A fit is an `async` function whose only wait is for a pass. [`Batch::run`] advances every fit
//! to its next questions, answers them all in one pass, and repeats.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use super::{Answer, Frame, Hit, Query, Request, Source};
use crate::control::{Control, parallel_map};
use crate::error::Result;
use crate::kernels::Columns;

#[derive(Default)]
struct Mailbox {
    queries: Vec<Query>,
    answers: Option<Vec<Answer>>,
    n_passes: usize,
}

/// One fit's access to X.
pub struct Passes<'a> {
    source: &'a dyn Source,
    frame: Arc<Frame>,
    mailbox: Mutex<Mailbox>,
}

impl Passes<'_> {
    fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock().expect("a fit and a pass take turns")
    }

    pub fn count(&self) -> usize {
        self.mailbox().n_passes
    }

    pub fn gather(&self, features: &[usize]) -> Result<Columns> {
        self.source.gather(features)
    }

    /// Waits for one pass.
    async fn ask(&self, requests: Vec<Request>) -> Vec<Answer> {
        let query = |request| Query {
            frame: self.frame.clone(),
            request,
        };
        self.mailbox().queries = requests.into_iter().map(query).collect();
        self.mailbox().n_passes += 1;
        poll_fn(|_| (self.mailbox().answers.take()).map_or(Poll::Pending, Poll::Ready)).await
    }

    /// The answers to requests that give vectors, one request's after another's.
    pub async fn vectors(&self, requests: Vec<Request>) -> Columns {
        let vectors = |answer| match answer {
            Answer::ByColumn(vectors) => vectors,
            Answer::ByRow(vectors) => Arc::unwrap_or_clone(vectors),
            Answer::Hits { .. } => unreachable!("no shortlist was asked for"),
        };
        let answers = self.ask(requests).await;
        answers.into_iter().flat_map(vectors).collect()
    }

    /// See [`Request::Largest`].
    pub async fn largest(&self, groups: Vec<Columns>, keep: usize) -> Vec<Vec<Hit>> {
        match self
            .ask(vec![Request::Largest { groups, keep }])
            .await
            .pop()
        {
            Some(Answer::Hits { lists, .. }) => lists,
            _ => unreachable!("shortlists were asked for"),
        }
    }
}

pub struct Batch<'a> {
    source: &'a dyn Source,
    pub passes: Vec<Passes<'a>>,
}

enum Progress<F, T> {
    Waiting(Pin<Box<F>>),
    Done(T),
}

impl<'a> Batch<'a> {
    /// For one fit in each frame.
    pub fn new(source: &'a dyn Source, frames: impl Iterator<Item = Arc<Frame>>) -> Self {
        let passes = |frame| Passes {
            source,
            frame,
            mailbox: Mutex::default(),
        };
        Self {
            source,
            passes: frames.map(passes).collect(),
        }
    }

    /// Runs the fits to their ends. An error is X's, and stops them all.
    pub fn run<F, T>(&self, fits: impl Iterator<Item = F>, control: &Control) -> Result<Vec<T>>
    where
        F: Future<Output = T> + Send,
        T: Send,
    {
        let mut fits: Vec<_> = fits.map(|fit| Progress::Waiting(Box::pin(fit))).collect();
        let mut matrices = Vec::new();
        loop {
            parallel_map(fits.iter_mut().collect(), |progress| {
                if let Progress::Waiting(fit) = progress
                    && let Poll::Ready(outcome) =
                        fit.as_mut().poll(&mut Context::from_waker(Waker::noop()))
                {
                    *progress = Progress::Done(outcome);
                }
            });
            if fits.iter().all(|fit| matches!(fit, Progress::Done(_))) {
                let outcome = |fit| match fit {
                    Progress::Done(outcome) => Some(outcome),
                    Progress::Waiting(_) => None,
                };
                return Ok(fits.into_iter().filter_map(outcome).collect());
            }
            self.answer_all(&mut matrices, control)?;
        }
    }

    /// [`Self::run`] for a single fit, which need not move between threads.
    pub fn run_one<T>(&self, fit: impl Future<Output = T>, control: &Control) -> Result<T> {
        let (mut fit, mut matrices) = (std::pin::pin!(fit), Vec::new());
        loop {
            match fit.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(outcome) => return Ok(outcome),
                Poll::Pending => self.answer_all(&mut matrices, control)?,
            }
        }
    }

    /// XXᵀ is formed once for each frame, and kept in `matrices`.
    fn answer_all(
        &self,
        matrices: &mut Vec<(Arc<Frame>, Answer)>,
        control: &Control,
    ) -> Result<()> {
        let (mut queries, mut asking) = (Vec::new(), Vec::new());
        for passes in &self.passes {
            let own = std::mem::take(&mut passes.mailbox().queries);
            match own.first().map(|query| &query.request) {
                None => {}
                Some(Request::KinshipMatrix) => {
                    let known = matrices.iter().position(|(f, _)| *f == passes.frame);
                    if known.is_none() {
                        let matrix = self.source.scan(&own, control)?.remove(0);
                        matrices.push((passes.frame.clone(), matrix));
                    }
                    let (_, matrix) = &matrices[known.unwrap_or(matrices.len() - 1)];
                    passes.mailbox().answers = Some(vec![matrix.clone()]);
                }
                Some(_) => {
                    asking.push((passes, own.len()));
                    queries.extend(own);
                }
            }
        }
        if !queries.is_empty() {
            let mut answers = self.source.scan(&queries, control)?.into_iter();
            for (passes, count) in asking {
                passes.mailbox().answers = Some(answers.by_ref().take(count).collect());
            }
        }
        Ok(())
    }
}
