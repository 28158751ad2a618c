//! Formats an event as log lines.

use crate::{Event, InFlight, Phase};

/// The name of the `tracing` event after which igo's log writes nothing more.
pub(crate) const LAST_LINE: &str = "igo shutdown complete";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// For igo's text log.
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
}

pub(super) fn write(shutdown_id: &str, event: &Event, Logging { style, is_quiet }: Logging) {
    let phase = event.phase();
    // The text log omits the structured fields, since the message already contains them.
    let structured = style == Style::Fields;
    let phase_field = structured.then_some(tracing::field::display(phase));
    macro_rules! line {
        ($level:ident, $name:expr, $message:expr $(, $field:ident = $value:expr)*) => {
            tracing::event!(
                name: $name, target: "igo", tracing::Level::$level,
                { phase = phase_field, $($field = $value,)* shutdown_id = %shutdown_id },
                "[shutdown:{phase}] {}", $message
            )
        };
    }
    match event {
        Event::Complete { exit_code, duration } => {
            let ms = duration.as_millis() as u64;
            match exit_code {
                0 if is_quiet => {
                    line!(DEBUG, LAST_LINE, event, exit_code = exit_code, duration_ms = ms)
                }
                0 => line!(INFO, LAST_LINE, event, exit_code = exit_code, duration_ms = ms),
                _ => line!(ERROR, LAST_LINE, event, exit_code = exit_code, duration_ms = ms),
            }
        }
        Event::Waiting { blockers, .. } | Event::TimedOut { blockers, .. } => {
            let total = structured.then_some(blockers.total);
            match phase {
                Phase::TimeoutReached => line!(ERROR, "shutdown", event, total = total),
                _ => line!(WARN, "shutdown", event, total = total),
            }
            for item @ InFlight { owner, what, age, location } in &blockers.oldest {
                line!(
                    WARN,
                    "shutdown",
                    format_args!("- {item}"),
                    owner = structured.then_some(owner),
                    blocker = structured.then_some(what),
                    age_ms = structured.then_some(age.as_millis() as u64),
                    location = location.as_ref().filter(|_| structured)
                );
            }
        }
        _ if matches!(phase, Phase::Error | Phase::TimeoutReached) => {
            line!(ERROR, "shutdown", event)
        }
        _ if is_quiet => line!(DEBUG, "shutdown", event),
        _ => line!(INFO, "shutdown", event),
    }
}
