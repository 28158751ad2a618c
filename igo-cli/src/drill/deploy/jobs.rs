//! Leaves each release some of the other's jobs, and finds those that fail or that nobody runs.

use std::{
    collections::BTreeSet,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::Deserialize;

use super::database::{Database, application_name};
use crate::drill::balancer::Release;

/// A replica looks for due jobs every second.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(200);

/// The job queue of the temporary database. Every method does nothing if there is none yet.
pub(super) struct Queue<'a> {
    database: Option<&'a Database>,
    is_watched: bool,
}

#[derive(Deserialize)]
pub(super) struct FailedJob {
    pub(super) name: String,
    application: String,
    pub(super) error: String,
}

/// What became of the jobs that were held back.
#[derive(Default)]
pub(super) struct HandOver {
    pub(super) count: u64,
    /// The names of those that nobody has begun.
    pub(super) not_run: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Id {
    id: i64,
}

#[derive(Deserialize)]
struct Unfinished {
    name: String,
    /// It could have begun: it has not, and no other job is in its way. One of its own kind may be,
    /// through a limit. A job that has snoozed has begun, and is not listed.
    is_ignored: bool,
}

impl<'a> Queue<'a> {
    pub(super) fn of(database: Option<&'a Database>) -> Self {
        Self { database, is_watched: false }
    }

    /// Call this whenever a release may have installed the queue.
    pub(super) fn watch(&mut self) -> Result<()> {
        if let Some(database) = self.database
            && !self.is_watched
            && database.has("graphile_worker._private_jobs")?
        {
            database.execute(include_str!("jobs.sql"))?;
            self.is_watched = true;
        }
        Ok(())
    }

    /// Returns the failures since the last call.
    pub(super) fn take_failures(&self) -> Result<Vec<FailedJob>> {
        let Some(database) = self.watched() else { return Ok(Vec::new()) };
        database.rows(
            "delete from igo_drill.failures using graphile_worker._private_tasks where id = task_id
             returning identifier as name, application, error",
        )
    }

    /// Makes the jobs that `enqueuer` has left due, ahead of all others, and gives the release that
    /// serves a while to run them. It runs `concurrency` jobs at a time.
    pub(super) fn hand_over(&self, enqueuer: Release, concurrency: u16) -> Result<HandOver> {
        let Some(database) = self.watched() else { return Ok(HandOver::default()) };
        let application = application_name(enqueuer);
        let ids: Vec<Id> = database.rows(&format!(
            "update graphile_worker._private_jobs set run_at = now(), priority = -32768
             where run_at = (select until from igo_drill.holding where application = '{application}')
             returning id"
        ))?;
        let ids: Vec<_> = ids.iter().map(|row| row.id).collect();
        let unfinished = format!(
            "select task_identifier as name, locked_at is null
                 and not exists (select from graphile_worker.jobs as ahead
                     where ahead.locked_at is not null and (ahead.queue_name = job.queue_name
                         or ahead.task_identifier = job.task_identifier))
                 and (select count(*) from graphile_worker.jobs
                     where locked_at < now() - interval '1 second') < {concurrency} as is_ignored
             from graphile_worker.jobs as job
             where id = any(array{ids:?}::bigint[]) and last_error is null and run_at <= now()"
        );
        let began = Instant::now();
        loop {
            let unfinished: Vec<Unfinished> = database.rows(&unfinished)?;
            if unfinished.is_empty() || began.elapsed() > PATIENCE {
                let ignored = unfinished.into_iter().filter(|job| job.is_ignored);
                let not_run = ignored.map(|job| job.name).collect();
                return Ok(HandOver { count: ids.len() as u64, not_run });
            }
            thread::sleep(POLL);
        }
    }

    fn watched(&self) -> Option<&Database> {
        self.database.filter(|_| self.is_watched)
    }
}

impl FailedJob {
    pub(super) fn release(&self) -> Release {
        if self.application == application_name(Release::New) { Release::New } else { Release::Old }
    }
}
