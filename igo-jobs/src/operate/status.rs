//! The state of the whole queue at a glance.

use std::time::{Duration, SystemTime};

use igo_core::Result;
use igo_db::Row;
use serde::{Serialize, Serializer};

use crate::{
    Jobs,
    cron::Schedule,
    store::{Introduction, SCAN_TIME_LIMIT},
};

/// A job waits from its creation at the earliest, whatever time it was given.
const KINDS: &str = "
    select name, coalesce(due, 0), coalesce(scheduled, 0), coalesce(running, 0), coalesce(failed, 0),
           extract(epoch from now() - oldest_due)::float8,
           exists (select from graphile_worker.igo_pauses as pause where pause.name in (known.name, ''))
    from (
        select identifier as name from graphile_worker._private_tasks
        union select name from graphile_worker.igo_pauses where name <> ''
    ) as known
    left join graphile_worker._private_tasks on identifier = name
    left join (
        select task_id,
               count(*) filter (where is_available and run_at <= now()) as due,
               count(*) filter (where is_available and run_at > now()) as scheduled,
               count(locked_at) as running,
               count(*) filter (where not is_available and locked_at is null) as failed,
               min(greatest(run_at, created_at)) filter (where is_available and run_at <= now())
                   as oldest_due
        from graphile_worker._private_jobs group by task_id
    ) as counts on task_id = id
    order by name";
/// No time is made up after an hour, so a line that nobody has looked at since then is over.
const CRON_LINES: &str = "
    select job, schedule, zone, now() from graphile_worker.igo_cron_lines
    where checked_at > now() - interval '1 hour' order by identifier";
const REPLICAS: &str = "
    select id, coalesce(metadata, '{}')::text, started_at,
           (select count(*) from graphile_worker._private_jobs where locked_by = worker.id)
    from graphile_worker._private_workers as worker
    where last_heartbeat_at >= now() - make_interval(secs => $1) order by started_at";

/// The state of the queue, from [`Jobs::status`]. It serializes as `igo exec jobs status --json`
/// prints it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct QueueStatus {
    /// Whether the whole queue is paused.
    pub all_paused: bool,
    /// Each kind of job that the queue knows, by name.
    pub jobs: Vec<KindStatus>,
    /// The cron lines that a replica has had within the last hour.
    pub cron: Vec<CronStatus>,
    /// The replicas that run jobs, and have sent a heartbeat within `jobs.recover_after`.
    pub replicas: Vec<ReplicaStatus>,
}

/// How many jobs of one name are in each [`JobState`](crate::JobState).
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct KindStatus {
    /// The jobs' name.
    pub name: String,
    /// Those that wait for a replica.
    pub due: u64,
    /// Those that wait for their time.
    pub scheduled: u64,
    /// Those that a replica has claimed.
    pub running: u64,
    /// Those that have failed for good.
    pub failed: u64,
    /// How long the oldest due job has waited.
    #[serde(rename = "oldest_due_seconds", serialize_with = "seconds")]
    pub oldest_due: Option<Duration>,
    /// Whether they are paused, by name or with the whole queue.
    pub paused: bool,
}

/// One cron line.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CronStatus {
    /// The name of the job that it enqueues.
    pub name: String,
    /// Its schedule, such as `0 3 * * *`.
    pub schedule: String,
    /// Its time zone, such as `UTC` or `Europe/Paris`.
    pub zone: String,
    /// Its next time, unless this release cannot read the schedule.
    #[serde(serialize_with = "optional_time")]
    pub next: Option<SystemTime>,
}

/// One live replica.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ReplicaStatus {
    /// The name under which it locks jobs.
    pub id: String,
    /// Its host's name. A replica of 0.1 does not tell.
    pub host: Option<String>,
    /// Its process id, likewise.
    pub pid: Option<u32>,
    /// The time of its first heartbeat.
    #[serde(serialize_with = "time")]
    pub started_at: SystemTime,
    /// How many jobs it has claimed.
    pub running: u64,
}

impl Jobs {
    /// Counts the jobs of each name, and lists the cron lines and the live replicas. It reads every
    /// job.
    pub async fn status(&self) -> Result<QueueStatus> {
        let silence = self.settings.recover_after.as_secs_f64();
        let kinds = self.store.query_within(SCAN_TIME_LIMIT, KINDS, &[]).await?;
        let cron_lines = self.store.query(CRON_LINES, &[]).await?;
        let replicas = self.store.query(REPLICAS, &[&silence]).await?;
        Ok(QueueStatus {
            all_paused: self.pauses().await?.all_paused,
            jobs: kinds.iter().map(kind_from).collect(),
            cron: cron_lines.iter().map(cron_line_from).collect(),
            replicas: replicas.iter().map(replica_from).collect(),
        })
    }
}

fn kind_from(row: &Row) -> KindStatus {
    let waited = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default();
    KindStatus {
        name: row.get(0),
        due: count(row, 1),
        scheduled: count(row, 2),
        running: count(row, 3),
        failed: count(row, 4),
        oldest_due: row.get::<_, Option<f64>>(5).map(waited),
        paused: row.get(6),
    }
}

fn cron_line_from(row: &Row) -> CronStatus {
    let schedule = Schedule::in_zone(row.get(2), row.get(1)).ok();
    let next = schedule.and_then(|schedule| schedule.first_after(row.get(3)));
    CronStatus { name: row.get(0), schedule: row.get(1), zone: row.get(2), next }
}

fn replica_from(row: &Row) -> ReplicaStatus {
    // Other workers may store anything there.
    let Introduction { host, pid } = serde_json::from_str(row.get(1)).unwrap_or_default();
    ReplicaStatus { id: row.get(0), host, pid, started_at: row.get(2), running: count(row, 3) }
}

fn count(row: &Row, column: usize) -> u64 {
    row.get::<_, i64>(column).unsigned_abs()
}

fn seconds<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    duration.map(|duration| duration.as_secs_f64()).serialize(serializer)
}

fn time<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_seconds(*time))
}

fn optional_time<S: Serializer>(
    optional: &Option<SystemTime>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match optional {
        Some(known) => time(known, serializer),
        None => serializer.serialize_none(),
    }
}
