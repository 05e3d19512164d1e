//! Who is at risk at each event time, laid out so that sums over risk sets need no subtraction.
//!
//! A running sum that dropped a row on its late entry would lose every digit when that row held
//! most of the risk. So the rows are dealt into chains, along which they only join, and a risk set
//! is the union of prefixes of a few chains, as in an interval tree. Without late entry each
//! stratum is one chain.

use std::cmp::Reverse;
use std::ops::Range;

use crate::divergence::Response;

/// A row's place in a chain.
pub struct Member {
    pub row: usize,
    pub starts_chain: bool,
}

/// The chain up to and including `member` outlives the events of `tie`.
pub struct Prefix {
    pub member: usize,
    pub tie: usize,
}

pub struct Event {
    pub row: usize,
    pub tie: usize,
}

/// A tie is the events of one stratum at one time, be they one or many.
#[derive(Default)]
pub struct RiskSets {
    /// The total weight of each tie's events.
    pub counts: Vec<f64>,
    pub events: Vec<Event>,
    pub members: Vec<Member>,
    pub prefixes: Vec<Prefix>,
}

/// A row, and the ties at which it is at risk without being one of the events.
type Span = (usize, Range<usize>);

impl RiskSets {
    pub fn new(response: &Response) -> Self {
        let y = &response.y;
        let stratum = |row: usize| y.get(2).map_or(0.0, |strata| strata[row]);
        let start = |row: usize| y.get(3).map_or(f64::NEG_INFINITY, |starts| starts[row]);
        let rows = 0..response.weights.len();
        let events = rows.clone().filter(|&row| y[1][row] == 1.0);
        let mut ties: Vec<(f64, f64)> = events.map(|row| (stratum(row), y[0][row])).collect();
        ties.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        ties.dedup();

        let mut sets = Self {
            counts: vec![0.0; ties.len()],
            ..Self::default()
        };
        let mut spans = Vec::new();
        for row in rows {
            let ties_until = |time: f64| ties.partition_point(|&tie| tie <= (stratum(row), time));
            let mut span = ties_until(start(row))..ties_until(y[0][row]);
            if y[1][row] == 1.0 {
                span.end -= 1;
                sets.counts[span.end] += response.weights[row];
                sets.events.push(Event { row, tie: span.end });
            }
            if !span.is_empty() {
                spans.push((row, span));
            }
        }
        spans.sort_by_key(|(_, span)| span.start);
        sets.deal(spans);
        sets
    }

    /// The spans that hold the median start make a chain to each side of it. At most half of the
    /// spans lie wholly before it, and at most half after.
    fn deal(&mut self, spans: Vec<Span>) {
        let Some((_, median)) = spans.get(spans.len() / 2) else {
            return;
        };
        let pivot = median.start;
        let (holding, rest): (Vec<Span>, _) =
            (spans.into_iter()).partition(|(_, span)| span.contains(&pivot));
        let later = holding.iter().map(|(row, span)| (*row, span.end - pivot));
        self.add_chain(later, |distance| pivot + distance);
        let earlier = holding.iter().map(|(row, span)| (*row, pivot - span.start));
        self.add_chain(earlier, |distance| pivot - 1 - distance);
        let (before, after) = rest.into_iter().partition(|(_, span)| span.start < pivot);
        self.deal(before);
        self.deal(after);
    }

    /// Each row comes with its reach: it outlives `tie_at(0)` to `tie_at(reach − 1)`.
    fn add_chain(
        &mut self,
        rows: impl Iterator<Item = (usize, usize)>,
        tie_at: impl Fn(usize) -> usize,
    ) {
        let mut rows: Vec<_> = rows.filter(|&(_, reach)| reach > 0).collect();
        rows.sort_by_key(|&(_, reach)| Reverse(reach));
        for (position, &(row, reach)) in rows.iter().enumerate() {
            let (member, starts_chain) = (self.members.len(), position == 0);
            self.members.push(Member { row, starts_chain });
            let next_reach = rows.get(position + 1).map_or(0, |next| next.1);
            let ties = (next_reach..reach).map(&tie_at);
            self.prefixes.extend(ties.map(|tie| Prefix { member, tie }));
        }
    }
}
