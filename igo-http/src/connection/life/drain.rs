//! How long a drain waits for a connection that has nothing in flight.

use std::time::Duration;

use tokio::time::Instant;

/// The longest that a connection with nothing in flight delays a drain, or waits for the peer's
/// FIN.
pub(crate) const LINGER: Duration = Duration::from_secs(2);
/// How long before the drain deadline we stop waiting for idle clients, at most.
const LAST_CALL_MARGIN: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Drain {
    pub(crate) began: Instant,
    /// How long a connection that was active a moment ago is kept for its next request.
    pub(super) grace: Duration,
    /// How long every idle connection is kept open, from the start of the drain.
    pub(super) linger: Duration,
    /// A time shortly before the drain deadline, at which we stop waiting for idle clients. Such a
    /// wait must never make a shutdown fail.
    last_call: Option<Instant>,
}

impl Drain {
    /// A drain that waits for no idle connection.
    pub(crate) fn new(began: Instant, drain_deadline: Option<Instant>) -> Self {
        let last_call = drain_deadline.map(|deadline| {
            let quarter = deadline.duration_since(began) / 4;
            deadline - quarter.min(LAST_CALL_MARGIN)
        });
        Self { began, grace: Duration::ZERO, linger: Duration::ZERO, last_call }
    }

    pub(crate) fn waiting(self, grace: Duration, linger: Duration) -> Self {
        Self { grace, linger, ..self }
    }

    pub(crate) fn last_call(&self) -> Option<Instant> {
        self.last_call
    }

    /// Returns `until`, or the last call if that comes first.
    pub(crate) fn bound(&self, until: Instant) -> Instant {
        self.last_call.map_or(until, |last_call| until.min(last_call))
    }

    /// When to stop waiting for a peer that has had nothing in flight since the time `since`.
    pub(super) fn limit(&self, since: Instant) -> Instant {
        let usual = self.began.max(since) + LINGER;
        self.bound(usual.max(self.began + self.linger))
    }
}
