//! Records the shutdown's events, and writes them to the log.

mod event;
mod lines;
mod report;
mod writer;

use std::{
    sync::OnceLock,
    time::{self, Duration},
};

use tokio::{sync::watch, time::Instant};

pub(crate) use self::lines::{LAST_LINE, Logging, Style};
use self::writer::Writer;
pub use self::{
    event::{Cause, Event, Phase},
    report::Report,
};
use crate::shutdown::Policy;

type Entries = Vec<(Duration, Event)>;

/// Records the events from `Began` to `Complete`, and discards any that come before or after.
#[derive(Debug)]
pub(crate) struct Journal {
    began: OnceLock<Began>,
    entries: watch::Sender<Entries>,
    writer: Writer,
}

#[derive(Debug)]
struct Began {
    at: Instant,
    shutdown_id: String,
}

/// A reader of a shutdown's events, from [`Handle::events`](crate::Handle::events).
#[derive(Debug, Clone)]
pub struct Events {
    entries: watch::Receiver<Entries>,
    read: usize,
}

impl Events {
    /// Returns the next event with the time since the shutdown began, or `None` after
    /// [`Event::Complete`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no event.
    pub async fn next(&mut self) -> Option<(Duration, Event)> {
        let read = self.read;
        let has_news = |entries: &Entries| entries.len() > read || is_complete(entries);
        let entries = self.entries.wait_for(has_news).await.ok()?;
        let entry = entries.get(read)?.clone();
        self.read += 1;
        Some(entry)
    }
}

impl Journal {
    /// A journal whose events are logged by the thread that emits them.
    pub(crate) fn new(logging: Logging) -> Self {
        Self { began: OnceLock::new(), entries: Default::default(), writer: Writer::new(logging) }
    }

    /// Returns a closure that logs all events from now on, for the caller to run on a new thread. A
    /// subscriber that blocks then holds up only that thread.
    pub(crate) fn delegate_logging(&mut self) -> impl FnOnce() + Send + use<> {
        self.writer.delegate()
    }

    pub(crate) fn subscribe(&self) -> Events {
        Events { entries: self.entries.subscribe(), read: 0 }
    }

    /// Records the first event. The caller logs it with [`write_to_log`](Self::write_to_log).
    pub(crate) fn begin(&self, cause: Cause) {
        let shutdown_id = format!("{:016x}", fastrand::u64(..));
        self.began.get_or_init(|| Began { at: Instant::now(), shutdown_id: shutdown_id.clone() });
        self.record(Event::Began { cause, shutdown_id });
    }

    pub(crate) fn emit(&self, event: Event) {
        self.record(event);
        self.write_to_log();
    }

    fn record(&self, event: Event) {
        let Some(began) = self.began.get() else { return };
        self.entries.send_if_modified(|entries| {
            let is_in_turn = match event {
                Event::Began { .. } => entries.is_empty(),
                _ => !entries.is_empty() && !is_complete(entries),
            };
            if is_in_turn {
                self.writer.push(began.shutdown_id.clone(), event.clone());
                entries.push((began.at.elapsed(), event));
            }
            is_in_turn
        });
    }

    pub(crate) fn write_to_log(&self) {
        self.writer.write();
    }

    /// Waits until every event has reached the subscriber, but not past `by`.
    pub(crate) fn flush(&self, by: time::Instant) {
        self.writer.flush(by);
    }

    /// The phase that the sequence is in.
    pub(crate) fn phase(&self) -> Phase {
        let entries = self.entries.borrow();
        match entries.iter().rfind(|(_, event)| event.opens_phase()) {
            Some((_, event)) => event.phase(),
            None => Phase::Requested,
        }
    }

    /// Returns the report so far.
    pub(crate) fn report(&self, policy: &Policy) -> Report {
        let entries = self.entries.borrow().clone();
        let duration = match entries.last() {
            Some((_, Event::Complete { duration, .. })) => *duration,
            _ => self.began.wait().at.elapsed(),
        };
        Report::new(entries, duration, policy)
    }

    pub(crate) fn complete(&self, policy: &Policy) -> Report {
        let so_far = self.report(policy);
        let Report { exit_code, duration, .. } = so_far;
        self.emit(Event::Complete { exit_code, duration, failure: so_far.first_failure() });
        self.report(policy)
    }
}

fn is_complete(entries: &Entries) -> bool {
    matches!(entries.last(), Some((_, Event::Complete { .. })))
}
