//! Lists jobs for an operator. The keys of the JSON output are a public interface.

use igo_core::Result;
use igo_db::Db;
use serde_json::Value;

use super::command::Filter;

const JOBS: &str = "\
    select id, task_identifier as name,
           case when locked_at is not null then 'running'
                when attempts >= max_attempts then 'failed'
                when run_at <= now() then 'due' else 'scheduled' end as state,
           attempts, max_attempts, run_at, priority, queue_name as queue, key, created_at, last_error
    from graphile_worker.jobs";
/// The table shows this many characters of an error.
const SHOWN_ERROR: usize = 80;

pub(super) async fn list(db: &Db, filter: &Filter) -> Result<Vec<Value>> {
    let sql = format!(
        "select to_json(job) from ({JOBS}) as job
         where state = coalesce($1, state) and name = coalesce($2, name) order by id limit $3"
    );
    let rows = db.query(&sql, &[&filter.state, &filter.name, &i64::from(filter.limit)]).await?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

/// Returns one job with its payload. A payload that cannot be parsed is returned as a string.
pub(super) async fn find(db: &Db, id: i64) -> Result<Option<Value>> {
    let sql = format!(
        "select to_json(job), payload::text from ({JOBS}) as job
         join graphile_worker._private_jobs using (id) where id = $1"
    );
    Ok(db.query_opt(&sql, &[&id]).await?.map(|row| {
        let (mut job, payload): (Value, &str) = (row.get(0), row.get(1));
        job["payload"] = payload.parse().unwrap_or_else(|_| payload.into());
        job
    }))
}

pub(super) fn table(jobs: &[Value], filter: &Filter) -> String {
    if jobs.is_empty() {
        return "No job matches.".into();
    }
    let cells = |job: &Value| {
        let text = |key: &str| job[key].as_str().unwrap_or_default().replace(char::is_control, " ");
        let attempts = format!("{}/{}", job["attempts"], job["max_attempts"]);
        let error = text("last_error").chars().take(SHOWN_ERROR).collect();
        [job["id"].to_string(), text("name"), text("state"), attempts, text("run_at"), error]
    };
    let heading = ["ID", "NAME", "STATE", "ATTEMPTS", "RUN AT", "LAST ERROR"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(jobs.iter().map(cells)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; 6] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; 6]| {
        let padded = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        String::from_iter(padded).trim_end().to_owned()
    };
    let mut lines: Vec<_> = rows.iter().map(line).collect();
    if jobs.len() >= filter.limit as usize {
        lines.push("There may be more: raise --limit.".into());
    }
    lines.join("\n")
}
