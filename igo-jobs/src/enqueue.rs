//! Adds jobs to the queue.

use igo_core::{Result, anyhow::ensure};
use igo_db::{__private::on_commit, Executor};

use crate::{
    Job, Jobs, Options,
    options::validate_name,
    payload::{self, Metadata},
    store::{Batch, NewJob},
    telemetry,
};

/// One statement stores a whole batch, and the server takes at most 1 GiB in one.
const MAX_BATCH_BYTES: usize = 256 << 20;

/// Why a job was not enqueued.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum EnqueueError {
    /// The payload or an option of the job `name` cannot be stored, and `reason` says why. Nothing
    /// was sent to the database, so an open transaction is still usable.
    #[error("the job '{name}' was refused: {reason}")]
    #[non_exhaustive]
    Refused { name: &'static str, reason: String },
    /// The statement failed.
    #[error(transparent)]
    Db(#[from] igo_db::Error),
}

impl EnqueueError {
    /// Whether the server has aborted the transaction for [a conflict with another
    /// one](igo_db::Error::is_transaction_conflict), so that a new attempt may succeed.
    pub fn is_transaction_conflict(&self) -> bool {
        matches!(self, Self::Db(error) if error.is_transaction_conflict())
    }
}

impl Jobs {
    /// Stores `job`, and returns its id. With a `&mut Transaction`, the job exists if and only if
    /// the transaction commits. A `&Db` works too.
    ///
    /// # Errors
    ///
    /// A payload is refused if its JSON exceeds 1 MiB, contains a NUL character, or cannot be
    /// deserialized again.
    pub async fn enqueue<J: Job>(&self, db: impl Executor, job: J) -> Result<i64, EnqueueError> {
        self.enqueue_with(db, job, Options::new()).await
    }

    /// Like [`enqueue`](Self::enqueue), with `options` that override the job's own. If the key
    /// matches an existing job that is replaced or makes this one a duplicate, the id of that job
    /// is returned.
    pub async fn enqueue_with<J: Job>(
        &self,
        db: impl Executor,
        job: J,
        options: Options,
    ) -> Result<i64, EnqueueError> {
        let ids = self.enqueue_many_with(db, [(job, options)]).await?;
        Ok(ids[0])
    }

    /// Stores all of `jobs` or none, in one statement, and returns their ids in the same order. The
    /// result is that of calling [`enqueue`](Self::enqueue) for each.
    ///
    /// # Errors
    ///
    /// One job that is refused refuses them all. So do payloads of over 256 MiB together.
    pub fn enqueue_many<J: Job, E: Executor, I: IntoIterator<Item = J>>(
        &self,
        db: E,
        jobs: I,
    ) -> impl Future<Output = Result<Vec<i64>, EnqueueError>> + Send + use<'_, J, E, I> {
        self.store_all::<J, E>(db, prepare_all(jobs.into_iter().map(|job| (job, Options::new()))))
    }

    /// Like [`enqueue_many`](Self::enqueue_many), with options for each job.
    pub fn enqueue_many_with<J: Job, E: Executor, I: IntoIterator<Item = (J, Options)>>(
        &self,
        db: E,
        jobs: I,
    ) -> impl Future<Output = Result<Vec<i64>, EnqueueError>> + Send + use<'_, J, E, I> {
        self.store_all::<J, E>(db, prepare_all(jobs))
    }

    async fn store_all<J: Job, E: Executor>(
        &self,
        mut db: E,
        prepared: Result<Vec<NewJob>>,
    ) -> Result<Vec<i64>, EnqueueError> {
        let jobs = prepared
            .map_err(|why| EnqueueError::Refused { name: J::NAME, reason: format!("{why:#}") })?;
        let count = jobs.len();
        if count == 0 {
            return Ok(Vec::new());
        }
        let ids = Batch::new(J::NAME, jobs, self.settings.max_attempts).store(&mut db).await?;
        let announcer = self.announcer.clone();
        on_commit(&mut db, move || announcer.announce(count));
        Ok(ids)
    }
}

/// Checks all that the database could refuse.
fn prepare_all<J: Job>(jobs: impl IntoIterator<Item = (J, Options)>) -> Result<Vec<NewJob>> {
    validate_name(J::NAME)?;
    let trace = telemetry::current_trace();
    let mut prepared = Vec::new();
    let mut bytes = 0;
    for (job, options) in jobs {
        let options = options.or(job.options());
        options.validate()?;
        let payload = payload::write(&job, Metadata::new(options.timeout, trace.clone()))?;
        bytes += payload.len();
        ensure!(
            bytes <= MAX_BATCH_BYTES,
            "the payloads of one call are limited to {MAX_BATCH_BYTES} bytes, so split the list"
        );
        prepared.push(NewJob { payload, options });
    }
    Ok(prepared)
}
