//! One reload from the old process's side, from the SIGHUP to the drain or to the failure.

use std::{
    process::ExitStatus,
    sync::atomic::Ordering,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use parking_lot::{MappedMutexGuard, MutexGuard};
use rustix::process::Signal;
use sd_notify::NotifyState;

use super::{Progress, Reload, compat::undo_syn_filter, successor::Successor};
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
                *progress = Progress::Idle;
                return;
            }
            *progress = Progress::Starting;
        }
    }

    fn attempt(&self) {
        let program = self.location.program.display();
        tracing::info!(target: "igo", reload = "started", "reloading: starting {program}");
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            self.systemd.notify(&[NotifyState::Reloading, now]);
        }
        let Err(error) = self.hand_over() else { return };
        let cause = match self.end_successor() {
            Some(status) => format!("{error:#} ({status})"),
            None => format!("{error:#}"),
        };
        if self.is_serving() {
            tracing::error!(target: "igo", reload = "failed", "reload failed, still serving: {cause}");
            self.systemd.notify(&[NotifyState::Ready]);
        } else {
            tracing::warn!(target: "igo", reload = "called_off", "reload called off: {cause}");
        }
    }

    fn hand_over(&self) -> Result {
        let for_systemd = self.systemd.is_manager();
        let successor = Successor::start(&self.location, self.life.listeners(), for_systemd)?;
        *self.successor.lock() = Some(successor);
        let ready = self.wait_until_ready()?;
        *self.progress.lock() = Progress::Settling;
        // A sandbox such as gVisor claims to have removed a filter when there is none.
        let sees_filters = !undo_syn_filter(self.life.listeners());
        self.successor()?.go_ahead().context("the new process is gone")?;
        self.wait_until_settled(sees_filters)?;
        let taken: Vec<_> = ready.split_whitespace().skip(1).collect();
        self.complete_handover(&taken)
    }

    fn wait_until_ready(&self) -> Result<String> {
        let began = Instant::now();
        let timeout = self.settings.timeout;
        loop {
            let line = self.successor()?.read_line();
            match line {
                Ok(Some(line)) => return Ok(line),
                Ok(None) => thread::sleep(POLL),
                Err(_) => bail!("the new process ended before it was ready"),
            }
            ensure!(began.elapsed() < timeout, "the new process was not ready after {timeout:?}");
        }
    }

    fn wait_until_settled(&self, sees_filters: bool) -> Result {
        let settled = Instant::now() + self.settings.settle;
        while let Some(left) = settled.checked_duration_since(Instant::now()) {
            thread::sleep(left.min(POLL));
            let has_withdrawn = self.successor()?.read_line().is_err();
            if has_withdrawn || (sees_filters && undo_syn_filter(self.life.listeners())) {
                bail!("the new process stopped right after it was ready");
            }
        }
        Ok(())
    }

    /// Hands the listeners named in `taken` over to the new process, and begins the drain.
    fn complete_handover(&self, taken: &[&str]) -> Result {
        // Holding this lock prevents a stop signal from being forwarded in the middle of the
        // hand-over.
        let mut successor = self.successor()?;
        let mut progress = self.progress.lock();
        for (name, listening) in self.life.listeners().live() {
            if taken.contains(&name.as_str()) {
                listening.shared.store(true, Ordering::Release);
            }
        }
        successor.orphan();
        self.systemd.notify(&[NotifyState::MainPid(successor.pid()), NotifyState::Ready]);
        successor.confirm();
        if *progress == Progress::AskedAgain {
            successor.signal(Signal::HUP);
        }
        *progress = Progress::Idle;
        tracing::info!(target: "igo", successor = successor.pid(), "reloaded");
        self.life.trigger(Cause::Reload);
        Ok(())
    }

    /// Ends a new process that has not taken over, and returns its exit status.
    fn end_successor(&self) -> Option<ExitStatus> {
        let policy = self.life.policy();
        let has_served = *self.progress.lock() != Progress::Starting;
        let allowed = if has_served {
            policy.longest_shutdown()
        } else {
            UNREADY_EXIT_TIMEOUT.min(policy.timeout / 2)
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
                undo_syn_filter(self.life.listeners());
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
        match MutexGuard::try_map(self.successor.lock(), Option::as_mut) {
            Ok(successor) if self.is_serving() => Ok(successor),
            _ => bail!("the app is stopping"),
        }
    }

    pub(super) fn is_serving(&self) -> bool {
        self.life.stage() == Stage::Ready
    }
}
