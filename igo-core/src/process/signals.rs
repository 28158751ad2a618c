//! A service's only signal handlers.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
};

use super::{exit, reload::Reload, spawn};
use crate::{Cause, Event, lifecycle::Lifecycle, policy::SecondSignal};

/// A signal this soon after the first counts as the same one, relayed by a wrapper process. A
/// person cannot send two that quickly.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(50);

/// Starts the thread that handles signals.
///
/// `predecessor` is the pid of the old process of the reload that started this one. That process
/// relays its own stop signal, which a process manager may also send here directly. So a signal
/// from it never counts towards the two that force an exit.
pub(super) fn listen(
    life: Arc<Lifecycle>,
    reload: Arc<Reload>,
    predecessor: Option<u32>,
) -> io::Result<()> {
    let hang_up = reload.is_enabled().then_some(SIGHUP);
    let mut signals =
        SignalsInfo::<WithRawSiginfo>::new([SIGTERM, SIGINT].into_iter().chain(hang_up))?;
    spawn("igo-signals", move || {
        let mut first = None;
        for received in signals.forever() {
            if received.si_signo == SIGHUP {
                reload.begin();
                continue;
            }
            let name = if received.si_signo == SIGINT { "SIGINT" } else { "SIGTERM" };
            let is_relayed = Some(sender(&received)) == predecessor;
            let ignore = || life.journal().emit(Event::SignalIgnored { signal: name });
            match first {
                None => {
                    first = (!is_relayed).then(Instant::now);
                    if !life.trigger(Cause::Signal(name)) {
                        ignore();
                    }
                    reload.stop_successor();
                }
                Some(first) if is_relayed || first.elapsed() < DUPLICATE_WINDOW => {}
                Some(_) if life.policy().second_signal == SecondSignal::Ignore => ignore(),
                Some(_) => {
                    reload.kill_successor();
                    exit::at_second_signal(&life, name);
                }
            }
        }
    })?;
    Ok(())
}

/// The id of the process that sent a stop signal, or 0 for a terminal's Ctrl-C.
#[allow(unsafe_code)]
fn sender(signal: &libc::siginfo_t) -> u32 {
    // SAFETY: the kernel initialises the whole union, and any bits are a valid integer.
    unsafe { signal.si_pid() as u32 }
}
