//! Retries and cancels jobs for an operator. The keys of the JSON output are a public interface.

use igo_core::{Result, anyhow::ensure};
use igo_db::Db;
use serde_json::json;

use super::{command::Format, output::print};
use crate::store;

/// Selects the given jobs that are not running. Without this filter, Graphile Worker would also
/// change a job that has been running for four hours or more.
const NOT_RUNNING: &str =
    "array(select id from graphile_worker._private_jobs where id = any($1) and locked_at is null)";
const FAILED: &str = "select array(select id from graphile_worker._private_jobs \
                      where locked_at is null and attempts >= max_attempts)";

pub(super) async fn retry(db: &Db, ids: &[i64], format: Format) -> Result {
    let call = format!("reschedule_jobs({NOT_RUNNING}, run_at => now(), attempts => 0)");
    let retried = change(db, &call, "retried", ids, format).await;
    // Some jobs may be due now, even if others could not be retried.
    let announced = store::announce(db, ids.len()).await;
    retried.and(announced)
}

pub(super) async fn retry_failed(db: &Db, format: Format) -> Result {
    let ids: Vec<i64> = db.query_one(FAILED, &[]).await?.get(0);
    retry(db, &ids, format).await
}

pub(super) async fn cancel(db: &Db, ids: &[i64], format: Format) -> Result {
    let call = format!("complete_jobs({NOT_RUNNING})");
    change(db, &call, "cancelled", ids, format).await
}

/// Runs `call`, one of Graphile Worker's SQL functions, and prints what it changed. Then returns an
/// error if some of the jobs could not be changed.
async fn change(db: &Db, call: &str, verb: &str, ids: &[i64], format: Format) -> Result {
    let sql = format!("select id from graphile_worker.{call} order by id");
    let rows = db.query(&sql, &[&ids]).await?;
    let changed: Vec<i64> = rows.iter().map(|row| row.get(0)).collect();
    match format {
        Format::Text => print(format!("{} job(s) {verb}.", changed.len()))?,
        Format::Json => print(json!({ verb: changed }))?,
    }
    let unchanged: Vec<_> = ids.iter().filter(|id| changed.binary_search(id).is_err()).collect();
    ensure!(
        unchanged.is_empty(),
        "these jobs are running or do not exist, so were not {verb}: {unchanged:?}"
    );
    Ok(())
}
