//! Replacing this process with a new one that accepts on the same sockets.
//!
//! The old process starts the new one with the listeners and a channel. The new one writes
//! `ready NAME…` with the listeners that it took, and serves nothing until one byte comes back.
//! So at every moment exactly one of the two has been told to serve.

use std::{
    env,
    ffi::OsString,
    io::{self, BufRead, BufReader, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    path,
    process::{self, Child, Command, ExitStatus},
    sync::{Arc, atomic::Ordering},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use command_fds::CommandFdExt;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use sd_notify::NotifyState;
use serde::Deserialize;

use super::{
    inherit::HANDOVER,
    manager::{notify_systemd, under_pm2},
    spawn,
};
use crate::{Cause, Config, Result, Stage, config::duration, lifecycle::Lifecycle};

/// How often the wait for the new process looks up.
const POLL: Duration = Duration::from_millis(20);
/// How long a new process that we gave up on has to close what it opened.
const UNWINDING: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    enabled: bool,
    #[serde(deserialize_with = "duration")]
    timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: false, timeout: Duration::from_secs(30) }
    }
}

pub(super) struct Reload {
    life: Arc<Lifecycle>,
    settings: Settings,
    /// As we were called, with links unresolved: that is where the next release will be.
    program: OsString,
    attempt: Mutex<Option<JoinHandle<()>>>,
    successor: Mutex<Option<Successor>>,
}

struct Successor {
    child: Child,
    /// A second SIGTERM would force its exit.
    signalled: bool,
}

impl Reload {
    pub(super) fn new(config: &Config, life: &Arc<Lifecycle>) -> Result<Arc<Self>> {
        let settings: Settings = config.section("reload")?;
        config.require("reload.timeout", !settings.timeout.is_zero(), "must be above zero")?;
        let mut program = env::args_os().next().unwrap_or_default();
        if program.as_encoded_bytes().contains(&b'/') {
            program = path::absolute(program)?.into();
        }
        let (attempt, successor) = Default::default();
        Ok(Arc::new(Self { life: life.clone(), settings, program, attempt, successor }))
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.settings.enabled
    }

    /// Answers a SIGHUP.
    pub(super) fn begin(self: &Arc<Self>) {
        let mut attempt = self.attempt.lock();
        let refusal = if process::id() == 1 {
            "this is PID 1, whose exit would end the new process too".into()
        } else if under_pm2() {
            "pm2 cannot follow a hand-over to a new process".into()
        } else if self.life.stage() != Stage::Ready {
            "the app is starting or stopping".into()
        } else if attempt.as_ref().is_some_and(|attempt| !attempt.is_finished()) {
            "one is under way".into()
        } else {
            let reload = self.clone();
            match spawn("igo-reload", move || reload.attempt()) {
                Ok(thread) => return *attempt = Some(thread),
                Err(error) => error.to_string(),
            }
        };
        tracing::warn!(target: "igo", "reload refused: {refusal}");
    }

    /// Passes a stop signal on to the new process, whether or not it has taken over yet.
    pub(super) fn stop_successor(&self) {
        if let Some(Successor { child, signalled }) = &mut *self.successor.lock()
            && !std::mem::replace(signalled, true)
            && matches!(child.try_wait(), Ok(None))
        {
            let _already_gone = kill_process(Pid::from_child(child), Signal::TERM);
        }
    }

    pub(super) fn kill_successor(&self) {
        if let Some(successor) = &mut *self.successor.lock() {
            let _already_gone = successor.child.kill();
        }
    }

    /// Waits until no half-started process is left.
    pub(super) fn finish(&self) {
        let attempt = self.attempt.lock().take();
        attempt.map(JoinHandle::join);
    }

    fn attempt(&self) {
        tracing::info!(target: "igo", "reloading: starting {}", self.program.display());
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            notify_systemd(&[NotifyState::Reloading, now]);
        }
        let Err(error) = self.hand_over() else { return };
        let ending = self.retire_successor().map(|status| format!(" ({status})"));
        let ending = ending.unwrap_or_default();
        if self.life.stage() == Stage::Ready {
            tracing::error!(target: "igo", "reload failed, still serving: {error:#}{ending}");
            notify_systemd(&[NotifyState::Ready]);
        } else {
            tracing::warn!(target: "igo", "reload called off: {error:#}{ending}");
        }
    }

    fn hand_over(&self) -> Result {
        let (channel, pid) = self.start_successor()?;
        let taken = self.wait_until_ready(&channel)?;
        let mut listeners = self.life.listeners.live();
        listeners.retain(|(name, _)| taken.split_whitespace().skip(1).any(|taken| taken == name));

        // Holding the successor keeps a stop signal from being passed on half-way through.
        let _successor = self.successor.lock();
        ensure!(self.life.stage() == Stage::Ready, "the app is stopping");
        (&channel).write_all(b"\n").context("the new process is gone")?;
        listeners.iter().for_each(|(_, listening)| listening.shared.store(true, Ordering::Release));
        drop(listeners);
        notify_systemd(&[NotifyState::MainPid(pid), NotifyState::Ready]);
        tracing::info!(target: "igo", successor = pid, "reloaded");
        self.life.trigger(Cause::Reload);
        Ok(())
    }

    fn start_successor(&self) -> Result<(UnixStream, u32)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut message = format!("{} {}", process::id(), theirs.as_raw_fd());
        let mut descriptors = vec![theirs.into()];
        for (name, listening) in self.life.listeners.live() {
            let socket = listening.socket.try_clone()?;
            let mark = if listening.activated { "!" } else { "" };
            message += &format!(" {name}={}{mark}", socket.as_raw_fd());
            descriptors.push(socket.into());
        }
        let child = Command::new(&self.program)
            .args(env::args_os().skip(1))
            .env(HANDOVER, message)
            .env_remove("LISTEN_PID")
            .env_remove("LISTEN_FDS")
            .env_remove("LISTEN_FDNAMES")
            .preserved_fds(descriptors)
            .spawn()
            .with_context(|| format!("cannot start {}", self.program.display()))?;
        let pid = child.id();
        *self.successor.lock() = Some(Successor { child, signalled: false });
        Ok((ours, pid))
    }

    fn wait_until_ready(&self, channel: &UnixStream) -> Result<String> {
        let (began, timeout) = (Instant::now(), self.settings.timeout);
        channel.set_read_timeout(Some(POLL))?;
        let (mut reader, mut line) = (BufReader::new(channel), String::new());
        loop {
            ensure!(self.life.stage() == Stage::Ready, "the app is stopping");
            ensure!(began.elapsed() < timeout, "the new process was not ready after {timeout:?}");
            match reader.read_line(&mut line) {
                Ok(_) if line.ends_with('\n') => return Ok(line),
                Ok(_) => bail!("the new process ended before it was ready"),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Ends a new process that has not taken over, and tells how it ended.
    fn retire_successor(&self) -> Option<ExitStatus> {
        // One that closed the channel is exiting, and its own status says more than our signal's.
        thread::sleep(POLL);
        self.stop_successor();
        let patience = Instant::now() + UNWINDING.min(self.life.policy.timeout / 2);
        let running = |successor: &mut Successor| matches!(successor.child.try_wait(), Ok(None));
        while Instant::now() < patience && self.successor.lock().as_mut().is_some_and(running) {
            thread::sleep(POLL);
        }
        self.kill_successor();
        let mut successor = self.successor.lock().take()?;
        successor.child.wait().ok()
    }
}
