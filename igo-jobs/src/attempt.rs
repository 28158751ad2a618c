//! What a running job shares with its replica.

use std::{sync::OnceLock, time::Duration};

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::store::Claim;

/// How long a cancelled job may take to stop by itself.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// One attempt at a job.
#[derive(Debug)]
pub(crate) struct Attempt {
    pub(crate) claim: Claim,
    pub(crate) cancelled: CancellationToken,
    dropped_at: OnceLock<Instant>,
    end_of_hold: OnceLock<EndOfHold>,
}

/// How an attempt has learnt that it no longer holds its job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum EndOfHold {
    /// It has completed the job itself.
    Completed,
    /// The database has refused a checkpoint or a completion.
    Refused,
}

impl Attempt {
    pub(crate) fn new(claim: Claim) -> Self {
        Self {
            claim,
            cancelled: CancellationToken::new(),
            dropped_at: OnceLock::new(),
            end_of_hold: OnceLock::new(),
        }
    }

    /// Tells the job to stop, and has it dropped if it does not.
    pub(crate) fn cancel(&self) {
        self.dropped_at.get_or_init(|| Instant::now() + CANCEL_GRACE);
        self.cancelled.cancel();
    }

    /// The time at which the job will be dropped, if it has been cancelled.
    pub(crate) fn dropped_at(&self) -> Option<Instant> {
        self.dropped_at.get().copied()
    }

    /// Resolves when a cancelled job has had its time to stop.
    pub(crate) async fn is_to_be_dropped(&self) {
        self.cancelled.cancelled().await;
        sleep_until(self.dropped_at().expect("it is set before the token")).await;
    }

    /// Only the first call counts.
    pub(crate) fn end_hold(&self, how: EndOfHold) {
        self.end_of_hold.get_or_init(|| how);
    }

    pub(crate) fn end_of_hold(&self) -> Option<EndOfHold> {
        self.end_of_hold.get().copied()
    }
}
