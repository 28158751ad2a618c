//! The times of a cron schedule.

use std::time::{Duration, SystemTime};

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use igo_core::{
    Result,
    anyhow::{Context, anyhow, bail, ensure},
};
use jiff::{Timestamp, tz::TimeZone};

const GRAMMAR: &str = "it needs a minute, an hour, a day, a month and a weekday, such as \
                       \"30 2 * * MON-FRI\", or a word such as @daily";

pub(crate) struct Schedule {
    /// With single spaces between its fields.
    text: String,
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    /// An app that never names a zone links no zone data.
    pub(crate) fn in_utc(text: &str) -> Result<Self> {
        Self::new(TimeZone::UTC, text)
    }

    pub(crate) fn in_zone(zone: &str, text: &str) -> Result<Self> {
        let known = TimeZone::get(zone).ok().filter(|zone| !zone.is_unknown());
        let zone = known.with_context(|| {
            format!("{zone:?} is not the name of a time zone, as Europe/Paris is")
        })?;
        Self::new(zone, text)
    }

    fn new(zone: TimeZone, text: &str) -> Result<Self> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let cron =
            parse(&text).with_context(|| format!("{text:?} is not a valid cron schedule"))?;
        let schedule = Self { text, cron, zone };
        ensure!(
            schedule.first_after(SystemTime::now()).is_some(),
            "{:?} is not a valid cron schedule: it never matches any time",
            schedule.text
        );
        Ok(schedule)
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn zone(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    pub(crate) fn first_after(&self, time: SystemTime) -> Option<SystemTime> {
        // Cron times are whole seconds.
        let second = Timestamp::from_second(Timestamp::try_from(time).ok()?.as_second()).ok()?;
        let start = second.to_zoned_datetime(self.zone.clone());
        self.cron.find_next_occurrence(&start, false).ok()?.timestamp().try_into().ok()
    }

    /// Like [`first_after`](Self::first_after), but it may be `time` itself.
    pub(crate) fn first_from(&self, time: SystemTime) -> Option<SystemTime> {
        self.first_after(time - Duration::from_nanos(1))
    }
}

fn parse(text: &str) -> Result<Cron> {
    let fields: Vec<_> = text.split(' ').collect();
    let (is_hourly, needs_day_and_weekday) = match fields[..] {
        [word] if word.starts_with('@') => (word.eq_ignore_ascii_case("@hourly"), false),
        // As in cron, a date may match either field only if neither begins with a star.
        [_, hour, day, _, weekday] => {
            (hour == "*", day.starts_with('*') || weekday.starts_with('*'))
        }
        _ => bail!(GRAMMAR),
    };
    // A fixed time runs once when clocks change. With this rule, no hourly schedule is one.
    let fixed_times = if is_hourly { FixedTimeRule::SingleValue } else { FixedTimeRule::All };
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .dom_and_dow(needs_day_and_weekday)
        .fixed_time_rule(fixed_times)
        .build();
    parser.parse(text).map_err(|error| anyhow!("{error}"))
}

#[cfg(test)]
mod tests;
