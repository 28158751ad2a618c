//! Whether each of the replica's duties gets done, for the log and for `/health`.

use std::{collections::BTreeMap, fmt, time::Duration};

use igo_core::{Result, anyhow::bail};
use parking_lot::Mutex;
use tokio::time::Instant;

/// A duty that has been tried for this long without success fails the health check.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

/// Something that a replica does again and again, and goes on trying until it succeeds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Duty {
    Claim,
    Audit,
    Store,
    StoreDeferred,
    Heartbeat,
    Recover,
    FindCancels,
    /// With the index of the line.
    Cron(usize),
}

#[derive(Default)]
pub(super) struct Health {
    unfulfilled: Mutex<BTreeMap<Duty, Effort>>,
}

/// The tries at a duty since it last succeeded.
struct Effort {
    since: Instant,
    last_error: Option<String>,
}

impl Health {
    /// Runs one try at `duty`. It logs the first error of an outage and the recovery, but not the
    /// errors in between.
    pub(super) async fn track<T>(
        &self,
        duty: Duty,
        work: impl Future<Output = Result<T>>,
    ) -> Option<T> {
        let first_try = || Effort { since: Instant::now(), last_error: None };
        self.unfulfilled.lock().entry(duty).or_insert_with(first_try);
        let error = match work.await {
            Ok(output) => {
                self.discharge(duty);
                return Some(output);
            }
            Err(error) => error,
        };
        let mut unfulfilled = self.unfulfilled.lock();
        if !has_error(&unfulfilled) {
            tracing::warn!(target: "igo", "the job queue is waiting for the database: {error}");
        }
        unfulfilled.entry(duty).or_insert_with(first_try).last_error = Some(error.to_string());
        None
    }

    /// Notes that `duty` is done, or that there is no longer any call for it.
    pub(super) fn discharge(&self, duty: Duty) {
        let mut unfulfilled = self.unfulfilled.lock();
        let had_failed =
            unfulfilled.remove(&duty).is_some_and(|effort| effort.last_error.is_some());
        if had_failed && !has_error(&unfulfilled) {
            tracing::info!(target: "igo", "the job queue is working again");
        }
    }

    /// Whether the last try at any duty has failed.
    pub(super) fn is_failing(&self) -> bool {
        has_error(&self.unfulfilled.lock())
    }

    pub(super) fn verdict(&self) -> Result {
        for (duty, Effort { since, last_error }) in &*self.unfulfilled.lock() {
            if since.elapsed() >= PATIENCE {
                let seconds = since.elapsed().as_secs();
                let cause = last_error.as_deref().unwrap_or("the database has not answered");
                bail!("it has been unable to {duty} for {seconds}s: {cause}");
            }
        }
        Ok(())
    }
}

fn has_error(unfulfilled: &BTreeMap<Duty, Effort>) -> bool {
    unfulfilled.values().any(|effort| effort.last_error.is_some())
}

impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Claim => "claim jobs",
            Self::Audit => "check its locks",
            Self::Store | Self::StoreDeferred => "store outcomes",
            Self::Heartbeat => "send a heartbeat",
            Self::Recover => "recover the jobs of dead replicas",
            Self::FindCancels => "look for cancelled jobs",
            Self::Cron(_) => "enqueue a cron job",
        })
    }
}

#[cfg(test)]
mod tests {
    use igo_core::anyhow::anyhow;
    use tokio::time::{advance, sleep};

    use super::*;

    async fn fail(health: &Health, duty: Duty) {
        assert_eq!(health.track(duty, async { Err::<(), _>(anyhow!("no luck")) }).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_duty_that_keeps_failing_is_not_hidden_by_one_that_succeeds() {
        let health = Health::default();
        fail(&health, Duty::Claim).await;
        health.verdict().unwrap();

        advance(PATIENCE).await;
        fail(&health, Duty::Claim).await;
        health.track(Duty::Heartbeat, async { Ok(()) }).await;
        let complaint = health.verdict().unwrap_err().to_string();
        assert_eq!(complaint, "it has been unable to claim jobs for 5s: no luck");

        health.track(Duty::Claim, async { Ok(()) }).await;
        health.verdict().unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_try_that_gets_no_answer_fails_the_check() {
        let health = Health::default();
        let waiting = async {
            sleep(2 * PATIENCE).await;
            assert!(health.verdict().unwrap_err().to_string().contains("has not answered"));
            Ok(())
        };
        health.track(Duty::Store, waiting).await.unwrap();
    }
}
