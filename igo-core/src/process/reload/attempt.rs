//! One reload from the old process's side, from the SIGHUP to the drain or to the failure.

use std::{
    process::ExitStatus,
    sync::atomic::Ordering,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use parking_lot::{MappedMutexGuard, MutexGuard};
use rustix::process::Signal;
use sd_notify::NotifyState;

use super::{Progress, Reload, successor::Successor};
use crate::{Cause, Result, Stage};

/// How often the waiting loops check their condition.
const POLL: Duration = Duration::from_millis(20);
/// How long a new process that never served has to close what it opened.
const UNREADY_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

impl Reload {
    /// Runs a reload. If it fails and another SIGHUP came while the new process was settling, this
    /// runs another.
    pub(super) fn run(&self) {
        while self.life.is_settling() && self.is_serving() {
            thread::sleep(POLL);
        }
        while self.is_serving() {
            self.attempt();
            let mut progress = self.progress.lock();
            if *progress != Progress::AskedAgain {
                return *progress = Progress::Idle;
            }
            *progress = Progress::Starting;
        }
    }

    fn attempt(&self) {
        tracing::info!(target: "igo", reload = "started", "reloading: starting {}", self.location.program.display());
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            self.systemd.notify(&[NotifyState::Reloading, now]);
        }
        let Err(error) = self.hand_over() else { return };
        let ending = self.retire().map(|status| format!(" ({status})")).unwrap_or_default();
        if self.is_serving() {
            tracing::error!(target: "igo", reload = "failed", "reload failed, still serving: {error:#}{ending}");
            self.systemd.notify(&[NotifyState::Ready]);
        } else {
            tracing::warn!(target: "igo", reload = "called_off", "reload called off: {error:#}{ending}");
        }
    }

    fn hand_over(&self) -> Result {
        let for_systemd = self.systemd.is_manager();
        let successor = Successor::start(&self.location, self.life.listeners(), for_systemd)?;
        *self.successor.lock() = Some(successor);
        let ready = self.wait_until_ready()?;
        *self.progress.lock() = Progress::Settling;
        // A sandbox such as gVisor claims to have removed a filter when there is none.
        let sees_filters = !self.undo_syn_filter();
        self.successor()?.go_ahead().context("the new process is gone")?;
        self.wait_until_settled(sees_filters)?;
        self.complete_handover(ready.split_whitespace().skip(1).collect())
    }

    fn wait_until_ready(&self) -> Result<String> {
        let (began, timeout) = (Instant::now(), self.settings.timeout);
        loop {
            let line = self.successor()?.read_line();
            match line.map_err(|_| anyhow!("the new process ended before it was ready"))? {
                Some(line) => return Ok(line),
                None => thread::sleep(POLL),
            }
            ensure!(began.elapsed() < timeout, "the new process was not ready after {timeout:?}");
        }
    }

    fn wait_until_settled(&self, sees_filters: bool) -> Result {
        let settled = Instant::now() + self.settings.settle;
        while let Some(left) = settled.checked_duration_since(Instant::now()) {
            thread::sleep(left.min(POLL));
            let is_healthy =
                self.successor()?.read_line().is_ok() && !(sees_filters && self.undo_syn_filter());
            ensure!(is_healthy, "the new process stopped right after it was ready");
        }
        Ok(())
    }

    /// Hands the listeners named in `taken` over to the new process, and begins the drain.
    fn complete_handover(&self, taken: Vec<&str>) -> Result {
        // Holding this lock prevents a stop signal from being forwarded in the middle of the
        // hand-over.
        let mut successor = self.successor()?;
        let mut progress = self.progress.lock();
        for (name, listening) in self.life.listeners().live() {
            listening.shared.fetch_or(taken.contains(&&*name), Ordering::AcqRel);
        }
        successor.orphan();
        self.systemd.notify(&[NotifyState::MainPid(successor.pid()), NotifyState::Ready]);
        successor.confirm();
        if std::mem::replace(&mut *progress, Progress::Idle) == Progress::AskedAgain {
            successor.signal(Signal::HUP);
        }
        tracing::info!(target: "igo", successor = successor.pid(), "reloaded");
        self.life.trigger(Cause::Reload);
        Ok(())
    }

    /// Ends a new process that has not taken over, and returns its exit status.
    fn retire(&self) -> Option<ExitStatus> {
        let policy = self.life.policy();
        let has_served = *self.progress.lock() != Progress::Starting;
        let allowed = match has_served {
            true => policy.delay + policy.timeout,
            false => UNREADY_EXIT_TIMEOUT.min(policy.timeout / 2),
        };
        let kill_at = Instant::now() + allowed;
        loop {
            // Wait before signalling. A process that closed the channel is already exiting, and its
            // own exit status is more informative than a death by our signal.
            thread::sleep(POLL);
            let mut slot = self.successor.lock();
            let successor = slot.as_mut()?;
            let status = successor.exit_status();
            if self.is_serving() {
                self.undo_syn_filter();
            } else {
                successor.release();
            }
            if status.is_some() {
                *slot = None;
                return status;
            } else if Instant::now() >= kill_at {
                successor.signal(Signal::KILL);
            } else if !has_served || !self.is_serving() {
                successor.stop();
            }
        }
    }

    /// Returns the new process, or an error if this process is stopping.
    fn successor(&self) -> Result<MappedMutexGuard<'_, Successor>> {
        let successor = MutexGuard::try_map(self.successor.lock(), Option::as_mut).ok();
        successor.filter(|_| self.is_serving()).context("the app is stopping")
    }

    pub(super) fn is_serving(&self) -> bool {
        self.life.stage() == Stage::Ready
    }

    /// Removes the filter that drops new connections, and returns whether there was one.
    ///
    /// A new process that runs the first release of igo assumes that it owns the HTTP listener from
    /// the go-ahead on. When it stops, it attaches that filter to the socket on which this process
    /// still accepts.
    fn undo_syn_filter(&self) -> bool {
        #[cfg(target_os = "linux")]
        for (name, listening) in self.life.listeners().live() {
            if name == "http" {
                return socket2::SockRef::from(&listening.socket).detach_filter().is_ok();
            }
        }
        false
    }
}
