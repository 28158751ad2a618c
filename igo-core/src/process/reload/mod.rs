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
//!
//! The first release of igo closes the channel right after the first byte, and as the new process
//! it closes the channel only when it exits. So it is compatible as either the old or the new
//! process.

mod attempt;
pub(super) mod location;
mod predecessor;
mod successor;

use std::{process, sync::Arc, thread::JoinHandle, time::Duration};

use parking_lot::Mutex;
use rustix::process::Signal;
use serde::Deserialize;

pub(super) use self::predecessor::Predecessor;
use self::{location::Location, successor::Successor};
use super::{pm2, spawn, systemd::Systemd};
use crate::{Config, Result, config::duration, lifecycle::Lifecycle};

/// A reload's message to the new process: `PARENT FD [from:PID] NAME=FD[!] …`. `PARENT` is the new
/// process's parent, and `PID` the old process. The first `FD` is a socket to the old process, and
/// `!` marks a listener that systemd holds.
///
/// Any release may start any other with this message, so the format can only be extended, and only
/// by words without `=`. The first release sends no `from:`, and is always the parent itself.
pub(super) const HANDOVER: &str = "IGO_HANDOVER";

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
        let [timeout, settle, linger] = [30, 1, 5].map(Duration::from_secs);
        Self { enabled: false, timeout, settle, linger }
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
        let mut progress = self.progress.lock();
        let refusal = match *progress {
            _ if process::id() == 1 => {
                "this is PID 1, whose exit would end the new process too".into()
            }
            _ if pm2::is_manager() => "pm2 cannot follow a hand-over to a new process".into(),
            _ if !self.is_serving() => "the app is starting or stopping".into(),
            Progress::Starting => "one is under way".into(),
            Progress::Settling | Progress::AskedAgain => return *progress = Progress::AskedAgain,
            Progress::Idle => {
                let reload = self.clone();
                match spawn("igo-reload", move || reload.run()) {
                    Ok(thread) => {
                        *progress = Progress::Starting;
                        return *self.thread.lock() = Some(thread);
                    }
                    Err(error) => error.to_string(),
                }
            }
        };
        // Log from another thread, since this one handles signals and the subscriber may block.
        let warn = async move {
            tracing::warn!(target: "igo", reload = "refused", "reload refused: {refusal}")
        };
        self.life.steps().run("reload", warn);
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
        thread.map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use crate::config::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        declared::verify(
            include_str!("../../settings.toml"),
            "reload",
            &Config::default(),
            Settings::read,
        )
        .unwrap();
    }
}
