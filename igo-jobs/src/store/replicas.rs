//! Which replicas are alive, and which locks nobody is using.

use std::time::Duration;

use igo_core::Result;
use igo_db::Row;
use serde::{Deserialize, Serialize};

use super::{Claim, Store, TIME_LIMIT};

const LOCKED_JOBS: &str = "
    select id, (select identifier from graphile_worker._private_tasks where id = task_id), locked_by,
           (flags ->> 'igo_claim')::bigint, attempts, max_attempts, job_queue_id is not null
    from graphile_worker._private_jobs as job where locked_by is not null";
/// A replica of igo, but not `$1`, that has neither sent a heartbeat nor taken this lock in the last
/// `$2` seconds.
const HOLDER_IS_SILENT: &str = r"
    locked_by like 'igo\_%' and locked_by <> $1 and locked_at < now() - make_interval(secs => $2)
    and not exists (
        select from graphile_worker._private_workers
        where id = locked_by and last_heartbeat_at >= now() - make_interval(secs => $2)
    )";

/// What a replica says of itself in its heartbeat.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Introduction {
    pub(crate) host: Option<String>,
    pub(crate) pid: Option<u32>,
}

impl Store {
    pub(crate) async fn send_heartbeat(&self, introduction: &Introduction) -> Result {
        const HEARTBEAT: &str = "select graphile_worker.worker_heartbeat($1, $2::json)";
        let introduction = serde_json::to_string(introduction)?;
        self.query_out_of_turn(TIME_LIMIT, HEARTBEAT, &[&&*self.replica, &introduction]).await?;
        Ok(())
    }

    /// Tells operators that this replica is gone.
    pub(crate) async fn sign_off(&self) -> Result {
        const SIGN_OFF: &str = "select graphile_worker.worker_deregister($1)";
        self.query(SIGN_OFF, &[&&*self.replica]).await?;
        Ok(())
    }

    /// Renews this replica's old locks. Node.js workers free any lock that is four hours old.
    pub(crate) async fn renew_locks(&self) -> Result {
        const RENEW: &str = "
            with renewed as (
                update graphile_worker._private_jobs set locked_at = now()
                where id = any(array(
                    select id from graphile_worker._private_jobs
                    where locked_by = $1 and locked_at < now() - interval '1 hour'
                    for no key update skip locked
                ))
                returning job_queue_id
            )
            update graphile_worker._private_job_queues set locked_at = now()
            where id = any(array(select job_queue_id from renewed)) and locked_by = $1";
        self.query(RENEW, &[&&*self.replica]).await?;
        Ok(())
    }

    /// Returns those of these jobs that an operator has cancelled.
    pub(crate) async fn cancelled_among(&self, ids: &[i64]) -> Result<Vec<i64>> {
        const CANCELLED: &str = "select id from graphile_worker._private_jobs
                                 where id = any($1) and flags ? 'igo_cancelled'";
        Ok(self.query(CANCELLED, &[&ids]).await?.iter().map(|row| row.get(0)).collect())
    }

    /// Returns the jobs that are locked in this replica's name.
    pub(crate) async fn own_claims(&self) -> Result<Vec<Claim>> {
        let sql = format!("{LOCKED_JOBS} and locked_by = $1");
        Ok(self.query(&sql, &[&&*self.replica]).await?.iter().map(claim_from).collect())
    }

    /// Returns the jobs of the other replicas that have shown no sign of life for `silence`.
    pub(crate) async fn claims_of_silent_replicas(&self, silence: Duration) -> Result<Vec<Claim>> {
        let sql = format!("{LOCKED_JOBS} and {HOLDER_IS_SILENT} order by id");
        let rows = self.query(&sql, &[&&*self.replica, &silence.as_secs_f64()]).await?;
        Ok(rows.iter().map(claim_from).collect())
    }

    /// Deletes the registrations of those replicas.
    pub(crate) async fn forget_silent_replicas(&self, silence: Duration) -> Result {
        const FORGET: &str = r"
            delete from graphile_worker._private_workers
            where id like 'igo\_%' and last_heartbeat_at < now() - make_interval(secs => $1)";
        self.query(FORGET, &[&silence.as_secs_f64()]).await?;
        Ok(())
    }

    /// Unlocks the serial queues that this replica or a silent one has locked without a job. A queue
    /// is normally unlocked together with its job, but somebody may have deleted the job as it ran.
    ///
    /// No claim of this replica may be under way.
    pub(crate) async fn free_idle_queues(&self, silence: Duration) -> Result {
        let sql = format!(
            "update graphile_worker._private_job_queues set locked_by = null, locked_at = null
             where (locked_by = $1 or {HOLDER_IS_SILENT}) and id <> all(array_remove(array(
                 select job_queue_id from graphile_worker._private_jobs where locked_by is not null
             ), null))"
        );
        self.query(&sql, &[&&*self.replica, &silence.as_secs_f64()]).await?;
        Ok(())
    }
}

fn claim_from(row: &Row) -> Claim {
    Claim {
        id: row.get(0),
        name: row.get::<_, Option<&str>>(1).unwrap_or_default().into(),
        holder: row.get::<_, &str>(2).into(),
        mark: row.get(3),
        attempt: row.get::<_, i16>(4).unsigned_abs(),
        max_attempts: row.get::<_, i16>(5).unsigned_abs(),
        is_serial: row.get(6),
    }
}
