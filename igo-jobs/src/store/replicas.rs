//! Which replicas are alive, and what becomes of the locks that nobody is using.

use std::time::Duration;

use graphile_worker::sql::{
    fail_job::batch::FailedJob,
    recover_workers::get_locked_jobs_for_recovery,
    worker_heartbeat::{registration::worker_heartbeat, stale},
};
use igo_core::Result;

use super::{Claim, REPLICA_PREFIX, Store, ids};

impl Store {
    /// Returns to the queue every job that is locked in this replica's name but is not in `held`.
    /// Such a job is left when the reply to a claim is lost, or when a failover undoes a
    /// completion.
    pub(crate) async fn release_orphans(&self, held: &[i64]) -> Result {
        let mut orphans = self.locked_by(&self.replica).await?;
        orphans.retain(|job| !held.contains(job.id()));
        self.give_back(&orphans).await?;
        self.free_unused_queues(&self.replica).await
    }

    pub(crate) async fn send_heartbeat(&self) -> Result {
        Ok(worker_heartbeat(&self.engine, &self.schema, &self.replica, None).await?)
    }

    /// Returns the other igo replicas that have shown no sign of life for `silence`.
    pub(crate) async fn silent_replicas(&self, silence: Duration) -> Result<Vec<String>> {
        let mut silent = stale::list_stale_workers(&self.engine, &self.schema, silence).await?;
        // A replica can hold locks without being registered, if it has sent no heartbeat yet.
        let unregistered =
            stale::list_orphan_locked_workers(&self.engine, &self.schema, silence).await?;
        silent.extend(unregistered);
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

    async fn locked_by(&self, replica: &str) -> Result<Vec<Claim>> {
        Ok(get_locked_jobs_for_recovery(&self.engine, &self.schema, &[replica.into()]).await?)
    }
}
