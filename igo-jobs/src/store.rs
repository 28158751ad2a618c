//! The operations that one replica performs on the queue's tables.
//!
//! The statements come from Graphile Worker (the "engine"), except where it has no suitable one.
//! Each is safe to repeat, since after an error it is unknown whether it took effect.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use graphile_worker::{
    Database, Schema, WorkerUtils,
    sql::{
        batch_get_jobs::batch_get_jobs,
        fail_job::batch::{FailedJob, fail_jobs},
        recover_workers::get_locked_jobs_for_recovery,
        return_jobs::batch::return_jobs,
        task_identifiers::{TaskDetails, get_tasks_details},
        worker_heartbeat::{registration::worker_heartbeat, stale},
    },
};
use igo_core::{
    Result,
    anyhow::{Context, ensure},
};
use igo_db::Db;
use tokio::sync::Semaphore;
use tracing::Instrument;

use crate::driver;

/// The channel on which the engine announces new jobs.
pub(crate) const CHANNEL: &str = "jobs:insert";
/// The prefix of the names of igo's replicas. igo recovers only their jobs, since other workers on
/// the same queue have their own way to recover jobs.
const REPLICA_PREFIX: &str = "igo_";

/// A job that this replica has locked.
pub(crate) type Claim = Arc<graphile_worker::Job>;

/// The outcome of a claimed job.
pub(crate) enum Outcome {
    Done,
    Failed {
        error: String,
        is_final: bool,
    },
    /// The job returns to the queue without using up an attempt. It has a new payload if it has
    /// saved its progress.
    Returned {
        payload: Option<String>,
    },
}

pub(crate) struct Store {
    pub(crate) db: Db,
    engine: Database,
    schema: Schema,
    /// The name under which this process locks jobs.
    replica: String,
    is_failing: AtomicBool,
    /// One permit for each job that has been claimed since `claimed_another` last resolved.
    claimed: Semaphore,
}

/// Creates or updates the engine's schema. Several replicas may do this at the same time.
pub(crate) async fn install(db: &Db) -> Result {
    let install = async {
        // In any other encoding, the database could reject one job's error message, and that would
        // keep all outcomes from being stored.
        let row = db.query_one("select current_setting('server_encoding')", &[]).await?;
        let encoding: &str = row.get(0);
        ensure!(
            ["UTF8", "SQL_ASCII"].contains(&encoding),
            "its encoding must be UTF8, and is {encoding}"
        );
        Ok(WorkerUtils::new(driver::database(db), Schema::default()).migrate().await?)
    };
    // Without a parent, each statement would be a trace of its own.
    let install =
        install.instrument(tracing::debug_span!(target: "igo::span", "install job queue"));
    install.await.context("the job queue cannot be installed in the database")
}

