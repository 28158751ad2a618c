//! What a running job can ask of the queue.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use igo_core::{
    Result, Stop,
    anyhow::{Context, bail, ensure},
};
use igo_db::Transaction;
use tokio::time::Instant;

use super::Job;
use crate::{
    attempt::{Attempt, EndOfHold},
    payload::{self, Metadata},
    store::{Fence, Store},
};

/// The current attempt at a job.
#[derive(Clone)]
pub struct JobContext {
    pub(crate) attempt: Arc<Attempt>,
    pub(crate) metadata: Metadata,
    pub(crate) stop: Stop,
    pub(crate) times_out_at: Option<Instant>,
    pub(crate) surroundings: Arc<Surroundings>,
}

/// What is the same for all jobs of a replica.
pub(crate) struct Surroundings {
    /// On the app's pool.
    pub(crate) store: Arc<Store>,
    pub(crate) recover_after: Duration,
    /// The time at which jobs that are still running are handed back to the queue. It is set when
    /// the drain begins.
    pub(crate) hand_back_at: OnceLock<Instant>,
}

/// The error with which a job ends its attempt without having failed.
#[derive(thiserror::Error)]
pub(crate) enum Leave {
    #[error("the job has saved its progress")]
    Resume { payload: Option<String> },
    #[error("the job has snoozed")]
    Snooze(Duration),
}

impl JobContext {
    /// The job's id, which is the same in every attempt and so makes a good idempotency key.
    pub fn id(&self) -> i64 {
        self.attempt.claim.id
    }

    /// The number of this attempt, starting at 1.
    pub fn attempt(&self) -> u16 {
        self.attempt.claim.attempt
    }

    /// The time for which this job was scheduled, if cron enqueued it. The job may run much later.
    pub fn cron_time(&self) -> Option<SystemTime> {
        self.metadata.cron_time()
    }

    /// The signal that the drain has begun, or that an operator has cancelled this job.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// The time at which this attempt will be dropped: at its timeout, shortly before the drain
    /// deadline once the drain has begun, or 5 s after a cancel, whichever comes first. A crash
    /// during the drain can end the attempt sooner.
    pub fn deadline(&self) -> Option<Instant> {
        let hand_back_at = self.surroundings.hand_back_at.get().copied();
        [self.times_out_at, hand_back_at, self.attempt.dropped_at()].into_iter().flatten().min()
    }

