//! Deletes the rows of serial queues that are no longer used. They cost this release nothing but
//! space. The claims of Node.js workers and of 0.1 read and lock every one of them.

use std::{sync::Arc, time::Duration};

use igo_core::Result;
use tokio::time::{Instant, sleep};

use super::shared::Replica;
use crate::store::{SCAN_TIME_LIMIT, Store};

const SHORTEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// The pause after a search is this many times as long as the search took, within limits.
const PAUSE_FACTOR: u32 = 50;
/// Enqueuers wait while one batch is deleted, and then have a pause in which to go on.
const BATCH_SIZE: usize = 2000;
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(50);

/// Runs until the future is dropped.
///
/// A queue stays if it has been used since the last sweep. Two transactions that both have to create
/// its row would wait for each other.
pub(super) async fn run(replica: Arc<Replica>) {
    let store = &replica.store;
    let mut pause = SHORTEST_PAUSE;
    loop {
        let since = next_transaction(store).await;
        sleep(pause).await;
        match async { sweep(store, &since?).await }.await {
            Ok(search_time) => {
                pause = (PAUSE_FACTOR * search_time).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            }
            // It gives way to any open transaction that has enqueued.
            Err(error) => {
                tracing::debug!(target: "igo", "unused serial queues stay for now: {error}")
            }
        }
    }
}

async fn next_transaction(store: &Store) -> Result<String> {
    const NEXT: &str = "select pg_snapshot_xmax(pg_current_snapshot())::xid::text";
    Ok(store.query(NEXT, &[]).await?[0].get(0))
}

/// Returns how long it took to find the unused queues.
async fn sweep(store: &Store, since: &str) -> Result<Duration> {
    const FIND: &str = "select graphile_worker.igo_unused_queues($1::xid)";
    const DELETE: &str = "select graphile_worker.igo_delete_queues($1)";
    let began = Instant::now();
    let unused: Vec<i32> = store.query_within(SCAN_TIME_LIMIT, FIND, &[&since]).await?[0].get(0);
    let search_time = began.elapsed();
    for batch in unused.chunks(BATCH_SIZE) {
        store.query(DELETE, &[&batch]).await?;
        sleep(PAUSE_BETWEEN_BATCHES).await;
    }
    Ok(search_time)
}
