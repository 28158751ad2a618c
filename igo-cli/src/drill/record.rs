//! What the clients have seen, by stage and over time.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    balancer::Release,
    outcome::Tally,
    reply::RequestOutcome,
    request::Request,
    timeline::{SLICE, Slice},
};

/// A request counts for the stage and the moment in which it ends.
pub(super) struct Record {
    pub(super) stages: Vec<Stage>,
    pub(super) slices: Vec<Slice>,
}

/// A part of the drill that has totals of its own.
pub(super) struct Stage {
    pub(super) began: Instant,
    /// A request has no release if none was ready for it.
    pub(super) tallies: BTreeMap<Option<Release>, Tally>,
}

pub(super) struct Sample<'a> {
    pub(super) request: &'a Request,
    pub(super) release: Option<Release>,
    pub(super) began: Instant,
    pub(super) outcome: RequestOutcome,
}

impl Record {
    /// Begins the first stage.
    pub(super) fn begin() -> Self {
        let mut record = Self { stages: Vec::new(), slices: Vec::new() };
        record.begin_stage();
        record
    }

    pub(super) fn begin_stage(&mut self) {
        self.stages.push(Stage { began: Instant::now(), tallies: BTreeMap::new() });
    }

    pub(super) fn began(&self) -> Instant {
        self.stages[0].began
    }

    pub(super) fn add(&mut self, sample: Sample<'_>) {
        let Sample { request, release, began, outcome } = sample;
        let index = self.began().elapsed().div_duration_f64(SLICE) as usize;
        if self.slices.len() <= index {
            self.slices.resize_with(index + 1, Slice::default);
        }
        let slice = &mut self.slices[index];
        let stage = self.stages.last_mut().expect("a record begins with a stage");
        let tally = stage.tallies.entry(release).or_default();
        match outcome {
            RequestOutcome::Answered(status) => {
                // A stream lasts for as long as the server lets it.
                let latency = if request.is_stream() { Duration::ZERO } else { began.elapsed() };
                tally.answer(request.name(), status, began, latency);
                slice.answer(status, latency);
            }
            RequestOutcome::Rejected => {
                tally.rejected += 1;
                slice.turned_away += 1;
            }
            RequestOutcome::Refused => {
                tally.refused += 1;
                slice.turned_away += 1;
            }
            RequestOutcome::Lost => {
                tally.lost += 1;
                slice.lost += 1;
            }
            RequestOutcome::Unsent => {}
        }
    }

    pub(super) fn total(&self) -> Tally {
        self.stages.iter().map(Stage::total).sum()
    }
}

impl Stage {
    pub(super) fn total(&self) -> Tally {
        self.tallies.values().cloned().sum()
    }
}
