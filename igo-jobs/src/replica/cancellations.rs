//! Stops the running jobs that an operator has cancelled.

use std::{sync::Arc, time::Duration};

use igo_core::Result;
use tokio::time::sleep;

use super::{health::Duty, shared::Replica};

/// It polls, since no notification arrives through PgBouncer.
const PERIOD: Duration = Duration::from_millis(500);

/// Runs until the future is dropped.
pub(super) async fn run(replica: Arc<Replica>) {
    loop {
        sleep(PERIOD).await;
        replica.health.track(Duty::FindCancels, stop_cancelled_jobs(&replica)).await;
    }
}

async fn stop_cancelled_jobs(replica: &Replica) -> Result {
    let running = replica.board.running();
    if running.is_empty() {
        return Ok(());
    }
    let ids: Vec<_> = running.iter().map(|attempt| attempt.claim.id).collect();
    let cancelled = replica.store.cancelled_among(&ids).await?;
    for attempt in running {
        if cancelled.contains(&attempt.claim.id) {
            attempt.cancel();
        }
    }
    Ok(())
}
