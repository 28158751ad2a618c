//! Sends this replica's heartbeats, and recovers the jobs of dead replicas.

use std::{sync::Arc, time::Duration};

use igo_core::Result;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::store::{Store, title};

const LONGEST_PERIOD: Duration = Duration::from_secs(5);

/// Sends heartbeats and looks for dead replicas, until the future is dropped.
pub(crate) async fn run(store: Arc<Store>, recover_after: Duration) {
    let (period, may_sweep) = (LONGEST_PERIOD.min(recover_after / 6), Notify::new());
    let heartbeats = async {
        let (mut unbroken_since, mut last) = (Instant::now(), Instant::now());
        loop {
            let is_heard = store.log_outage(store.send_heartbeat().await).is_some();
            // After a database outage every replica looks dead. Sweeps therefore pause until the
            // other replicas have had time to send a heartbeat again.
            if !is_heard || last.elapsed() > recover_after / 2 {
                unbroken_since = Instant::now();
            }
            last = Instant::now();
            if unbroken_since.elapsed() >= recover_after / 2 {
                may_sweep.notify_waiters();
            }
            sleep(period).await;
        }
    };
    // Sweeps have their own loop, so that a slow sweep does not delay a heartbeat.
    let sweeps = async {
        loop {
            may_sweep.notified().await;
            store.log_outage(sweep(&store, recover_after).await);
        }
    };
    tokio::join!(heartbeats, sweeps);
}

async fn sweep(store: &Store, recover_after: Duration) -> Result {
    for replica in store.silent_replicas(recover_after).await? {
        for job in store.recover(&replica).await? {
            let (title, attempt, most) = (title(&job), job.attempts(), job.max_attempts());
            tracing::warn!(
                target: "igo",
                "{title} failed in attempt {attempt} of {most}: its replica has stopped sending heartbeats"
            );
        }
    }
    Ok(())
}
