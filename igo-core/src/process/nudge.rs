//! Keeps the app's runtime going while a task blocks one of its threads.
//!
//! One worker at a time polls the sockets and timers, and it then runs the task that it has woken.
//! If that task blocks, nothing wakes the idle workers, and the whole runtime stands still. A task
//! from outside the runtime does wake one, which then takes over the polling.

use std::{io, sync::Arc, thread, time::Duration};

use super::spawn;
use crate::{Stage, lifecycle::Lifecycle};

/// How long the idle workers may sleep while nobody polls.
const PERIOD: Duration = Duration::from_millis(100);

/// Starts the thread that gives the runtime an empty task in each period, until the app has stopped.
pub(super) fn start(life: Arc<Lifecycle>) -> io::Result<()> {
    spawn("igo-nudge", move || {
        let mut nudge = life.runtime().spawn(async {});
        while life.stage() < Stage::Stopped {
            thread::sleep(PERIOD);
            // If the last one still waits, every worker is busy, and more would only pile up.
            if nudge.is_finished() {
                nudge = life.runtime().spawn(async {});
            }
        }
    })?;
    Ok(())
}
