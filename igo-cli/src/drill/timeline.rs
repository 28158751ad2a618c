//! A drill over time, as its page shows it.

use std::{
    ops::AddAssign,
    time::{Duration, Instant},
};

use hyper::StatusCode;

/// The length of a [`Slice`].
pub(super) const SLICE: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Timeline {
    /// When the load and the first slice began.
    pub(super) began: Instant,
    pub(super) ended: Instant,
    pub(super) slices: Vec<Slice>,
    pub(super) phases: Vec<Span>,
    pub(super) lives: Vec<Life>,
}

/// The requests that have ended in one short interval.
#[derive(Clone, Copy, Default)]
pub(super) struct Slice {
    /// With any status below 500.
    pub(super) answered: u32,
    pub(super) server_errors: u32,
    /// Refused, or rejected by the guard.
    pub(super) turned_away: u32,
    pub(super) lost: u32,
    pub(super) slowest: Duration,
    total_latency: Duration,
}

/// What one process did when.
#[derive(Clone)]
pub(super) struct Life {
    pub(super) name: String,
    pub(super) spans: Vec<Span>,
}

#[derive(Clone)]
pub(super) struct Span {
    pub(super) name: &'static str,
    pub(super) from: Instant,
    pub(super) to: Instant,
}

impl Life {
    /// The life of a process that has done one thing, and has just ended.
    pub(super) fn until_now(name: &str, doing: &'static str, from: Instant) -> Self {
        Self { name: name.to_owned(), spans: vec![Span { name: doing, from, to: Instant::now() }] }
    }
}

impl Slice {
    pub(super) fn answer(&mut self, status: StatusCode, latency: Duration) {
        if status.is_server_error() {
            self.server_errors += 1;
        } else {
            self.answered += 1;
        }
        self.slowest = self.slowest.max(latency);
        self.total_latency += latency;
    }

    pub(super) fn mean_latency(&self) -> Duration {
        self.total_latency.checked_div(self.answered + self.server_errors).unwrap_or_default()
    }

    pub(super) fn requests(&self) -> u32 {
        self.answered + self.server_errors + self.turned_away + self.lost
    }
}

impl AddAssign for Slice {
    fn add_assign(&mut self, other: Self) {
        self.answered += other.answered;
        self.server_errors += other.server_errors;
        self.turned_away += other.turned_away;
        self.lost += other.lost;
        self.slowest = self.slowest.max(other.slowest);
        self.total_latency += other.total_latency;
    }
}
