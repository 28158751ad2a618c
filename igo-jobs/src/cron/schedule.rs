//! Reads a cron schedule as cron would.
//!
//! Graphile Worker's own interpretation never matches a Sunday or a `*/1` day, and requires both
//! the day and the weekday to match where cron accepts either. Each field is therefore expanded to
//! plain numbers.

use std::ops::RangeInclusive;

use chrono::NaiveDate;
use graphile_worker::{CrontabTimer, CrontabValue, parse_crontab};
use igo_core::{
    Result,
    anyhow::{Context, bail, ensure},
};

const GRAMMAR: &str = "it needs a minute, an hour, a day, a month and a weekday (0 is Sunday), \
                       each as numbers and ranges such as 1,3-5, or as * or */N";
/// Every date that exists in some year exists in this one.
const LEAP_YEAR: i32 = 2000;

/// Returns timers that together match the same times as cron would. No time matches more than one
/// of them.
pub(super) fn timers(text: &str) -> Result<Vec<CrontabTimer>> {
    let schedule = Schedule::parse(text)?;
    ensure!(schedule.ever_matches(), "it never matches any time");
    match schedule.day_rule {
        DayRule::DayAndWeekday => Ok(vec![schedule.timer(&schedule.days, &schedule.weekdays)]),
        DayRule::DayOrWeekday => {
            let every_weekday: Vec<_> = (1..=7).collect();
            let other_days: Vec<_> = (1..=31).filter(|day| !schedule.days.contains(day)).collect();
            Ok(vec![
                schedule.timer(&schedule.days, &every_weekday),
                schedule.timer(&other_days, &schedule.weekdays),
            ])
        }
    }
}

/// The numbers that each field matches.
struct Schedule {
    minutes: Vec<u32>,
    hours: Vec<u32>,
    days: Vec<u32>,
    months: Vec<u32>,
    /// As the engine counts them: from 1 for Monday to 7 for Sunday.
    weekdays: Vec<u32>,
    day_rule: DayRule,
}

/// What a date has to match.
enum DayRule {
    DayAndWeekday,
    /// Cron's rule if neither field begins with `*`.
    DayOrWeekday,
}

impl Schedule {
    fn parse(text: &str) -> Result<Self> {
        let fields: Vec<_> = text.split(' ').collect();
        let [_, _, day, _, weekday] = fields[..] else {
            bail!(GRAMMAR);
        };
        let day_rule = if day.starts_with('*') || weekday.starts_with('*') {
            DayRule::DayAndWeekday
        } else {
            DayRule::DayOrWeekday
        };
        // The engine parses only whole lines, which end in the name of a job.
        let mut lines = parse_crontab(&format!("{text} job")).unwrap_or_default();
        let parsed = lines.pop().context(GRAMMAR)?.timer;
        let weekdays = numbers(&parsed.dows, 0..=6);
        Ok(Self {
            minutes: numbers(&parsed.minutes, 0..=59),
            hours: numbers(&parsed.hours, 0..=23),
            days: numbers(&parsed.days, 1..=31),
            months: numbers(&parsed.months, 1..=12),
            weekdays: weekdays.into_iter().map(|day| if day == 0 { 7 } else { day }).collect(),
            day_rule,
        })
    }

    fn ever_matches(&self) -> bool {
        let required = [&self.minutes, &self.hours, &self.months, &self.weekdays];
        if required.iter().any(|field| field.is_empty()) {
            return false;
        }
        match self.day_rule {
            DayRule::DayOrWeekday => true,
            DayRule::DayAndWeekday => self.months.iter().any(|month| self.has_a_day_in(*month)),
        }
    }

    fn has_a_day_in(&self, month: u32) -> bool {
        self.days.iter().any(|day| NaiveDate::from_ymd_opt(LEAP_YEAR, month, *day).is_some())
    }

    /// Returns a timer for this schedule's times, on the dates that match both `days` and
    /// `weekdays`.
    fn timer(&self, days: &[u32], weekdays: &[u32]) -> CrontabTimer {
        CrontabTimer {
            minutes: field_of(&self.minutes),
            hours: field_of(&self.hours),
            days: field_of(days),
            months: field_of(&self.months),
            dows: field_of(weekdays),
        }
    }
}

fn field_of(numbers: &[u32]) -> Vec<CrontabValue> {
    numbers.iter().copied().map(CrontabValue::Number).collect()
}

/// Returns the numbers in `range` that `field` matches.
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
    use super::*;

    /// The days of February 2026, which began on a Sunday, once for each timer that fires at 03:00.
    fn days(schedule: &str) -> Vec<u32> {
        let timers = timers(schedule).unwrap();
        let mut days = Vec::new();
        for day in 1..=28 {
            let time = NaiveDate::from_ymd_opt(2026, 2, day).unwrap().and_hms_opt(3, 0, 0).unwrap();
            for timer in &timers {
                if timer.should_run_at(&time) {
                    days.push(day);
                }
            }
        }
        days
    }

    #[test]
    fn a_schedule_means_what_it_does_to_cron() {
        assert_eq!(days("0 3 * * 0"), [1, 8, 15, 22]);
        assert_eq!(days("0 3 1-7 * */2"), [1, 3, 5, 7]);
        assert_eq!(days("*/15 */3 */1 */1 *").len(), 28);
        assert_eq!(days("0 3 */10 * *"), [1, 11, 21]);
        assert_eq!(days("0 3 2,3 * 1"), [2, 3, 9, 16, 23]);
        assert!(days("0 4 * * *").is_empty());
        timers("0 0 29 2 *").unwrap();
    }

    #[test]
    fn a_malformed_schedule_is_refused() {
        for schedule in ["", "* * * *", "* * * * * *", "60 * * * *", "0 3 * * MON", "# * * * *"] {
            assert_eq!(timers(schedule).unwrap_err().to_string(), GRAMMAR, "{schedule}");
        }
    }

    #[test]
    fn a_schedule_that_never_fires_is_refused() {
        for schedule in ["0 0 30 2 *", "*/0 * * * *"] {
            assert_eq!(timers(schedule).unwrap_err().to_string(), "it never matches any time");
        }
    }
}
