//! The operations that one replica performs on the queue's tables.
//!
//! The statements come from Graphile Worker (the "engine"), except where it has no suitable one.
//! Each is safe to repeat, since after an error it is unknown whether it took effect.

pub(crate) mod driver;
mod outcome;
mod replicas;
mod schema;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use graphile_worker::{
    Database, Schema,
    sql::{
        batch_get_jobs::batch_get_jobs,
        task_identifiers::{TaskDetails, get_tasks_details},
    },
};
use igo_core::Result;
use igo_db::Db;
use tokio::sync::Semaphore;

pub(crate) use self::{
    outcome::{Ended, Outcome},
    schema::QueueSchema,
};

/// The channel on which the engine announces new jobs.
pub(crate) const CHANNEL: &str = "jobs:insert";
/// The prefix of the names of igo's replicas. igo recovers only their jobs, since other workers on
/// the same queue have their own way to recover jobs.
const REPLICA_PREFIX: &str = "igo_";

/// A job that this replica has locked.
pub(crate) type Claim = Arc<graphile_worker::Job>;

pub(crate) struct Store {
    pub(crate) db: Db,
    engine: Database,
    schema: Schema,
    /// The name under which this process locks jobs.
    replica: String,
    is_failing: AtomicBool,
    /// One permit for each job that has been claimed since `wait_for_claims` last resolved.
    claimed: Semaphore,
}

/// Notifies idle replicas that jobs are due. The engine does that only for new jobs.
pub(crate) async fn announce(db: &Db, count: usize) -> Result {
    let message = format!(r#"{{"count":{count}}}"#);
    db.execute("select pg_notify($1, $2)", &[&CHANNEL, &message]).await?;
    Ok(())
}

impl Store {
    pub(crate) fn new(db: Db) -> Self {
        Self {
            engine: driver::database(&db),
            db,
            schema: Schema::default(),
            replica: format!("{REPLICA_PREFIX}{:016x}", fastrand::u64(..)),
            is_failing: AtomicBool::new(false),
            claimed: Semaphore::new(0),
        }
    }

    /// Converts `result` to an `Option`. It logs the first error of an outage and the recovery,
    /// but not the errors in between.
    pub(crate) fn log_outage<T>(&self, result: Result<T>) -> Option<T> {
        let was_failing = self.is_failing.swap(result.is_err(), Relaxed);
        match &result {
            Err(error) if !was_failing => {
                tracing::warn!(target: "igo", "the job queue is waiting for the database: {error}");
            }
            Ok(_) if was_failing => tracing::info!(target: "igo", "the job queue is working again"),
            _ => {}
        }
        result.ok()
    }

    /// Returns the engine's ids for the kinds of job with these names, and registers any that are
    /// new.
    pub(crate) async fn register_kinds(&self, names: Vec<String>) -> Result<TaskDetails> {
        Ok(get_tasks_details(&self.engine, &self.schema, names).await?)
    }

    /// Locks up to `count` due jobs, which uses up one attempt of each. Returns them in the order
    /// in which they should run.
    pub(crate) async fn claim(&self, kinds: &TaskDetails, count: usize) -> Result<Vec<Claim>> {
        let count = count.try_into()?;
        let jobs =
            batch_get_jobs(&self.engine, kinds, &self.schema, &self.replica, &[], count, None)
                .await?;
        let mut claims: Vec<_> = jobs.into_iter().map(Arc::new).collect();
        claims.sort_unstable_by_key(|job| (*job.priority(), *job.run_at(), *job.id()));
        self.claimed.add_permits(claims.len());
        Ok(claims)
    }

    /// Resolves once at least `count` jobs have been claimed since it last resolved.
    pub(crate) async fn wait_for_claims(&self, count: u32) {
        let permits =
            self.claimed.acquire_many(count).await.expect("the semaphore is never closed");
        permits.forget();
        // Claims beyond `count` do not count towards the next wait.
        self.claimed.forget_permits(usize::MAX);
    }
}

fn ids<'a>(jobs: impl IntoIterator<Item = &'a Claim>) -> Vec<i64> {
    jobs.into_iter().map(|job| *job.id()).collect()
}

/// How the log names a job.
pub(crate) fn title(job: &Claim) -> String {
    format!("job {} '{}'", job.id(), job.task_identifier().escape_debug())
}