/// Notifies idle replicas that jobs are due. The engine does that only for new jobs.
pub(crate) async fn announce(db: &Db, count: usize) -> Result {
    db.execute("select pg_notify($1, $2)", &[&CHANNEL, &format!(r#"{{"count":{count}}}"#)]).await?;
    Ok(())
}

impl Store {
    pub(crate) fn new(db: Db) -> Self {
        let replica = format!("{REPLICA_PREFIX}{:016x}", fastrand::u64(..));
        let (engine, schema) = (driver::database(&db), Schema::default());
        Self {
            db,
            engine,
            schema,
            replica,
            is_failing: AtomicBool::new(false),
            claimed: Semaphore::new(0),
        }
    }

    /// Converts `outcome` to an `Option`. It logs the first error of an outage and the recovery,
    /// but not the errors in between.
    pub(crate) fn log_outage<T>(&self, outcome: Result<T>) -> Option<T> {
        match (&outcome, self.is_failing.swap(outcome.is_err(), Relaxed)) {
            (Err(error), false) => {
                tracing::warn!(target: "igo", "the job queue is waiting for the database: {error}");
            }
            (Ok(_), true) => tracing::info!(target: "igo", "the job queue is working again"),
            _ => {}
        }
        outcome.ok()
    }

    /// Returns the engine's ids for the kinds of job with these names, and registers any that are
    /// new.
    pub(crate) async fn look_up(&self, names: Vec<String>) -> Result<TaskDetails> {
        Ok(get_tasks_details(&self.engine, &self.schema, names).await?)
    }

    /// Locks up to `count` due jobs, which uses up one attempt of each. Returns them in the order
    /// in which they should run.
    pub(crate) async fn claim(&self, kinds: &TaskDetails, count: usize) -> Result<Vec<Claim>> {
        let (engine, count) = (&self.engine, count.try_into()?);
        let jobs = batch_get_jobs(engine, kinds, &self.schema, &self.replica, &[], count, None);
        let mut claims: Vec<_> = jobs.await?.into_iter().map(Arc::new).collect();
        claims.sort_unstable_by_key(|job| (*job.priority(), *job.run_at(), *job.id()));
        self.claimed.add_permits(claims.len());
        Ok(claims)
    }

    /// Resolves once at least `count` jobs have been claimed since it last resolved.
    pub(crate) async fn claimed_another(&self, count: u32) {
        self.claimed.acquire_many(count).await.expect("it is never closed").forget();
        self.claimed.forget_permits(usize::MAX);
    }

    /// Returns the ids of the jobs whose rows another transaction has locked by enqueuing with the
    /// same key. Storing their outcomes would wait for that transaction, and hold up all other
    /// jobs.
    pub(crate) async fn busy_among(&self, outcomes: &[(Claim, Outcome)]) -> Result<Vec<i64>> {
        const BUSY: &str = "\
            with free as (
                select id from graphile_worker._private_jobs where id = any($1) for update skip locked
            )
            select array(select id from graphile_worker._private_jobs where id = any($1)
                         except select id from free)";
        let keyed = ids(outcomes.iter().map(|(job, _)| job).filter(|job| job.key().is_some()));
        if keyed.is_empty() {
            Ok(keyed)
        } else {
            Ok(self.db.query_one(BUSY, &[&keyed]).await?.get(0))
        }
    }

    /// Deletes jobs that are done, and frees their serial queues.
    ///
    /// If this replica was presumed dead, another replica may have locked a row by now, or the row
    /// may hold a job that has replaced this one. So, unlike the engine's statement, this one
    /// checks who holds the lock.
    async fn complete(&self, ids: &[i64]) -> Result {
        const COMPLETE: &str = "\
            with done as (
                delete from graphile_worker._private_jobs where id = any($1) and locked_by = $2
                returning job_queue_id
            )
            update graphile_worker._private_job_queues set locked_by = null, locked_at = null
            from done where id = done.job_queue_id and locked_by = $2";
        self.db.execute(COMPLETE, &[&ids, &self.replica]).await?;
        Ok(())
    }

    /// Stores the outcome of each claimed job.
    pub(crate) async fn record(&self, outcomes: &[(Claim, Outcome)]) -> Result {
        const GIVE_UP: &str = "update graphile_worker._private_jobs set attempts = max_attempts \
                               where id = $1 and locked_by = $2";
        const SAVE: &str = "update graphile_worker._private_jobs set payload = $3::text::json \
                            where id = $1 and locked_by = $2";
        let (mut done, mut failed, mut returned) = (Vec::new(), Vec::new(), Vec::new());
        for (job, outcome) in outcomes {
            match outcome {
                Outcome::Done => done.push(*job.id()),
                Outcome::Failed { error, is_final } => {
                    if *is_final {
                        self.db.execute(GIVE_UP, &[job.id(), &self.replica]).await?;
                    }
                    failed.push(FailedJob { job, error });
                }
                Outcome::Returned { payload } => {
                    if let Some(payload) = payload {
                        self.db.execute(SAVE, &[job.id(), &self.replica, payload]).await?;
                    }
                    returned.push(job.clone());
                }
            }
        }
        self.give_back(&returned).await?;
        self.fail(&failed, &self.replica).await?;
        if done.is_empty() { Ok(()) } else { self.complete(&done).await }
    }

    /// Returns to the queue every job that is locked in this replica's name but is not in `held`.
    /// Such a job is left when the reply to a claim is lost, or when a failover undoes a
    /// completion.
    pub(crate) async fn give_back_all_but(&self, held: &[i64]) -> Result {
        let mut locked = self.locked_by(&self.replica).await?;
        locked.retain(|job| !held.contains(job.id()));
        self.give_back(&locked).await?;
        self.free_unused_queues(&self.replica).await
    }

    async fn give_back(&self, claims: &[Claim]) -> Result {
        if claims.is_empty() {
            return Ok(());
        }
        let jobs: Vec<_> = claims.iter().map(|job| (**job).clone()).collect();
        return_jobs(&self.engine, &jobs, &self.schema, &self.replica).await?;
        self.delete_replaced(&ids(claims)).await?;
        announce(&self.db, jobs.len()).await
    }

    async fn fail(&self, failed: &[FailedJob<'_>], replica: &str) -> Result {
        if failed.is_empty() {
            return Ok(());
        }
        fail_jobs(&self.engine, failed, &self.schema, replica).await?;
        self.delete_replaced(&Vec::from_iter(failed.iter().map(|it| *it.job.id()))).await
    }

    /// Deletes the jobs that were replaced while they were locked. They would otherwise remain as
    /// failed jobs, and could be retried.
    async fn delete_replaced(&self, ids: &[i64]) -> Result {
        const DELETE: &str = "\
            delete from graphile_worker._private_jobs where id = any($1) and locked_at is null
            and id in (select id from graphile_worker._private_job_retirements)";
        self.db.execute(DELETE, &[&ids]).await?;
        Ok(())
    }

    /// Unlocks the serial queues in which `replica` holds no job. A queue is normally unlocked
    /// together with its job, but somebody may have deleted the job while it ran.
    async fn free_unused_queues(&self, replica: &str) -> Result {
        const FREE: &str = "\
            update graphile_worker._private_job_queues as queues
            set locked_by = null, locked_at = null where locked_by = $1 and not exists (
                select from graphile_worker._private_jobs
                where job_queue_id = queues.id and locked_by = $1
            )";
        self.db.execute(FREE, &[&replica]).await?;
        Ok(())
    }

    pub(crate) async fn send_heartbeat(&self) -> Result {
        Ok(worker_heartbeat(&self.engine, &self.schema, &self.replica, None).await?)
    }

    /// Returns the other igo replicas that have shown no sign of life for `silence`.
    pub(crate) async fn silent_replicas(&self, silence: Duration) -> Result<Vec<String>> {
        let mut silent = stale::list_stale_workers(&self.engine, &self.schema, silence).await?;
        silent
            .extend(stale::list_orphan_locked_workers(&self.engine, &self.schema, silence).await?);
        silent.retain(|name| name.starts_with(REPLICA_PREFIX) && *name != self.replica);
        Ok(silent)
    }

    /// Fails the current attempt of each job that a dead replica holds, deletes the replica's
    /// registration, and returns those jobs.
    pub(crate) async fn recover(&self, replica: &str) -> Result<Vec<Claim>> {
        const SPREAD: &str = "\
            update graphile_worker._private_jobs set run_at = run_at + random() * (run_at - now())
            where id = any($1) and attempts > 1 and locked_at is null";
        let jobs = self.locked_by(replica).await?;
        let error = "its replica was killed, or could not reach the database";
        let failed: Vec<_> = jobs.iter().map(|job| FailedJob { job, error }).collect();
        self.fail(&failed, replica).await?;
        // Add jitter to the retries. Otherwise a job that kills its process would run together with
        // the same other jobs at every attempt, and make them fail too.
        self.db.execute(SPREAD, &[&ids(&jobs)]).await?;
        self.free_unused_queues(replica).await?;
        stale::delete_stale_workers(&self.engine, &self.schema, &[replica.into()]).await?;
        Ok(jobs)
    }

    async fn locked_by(&self, replica: &str) -> Result<Vec<Claim>> {
        Ok(get_locked_jobs_for_recovery(&self.engine, &self.schema, &[replica.into()]).await?)
    }
}

fn ids<'a>(jobs: impl IntoIterator<Item = &'a Claim>) -> Vec<i64> {
    jobs.into_iter().map(|job| *job.id()).collect()
}

/// How the log names a job.
pub(crate) fn title(job: &Claim) -> String {
    format!("job {} '{}'", job.id(), job.task_identifier().escape_debug())
}
