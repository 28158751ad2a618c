//! Replacing this process with a new one that accepts on the same sockets.
//!
//! The old process starts the new one with the listeners and a channel.
//!
//! | On the channel | Then |
//! |---|---|
//! | The new process writes `ready NAME…`, with the listeners that it took. | It serves nothing yet. |
//! | The old one answers with one byte. | Both serve, for `reload.settle`. |
//! | The old one sends a second byte, and closes its sending half. | The old one drains. |
//! | Or the new one closes its own first, by stopping or dying. | The old one serves on. |

mod attempt;
mod compat;
mod handover;
mod location;
mod predecessor;
mod successor;

use std::{process, sync::Arc, thread::JoinHandle, time::Duration};

use anyhow::{bail, ensure};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde::Deserialize;

pub(super) use self::{
    handover::{HANDOVER, Handover},
    predecessor::Predecessor,
};
use self::{location::Location, successor::Successor};
use super::{pm2, spawn, systemd::Systemd};
use crate::{Config, Result, config::duration, lifecycle::Lifecycle};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    enabled: bool,
    #[serde(deserialize_with = "duration")]
    timeout: Duration,
    #[serde(deserialize_with = "duration")]
    settle: Duration,
    #[serde(deserialize_with = "duration")]
    pub(super) linger: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: false,
            timeout: Duration::from_secs(30),
            settle: Duration::from_secs(1),
            linger: Duration::from_secs(5),
        }
    }
}

impl Settings {
    pub(super) fn read(config: &Config) -> Result<Self> {
        let settings: Self = config.section("reload")?;
        config.require("reload.timeout", !settings.timeout.is_zero(), "must be above zero")?;
        Ok(settings)
    }
}

pub(super) struct Reload {
    life: Arc<Lifecycle>,
    settings: Settings,
    systemd: Systemd,
    location: Location,
    /// Locked before `progress` where both are held.
    successor: Mutex<Option<Successor>>,
    progress: Mutex<Progress>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Progress {
    Idle,
    /// The new process is not ready yet.
    Starting,
    /// Both processes serve.
    Settling,
    /// Both processes serve, and another SIGHUP has come. The process that remains will handle it.
    AskedAgain,
}

impl Reload {
    pub(super) fn new(settings: Settings, life: Arc<Lifecycle>, systemd: Systemd) -> Arc<Self> {
        Arc::new(Self {
            life,
            settings,
            systemd,
            location: Location::of_this_process(),
            successor: Mutex::default(),
            progress: Mutex::new(Progress::Idle),
            thread: Mutex::default(),
        })
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.settings.enabled
    }

    /// Handles a SIGHUP.
    pub(super) fn begin(self: &Arc<Self>) {
        if let Err(refusal) = self.try_to_begin() {
            // Log from another thread, since this one handles signals and the subscriber may block.
            self.life.steps().run("reload", async move {
                tracing::warn!(target: "igo", reload = "refused", "reload refused: {refusal}");
            });
        }
    }

    fn try_to_begin(self: &Arc<Self>) -> Result {
        ensure!(process::id() != 1, "this is PID 1, whose exit would end the new process too");
        ensure!(!pm2::is_manager(), "pm2 cannot follow a hand-over to a new process");
        let mut progress = self.progress.lock();
        ensure!(self.is_serving(), "the app is starting or stopping");
        match *progress {
            Progress::Starting => bail!("one is under way"),
            Progress::Settling | Progress::AskedAgain => *progress = Progress::AskedAgain,
            Progress::Idle => {
                let reload = self.clone();
                let thread = spawn("igo-reload", move || reload.run())?;
                *self.thread.lock() = Some(thread);
                *progress = Progress::Starting;
            }
        }
        Ok(())
    }

    /// Passes a stop signal on to the new process, whether or not it has taken over yet.
    pub(super) fn stop_successor(&self) {
        if let Some(successor) = &mut *self.successor.lock() {
            successor.stop();
        }
    }

    pub(super) fn kill_successor(&self) {
        if let Some(successor) = &mut *self.successor.lock() {
            successor.signal(Signal::KILL);
        }
    }

    /// Waits for a reload in progress, until its new process has either taken over or ended.
    pub(super) fn finish(&self) {
        let thread = self.thread.lock().take();
        if let Some(thread) = thread {
            // The panic hook has logged a panic of that thread.
            let _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::config::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let declarations = include_str!("../../settings.toml");
        declared::verify(declarations, "reload", &Config::default(), Settings::read).unwrap();
    }
}
