//! A systemd service unit.

use std::{ops::Range, time::Duration};

use anyhow::Result;

use super::exam::{Exam, Variables, assignments, insert, logical_lines, replace};
use crate::settings::seconds_up;

const DEFAULT_STOP: Duration = Duration::from_secs(90);

struct Directive<'a> {
    key: &'a str,
    value: &'a str,
    range: Range<usize>,
}

pub(super) fn check(exam: &mut Exam<'_>) -> Result<()> {
    let (mut service, mut inside, mut top) = (Vec::new(), false, 0);
    for (at, line) in logical_lines(exam.text) {
        let end = at + line.len();
        if line.starts_with('[') {
            inside = line == "[Service]";
            top = if inside { end } else { top };
        } else if let Some((key, value)) = line.split_once('=').filter(|_| inside) {
            let (key, value) = (key.trim(), value.trim());
            service.push(Directive { key, value, range: end - value.len()..end });
        }
    }
    let last = |keys: &[&str]| service.iter().rfind(|directive| keys.contains(&directive.key));
    let place = |directive: Option<&Directive<'_>>| directive.map_or(top, |it| it.range.start);
    let set = |key, old: Option<&Directive<'_>>, value: String| match old {
        Some(old) => replace(old.range.clone(), value),
        None => insert(top, format_args!("\n{key}={value}")),
    };

    let lists = service.iter().filter(|directive| directive.key == "Environment");
    let variables: Variables = lists.flat_map(|list| assignments(list.value)).collect();
    let program = last(&["ExecStart"]).and_then(|start| start.value.split(' ').next());
    if !variables.contains_key("IGO_ENV") && !program.is_some_and(|path| exam.names_the_app(path)) {
        return Ok(());
    }
    let settings = exam.settings(top, variables)?;
    let kind = last(&["Type"]);
    if kind.is_some_and(|kind| kind.value == "oneshot") {
        return Ok(());
    }

    let (stop, needed) = (last(&["TimeoutStopSec", "TimeoutSec"]), settings.kill_time());
    match stop.map_or(Some(DEFAULT_STOP), |stop| time_span(stop.value)) {
        Some(allowed) => {
            let fix = set("TimeoutStopSec", stop, seconds_up(needed).to_string());
            exam.kill_time(place(stop), "TimeoutStopSec", (allowed, needed), fix);
        }
        None => exam.unreadable(place(stop), "TimeoutStopSec"),
    }
    if !kind.is_some_and(|kind| kind.value.starts_with("notify")) {
        let why = "systemd would not wait until the app is ready, and a reload would stop it.";
        let fix = set("Type", kind, "notify".into());
        exam.problem(place(kind), "Type is not notify".into(), why, fix);
    }
    if let Some(signal) = last(&["KillSignal"]) {
        exam.stop_signal(signal.range.clone(), signal.value);
    }
    if let Some(reload) = last(&["ExecReload"]).filter(|reload| reload.value.contains("HUP"))
        && settings.get("reload.enabled") != "true"
    {
        let what = "ExecReload sends SIGHUP, and reload.enabled is off".into();
        let why = "`systemctl reload` would kill the app. Set IGO_RELOAD__ENABLED=true.";
        exam.problem(reload.range.start, what, why, None);
    }
    if settings.get("reload.enabled") == "true" && last(&["ExecStop"]).is_none() {
        let what = "the unit reloads, and has no ExecStop that waits".into();
        let why = "If a binary of igo's first release hands over, the next `systemctl stop` kills \
                   the app at once. Add: ExecStop=-/bin/sh -c 'kill $MAINPID; while kill -0 \
                   $MAINPID; do sleep 0.1; done 2>/dev/null'";
        exam.note(place(last(&["ExecReload"])), what, why);
    }
    Ok(())
}

/// A bare number is seconds, and zero is no limit.
fn time_span(text: &str) -> Option<Duration> {
    match (text, text.parse()) {
        ("", _) => Some(DEFAULT_STOP),
        ("infinity" | "0", _) => Some(Duration::MAX),
        (_, Ok(seconds)) => Duration::try_from_secs_f64(seconds).ok(),
        _ => humantime::parse_duration(text).ok(),
    }
}
