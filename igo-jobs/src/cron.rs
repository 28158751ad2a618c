//! Converts the app's cron schedules for Graphile Worker's scheduler, and runs that scheduler.

use std::ops::RangeInclusive;

use futures_util::FutureExt;
use graphile_worker::{
    CronJobKeyMode, Crontab, CrontabFill, CrontabTimer, CrontabValue, HookRegistry, Schema,
    parse_crontab,
};
use graphile_worker_crontab_runner::CronRunner;
use igo_core::{
    Result, Stop,
    anyhow::{Context, ensure},
};
use igo_db::Db;

use crate::{
    Job, driver,
    options::KeyMode,
    payload::{self, Metadata},
};

const GRAMMAR: &str = "it needs a minute, an hour, a day, a month and a weekday (0 is Sunday), \
                       each as numbers and ranges such as 1,3-5, or as * or */N";

/// Every cron line of the app.
#[derive(Default)]
pub(crate) struct CronLines {
    crontabs: Vec<Crontab>,
    /// Each line's job and schedule.
    added: Vec<String>,
}

impl CronLines {
    pub(crate) fn add<J: Job>(&mut self, schedule: &str, job: &J, max_attempts: u16) -> Result {
        let schedule = Vec::from_iter(schedule.split_whitespace()).join(" ");
        let options = job.options();
        options.validate()?;
        let payload = payload::write(job, Metadata::new(options.timeout, None))?;
        let mut line = Crontab::new(CrontabTimer::default(), J::NAME);
        line.payload = Some(payload.parse()?);
        // Replicas use this id to agree on which times have been enqueued. It is stored in the
        // database, so its format must not change.
        let name = format!("{} {schedule}", J::NAME);
        let earlier = self.added.iter().filter(|added| **added == name).count();
        line.options.id = Some(format!("{name} #{}", earlier + 1));
        self.added.push(name);
        line.options.fill = Some(CrontabFill::hours(1));
        line.options.max = Some(options.attempts.unwrap_or(max_attempts));
        (line.options.priority, line.options.queue) = (options.priority, options.queue);
        let (key, mode) = options.key.unzip();
        ensure!(mode != Some(KeyMode::Deduplicate), "cron cannot deduplicate: use a serial queue");
        line.options.job_key_mode = key.is_some().then_some(CronJobKeyMode::Replace);
        line.options.job_key = key;
        let timers = timers(&schedule)
            .with_context(|| format!("{schedule:?} is not a valid cron schedule"))?;
        self.crontabs.extend(timers.into_iter().map(|timer| Crontab { timer, ..line.clone() }));
        Ok(())
    }

    /// Enqueues each job at its scheduled times until `stop` is requested. It also enqueues the
    /// times of the last hour that no replica has enqueued.
    pub(crate) async fn run(self, db: Db, stop: Stop) {
        if !self.crontabs.is_empty() {
            let (engine, hooks) = (driver::database(&db), HookRegistry::new());
            let stopped = async move { stop.requested().await }.boxed().shared();
            let scheduler = CronRunner::new(&engine, Schema::default(), &self.crontabs, &hooks);
            let _it_retries_every_error = scheduler.run(stopped).await;
        }
    }
}

/// Returns timers that together match the same times as cron would. No time matches more than one
/// of them.
///
/// Graphile Worker's own interpretation never matches a Sunday or a `*/1` day, and requires both
/// the day and the weekday to match where cron accepts either. Each field is therefore expanded to
/// plain numbers.
fn timers(schedule: &str) -> Result<Vec<CrontabTimer>> {
    let fields: Vec<_> = schedule.split(' ').collect();
    ensure!(fields.len() == 5, GRAMMAR);
    let line = parse_crontab(&format!("{schedule} job")).ok().and_then(|mut lines| lines.pop());
    let parsed = line.context(GRAMMAR)?.timer;
    let (days, months) = (numbers(&parsed.days, 1..=31), numbers(&parsed.months, 1..=12));
    let from_monday = |day| if day == 0 { 7 } else { day };
    let weekdays: Vec<_> = numbers(&parsed.dows, 0..=6).into_iter().map(from_monday).collect();
    let (minutes, hours) = (numbers(&parsed.minutes, 0..=59), numbers(&parsed.hours, 0..=23));

    let takes_either = !fields[2].starts_with('*') && !fields[4].starts_with('*');
    let exists = |month: &u32| {
        days.iter().any(|day| chrono::NaiveDate::from_ymd_opt(2000, *month, *day).is_some())
    };
    let has_a_time = [&minutes, &hours, &months, &weekdays].iter().all(|it| !it.is_empty());
    ensure!(has_a_time && (takes_either || months.iter().any(exists)), "it never matches any time");

    let values = |numbers: &[u32]| numbers.iter().copied().map(CrontabValue::Number).collect();
    let timer = |days: &[u32], weekdays: &[u32]| CrontabTimer {
        minutes: values(&minutes),
        hours: values(&hours),
        days: values(days),
        months: values(&months),
        dows: values(weekdays),
    };
    if !takes_either {
        return Ok(vec![timer(&days, &weekdays)]);
    }
    let other_days: Vec<_> = (1..=31).filter(|day| !days.contains(day)).collect();
    Ok(vec![timer(&days, &Vec::from_iter(1..=7)), timer(&other_days, &weekdays)])
}

fn numbers(field: &[CrontabValue], range: RangeInclusive<u32>) -> Vec<u32> {
    let first = *range.start();
    let matches = |number: u32, value: &CrontabValue| match *value {
        CrontabValue::Number(only) => number == only,
        CrontabValue::Range(low, high) => (low..=high).contains(&number),
        CrontabValue::Step(step) => (number - first).checked_rem(step) == Some(0),
        CrontabValue::Any => true,
    };
    range.filter(|number| field.iter().any(|value| matches(*number, value))).collect()
}

#[cfg(test)]
mod tests {
    use chrono::NaiveDate;

    use super::*;

    /// The days of February 2026, which began on a Sunday, once for each timer that fires at 03:00.
    fn days(schedule: &str) -> Vec<u32> {
        let timers = timers(schedule).unwrap();
        let at_three = |day| NaiveDate::from_ymd_opt(2026, 2, day).unwrap().and_hms_opt(3, 0, 0);
        let fired =
            |day| timers.iter().filter(|it| it.should_run_at(&at_three(day).unwrap())).count();
        (1..=28).flat_map(|day| vec![day; fired(day)]).collect()
    }

    #[test]
    fn a_schedule_means_what_it_does_to_cron() {
        assert_eq!(days("0 3 * * 0"), [1, 8, 15, 22]);
        assert_eq!(days("0 3 1-7 * */2"), [1, 3, 5, 7]);
        assert_eq!(days("*/15 */3 */1 */1 *").len(), 28);
        assert_eq!(days("0 3 */10 * *"), [1, 11, 21]);
        assert_eq!(days("0 3 2,3 * 1"), [2, 3, 9, 16, 23]);
        assert_eq!(days("0 4 * * *"), [0; 0]);
        timers("0 0 29 2 *").unwrap();
    }

    #[test]
    fn a_schedule_that_is_malformed_or_never_fires_is_refused() {
        for schedule in ["", "* * * *", "* * * * * *", "60 * * * *", "0 3 * * MON", "# * * * *"] {
            assert_eq!(timers(schedule).unwrap_err().to_string(), GRAMMAR, "{schedule}");
        }
        for schedule in ["0 0 30 2 *", "*/0 * * * *"] {
            assert_eq!(timers(schedule).unwrap_err().to_string(), "it never matches any time");
        }
    }
}
