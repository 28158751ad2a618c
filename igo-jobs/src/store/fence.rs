//! The writes that a running job makes to its own row. Each has an effect only if the attempt still
//! holds the job, and locks the row, so that nobody can take the job before the commit.

use std::time::Duration;

use igo_core::Result;
use igo_db::Transaction;

use super::{Claim, Store};

const HOLDS_THE_JOB: &str =
    "id = $1 and locked_by = $2 and flags -> 'igo_claim' = to_jsonb($3::bigint)
                             and not flags ? 'igo_cancelled'";
/// A replica that freezes before its commit would keep the row locked, and the job could not be
/// recovered. The server therefore ends a transaction that waits this long.
const LIMIT_THE_WAIT: &str = "set_config('idle_in_transaction_session_timeout', $4, true)";
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// One attempt's right to write to its job. Each method returns whether it still had that right.
pub(crate) struct Fence<'a> {
    claim: &'a Claim,
    wait_in_millis: String,
}

impl<'a> Fence<'a> {
    pub(crate) fn new(claim: &'a Claim, recover_after: Duration) -> Self {
        let millis = recover_after.max(SHORTEST_WAIT).as_millis().min(i32::MAX as u128);
        Self { claim, wait_in_millis: millis.to_string() }
    }

    pub(crate) async fn save_in(&self, tx: &mut Transaction, payload: &str) -> Result<bool> {
        let Claim { id, holder, mark, .. } = self.claim;
        let saved =
            tx.execute(&save(), &[id, &&**holder, mark, &self.wait_in_millis, &payload]).await?;
        Ok(saved == 1)
    }

    pub(crate) async fn save(&self, store: &Store, payload: &str) -> Result<bool> {
        let Claim { id, holder, mark, .. } = self.claim;
        let saved =
            store.query(&save(), &[id, &&**holder, mark, &self.wait_in_millis, &payload]).await?;
        Ok(saved.len() == 1)
    }

    /// Deletes the job, and frees its serial queue.
    pub(crate) async fn complete_in(&self, tx: &mut Transaction) -> Result<bool> {
        let Claim { id, holder, mark, .. } = self.claim;
        let sql = format!(
            "with done as (
                 delete from graphile_worker._private_jobs where {HOLDS_THE_JOB}
                 returning job_queue_id
             ), freed as (
                 update graphile_worker._private_job_queues set locked_by = null, locked_at = null
                 where id = (select job_queue_id from done) and locked_by = $2
             )
             select {LIMIT_THE_WAIT} from done"
        );
        Ok(tx.execute(&sql, &[id, &&**holder, mark, &self.wait_in_millis]).await? == 1)
    }
}

fn save() -> String {
    format!(
        "update graphile_worker._private_jobs
         set payload = $5::text::json, updated_at = now(),
             flags = case when payload::text = $5::text then flags
                 else flags - 'igo_hand_backs' || jsonb_build_object('igo_progress', true) end
         where {HOLDS_THE_JOB}
         returning {LIMIT_THE_WAIT}"
    )
}
