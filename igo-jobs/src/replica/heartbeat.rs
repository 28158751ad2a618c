//! Tells the other replicas that this one is alive.

use std::{process, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{health::Duty, shared::Replica};
use crate::store::Introduction;

const LONGEST_PERIOD: Duration = Duration::from_secs(5);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// How long this replica has been in touch with the database without a break.
pub(super) struct Contact {
    /// Between two heartbeats.
    pub(super) period: Duration,
    /// How long the other replicas may need to get back in touch.
    grace: Duration,
    run: Mutex<Option<Run>>,
}

/// Heartbeats with no failure or long gap between them.
#[derive(Clone, Copy)]
struct Run {
    first: Instant,
    last: Instant,
}

impl Contact {
    pub(super) fn new(recover_after: Duration) -> Self {
        let period = LONGEST_PERIOD.min(recover_after / 6);
        Self { period, grace: recover_after / 2, run: Mutex::new(None) }
    }

    /// After a database outage every replica looks dead. Their silence means something only once
    /// they have had time to send a heartbeat of their own.
    pub(super) fn is_steady(&self) -> bool {
        self.unbroken_run().is_some_and(|run| run.last - run.first >= self.grace)
    }

    fn note_success(&self) {
        let last = Instant::now();
        let first = self.unbroken_run().map_or(last, |run| run.first);
        *self.run.lock() = Some(Run { first, last });
    }

    fn note_failure(&self) {
        *self.run.lock() = None;
    }

    fn unbroken_run(&self) -> Option<Run> {
        self.run.lock().filter(|run| run.last.elapsed() <= self.grace)
    }
}

/// Runs until the future is dropped.
pub(super) async fn run(replica: Arc<Replica>, contact: Arc<Contact>) {
    let introduction = Introduction { host: whoami::hostname().ok(), pid: Some(process::id()) };
    loop {
        let sending = replica.store.send_heartbeat(&introduction);
        if replica.health.track(Duty::Heartbeat, sending).await.is_some() {
            contact.note_success();
            sleep(contact.period).await;
        } else {
            contact.note_failure();
            sleep(contact.period.min(LONGEST_PAUSE_AFTER_FAILURE)).await;
        }
    }
}
