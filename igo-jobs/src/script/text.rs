//! What `igo exec jobs` prints without `--json`.

use std::time::Duration;

use humantime::{format_duration, format_rfc3339_seconds};
use serde_json::Value;

use super::table::table;
use crate::{CronStatus, Filter, KindStatus, QueueStatus, ReplicaStatus, operate::Pauses};

/// The list shows this many characters of an error.
const SHOWN_ERROR_CHARS: usize = 80;
/// Stands for what is absent or unknown.
const NOTHING: &str = "-";

pub(super) fn list(jobs: &[Value], filter: &Filter) -> String {
    const HEADINGS: [&str; 6] = ["ID", "NAME", "STATE", "ATTEMPTS", "DUE OR FAILED", "LAST ERROR"];
    if jobs.is_empty() {
        return "No job matches.".into();
    }
    let mut text = table(HEADINGS, jobs.iter().map(job_cells));
    if filter.limit == Some(jobs.len() as i64) {
        text += "\nThere may be more: raise --limit.";
    }
    text
}

fn job_cells(job: &Value) -> [String; 6] {
    let text = |key: &str| job[key].as_str().unwrap_or_default().to_owned();
    let time = if job["state"] == "failed" { &job["failed_at"] } else { &job["run_at"] };
    [
        job["id"].to_string(),
        text("name"),
        text("state"),
        format!("{}/{}", job["attempts"], job["max_attempts"]),
        time.as_str().unwrap_or(NOTHING).to_owned(),
        text("last_error").chars().take(SHOWN_ERROR_CHARS).collect(),
    ]
}

pub(super) fn status(status: &QueueStatus) -> String {
    const KINDS: [&str; 7] =
        ["NAME", "DUE", "SCHEDULED", "RUNNING", "FAILED", "OLDEST DUE", "PAUSED"];
    const CRON: [&str; 4] = ["CRON", "SCHEDULE", "ZONE", "NEXT"];
    const REPLICAS: [&str; 5] = ["REPLICA", "HOST", "PID", "STARTED", "RUNNING"];
    let mut parts = Vec::new();
    if status.all_paused {
        parts.push("The whole queue is paused.".to_owned());
    }
    parts.push(table(KINDS, status.jobs.iter().map(kind_cells)));
    if !status.cron.is_empty() {
        parts.push(table(CRON, status.cron.iter().map(cron_cells)));
    }
    if status.replicas.is_empty() {
        parts.push("No replica is running jobs.".to_owned());
    } else {
        parts.push(table(REPLICAS, status.replicas.iter().map(replica_cells)));
    }
    parts.join("\n\n")
}

fn kind_cells(kind: &KindStatus) -> [String; 7] {
    let in_whole_seconds = |wait: Duration| format_duration(Duration::from_secs(wait.as_secs()));
    [
        kind.name.clone(),
        kind.due.to_string(),
        kind.scheduled.to_string(),
        kind.running.to_string(),
        kind.failed.to_string(),
        or_nothing(kind.oldest_due.map(in_whole_seconds)),
        if kind.paused { "yes" } else { "no" }.to_owned(),
    ]
}

fn cron_cells(line: &CronStatus) -> [String; 4] {
    let next = or_nothing(line.next.map(format_rfc3339_seconds));
    [line.name.clone(), line.schedule.clone(), line.zone.clone(), next]
}

fn replica_cells(replica: &ReplicaStatus) -> [String; 5] {
    [
        replica.id.clone(),
        or_nothing(replica.host.as_ref()),
        or_nothing(replica.pid),
        format_rfc3339_seconds(replica.started_at).to_string(),
        replica.running.to_string(),
    ]
}

pub(super) fn pauses(Pauses { all_paused, paused }: &Pauses) -> String {
    if *all_paused {
        "The whole queue is paused, until `resume --all`.".to_owned()
    } else if paused.is_empty() {
        "No job is paused.".to_owned()
    } else {
        let names: Vec<_> = paused.iter().map(|name| format!("{name:?}")).collect();
        format!("Paused: {}.", names.join(", "))
    }
}

fn or_nothing(value: Option<impl ToString>) -> String {
    value.map_or_else(|| NOTHING.to_owned(), |value| value.to_string())
}
