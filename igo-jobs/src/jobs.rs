//! The handle through which jobs are enqueued.

use std::{
    fmt, slice,
    sync::{Arc, OnceLock, Weak},
};

use igo_core::{
    App, Result,
    anyhow::{Context, bail, ensure},
};
use igo_db::{__private::Installer, Db, Executor, Params};

use crate::{
    Job, Options,
    options::{Due, KeyMode, MAX_NAME_CHARS, validate_text},
    payload::{self, Metadata},
    runner::Runner,
    settings::Settings,
    store::{Ended, Outcome, QueueSchema, Store, title},
    telemetry,
};

/// `clock_timestamp`, unlike `now`, keeps the jobs of one transaction in their order.
const ADD: &str = "\
    select id from graphile_worker.add_job(
        identifier => $1, payload => $2::text::json, queue_name => $3, max_attempts => $4,
        priority => $5, job_key => $6, job_key_mode => $7,
        run_at => coalesce($8, clock_timestamp() + make_interval(secs => $9))
    )";
/// Releases the key of a job that has permanently failed, so that it does not block new jobs that
/// deduplicate on that key.
const FREE_KEY: &str = "update graphile_worker._private_jobs set key = null \
                        where key = $1 and locked_at is null and attempts >= max_attempts";
const PAYLOADS: &str = "\
    select payload::text from graphile_worker._private_jobs as jobs
    join graphile_worker._private_tasks as tasks on tasks.id = task_id
    where identifier = $1 order by jobs.id";

/// The queue of durable jobs in one database. Cheap to clone.
#[derive(Clone)]
pub struct Jobs {
    pub(crate) db: Db,
    pub(crate) settings: Settings,
    /// Weak, since the handlers' state usually holds this handle.
    pub(crate) runner: Arc<OnceLock<Weak<Runner>>>,
}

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

impl Jobs {
    /// Reads the section `jobs` of the settings, and installs the queue's schema in `db` if it is
    /// missing. This process runs no job until [`work`](Self::work) is called.
    pub async fn open(app: &mut App, db: &Db) -> Result<Self> {
        let settings = Settings::read(app.config())?;
        QueueSchema.assemble(app);
        QueueSchema.install(db).await?;
        Ok(Self { db: db.clone(), settings, runner: Arc::default() })
    }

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
        mut db: impl Executor,
        job: J,
        options: Options,
    ) -> Result<i64, EnqueueError> {
        let options = options.or(job.options());
        let payload = prepare(&job, &options)
            .map_err(|why| EnqueueError::Refused { name: J::NAME, reason: format!("{why:#}") })?;

        let (key, mode) = match options.key {
            Some((key, KeyMode::Deduplicate)) => {
                db.execute(FREE_KEY, &[&key]).await?;
                (Some(key), "unsafe_dedupe")
            }
            Some((key, KeyMode::Replace)) => (Some(key), "replace"),
            None => (None, "replace"),
        };
        let (time, delay) = match options.due {
            Some(Due::At(time)) => (Some(time), 0.0),
            Some(Due::After(delay)) => (None, delay.as_secs_f64()),
            None => (None, 0.0),
        };
        let attempts = options.attempts.map_or(self.settings.max_attempts.into(), i32::from);
        let priority = options.priority.map(i32::from);
        let queue = options.queue;
        let params: Params<'_> =
            &[&J::NAME, &payload, &queue, &attempts, &priority, &key, &mode, &time, &delay];
        Ok(db.query_one(ADD, params).await?.get(0))
    }

    /// For tests: returns every stored job of this kind, in the order in which they were enqueued.
    /// That includes those that are running or have failed.
    pub async fn enqueued<J: Job>(&self) -> Result<Vec<J>> {
        let rows = self.db.query(PAYLOADS, &[&J::NAME]).await?;
        let mut jobs = Vec::new();
        for row in rows {
            let stored = payload::read(row.get(0))?;
            jobs.push(payload::decode(stored.value)?);
        }
        Ok(jobs)
    }

    /// For tests: runs the jobs that are due, one after another, and those that they enqueue, until
    /// none is due. Returns the number of attempts that it ran.
    ///
    /// # Errors
    ///
    /// It stops at the first job that fails, and returns that job's error. It also fails unless
    /// `jobs.concurrency` is 0, which keeps the app from running the same jobs in the background.
    pub async fn run_due(&self) -> Result<usize> {
        ensure!(self.settings.concurrency == 0, "run_due needs the setting jobs.concurrency = 0");
        let runner = self.runner.get().and_then(Weak::upgrade);
        let runner = runner.context("run_due needs a live app that has called Jobs::work")?;
        let store = Store::new(self.db.clone());
        let kinds = store.register_kinds(runner.names()).await?;
        let mut attempts = 0;
        while let Some(job) = store.claim(&kinds, 1).await?.pop() {
            let outcome = runner.run(&job).await;
            let ended = Ended { job, outcome };
            store.record(slice::from_ref(&ended)).await?;
            if let Outcome::Failed { error, .. } = ended.outcome {
                bail!("{} failed: {error}", title(&ended.job));
            }
            attempts += 1;
        }
        Ok(attempts)
    }
}

/// Checks all that the database could refuse, and returns the payload to store.
fn prepare<J: Job>(job: &J, options: &Options) -> Result<String> {
    validate_name::<J>()?;
    options.validate()?;
    payload::write(job, Metadata::new(options.timeout, telemetry::current_trace()))
}

pub(crate) fn validate_name<J: Job>() -> Result {
    validate_text("its name", J::NAME, MAX_NAME_CHARS)
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jobs").field("db", &self.db).finish_non_exhaustive()
    }
}
