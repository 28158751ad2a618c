//! Vacuums the table of jobs while this replica works through many of them.
//!
//! Each claim leaves a dead entry at the front of the queue's index, and every later claim has to
//! step over it. Autovacuum comes at most once a minute, and by then a large backlog has slowed to
//! half its rate.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::shared::Replica;

const CLAIMS_PER_VACUUM: usize = 20_000;
/// The pause after a vacuum is this many times as long as the vacuum took, which bounds its cost on
/// a large table.
const PAUSE_FACTOR: u32 = 10;
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// It gives way to a vacuum that is already running, and takes no lock that would block a job. By
/// default it would leave the indexes alone while the dead rows are a small part of the table.
const VACUUM: &str =
    "vacuum (skip_locked, truncate false, index_cleanup true) graphile_worker._private_jobs";

/// Runs until the future is dropped.
pub(super) async fn run(replica: Arc<Replica>) {
    let mut claims = replica.claims_since_vacuum.subscribe();
    loop {
        claims.wait_for(|count| *count >= CLAIMS_PER_VACUUM).await.expect("`replica` can send");
        replica.claims_since_vacuum.send_replace(0);
        let began = Instant::now();
        if let Err(error) = replica.store.query_within(TIME_LIMIT, VACUUM, &[]).await {
            tracing::warn!(target: "igo", "the job queue has left its table to autovacuum: {error}");
        }
        sleep(PAUSE_FACTOR * began.elapsed()).await;
    }
}
