use std::{iter, ops::RangeInclusive};

use jiff::civil::Date;

use super::*;

/// The first `count` times after `start`, in UTC.
fn times(schedule: &Schedule, start: &str, count: usize) -> Vec<String> {
    let start = SystemTime::try_from(start.parse::<Timestamp>().unwrap()).unwrap();
    let all = iter::successors(schedule.first_after(start), |time| schedule.first_after(*time));
    let shown = all.map(|time| Timestamp::try_from(time).unwrap().strftime("%m-%d %H:%M"));
    shown.map(|time| time.to_string()).take(count).collect()
}

fn in_paris(schedule: &str, start: &str, count: usize) -> Vec<String> {
    times(&Schedule::in_zone("Europe/Paris", schedule).unwrap(), start, count)
}

#[test]
fn schedules_are_read_as_people_type_them() {
    // February 2026 began on a Sunday.
    for (text, expected) in [
        ("0 3 * * MON-FRI", ["02-02 03:00", "02-03 03:00"]),
        ("0 3 1 JAN,mar *", ["03-01 03:00", "01-01 03:00"]),
        ("0 3 * * 7", ["02-01 03:00", "02-08 03:00"]),
        ("0 3 * * 6-7", ["02-01 03:00", "02-07 03:00"]),
        ("0 3 * * 0-6/2", ["02-01 03:00", "02-03 03:00"]),
        ("5-5 3 * * *", ["02-01 03:05", "02-02 03:05"]),
        ("*/60 * * * *", ["02-01 01:00", "02-01 02:00"]),
        ("0 3 L * *", ["02-28 03:00", "03-31 03:00"]),
        ("@daily", ["02-02 00:00", "02-03 00:00"]),
        (" 0\t3  * * * ", ["02-01 03:00", "02-02 03:00"]),
    ] {
        let schedule = Schedule::in_utc(text).unwrap();
        assert_eq!(times(&schedule, "2026-02-01T00:00:00.5Z", 2), expected, "{text}");
    }
}

#[test]
fn a_time_that_summer_time_skips_runs_once_just_after_it() {
    // On 29 March, 01:00 UTC took clocks from 02:00 to 03:00.
    let start = "2026-03-28T12:00:00Z";
    assert_eq!(in_paris("30 2 * * *", start, 2), ["03-29 01:00", "03-30 00:30"]);
    assert_eq!(in_paris("*/20 2 * * *", start, 2), ["03-29 01:00", "03-30 00:00"]);
    assert_eq!(in_paris("0 2,3 * * *", start, 2), ["03-29 01:00", "03-30 00:00"]);
}

#[test]
fn a_time_that_comes_twice_runs_once() {
    // On 25 October, 01:00 UTC took clocks from 03:00 to 02:00.
    let start = "2026-10-24T12:00:00Z";
    assert_eq!(in_paris("30 2 * * *", start, 2), ["10-25 00:30", "10-26 01:30"]);
    assert_eq!(in_paris("0,30 2 * * *", start, 3), ["10-25 00:00", "10-25 00:30", "10-26 01:00"]);
    // A replica that starts between the two must not run it either.
    assert_eq!(in_paris("30 2 * * *", "2026-10-25T01:10:00Z", 1), ["10-26 01:30"]);
}

#[test]
fn an_hourly_schedule_goes_on_through_both_changes() {
    for text in ["0 * * * *", "@hourly"] {
        assert_eq!(
            in_paris(text, "2026-10-24T23:30:00Z", 3),
            [0, 1, 2].map(|h| format!("10-25 0{h}:00"))
        );
        assert_eq!(
            in_paris(text, "2026-03-28T23:30:00Z", 3),
            [0, 1, 2].map(|h| format!("03-29 0{h}:00"))
        );
    }
}

#[test]
fn a_bad_schedule_or_zone_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", GRAMMAR),
        ("* * * *", GRAMMAR),
        ("* * * * * *", GRAMMAR),
        ("60 * * * *", "out of bounds"),
        ("*/0 * * * *", "zero"),
        ("@reboot", "not supported"),
        ("0 0 30 2 *", "it never matches any time"),
    ] {
        let error = format!("{:#}", Schedule::in_utc(text).err().unwrap());
        assert!(error.contains(cause), "{text}: {error}");
    }
    for zone in ["Paris", "Etc/Unknown", ""] {
        let error = Schedule::in_zone(zone, "@daily").err().unwrap().to_string();
        assert!(error.contains("is not the name of a time zone"), "{error}");
    }
}

/// A field in the grammar of 0.1, and the numbers that it matched there.
fn released_field(random: &mut fastrand::Rng, range: RangeInclusive<i8>) -> (String, Vec<i8>) {
    let (first, last) = (*range.start(), *range.end());
    let mut items = Vec::new();
    let mut numbers = Vec::new();
    for _ in 0..random.u8(1..=2) {
        let low = random.i8(first..last);
        let high = random.i8(low + 1..=last);
        let step = random.i8(1..=last);
        let (item, matched): (_, Vec<_>) = match random.u8(..4) {
            0 => ("*".to_owned(), range.clone().collect()),
            1 => (format!("*/{step}"), range.clone().step_by(step as usize).collect()),
            2 => (format!("{low}-{high}"), (low..=high).collect()),
            _ => (format!("{high:02}"), vec![high]),
        };
        items.push(item);
        numbers.extend(matched);
    }
    (items.join(","), numbers)
}

#[test]
fn a_schedule_of_the_last_release_keeps_its_meaning() {
    let mut random = fastrand::Rng::with_seed(22);
    for _ in 0..1000 {
        let [minute, hour, day, month, weekday] =
            [0..=59, 0..=23, 1..=31, 1..=12, 0..=6].map(|range| released_field(&mut random, range));
        let text = format!("{} {} {} {} {}", minute.0, hour.0, day.0, month.0, weekday.0);
        let is_run_on = |date: &Date| {
            let by_day = day.1.contains(&date.day());
            let by_weekday = weekday.1.contains(&date.weekday().to_sunday_zero_offset());
            let needs_both = day.0.starts_with('*') || weekday.0.starts_with('*');
            month.1.contains(&date.month())
                && if needs_both { by_day && by_weekday } else { by_day || by_weekday }
        };
        let start = Date::new(2026, random.i8(1..=12), random.i8(1..=28)).unwrap();
        let dates = iter::successors(Some(start), |date| date.tomorrow().ok()).take(40 * 366);
        let mut expected = Vec::new();
        for date in dates.filter(is_run_on).take(3) {
            for hour in (0..24).filter(|number| hour.1.contains(number)) {
                let minutes = (0..60).filter(|number| minute.1.contains(number));
                expected.extend(minutes.map(|minute| date.at(hour, minute, 0, 0)));
            }
        }

        let schedule = Schedule::in_utc(&text);
        assert_eq!(schedule.is_ok(), !expected.is_empty(), "{text}");
        let in_utc =
            |time| SystemTime::try_from(TimeZone::UTC.to_timestamp(time).unwrap()).unwrap();
        let mut last = in_utc(start.at(0, 0, 0, 0)) - Duration::from_secs(1);
        for time in expected.into_iter().take(200) {
            last = schedule.as_ref().unwrap().first_after(last).unwrap();
            assert_eq!(last, in_utc(time), "{text} should run at {time}");
        }
    }
}
