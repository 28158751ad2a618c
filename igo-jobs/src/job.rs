//! The [`Job`] trait, and the context that a running job receives.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use igo_core::{
    Result, Stop,
    anyhow::{Context, ensure},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;

use crate::{
    Options,
    payload::{self, Metadata},
};

/// One kind of job. A value of it is the payload, which is stored as JSON.
///
/// A job can run more than once, so make it idempotent. A later release may run a job that an
/// earlier one stored, so give each new field a default.
pub trait Job: Serialize + DeserializeOwned + Send + 'static {
    /// The job's name in the queue, the log and the metrics. It has at most 128 characters. Jobs
    /// that are stored under an old name stay in the queue until a release that knows that name
    /// runs them.
    const NAME: &str;

    /// The state that is passed to [`Jobs::work`](crate::Jobs::work), such as the app's pools.
    type State: Clone + Send + Sync + 'static;

    /// Does the work. After an error or a panic the job is tried again later, unless the error has
    /// [`DoNotRetry`] or this was the last attempt.
    fn run(self, state: Self::State, cx: JobContext) -> impl Future<Output = Result> + Send;

    /// The options that this job is enqueued with.
    fn options(&self) -> Options {
        Options::new()
    }
}

/// Makes an error final: the job is kept as failed, whatever attempts it has left.
///
/// ```
/// use igo_core::anyhow::Context;
/// use igo_jobs::DoNotRetry;
///
/// # fn run(text: &str) -> igo_core::Result {
/// let port: u16 = text.parse().context(DoNotRetry)?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("not worth retrying")]
pub struct DoNotRetry;

/// The error that a job returns to be continued later.
#[derive(thiserror::Error)]
#[error("the job has saved its progress")]
pub(crate) struct Resume {
    pub(crate) payload: String,
}

impl fmt::Debug for Resume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A payload is never logged.
        f.debug_tuple("Resume").finish_non_exhaustive()
    }
}

/// Information about the current attempt at a job.
#[derive(Debug, Clone)]
pub struct JobContext {
    pub(crate) id: i64,
    pub(crate) name: &'static str,
    pub(crate) attempt: u16,
    pub(crate) metadata: Metadata,
    pub(crate) stop: Stop,
    pub(crate) times_out_at: Option<Instant>,
    /// The time at which jobs that are still running are handed back to the queue. It is set when
    /// the drain begins.
    pub(crate) hand_back_at: Arc<OnceLock<Instant>>,
}

impl JobContext {
    /// The job's id, which is the same in every attempt and so makes a good idempotency key.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// The number of this attempt, starting at 1.
    pub fn attempt(&self) -> u16 {
        self.attempt
    }

    /// The time for which this job was scheduled, if cron enqueued it. The job may run much later.
    pub fn cron_time(&self) -> Option<SystemTime> {
        self.metadata.cron_time()
    }

    /// The signal that the drain has begun.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// The time at which this attempt will be dropped: at its timeout or, once the drain has begun,
    /// shortly before the drain deadline, whichever comes first. A crash during the drain can
    /// end the attempt sooner.
    pub fn deadline(&self) -> Option<Instant> {
        let hand_back_at = self.hand_back_at.get().copied();
        [self.times_out_at, hand_back_at].into_iter().flatten().min()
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
        ensure!(J::NAME == self.name, "it cannot resume as the job '{}'", J::NAME);
        let payload =
            payload::write(&rest, self.metadata.clone()).context("it cannot save its progress")?;
        Err(Resume { payload }.into())
    }
}
