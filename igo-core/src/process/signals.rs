//! The process's only signal handlers.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::{exit, reload::Reload, spawn};
use crate::{Cause, Event, lifecycle::Lifecycle, shutdown::SecondSignal};

/// A wrapper that relays a signal which we got directly too is this quick. A person is not.
const ECHO: Duration = Duration::from_millis(50);

pub(super) fn listen(life: Arc<Lifecycle>, reload: Arc<Reload>) -> io::Result<()> {
    let hang_up = reload.is_enabled().then_some(SIGHUP);
    let mut signals = Signals::new([SIGTERM, SIGINT].into_iter().chain(hang_up))?;
    spawn("igo-signals", move || {
        let mut first = None;
        for signal in signals.forever() {
            if signal == SIGHUP {
                reload.begin();
                continue;
            }
            let name = if signal == SIGINT { "SIGINT" } else { "SIGTERM" };
            let ignore = || life.journal.emit(Event::SignalIgnored { signal: name });
            match first {
                None => {
                    first = Some(Instant::now());
                    if !life.trigger(Cause::Signal(name)) {
                        ignore();
                    }
                    reload.stop_successor();
                }
                Some(first) if first.elapsed() < ECHO => {}
                Some(_) if life.policy.second_signal == SecondSignal::Ignore => ignore(),
                Some(_) => {
                    reload.kill_successor();
                    exit::at_second_signal(&life, name);
                }
            }
        }
    })?;
    Ok(())
}
