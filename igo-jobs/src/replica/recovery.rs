//! Sends this replica's heartbeats, and recovers the jobs of dead replicas.

use std::{sync::Arc, time::Duration};

use igo_core::Result;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::store::{Store, title};

const LONGEST_HEARTBEAT_PERIOD: Duration = Duration::from_secs(5);

/// Sends heartbeats and looks for dead replicas, until the future is dropped.
pub(super) async fn run(store: Arc<Store>, recover_after: Duration) {
    let may_sweep = Notify::new();
    // Sweeps have their own loop, so that a slow sweep does not delay a heartbeat.
    tokio::join!(
        send_heartbeats(&store, recover_after, &may_sweep),
        sweep_when_allowed(&store, recover_after, &may_sweep),
    );
}

/// After a database outage every replica looks dead. A heartbeat therefore allows a sweep only if
/// the other replicas have had time to send one of their own.
async fn send_heartbeats(store: &Store, recover_after: Duration, may_sweep: &Notify) {
    let period = LONGEST_HEARTBEAT_PERIOD.min(recover_after / 6);
    let grace = recover_after / 2;
    let mut in_touch_since = Instant::now();
    let mut last_attempt = Instant::now();
    loop {
        let was_sent = store.log_outage(store.send_heartbeat().await).is_some();
        if !was_sent || last_attempt.elapsed() > grace {
            in_touch_since = Instant::now();
        }
        last_attempt = Instant::now();
        if in_touch_since.elapsed() >= grace {
            may_sweep.notify_waiters();
        }
        sleep(period).await;
    }
}

async fn sweep_when_allowed(store: &Store, recover_after: Duration, may_sweep: &Notify) {
    loop {
        may_sweep.notified().await;
        store.log_outage(sweep(store, recover_after).await);
    }
}

/// Recovers the jobs of every replica that has been silent for `recover_after`.
async fn sweep(store: &Store, recover_after: Duration) -> Result {
    for replica in store.silent_replicas(recover_after).await? {
        for job in store.recover(&replica).await? {
            tracing::warn!(
                target: "igo",
                "{} failed in attempt {} of {}: its replica has stopped sending heartbeats",
                title(&job),
                job.attempts(),
                job.max_attempts(),
            );
        }
    }
    Ok(())
}
