//! The running service, followed through its reloads.
//!
//! Each reload makes a new process. The service names it in the notifications that it would send to
//! systemd, so this listens for those.

use std::{
    os::unix::{net::UnixDatagram, process::CommandExt},
    process::{Command, Stdio},
    sync::mpsc::Receiver,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process, kill_process_group, test_kill_process, waitpgid,
    waitpid,
};
use tempfile::TempDir;

use super::log::Log;
use crate::say;

const POLL: Duration = Duration::from_millis(20);

/// Dropping this kills whatever is left of the service's process group.
pub(super) struct Service {
    group: Pid,
    /// The process that serves now.
    main: Pid,
    /// The processes that it has replaced, and that may still be draining.
    replaced: Vec<Pid>,
    /// False while the service starts or reloads, when it would refuse a reload.
    is_ready: bool,
    wants_reload: bool,
    log: Log,
    notifications: UnixDatagram,
    _socket_folder: TempDir,
}

impl Service {
    pub(super) fn start(mut command: Command) -> Result<Self> {
        // A new process becomes our child when the old one is gone, so that we learn its exit code.
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        // A socket's path holds about 100 bytes, and TMPDIR's may be longer.
        let folder = tempfile::Builder::new().prefix("igo-").tempdir_in("/tmp")?;
        let socket = folder.path().join("notify");
        let notifications = UnixDatagram::bind(&socket)?;
        notifications.set_nonblocking(true)?;

        let (log, pipe) = Log::open()?;
        command.stderr(pipe);
        // In a group of its own, the service gets Ctrl-C only from us, and so only once.
        command.env("NOTIFY_SOCKET", socket).stdin(Stdio::null()).process_group(0);
        let main = Pid::from_child(&command.spawn().context("cannot run the service")?);
        Ok(Self {
            group: main,
            main,
            replaced: Vec::new(),
            is_ready: false,
            wants_reload: false,
            log,
            notifications,
            _socket_folder: folder,
        })
    }

    /// Asks for a reload, which begins as soon as the service can take one.
    pub(super) fn reload(&mut self) {
        self.wants_reload = true;
    }

    /// Catches up with the service. Returns its exit code once all of its processes have ended.
    pub(super) fn poll(&mut self) -> Option<u8> {
        self.read_notifications();
        if self.is_ready && self.wants_reload {
            self.is_ready = false;
            self.wants_reload = false;
            self.log.hide_steps(true);
            // If the process has ended, that is noticed below.
            let _ = kill_process(self.main, Signal::HUP);
        }
        self.replaced.retain(|pid| exit_code(*pid).is_none());
        if !self.replaced.is_empty() {
            return None;
        }
        if self.is_ready {
            self.log.hide_steps(false);
        }
        let main = self.main;
        let code = exit_code(main)?;
        // It may have named its successor just before it ended.
        self.read_notifications();
        if self.main == main { Some(code) } else { None }
    }

    /// Shuts the service down, and returns its exit code. A further signal kills it.
    pub(super) fn stop(mut self, further_signals: &Receiver<i32>) -> u8 {
        self.wants_reload = false;
        self.log.hide_steps(false);
        self.read_notifications();
        // A process that has been replaced passes this on to its successor. One that has ended is noticed
        // below.
        let _ = kill_process(self.main, Signal::INT);
        loop {
            if let Some(code) = self.poll() {
                return code;
            }
            if further_signals.recv_timeout(POLL).is_ok() {
                return 1;
            }
        }
    }

    fn read_notifications(&mut self) {
        let mut message = [0; 1024];
        while let Ok(length) = self.notifications.recv(&mut message) {
            for line in String::from_utf8_lossy(&message[..length]).lines() {
                let named = line.strip_prefix("MAINPID=").and_then(|pid| pid.parse().ok());
                if let Some(pid) = named.and_then(Pid::from_raw).filter(|pid| *pid != self.main) {
                    self.replaced.push(std::mem::replace(&mut self.main, pid));
                    say::status("Reloaded", "the service");
                }
                self.is_ready |= line == "READY=1";
            }
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // This fails only if the group is gone already.
        let _ = kill_process_group(self.group, Signal::KILL);
        while waitpgid(self.group, WaitOptions::empty()).is_ok() {}
    }
}

/// Returns `None` while the process runs.
fn exit_code(pid: Pid) -> Option<u8> {
    match waitpid(Some(pid), WaitOptions::NOHANG) {
        Ok(ended) => ended.map(|(_, status)| status.exit_status().map_or(1, |code| code as u8)),
        // Only its parent learns the code of a process that is not our child.
        Err(_) => test_kill_process(pid).is_err().then_some(0),
    }
}
