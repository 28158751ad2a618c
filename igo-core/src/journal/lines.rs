//! Formats an event as log lines.

use crate::{Event, InFlight, Phase};

/// The name of the `tracing` event after which igo's log writes nothing more.
pub(crate) const LAST_LINE: &str = "igo shutdown complete";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// For igo's text log, which omits the fields that the message already contains.
    Text,
    /// For JSON, and for a subscriber that is not igo's.
    Fields,
}

/// How the events of one shutdown are logged.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Logging {
    pub(crate) style: Style,
    /// Whether steps that go well are logged at `debug` instead of `info`, as in a script.
    pub(crate) is_quiet: bool,
    /// Whether the process ends with this shutdown, so that its last line is the log's.
    pub(crate) ends_process: bool,
}

impl Logging {
    /// For an app inside a process that it does not own.
    pub(crate) const EMBEDDED: Self =
        Self { style: Style::Fields, is_quiet: false, ends_process: false };
}

pub(super) fn write(shutdown_id: &str, event: &Event, logging: Logging) {
    let phase = event.phase();
    let has_fields = logging.style == Style::Fields;
    let phase_field = has_fields.then_some(tracing::field::display(phase));

    // `tracing` needs an event's name and level as constants, so these are macros.
    macro_rules! line {
        ($level:ident, $name:expr, $message:expr $(, $field:ident = $value:expr)*) => {
            tracing::event!(
                name: $name, target: "igo", tracing::Level::$level,
                { phase = phase_field, $($field = $value,)* shutdown_id = %shutdown_id },
                "[shutdown:{phase}] {}", $message
            )
        };
    }
    macro_rules! complete_line {
        ($level:ident, $($field:ident = $value:expr),*) => {
            if logging.ends_process {
                line!($level, LAST_LINE, event, $($field = $value),*)
            } else {
                line!($level, "shutdown", event, $($field = $value),*)
            }
        };
    }

    match event {
        Event::Complete { exit_code, duration, failure } => {
            let millis = duration.as_millis() as u64;
            match exit_code {
                0 if logging.is_quiet => {
                    complete_line!(DEBUG, exit_code = exit_code, duration_ms = millis)
                }
                0 => complete_line!(INFO, exit_code = exit_code, duration_ms = millis),
                // `kubectl describe` shows the last 2 kB of the log, which is a few lines of JSON.
                _ => complete_line!(
                    ERROR,
                    exit_code = exit_code,
                    duration_ms = millis,
                    failure = failure.as_deref().filter(|_| has_fields)
                ),
            }
        }
        Event::StillRouted { .. } => line!(WARN, "shutdown", event),
        Event::Waiting { blockers, .. } | Event::TimedOut { blockers, .. } => {
            let total = has_fields.then_some(blockers.total);
            match phase {
                Phase::TimeoutReached => line!(ERROR, "shutdown", event, total = total),
                _ => line!(WARN, "shutdown", event, total = total),
            }
            for item in &blockers.oldest {
                let InFlight { owner, what, age, location } = item;
                line!(
                    WARN,
                    "shutdown",
                    format_args!("- {item}"),
                    owner = has_fields.then_some(owner),
                    blocker = has_fields.then_some(what),
                    age_ms = has_fields.then_some(age.as_millis() as u64),
                    location = location.as_ref().filter(|_| has_fields)
                );
            }
        }
        _ if matches!(phase, Phase::Error | Phase::TimeoutReached) => {
            line!(ERROR, "shutdown", event)
        }
        _ if logging.is_quiet => line!(DEBUG, "shutdown", event),
        _ => line!(INFO, "shutdown", event),
    }
}
