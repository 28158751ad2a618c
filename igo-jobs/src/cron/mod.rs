//! Converts the app's cron schedules for Graphile Worker's scheduler, and runs that scheduler.

mod schedule;

use futures_util::FutureExt;
use graphile_worker::{CronJobKeyMode, Crontab, CrontabFill, CrontabTimer, HookRegistry, Schema};
use graphile_worker_crontab_runner::CronRunner;
use igo_core::{
    Result, Stop,
    anyhow::{Context, bail},
};
use igo_db::Db;

use crate::{
    Job,
    options::KeyMode,
    payload::{self, Metadata},
    store::driver,
};

/// Every cron line of the app.
#[derive(Default)]
pub(crate) struct CronLines {
    crontabs: Vec<Crontab>,
    /// Each line's job and schedule.
    names: Vec<String>,
}

impl CronLines {
    /// Adds a line that enqueues `job`. It gets `max_attempts` unless its options say otherwise.
    pub(crate) fn add<J: Job>(&mut self, schedule: &str, job: &J, max_attempts: u16) -> Result {
        let fields: Vec<_> = schedule.split_whitespace().collect();
        let schedule = fields.join(" ");
        let mut line = line_without_times(job, max_attempts)?;
        line.options.id = Some(self.next_id(J::NAME, &schedule));
        let timers = schedule::timers(&schedule)
            .with_context(|| format!("{schedule:?} is not a valid cron schedule"))?;
        for timer in timers {
            self.crontabs.push(Crontab { timer, ..line.clone() });
        }
        Ok(())
    }

    /// Returns the id by which replicas agree on which times of a line have been enqueued. It is
    /// stored in the database, so its format must not change.
    fn next_id(&mut self, job: &str, schedule: &str) -> String {
        let name = format!("{job} {schedule}");
        let namesakes = self.names.iter().filter(|earlier| **earlier == name).count();
        let id = format!("{name} #{}", namesakes + 1);
        self.names.push(name);
        id
    }

    /// Enqueues each job at its scheduled times until `stop` is requested. It also enqueues the
    /// times of the last hour that no replica has enqueued.
    pub(crate) async fn run(self, db: Db, stop: Stop) {
        if self.crontabs.is_empty() {
            return;
        }
        let engine = driver::database(&db);
        let hooks = HookRegistry::new();
        let stopped = async move { stop.requested().await }.boxed().shared();
        let scheduler = CronRunner::new(&engine, Schema::default(), &self.crontabs, &hooks);
        // The scheduler retries after every error, so its result says nothing new.
        let _ = scheduler.run(stopped).await;
    }
}

/// Converts a job's payload and options to those of a cron line.
fn line_without_times<J: Job>(job: &J, max_attempts: u16) -> Result<Crontab> {
    let options = job.options();
    options.validate()?;
    let payload = payload::write(job, Metadata::new(options.timeout, None))?;

    let mut line = Crontab::new(CrontabTimer::default(), J::NAME);
    line.payload = Some(payload.parse()?);
    line.options.fill = Some(CrontabFill::hours(1));
    line.options.max = Some(options.attempts.unwrap_or(max_attempts));
    line.options.priority = options.priority;
    line.options.queue = options.queue;
    match options.key {
        Some((key, KeyMode::Replace)) => {
            line.options.job_key = Some(key);
            line.options.job_key_mode = Some(CronJobKeyMode::Replace);
        }
        Some((_, KeyMode::Deduplicate)) => bail!("cron cannot deduplicate: use a serial queue"),
        None => {}
    }
    Ok(line)
}
