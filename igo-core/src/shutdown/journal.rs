//! The one stream of events, and its copy in the log.

use std::{sync::OnceLock, time::Duration};

use tokio::{sync::watch, time::Instant};

use super::Policy;
use crate::{Cause, Event, InFlight, Phase, Report, process::log};

type Entries = Vec<(Duration, Event)>;

/// Takes events from `Began` to `Complete`, and drops any before or after.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    began: OnceLock<(Instant, String)>,
    entries: watch::Sender<Entries>,
}

/// A reader of a shutdown's events, from [`Handle::events`](crate::Handle::events).
#[derive(Debug, Clone)]
pub struct Events {
    entries: watch::Receiver<Entries>,
    read: usize,
}

impl Events {
    /// The next event with its time since the cause, or `None` after [`Event::Complete`].
    /// Dropping the future loses no event.
    pub async fn next(&mut self) -> Option<(Duration, Event)> {
        let read = self.read;
        let entries =
            self.entries.wait_for(|all| all.len() > read || is_complete(all)).await.ok()?;
        let entry = entries.get(read)?.clone();
        self.read += 1;
        Some(entry)
    }
}

impl Journal {
    pub(crate) fn subscribe(&self) -> Events {
        Events { entries: self.entries.subscribe(), read: 0 }
    }

    pub(crate) fn begin(&self, cause: Cause) {
        let shutdown_id = format!("{:016x}", fastrand::u64(..));
        self.began.get_or_init(|| (Instant::now(), shutdown_id.clone()));
        self.emit(Event::Began { cause, shutdown_id });
    }

    pub(crate) fn emit(&self, event: Event) {
        let Some((began, id)) = self.began.get() else { return };
        let taken = self.entries.send_if_modified(|entries| {
            let open = entries.is_empty() == matches!(event, Event::Began { .. });
            let taken = open && !is_complete(entries);
            entries.extend(taken.then(|| (began.elapsed(), event.clone())));
            taken
        });
        if taken {
            write(id, &event);
        }
    }

    /// The phase that the sequence is in.
    pub(crate) fn phase(&self) -> Phase {
        let entries = self.entries.borrow();
        let opener = entries.iter().rfind(|(_, event)| event.opens_phase());
        opener.map_or(Phase::Requested, |(_, event)| event.phase())
    }

    /// The report as it stands.
    pub(crate) fn report(&self, policy: &Policy) -> Report {
        let entries = self.entries.borrow().clone();
        let duration = match entries.last() {
            Some((_, Event::Complete { duration, .. })) => *duration,
            _ => self.began.wait().0.elapsed(),
        };
        Report::new(entries, duration, policy)
    }

    pub(crate) fn complete(&self, policy: &Policy) -> Report {
        let Report { exit_code, duration, .. } = self.report(policy);
        self.emit(Event::Complete { exit_code, duration });
        self.report(policy)
    }
}

fn is_complete(entries: &Entries) -> bool {
    matches!(entries.last(), Some((_, Event::Complete { .. })))
}

fn write(shutdown_id: &str, event: &Event) {
    let phase = event.phase();
    // A text line says all of this in its message already.
    let structured = !log::is_text();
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
                0 => line!(INFO, log::LAST_LINE, event, exit_code = exit_code, duration_ms = ms),
                _ => line!(ERROR, log::LAST_LINE, event, exit_code = exit_code, duration_ms = ms),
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
        _ => line!(INFO, "shutdown", event),
    }
}
