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
use crate::{Cause, Event, lifecycle::Lifecycle, shutdown::SecondSignal};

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
    let mut handled = vec![SIGTERM, SIGINT];
    if reload.is_enabled() {
        handled.push(SIGHUP);
    }
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(handled)?;
    let mut stops = StopSignals { life, reload: reload.clone(), first_at: None };
    spawn("igo-signals", move || {
        for received in signals.forever() {
            let is_relayed = Some(sender(&received)) == predecessor;
            match received.si_signo {
                SIGHUP => reload.begin(),
                SIGINT => stops.handle("SIGINT", is_relayed),
                _ => stops.handle("SIGTERM", is_relayed),
            }
        }
    })?;
    Ok(())
}

struct StopSignals {
    life: Arc<Lifecycle>,
    reload: Arc<Reload>,
    /// When the first signal came that was not relayed.
    first_at: Option<Instant>,
}

impl StopSignals {
    fn handle(&mut self, signal: &'static str, is_relayed: bool) {
        let Some(first_at) = self.first_at else {
            if !is_relayed {
                self.first_at = Some(Instant::now());
            }
            let began_shutdown = self.life.trigger(Cause::Signal(signal));
            if !began_shutdown {
                self.life.journal().emit(Event::SignalIgnored { signal });
            }
            self.reload.stop_successor();
            return;
        };
        if is_relayed || first_at.elapsed() < DUPLICATE_WINDOW {
            return;
        }
        match self.life.policy().second_signal {
            SecondSignal::Ignore => self.life.journal().emit(Event::SignalIgnored { signal }),
            SecondSignal::Exit => {
                self.reload.kill_successor();
                exit::at_second_signal(&self.life, signal);
            }
        }
    }
}

/// The id of the process that sent a stop signal, or 0 for a terminal's Ctrl-C.
#[allow(unsafe_code)]
fn sender(signal: &libc::siginfo_t) -> u32 {
    // SAFETY: the kernel initialises the whole union, and any bits are a valid integer.
    unsafe { signal.si_pid() as u32 }
}
