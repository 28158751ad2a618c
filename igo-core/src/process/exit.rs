//! The three ways in which the process exits: after a complete shutdown, at the ceiling, and at a
//! second signal.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::log;
use crate::{Blockers, Event, FailureKind, lifecycle::Lifecycle};

/// How long a second signal waits for the blockers to be named and the log to be written.
const SECOND_SIGNAL_TIMEOUT: Duration = Duration::from_millis(100);

/// Returns the time by which the process must have exited, which is final once the delay is over.
/// Blocks until a shutdown has begun.
fn ceiling(life: &Lifecycle) -> Instant {
    life.wait_for_trigger().delay.end().into_std() + life.policy().timeout
}

/// Flushes the log of a finished shutdown, and returns its exit code.
pub(super) fn orderly(life: &Lifecycle) -> u8 {
    flush(life, ceiling(life));
    life.complete().exit_code
}

pub(super) fn at_ceiling(life: &Arc<Lifecycle>) {
    let force_at = || ceiling(life) - life.policy().margin();
    while let Some(left) = force_at().checked_duration_since(Instant::now()) {
        thread::sleep(left);
    }
    force(life, ceiling(life), FailureKind::Timeout, |life, blockers| {
        life.journal().emit(Event::timed_out("ceiling", "the shutdown", blockers));
    });
}

pub(super) fn at_second_signal(life: &Arc<Lifecycle>, signal: &'static str) {
    let by = Instant::now() + SECOND_SIGNAL_TIMEOUT;
    force(life, by, FailureKind::SecondSignal, move |life, blockers| {
        life.fail(FailureKind::SecondSignal, signal, "a second signal: exiting at once".into());
        life.journal().emit(Event::Waiting { phase: life.journal().phase(), blockers });
    });
}

fn force(
    life: &Arc<Lifecycle>,
    by: Instant,
    kind: FailureKind,
    explain: impl FnOnce(&Lifecycle, Blockers) + Send + 'static,
) {
    // Listing the blockers needs a thread and a timer. The exit must not depend on either, so the
    // listing runs elsewhere and is waited for with a timeout.
    let (sender, explained) = mpsc::channel();
    let left = by.saturating_duration_since(Instant::now());
    let stopping = life.clone();
    life.steps().run("exit", async move {
        let blockers = stopping.blockers(left / 3).await;
        explain(&stopping, blockers);
        // If this took too long, the exit has gone ahead without it.
        let _ = sender.send(stopping.complete().exit_code);
    });
    let code = explained.recv_timeout(left * 3 / 4).unwrap_or(life.policy().exit_code(kind));
    flush(life, by);
    // Unlike `std::process::exit`, this runs no handler and flushes no stream that could block.
    signal_hook::low_level::exit(code.into());
}

fn flush(life: &Lifecycle, by: Instant) {
    life.journal().flush(by.min(Instant::now() + log::FLUSH));
    log::flush(by);
}
