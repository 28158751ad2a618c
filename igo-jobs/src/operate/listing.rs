//! Lists jobs.

use igo_core::Result;
use serde_json::Value;

use super::filter::{Filter, STATE};
use crate::{Jobs, store::SCAN_TIME_LIMIT};

impl Jobs {
    /// Returns the jobs without their payloads, oldest first.
    pub(crate) async fn list(&self, filter: &Filter) -> Result<Vec<Value>> {
        // A job that has failed for good has all its attempts spent, however many it has had.
        let failure = format!("case when {STATE} = 'failed' then flags -> 'igo_failure' end");
        let columns = format!(
            "id, task_identifier as name, {STATE} as state,
             coalesce(({failure} ->> 'attempts')::smallint, attempts) as attempts, max_attempts,
             run_at, {failure} -> 'at' as failed_at,
             coalesce((flags ->> 'igo_hand_backs')::int, 0) as hand_backs,
             priority, queue_name as queue, key, created_at, last_error"
        );
        let sql = format!("select to_json(job) from ({}) as job", Filter::query(&columns, "true"));
        let rows = self.store.query_within(SCAN_TIME_LIMIT, &sql, &filter.params()).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    /// Returns one job with its payload. A payload that cannot be parsed is returned as a string.
    pub(crate) async fn show(&self, id: i64) -> Result<Option<Value>> {
        const PAYLOAD: &str =
            "select payload::text from graphile_worker._private_jobs where id = $1";
        let job = self.list(&Filter::ids([id])).await?.pop();
        let row = self.store.query(PAYLOAD, &[&id]).await?.pop();
        let (Some(mut job), Some(row)) = (job, row) else {
            return Ok(None);
        };
        let payload: &str = row.get(0);
        job["payload"] = payload.parse().unwrap_or_else(|_| payload.into());
        Ok(Some(job))
    }
}
