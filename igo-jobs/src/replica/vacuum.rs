//! Vacuums the table of jobs while this replica works through many of them.
//!
//! Each claim leaves a dead entry at the front of the queue's index, and every later claim has to
//! step over it. Autovacuum comes at most once a minute, and by then a large backlog has slowed to
//! half its rate.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use crate::store::Store;

const CLAIMS_PER_VACUUM: u32 = 20_000;
/// The pause after a vacuum is this many times as long as the vacuum took, which bounds its cost on
/// a large table.
const PAUSE_FACTOR: u32 = 10;

/// It gives way to a vacuum that is already running, and takes no lock that would block a job.
const VACUUM: &str = "vacuum (skip_locked, truncate false) graphile_worker._private_jobs";

/// Runs until the future is dropped.
pub(super) async fn run(store: Arc<Store>) {
    loop {
        store.wait_for_claims(CLAIMS_PER_VACUUM).await;
        let began = Instant::now();
        if let Err(error) = store.db.execute(VACUUM, &[]).await {
            tracing::warn!(target: "igo", "the job queue has left its table to autovacuum: {error}");
        }
        sleep(PAUSE_FACTOR * began.elapsed()).await;
    }
}
