//! The indexes that igo adds to the table of jobs.

use igo_core::{Result, anyhow::Context};
use igo_db::Db;

pub(super) struct Index {
    name: &'static str,
    definition: &'static str,
}

static INDEXES: [Index; 4] = [
    Index {
        name: "igo_jobs_plain",
        definition: "(task_id, priority, run_at, id) where is_available and job_queue_id is null",
    },
    Index {
        name: "igo_jobs_serial",
        definition: "(task_id, priority, run_at, id) where is_available and job_queue_id is not null",
    },
    Index {
        name: "igo_jobs_by_queue",
        definition: "(job_queue_id, is_available, priority, run_at, id) where job_queue_id is not null",
    },
    Index { name: "igo_jobs_locked", definition: "(locked_by) where locked_by is not null" },
];

/// Returns the indexes that do not exist, or whose building was interrupted.
pub(super) async fn missing(db: &Db) -> Result<Vec<&'static Index>> {
    const VALID: &str = "
        select array(
            select relname::text from pg_index join pg_class on pg_class.oid = indexrelid
            where indrelid = to_regclass('graphile_worker._private_jobs') and indisvalid
        )";
    let valid: Vec<String> = db.query_one(VALID, &[]).await?.get(0);
    Ok(INDEXES.iter().filter(|index| !valid.iter().any(|name| name == index.name)).collect())
}

/// On a queue that has been used, it builds them concurrently, so that no enqueuer or worker waits.
/// That has to wait for the database's open transactions, which a new queue need not do.
pub(super) async fn build_missing(db: &Db) -> Result {
    const IS_USED: &str = "select pg_relation_size('graphile_worker._private_jobs') > 0";
    let is_used: bool = db.query_one(IS_USED, &[]).await?.get(0);
    let manner = if is_used { "concurrently" } else { "" };
    let missing = missing(db).await?;
    // `query_timeout` does not apply to a borrowed connection.
    let connection = db.connection().await?;
    for Index { name, definition } in missing {
        if is_used {
            tracing::info!(
                target: "igo",
                "the job queue is building its index {name}, which waits for open transactions"
            );
        }
        let drop_invalid = format!("drop index {manner} graphile_worker.{name}");
        let create =
            format!("create index {manner} {name} on graphile_worker._private_jobs {definition}");
        let building = async {
            let exists = format!("select where to_regclass('graphile_worker.{name}') is not null");
            if !connection.query_typed(&exists, &[]).await?.is_empty() {
                connection.batch_execute(&drop_invalid).await?;
            }
            connection.batch_execute(&create).await
        };
        let built = building.await.map_err(igo_db::Error::from);
        built.with_context(|| format!("cannot build the index {name}"))?;
    }
    Ok(())
}
