//! The three ways out: in order, at the ceiling, and at a second signal.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::log;
use crate::{Event, FailureKind, lifecycle::Lifecycle};

/// How long a second signal waits for the blockers to be named and the log to be written.
const AT_ONCE: Duration = Duration::from_millis(100);

/// When the process must be gone. Waits until there is a cause.
fn ceiling(life: &Lifecycle) -> Instant {
    let trigger = life.trigger.wait();
    trigger.at.into_std() + trigger.delay + life.policy.timeout
}

/// Gives the exit code of a finished shutdown, once its log has been written.
pub(super) fn orderly(life: &Lifecycle) -> u8 {
    log::flush(ceiling(life));
    life.complete().exit_code
}

pub(super) fn at_ceiling(life: &Arc<Lifecycle>) {
    let ceiling = ceiling(life);
    thread::sleep((ceiling - life.policy.margin()).saturating_duration_since(Instant::now()));
    force(life, ceiling, FailureKind::Timeout, |life| {
        life.journal.emit(Event::timed_out("ceiling", "the shutdown", life.blockers()));
    });
}

pub(super) fn at_second_signal(life: &Arc<Lifecycle>, signal: &'static str) {
    force(life, Instant::now() + AT_ONCE, FailureKind::SecondSignal, move |life| {
        life.fail(FailureKind::SecondSignal, signal, "a second signal: exiting at once");
        life.journal
            .emit(Event::Waiting { phase: life.journal.phase(), blockers: life.blockers() });
    });
}

fn force(
    life: &Arc<Lifecycle>,
    by: Instant,
    kind: FailureKind,
    explain: impl FnOnce(&Lifecycle) + Send + 'static,
) {
    // Explaining calls the plugins and the log's subscriber, and either may be what is stuck.
    let (sender, explained) = mpsc::channel();
    let explaining = life.clone();
    life.steps.run("exit", async move {
        explain(&explaining);
        let _too_late = sender.send(explaining.complete().exit_code);
    });
    let patience = by.saturating_duration_since(Instant::now()).mul_f32(0.75);
    let code = explained.recv_timeout(patience).unwrap_or_else(|_| life.policy.exit_code(kind));
    log::flush(by);
    // Unlike `std::process::exit`, this runs no handler and flushes no stream that could block.
    signal_hook::low_level::exit(code.into());
}
