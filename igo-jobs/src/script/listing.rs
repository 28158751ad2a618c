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

const HEADINGS: [&str; 6] = ["ID", "NAME", "STATE", "ATTEMPTS", "RUN AT", "LAST ERROR"];
/// The table shows this many characters of an error.
const SHOWN_ERROR_CHARS: usize = 80;

type Cells = [String; HEADINGS.len()];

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
    let Some(row) = db.query_opt(&sql, &[&id]).await? else {
        return Ok(None);
    };
    let mut job: Value = row.get(0);
    let payload: &str = row.get(1);
    job["payload"] = payload.parse().unwrap_or_else(|_| payload.into());
    Ok(Some(job))
}

pub(super) fn table(jobs: &[Value], filter: &Filter) -> String {
    if jobs.is_empty() {
        return "No job matches.".into();
    }
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(jobs.iter().map(cells));
    let mut lines = align(&rows);
    if jobs.len() >= filter.limit as usize {
        lines.push("There may be more: raise --limit.".into());
    }
    lines.join("\n")
}

fn cells(job: &Value) -> Cells {
    let text = |key: &str| job[key].as_str().unwrap_or_default().replace(char::is_control, " ");
    [
        job["id"].to_string(),
        text("name"),
        text("state"),
        format!("{}/{}", job["attempts"], job["max_attempts"]),
        text("run_at"),
        text("last_error").chars().take(SHOWN_ERROR_CHARS).collect(),
    ]
}

/// Returns a line for each row, in which each cell is as wide as the widest of its column.
fn align(rows: &[Cells]) -> Vec<String> {
    let mut widths = [0; HEADINGS.len()];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut lines = Vec::new();
    for row in rows {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        lines.push(line.trim_end().to_owned());
    }
    lines
}
