//! How replicas agree on which times of a cron line have been enqueued.
//!
//! The engine's table has each line's last time, and whoever raises it enqueues the job. Replicas of
//! 0.1 do that by their own clocks, so a time there can be in the future. igo's own table says how far
//! a line has really come.

use std::time::SystemTime;

use igo_core::Result;

use super::{Batch, Param, Store, batch::ENQUEUE};

/// A replica whose clock is only a little ahead enqueues each time early, and skips none.
const IS_AHEAD: &str = "last_execution > now() + interval '2 minutes'";

/// How the database knows a cron line.
#[derive(Debug)]
pub(crate) struct CronName {
    pub(crate) identifier: String,
    pub(crate) job: &'static str,
    pub(crate) schedule: String,
    pub(crate) zone: String,
}

/// Where a cron line stands, by the database's clock.
pub(crate) struct Position {
    pub(crate) now: SystemTime,
    /// The times after this one have yet to be enqueued. It is an hour ago at the earliest.
    pub(crate) since: SystemTime,
    /// Whether the stored time is in the future, which stops the line until it is reset.
    pub(crate) is_ahead: bool,
}

impl Store {
    /// Returns where a line stands. A new line is registered, and begins now.
    pub(crate) async fn cron_position(&self, line: &CronName) -> Result<Position> {
        let sql = format!(
            "with known as (
                 insert into graphile_worker._private_known_crontabs (identifier, known_since)
                 values ($1, now()) on conflict do nothing
             ), listed as (
                 insert into graphile_worker.igo_cron_lines values ($1, $2, $3, $4, now())
                 on conflict do nothing
             )
             select now(),
                    greatest(
                        least(coalesce(last_execution, least(known_since, checked_at)), now()),
                        now() - interval '1 hour'
                    ),
                    coalesce({IS_AHEAD}, false)
             from (values ($1)) as line (identifier)
             left join graphile_worker._private_known_crontabs using (identifier)
             left join graphile_worker.igo_cron_lines using (identifier)"
        );
        let CronName { identifier, job, schedule, zone } = line;
        let rows = self.query(&sql, &[identifier, job, schedule, zone]).await?;
        Ok(Position { now: rows[0].get(0), since: rows[0].get(1), is_ahead: rows[0].get(2) })
    }

    /// Sets a stored time in the future back to how far the line has really come. It also deletes
    /// the jobs that were enqueued for such times, which would otherwise be enqueued again.
    ///
    /// `soon` are the line's next two times. Any other job of the next two minutes is from another line,
    /// which need not be ahead.
    pub(crate) async fn reset_cron_line(&self, line: &CronName, soon: &[SystemTime]) -> Result {
        let sql = format!(
            "with reset as (
                 update graphile_worker._private_known_crontabs
                 set last_execution = least(now(), (
                     select checked_at from graphile_worker.igo_cron_lines where identifier = $1
                 ))
                 where identifier = $1 and {IS_AHEAD}
                 returning 1
             )
             delete from graphile_worker._private_jobs
             where exists (select from reset) and is_available and case
                 when (run_at > now() + interval '2 minutes' or run_at = any($3))
                 and updated_at = created_at and attempts = 0
                 and task_id = (select id from graphile_worker._private_tasks where identifier = $2)
                 then payload -> '_cron' is not null
             end"
        );
        self.query(&sql, &[&line.identifier, &line.job, &soon]).await?;
        Ok(())
    }

    /// Enqueues `job` for `time`, unless another replica has done so. Returns whether it did.
    pub(crate) async fn fire(
        &self,
        line: &CronName,
        time: SystemTime,
        job: &Batch,
    ) -> Result<bool> {
        let sql = format!(
            "with turn as (
                 update graphile_worker._private_known_crontabs set last_execution = $11
                 where identifier = $10 and (last_execution is null or last_execution < $11)
                 returning 1
             ), checked as (
                 update graphile_worker.igo_cron_lines set checked_at = greatest(checked_at, $11)
                 where identifier = $10 and exists (select from turn)
             )
             select (select count(*) from {ENQUEUE}) from turn"
        );
        let mut params: Vec<&dyn Param> = job.params().into();
        params.extend([&line.identifier as &dyn Param, &time]);
        Ok(!self.query(&sql, &params).await?.is_empty())
    }

    /// Notes that every time of a line up to `time` has been enqueued, unless the line has been
    /// stopped meanwhile.
    pub(crate) async fn note_cron_checked(&self, line: &CronName, time: SystemTime) -> Result {
        let sql = format!(
            "update graphile_worker.igo_cron_lines set checked_at = $2
             where identifier = $1 and (checked_at < $2 or checked_at > now()) and not exists (
                 select from graphile_worker._private_known_crontabs
                 where identifier = $1 and {IS_AHEAD}
             )"
        );
        self.query(&sql, &[&line.identifier, &time]).await?;
        Ok(())
    }
}
