//! Reports readiness and shutdown to what started this process: systemd, pm2, or the old process of
//! a reload.

use std::{os::unix::net::UnixStream, sync::Arc};

use sd_notify::NotifyState;

use super::{
    pm2,
    reload::Predecessor,
    systemd::{self, Systemd},
};
use crate::{Result, Stage, lifecycle::Lifecycle};

pub(super) struct Manager {
    pub(super) systemd: Systemd,
    pub(super) pm2: Option<UnixStream>,
    pub(super) predecessor: Option<Predecessor>,
}

impl Manager {
    /// The last step of start-up. In a reload, it waits for the old process's go-ahead.
    pub(super) async fn admit(&self, life: &Arc<Lifecycle>) -> Result {
        for name in life.listeners().close_unclaimed() {
            tracing::warn!(target: "igo", "no plugin took the inherited socket '{name}'");
        }
        match &self.predecessor {
            Some(predecessor) => predecessor.ask_to_serve(life),
            None => Ok(()),
        }
    }

    pub(super) fn announce_ready(&self) {
        tracing::info!(target: "igo", pid = std::process::id(), "ready");
        // In a reload the old process sends READY, together with the new process's pid.
        if self.predecessor.is_none() {
            self.systemd.notify(&[NotifyState::Ready]);
        }
        if let Some(channel) = &self.pm2 {
            pm2::announce_ready(channel);
        }
    }

    /// Under systemd, waits for the old process of a reload, which may still be draining. With
    /// `KillMode=mixed`, systemd kills the rest of a unit when its main process exits.
    pub(super) fn before_exit(&self) {
        if let Some(predecessor) = &self.predecessor
            && self.systemd.is_manager()
        {
            predecessor.wait_for_exit();
        }
    }

    /// Waits for the shutdown to begin, and announces it.
    pub(super) async fn announce_stop(&self, life: &Lifecycle) {
        life.reached(Stage::Delaying).await;
        if systemd::is_main_process(life) {
            self.systemd.notify(&[NotifyState::Stopping]);
        }
        if let Some(predecessor) = &self.predecessor
            && life.is_settling()
        {
            predecessor.withdraw();
        }
    }
}
