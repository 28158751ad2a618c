//! Checks the stop signal, and the grace period between it and SIGKILL.

use std::time::Duration;

use igo_project::settings::{MARGIN, seconds_up};

use super::{Effective, Judge};
use crate::{
    finding::Finding,
    model::{Grace, TimeUnit, Value},
};

impl Judge<'_> {
    pub(super) fn stop_signal(&mut self) {
        const RULE: &str = "stop_signal";
        match &self.deployment.process.stop_signal {
            Value::Absent => {}
            Value::Unknown(doubt) => self.not_checked(RULE, "the stop signal", doubt),
            Value::Known(signal, origin) => {
                let what = format!("the stop signal is {signal}");
                let name = signal.to_uppercase();
                if matches!(name.trim_start_matches("SIG"), "TERM" | "INT" | "15" | "2") {
                    self.sound(RULE, &origin.place, what);
                    return;
                }
                let why = "Only SIGTERM and SIGINT begin a shutdown. Any other signal just kills.";
                let fix = origin.replace("SIGTERM");
                self.report(Finding::wrong(RULE, &origin.place, what).because(why).fixed_by(fix));
            }
        }
    }

    pub(super) fn grace(&mut self, settings: &Effective) {
        const RULE: &str = "grace";
        let Some(Grace { field, default, unit, spent }) = &self.deployment.grace else { return };
        let key = field.key;
        let place = field.value.place().unwrap_or(&self.deployment.place);
        if let Some(doubt) = field.value.doubt() {
            self.not_checked(RULE, key, doubt);
            return;
        }
        let allowed = *field.value.known().unwrap_or(default);
        let kill_time = settings.kill_time();
        let doubt = kill_time.as_ref().err().or(spent.doubt());
        // This is a lower bound: any unknown value can only increase the time needed.
        let least = kill_time.as_ref().map_or(MARGIN + Duration::from_millis(1), |time| *time);
        let needed = least.saturating_add(spent.known().copied().unwrap_or_default());
        if allowed < needed {
            let (number, suffix) = match unit {
                TimeUnit::Seconds => (seconds_up(needed).into(), ""),
                TimeUnit::SecondsWithSuffix => (seconds_up(needed).into(), "s"),
                TimeUnit::Milliseconds => (needed.as_millis(), ""),
            };
            let fix = field.raise(number, format!("{number}{suffix}")).filter(|_| doubt.is_none());
            let time = if kill_time.is_ok() { format!("{needed:?}") } else { "longer".into() };
            let what = format!("{key} allows {allowed:?}, and the kill time is {time}");
            let why =
                "The app could be killed in its shutdown, with requests, jobs and the hook cut.";
            self.report(Finding::wrong(RULE, place, what).because(why).fixed_by(fix));
        } else if let Some(doubt) = doubt
            && allowed != Duration::MAX
        {
            self.not_checked(RULE, &format!("whether {key} is long enough"), doubt);
        } else {
            self.sound(RULE, place, format!("{key} is long enough"));
        }
    }
}
