//! Retries and cancels jobs.

use igo_core::Result;

use super::filter::Filter;
use crate::{Jobs, store::SCAN_TIME_LIMIT};

/// One statement changes this many jobs at most, so that none keeps rows locked for long.
const BATCH_SIZE: usize = 5000;

const NOT_RUNNING: &str = "locked_at is null";

/// A job that has failed for good does not keep its key from a job that is retried.
const FREE_KEYS: &str = "
    select graphile_worker.igo_free_keys(array_agg(former_key), array_agg(false)) from (
        select distinct flags ->> 'igo_key' as former_key from graphile_worker._private_jobs
        where id = any($1) and key is null and flags ? 'igo_key'
    ) as wanted";
/// A job whose key was taken gets it back, or else stays as it is. Of several, the newest gets it.
const RETRY: &str = "
    allowed as (
        select id, key from chosen where key is not null or not coalesce(flags ? 'igo_key', false)
        union all (
            select distinct on (flags ->> 'igo_key') id, flags ->> 'igo_key' from chosen
            where key is null and flags ? 'igo_key' and (
                select id from graphile_worker._private_jobs where key = chosen.flags ->> 'igo_key'
            ) is null
            order by flags ->> 'igo_key', id desc
        )
    ), revived as (
        delete from graphile_worker._private_job_retirements where id = any(array(select id from allowed))
    )
    update graphile_worker._private_jobs as job
    set key = allowed.key, attempts = 0, run_at = now(), updated_at = now(),
        flags = job.flags - '{igo_cancelled, igo_claim, igo_failure, igo_hand_backs, igo_key}'::text[]
    from allowed where job.id = allowed.id and job.id = any($1)
    returning job.id";
/// A running job is retired as the engine retires a replaced one, so no worker runs it again.
const CANCEL: &str = "
    deleted as (
        delete from graphile_worker._private_jobs
        where id = any(array(select id from chosen where locked_at is null))
        returning id
    ), told as (
        update graphile_worker._private_jobs
        set key = null, attempts = max_attempts, updated_at = now(),
            flags = coalesce(flags, '{}') || jsonb_build_object('igo_cancelled', true)
        where id = any(array(select id from chosen where locked_at is not null))
        returning id
    ), retired as (
        insert into graphile_worker._private_job_retirements select id from told on conflict do nothing
    )
    table deleted union all table told";

impl Jobs {
    /// Makes the jobs due now, with all their attempts, and returns their ids.
    ///
    /// It leaves out running jobs, and a failed job whose key a waiting or running job now has.
    pub async fn retry(&self, filter: &Filter) -> Result<Vec<i64>> {
        let mut retried = Vec::new();
        // The newest come first, since they have the first right to a key.
        for batch in self.find(filter, NOT_RUNNING).await?.rchunks(BATCH_SIZE) {
            self.store.query(FREE_KEYS, &[&batch]).await?;
            let changed = self.change(&filter.narrowed_to(batch), NOT_RUNNING, RETRY).await?;
            self.announcer.announce(changed.len());
            retried.extend(changed);
        }
        retried.sort_unstable();
        Ok(retried)
    }

    /// Deletes the jobs, and returns their ids. It leaves out running jobs.
    pub async fn cancel(&self, filter: &Filter) -> Result<Vec<i64>> {
        self.cancel_those(filter, NOT_RUNNING).await
    }

    /// Like [`cancel`](Self::cancel), but with running jobs too. Such a job is told to stop within a
    /// second and dropped 5 s later. It can no longer checkpoint or complete, and never runs again.
    pub async fn cancel_running(&self, filter: &Filter) -> Result<Vec<i64>> {
        self.cancel_those(filter, "true").await
    }

    async fn cancel_those(&self, filter: &Filter, condition: &str) -> Result<Vec<i64>> {
        let mut cancelled = Vec::new();
        for batch in self.find(filter, condition).await?.chunks(BATCH_SIZE) {
            cancelled.extend(self.change(&filter.narrowed_to(batch), condition, CANCEL).await?);
        }
        cancelled.sort_unstable();
        Ok(cancelled)
    }

    async fn find(&self, filter: &Filter, condition: &str) -> Result<Vec<i64>> {
        let sql = format!("select array({})", Filter::query("id", condition));
        Ok(self.store.query_within(SCAN_TIME_LIMIT, &sql, &filter.params()).await?[0].get(0))
    }

    /// Locks the jobs that still match, as the table `chosen`, and goes on with `statement`.
    async fn change(&self, filter: &Filter, condition: &str, statement: &str) -> Result<Vec<i64>> {
        let matching = Filter::query("id", condition);
        let sql = format!(
            "with chosen as materialized (
                 select id, key, flags, locked_at from graphile_worker._private_jobs
                 where id = any(array({matching})) and {condition}
                 order by id for update
             ), {statement}"
        );
        Ok(self.store.query(&sql, &filter.params()).await?.iter().map(|row| row.get(0)).collect())
    }
}
