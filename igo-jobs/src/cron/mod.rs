//! The app's cron lines.

mod schedule;

use std::time::SystemTime;

use igo_core::Result;

pub(crate) use self::schedule::Schedule;
use crate::{
    Job,
    options::Due,
    payload::{self, Metadata},
    store::{Batch, CronName, NewJob},
};

/// A job, and the times at which it is enqueued.
pub(crate) struct CronLine {
    pub(crate) name: CronName,
    pub(crate) schedule: Schedule,
    job: NewJob,
    default_attempts: i16,
}

impl CronLine {
    /// `earlier` are the app's lines so far.
    pub(crate) fn new<J: Job>(
        schedule: Schedule,
        job: &J,
        default_attempts: i16,
        earlier: &[Self],
    ) -> Result<Self> {
        let options = job.options();
        options.validate()?;
        let payload = payload::write(job, Metadata::new(options.timeout, None))?;
        let name = CronName {
            identifier: identifier(J::NAME, &schedule, earlier),
            job: J::NAME,
            schedule: schedule.text().to_owned(),
            zone: schedule.zone().to_owned(),
        };
        Ok(Self { name, schedule, job: NewJob { payload, options }, default_attempts })
    }

    /// Returns the job for the cron time `time`. It is due at `run_at`, or else at once.
    pub(crate) fn job_for(&self, time: SystemTime, run_at: Option<SystemTime>) -> Result<Batch> {
        let mut job = self.job.clone();
        job.payload = payload::with_cron_time(&job.payload, time)?;
        job.options.due = run_at.map(Due::At);
        Ok(Batch::new(self.name.job, vec![job], self.default_attempts))
    }
}

/// Returns the name by which replicas agree on which times of a line have been enqueued: the job, the
/// schedule, the zone unless it is UTC, and a number that tells equal lines apart. It is stored in
/// the database, so its format must not change.
fn identifier(job: &str, schedule: &Schedule, earlier: &[CronLine]) -> String {
    let is_namesake = |line: &&CronLine| {
        line.name.job == job
            && line.name.schedule == schedule.text()
            && line.name.zone == schedule.zone()
    };
    let number = earlier.iter().filter(is_namesake).count() + 1;
    match schedule.zone() {
        "UTC" => format!("{job} {} #{number}", schedule.text()),
        zone => format!("{job} {} {zone} #{number}", schedule.text()),
    }
}