    /// Commits `tx`, and in the same commit stores `progress` as the job's payload. Any later attempt
    /// begins with that payload, so what `tx` has written happens exactly once.
    ///
    /// `tx` must be on the queue's database.
    ///
    /// ```no_run
    /// # use igo_core::Result;
    /// # use igo_db::Db;
    /// # use igo_jobs::{Job, JobContext};
    /// # #[derive(serde::Serialize, serde::Deserialize)]
    /// # struct Invoices { next_customer: i64 }
    /// # impl Job for Invoices {
    /// #     const NAME: &str = "invoices";
    /// #     type State = Db;
    /// async fn run(mut self, db: Db, cx: JobContext) -> Result {
    ///     while self.next_customer < 200_000 {
    ///         let mut tx = db.transaction().await?;
    ///         tx.execute("insert into invoices values ($1)", &[&self.next_customer]).await?;
    ///         self.next_customer += 1;
    ///         cx.checkpoint(tx, &self).await?;
    ///     }
    ///     Ok(())
    /// }
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Return any error from [`Job::run`], as `?` does.
    ///
    /// - If this attempt no longer holds the job, `tx` is rolled back. That happens when the job was
    ///   cancelled, or when its replica was presumed dead.
    /// - If the job has been told to [`stop`](Self::stop), `tx` is committed. The queue recognizes
    ///   that error, and continues the job on another replica without counting this attempt.
    pub fn checkpoint<J: Job>(
        &self,
        mut tx: Transaction,
        progress: &J,
    ) -> impl Future<Output = Result> + Send + use<'_, J> {
        let payload = self.payload_of(progress);
        async move {
            let payload = payload?;
            let is_held = self.fence().save_in(&mut tx, &payload).await?;
            self.commit_if(is_held, tx).await?;
            self.leave_if_stopped()
        }
    }

    /// A [`checkpoint`](Self::checkpoint) without a transaction, for a job whose work is not in the
    /// database. The work since the last call can be repeated.
    ///
    /// # Errors
    ///
    /// As for `checkpoint`.
    pub fn save_progress<J: Job>(
        &self,
        progress: &J,
    ) -> impl Future<Output = Result> + Send + use<'_, J> {
        let payload = self.payload_of(progress);
        async move {
            let payload = payload?;
            if !self.fence().save(&self.surroundings.store, &payload).await? {
                return self.refuse();
            }
            self.leave_if_stopped()
        }
    }

    /// Commits `tx`, and in the same commit ends the job. The job is done if and only if `tx`
    /// commits, whatever [`Job::run`] returns afterwards.
    ///
    /// # Errors
    ///
    /// If this attempt no longer holds the job, `tx` is rolled back.
    pub async fn complete(&self, mut tx: Transaction) -> Result {
        let is_held = self.fence().complete_in(&mut tx).await?;
        self.commit_if(is_held, tx).await?;
        self.attempt.end_hold(EndOfHold::Completed);
        Ok(())
    }

    /// Return this from [`Job::run`] to run the job again after `wait`, as a `Retry-After` asks. The
    /// job keeps its id and its last checkpoint, and this attempt does not count against its limit.
    ///
    /// # Errors
    ///
    /// This always returns an error, which the queue recognizes as the request to snooze.
    pub fn snooze(&self, wait: Duration) -> Result {
        Err(Leave::Snooze(wait).into())
    }

    /// Return this from [`Job::run`] to continue later with `rest` as the payload. The job is due
    /// again immediately, on any replica, and this attempt does not count against its limit.
    ///
    /// ```
    /// # use igo_core::Result;
    /// # use igo_jobs::{Job, JobContext};
    /// # #[derive(serde::Serialize, serde::Deserialize)]
    /// # struct Export { next_page: u32 }
    /// # async fn export(page: u32) -> Result { Ok(()) }
    /// # impl Job for Export {
    /// #     const NAME: &str = "export";
    /// #     type State = ();
    /// async fn run(self, _: (), cx: JobContext) -> Result {
    ///     for page in self.next_page..1000 {
    ///         if cx.stop().is_requested() {
    ///             return cx.resume_with(Export { next_page: page });
    ///         }
    ///         export(page).await?;
    ///     }
    ///     Ok(())
    /// }
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// This always returns an error, which the queue recognizes as the request to resume. If `rest`
    /// is another kind of job or is not a valid payload, the error is an ordinary one, and the
    /// attempt fails.
    pub fn resume_with<J: Job>(&self, rest: J) -> Result {
        Err(Leave::Resume { payload: Some(self.payload_of(&rest)?) }.into())
    }

    fn payload_of<J: Job>(&self, job: &J) -> Result<String> {
        ensure!(J::NAME == &*self.attempt.claim.name, "it cannot resume as the job '{}'", J::NAME);
        payload::write(job, self.metadata.clone()).context("it cannot save its progress")
    }

    fn fence(&self) -> Fence<'_> {
        Fence::new(&self.attempt.claim, self.surroundings.recover_after)
    }

    async fn commit_if(&self, is_held: bool, tx: Transaction) -> Result {
        if !is_held {
            return self.refuse();
        }
        Ok(tx.commit().await?)
    }

    fn refuse(&self) -> Result {
        self.attempt.end_hold(EndOfHold::Refused);
        bail!("this attempt no longer holds the job, so nothing was committed")
    }

    fn leave_if_stopped(&self) -> Result {
        if self.stop.is_requested() {
            return Err(Leave::Resume { payload: None }.into());
        }
        Ok(())
    }
}

impl fmt::Debug for JobContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobContext").field("claim", &self.attempt.claim).finish_non_exhaustive()
    }
}

/// A payload is never logged.
impl fmt::Debug for Leave {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
