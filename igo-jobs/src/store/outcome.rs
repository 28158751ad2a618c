//! How a claimed job can end, and the statements that store it.

use graphile_worker::sql::{
    fail_job::batch::{FailedJob, fail_jobs},
    return_jobs::batch::return_jobs,
};
use igo_core::Result;

use super::{Claim, Store, announce, ids};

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

/// A claimed job whose outcome has yet to be stored.
pub(crate) struct Ended {
    pub(crate) job: Claim,
    pub(crate) outcome: Outcome,
}

impl Ended {
    /// A job that returns to the queue as it was claimed.
    pub(crate) fn returned(job: Claim) -> Self {
        Self { job, outcome: Outcome::Returned { payload: None } }
    }
}

impl Store {
    /// Returns the ids of the jobs whose rows another transaction has locked by enqueuing with the
    /// same key. Storing their outcomes would wait for that transaction, and hold up all other
    /// jobs.
    pub(crate) async fn ids_locked_by_enqueuers(&self, ended: &[Ended]) -> Result<Vec<i64>> {
        const LOCKED: &str = "\
            with free as (
                select id from graphile_worker._private_jobs where id = any($1) for update skip locked
            )
            select array(select id from graphile_worker._private_jobs where id = any($1)
                         except select id from free)";
        let jobs = ended.iter().map(|ended| &ended.job);
        let keyed = ids(jobs.filter(|job| job.key().is_some()));
        if keyed.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.db.query_one(LOCKED, &[&keyed]).await?.get(0))
    }

    /// Stores the outcome of each claimed job.
    pub(crate) async fn record(&self, ended: &[Ended]) -> Result {
        const GIVE_UP: &str = "update graphile_worker._private_jobs set attempts = max_attempts \
                               where id = $1 and locked_by = $2";
        const SAVE: &str = "update graphile_worker._private_jobs set payload = $3::text::json \
                            where id = $1 and locked_by = $2";
        let mut done = Vec::new();
        let mut failed = Vec::new();
        let mut returned = Vec::new();
        for Ended { job, outcome } in ended {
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
        self.complete(&done).await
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
        if ids.is_empty() {
            return Ok(());
        }
        self.db.execute(COMPLETE, &[&ids, &self.replica]).await?;
        Ok(())
    }

    /// Unlocks the jobs, restores the attempt that each has used, and tells the other replicas.
    pub(super) async fn give_back(&self, claims: &[Claim]) -> Result {
        if claims.is_empty() {
            return Ok(());
        }
        let jobs: Vec<_> = claims.iter().map(|job| job.as_ref().clone()).collect();
        return_jobs(&self.engine, &jobs, &self.schema, &self.replica).await?;
        self.delete_replaced(&ids(claims)).await?;
        announce(&self.db, jobs.len()).await
    }

    /// Unlocks the jobs that `replica` holds, with their errors, and schedules their retries.
    pub(super) async fn fail(&self, failed: &[FailedJob<'_>], replica: &str) -> Result {
        if failed.is_empty() {
            return Ok(());
        }
        fail_jobs(&self.engine, failed, &self.schema, replica).await?;
        let ids: Vec<_> = failed.iter().map(|failure| *failure.job.id()).collect();
        self.delete_replaced(&ids).await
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
}
