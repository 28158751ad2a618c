//! Tells replicas of new jobs, after the transactions that enqueued them have committed.
//!
//! PostgreSQL commits transactions that notify one at a time, so a notification inside each would
//! make enqueuers wait for each other's disk writes. If one is lost here, the replicas' polling finds
//! the job a second later.

use std::{mem, sync::Arc, time::Duration};

use igo_core::{App, Tracker, Work};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::store::Store;

/// The pause after a notification, in which later jobs are gathered into the next one.
const GATHER: Duration = Duration::from_millis(3);
/// After this long, polling has done the notification's work.
const TIME_LIMIT: Duration = Duration::from_secs(1);

pub(crate) struct Announcer {
    /// Wakes this process's own replica, which need not wait for the database's notification.
    pub(crate) hint: Arc<Notify>,
    store: Arc<Store>,
    /// Makes a script wait for its last notification.
    tracker: Tracker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    unannounced: usize,
    is_sending: bool,
}

impl Announcer {
    pub(crate) fn new(app: &App, store: Arc<Store>) -> Self {
        let tracker = app.tracker("job_queue");
        Self { hint: Arc::default(), store, tracker, state: Mutex::default() }
    }

    /// Announces `count` jobs in the background.
    pub(crate) fn announce(self: &Arc<Self>, count: usize) {
        self.hint.notify_one();
        let mut state = self.state.lock();
        state.unannounced += count;
        if !state.is_sending
            && let Ok(work) = self.tracker.track("announcing new jobs")
        {
            state.is_sending = true;
            tokio::spawn(self.clone().send_until_none_is_left(work));
        }
    }

    async fn send_until_none_is_left(self: Arc<Self>, _work: Work) {
        while let Some(count) = self.take_unannounced() {
            if let Ok(Err(error)) = timeout(TIME_LIMIT, self.store.announce(count)).await {
                tracing::debug!(target: "igo", "new jobs are left to polling: {error:#}");
            }
            sleep(GATHER).await;
        }
    }

    fn take_unannounced(&self) -> Option<usize> {
        let mut state = self.state.lock();
        let count = mem::take(&mut state.unannounced);
        state.is_sending = count > 0;
        state.is_sending.then_some(count)
    }
}
