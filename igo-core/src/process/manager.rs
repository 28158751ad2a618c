//! Telling whoever started us how we are: systemd, pm2, or the process that we replace.

use std::{
    env,
    io::{Read, Write},
    os::unix::net::UnixStream,
    sync::atomic::Ordering,
    time::Duration,
};

use anyhow::Context;
use sd_notify::NotifyState;

use crate::{Cause, Result, Stage, lifecycle::Lifecycle, shutdown::Policy};

/// How long pm2 waits before SIGKILL, unless told otherwise.
const PM2_DEFAULT: Duration = Duration::from_millis(1600);

pub(super) struct Manager {
    pm2: Option<UnixStream>,
    predecessor: Option<UnixStream>,
}

impl Manager {
    pub(super) fn new(
        pm2: Option<UnixStream>,
        predecessor: Option<UnixStream>,
        policy: &Policy,
    ) -> Self {
        if under_pm2() {
            warn_if_pm2_kills_early(policy.delay + policy.timeout);
        }
        Self { pm2, predecessor }
    }

    /// The end of start-up. In a reload, this asks the old process to make way, and waits for its
    /// yes: a new process that the old one has given up on never takes a request.
    pub(super) async fn admit(&self, life: &Lifecycle) -> Result {
        for name in life.listeners.close_unclaimed() {
            tracing::warn!(target: "igo", "no plugin took the inherited socket '{name}'");
        }
        let Some(predecessor) = &self.predecessor else { return Ok(()) };
        let mut taken = life.listeners.live();
        taken.retain(|(_, listening)| listening.shared.load(Ordering::Acquire));
        let line: String = taken.iter().map(|(name, _)| format!(" {name}")).collect();

        // Not awaited on purpose: a signal must not come between the question and its answer.
        let ask = |mut channel: &UnixStream| {
            writeln!(channel, "ready{line}")?;
            channel.read_exact(&mut [0])
        };
        ask(predecessor).context("the old process called off the reload")?;
        taken.iter().for_each(|(_, listening)| listening.shared.store(false, Ordering::Release));
        Ok(())
    }

    /// Announces readiness, and later the shutdown.
    pub(super) async fn attend(&self, life: &Lifecycle, ready: bool) {
        // In a reload the old process speaks to systemd, until it has named us as the main one.
        let successor = self.predecessor.is_some();
        if ready {
            tracing::info!(target: "igo", pid = std::process::id(), "ready");
            if !successor {
                notify_systemd(&[NotifyState::Ready]);
            }
            // The channel carries JSON, so the quotes matter.
            if let Some(Err(error)) = self.pm2.as_ref().map(|mut pm2| pm2.write_all(b"\"ready\"\n"))
            {
                tracing::warn!(target: "igo", "cannot tell pm2 that the app is ready: {error}");
            }
        }
        life.reached(Stage::Delaying).await;
        if life.trigger.wait().cause != Cause::Reload && (ready || !successor) {
            notify_systemd(&[NotifyState::Stopping]);
        }
    }
}

/// Does nothing unless `NOTIFY_SOCKET` is set.
pub(super) fn notify_systemd(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(target: "igo", "cannot reach systemd on NOTIFY_SOCKET: {error}");
    }
}

pub(super) fn under_pm2() -> bool {
    env::var_os("pm_id").is_some()
}

fn warn_if_pm2_kills_early(needed: Duration) {
    let read = |name| env::var(name).ok()?.parse().ok().map(Duration::from_millis);
    let allowed = read("kill_timeout").or_else(|| read("PM2_KILL_TIMEOUT")).unwrap_or(PM2_DEFAULT);
    if allowed < needed {
        let advised = (needed + Duration::from_secs(5)).as_millis();
        tracing::warn!(
            target: "igo",
            "pm2 kills this process {allowed:?} after asking it to stop, but a shutdown may take \
             {needed:?}: set kill_timeout to {advised}"
        );
    }
}
