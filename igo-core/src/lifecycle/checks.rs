//! Runs a plugin's `check` in a task of its own, which concurrent callers share.
//!
//! A check that is dropped cannot tell a server that hangs from a caller that has left. In its own
//! task it is dropped only when it has timed out.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use parking_lot::Mutex;
use tokio::{runtime, sync::SetOnce, time::timeout};

use crate::{Result, isolation::catch_fault};

/// One plugin's checks. At most one is running for each timeout that callers use.
#[derive(Default)]
pub(super) struct Checks(Mutex<Vec<Arc<Check>>>);

struct Check {
    limit: Duration,
    outcome: SetOnce<Result<(), String>>,
}

impl Checks {
    /// Waits for the running check that has this `limit`. If there is none, `check` becomes it.
    pub(super) async fn run(
        &self,
        runtime: &runtime::Handle,
        limit: Duration,
        check: impl Future<Output = Result> + Send + 'static,
    ) -> Result {
        let running = self.join_or_start(runtime, limit, check);
        // A check that blocks its thread cannot time itself out.
        match timeout(limit, running.outcome.wait()).await {
            Ok(outcome) => outcome.clone().map_err(|cause| anyhow!(cause)),
            Err(_) => Err(anyhow!(no_answer(limit))),
        }
    }

    fn join_or_start(
        &self,
        runtime: &runtime::Handle,
        limit: Duration,
        check: impl Future<Output = Result> + Send + 'static,
    ) -> Arc<Check> {
        let mut checks = self.0.lock();
        checks.retain(|check| !check.outcome.initialized());
        if let Some(running) = checks.iter().find(|check| check.limit == limit) {
            return running.clone();
        }
        let started = Arc::new(Check { limit, outcome: SetOnce::new() });
        checks.push(started.clone());
        drop(checks);

        let running = started.clone();
        runtime.spawn(async move {
            // The timeout is inside the catch, since dropping a late check runs the plugin's code.
            let limited =
                async { timeout(limit, check).await.map_err(|_| anyhow!(no_answer(limit)))? };
            let outcome = catch_fault(limited).await.map_err(|fault| fault.to_string());
            running.outcome.set(outcome).expect("only this task sets it");
        });
        started
    }
}

fn no_answer(limit: Duration) -> String {
    format!("no answer within {limit:?}")
}
