//! Recovers the jobs of dead replicas, and keeps other workers from recovering this one's.

use std::{slice, sync::Arc, time::Duration};

use igo_core::Result;
use tokio::time::sleep;

use super::{health::Duty, heartbeat::Contact, shared::Replica};
use crate::{
    options::MAX_SCHEDULE_DISTANCE,
    report,
    store::{Claim, Ended, Outcome},
};

const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Runs until the future is dropped.
pub(super) async fn run(replica: Arc<Replica>, contact: Arc<Contact>) {
    loop {
        let pause = match replica.health.track(Duty::Recover, sweep(&replica, &contact)).await {
            Some(()) => contact.period,
            None => contact.period.min(LONGEST_PAUSE_AFTER_FAILURE),
        };
        sleep(pause).await;
    }
}

/// Recovers the jobs of every replica that has been silent for `recover_after`.
async fn sweep(replica: &Replica, contact: &Contact) -> Result {
    let Replica { store, recover_after, .. } = replica;
    store.renew_locks().await?;
    let abandoned = store.claims_of_silent_replicas(*recover_after).await?;
    if !contact.is_steady() {
        return Ok(());
    }
    let count = abandoned.len();
    for claim in abandoned {
        let ended =
            Ended { outcome: Outcome::Abandoned { wait: wait_for(replica, &claim) }, claim };
        // A job that cannot be recovered now must not hold up the others, and is met again.
        match store.record(slice::from_ref(&ended)).await {
            Ok(fates) => report::fate(&ended, fates[0]),
            Err(error) => tracing::warn!(target: "igo", "cannot recover {}: {error}", ended.claim),
        }
        if !contact.is_steady() {
            return Ok(());
        }
    }
    if count > 0 {
        store.announce(count).await?;
    }
    store.forget_silent_replicas(*recover_after).await
}

/// From the second attempt on, the wait is up to twice as long, at random. Otherwise a job that kills
/// its process would run together with the same other jobs at every attempt, and make them fail too.
fn wait_for(replica: &Replica, claim: &Claim) -> Duration {
    let wait = replica.runner.wait_before_retry(claim).min(MAX_SCHEDULE_DISTANCE);
    if claim.attempt > 1 { wait.mul_f64(1.0 + fastrand::f64()) } else { wait }
}
