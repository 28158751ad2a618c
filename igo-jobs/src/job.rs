//! What a job is, and what it is told while it runs.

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
/// A job can run more than once, so write it to be repeated. A later release may be the one that
/// runs it, so give a new field a default.
pub trait Job: Serialize + DeserializeOwned + Send + 'static {
    /// Its name in the queue, the log and the metrics, of 128 characters at most. Jobs that are
    /// stored under an old name wait for a release that knows it.
    const NAME: &str;

    /// What [`Jobs::work`](crate::Jobs::work) is given, such as the app's pools.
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

/// The error with which a job asks to go on later, with this payload.
#[derive(thiserror::Error)]
#[error("the job has saved its progress")]
pub(crate) struct Resume(pub(crate) String);

impl fmt::Debug for Resume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resume").finish_non_exhaustive()
    }
}

/// What one attempt at a job is told.
#[derive(Debug, Clone)]
pub struct JobContext {
    pub(crate) id: i64,
    pub(crate) name: &'static str,
    pub(crate) attempt: u16,
    pub(crate) metadata: Metadata,
    pub(crate) stop: Stop,
    pub(crate) times_out: Option<Instant>,
    /// When the drain will hand back whatever is still running.
    pub(crate) last_call: Arc<OnceLock<Instant>>,
}

impl JobContext {
    /// The job's number, which is the same in every attempt and so makes a good idempotency key.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u16 {
        self.attempt
    }

    /// The time that this job stands for, if cron enqueued it. It may run much later.
    pub fn cron_time(&self) -> Option<SystemTime> {
        self.metadata.cron_time()
    }

    /// Tells when the drain has begun.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// When this attempt will be dropped: at its time-out or, once the drain has begun, just before
    /// the drain ends.
    pub fn deadline(&self) -> Option<Instant> {
        self.times_out.into_iter().chain(self.last_call.get().copied()).min()
    }

    /// Return this from [`Job::run`] to go on later with `rest` as the payload. The job is due at
    /// once, on any replica, and no attempt is spent.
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
    /// It always gives an error, which the queue knows. That is an ordinary one if `rest` is another
    /// kind of job, or could not be enqueued.
    pub fn resume_with<J: Job>(&self, rest: J) -> Result {
        ensure!(J::NAME == self.name, "it cannot resume as the job '{}'", J::NAME);
        let payload = payload::write(&rest, self.metadata.clone());
        Err(Resume(payload.context("it cannot save its progress")?).into())
    }
}
