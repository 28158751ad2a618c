//! The new process's side of a reload.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::{net::UnixStream, process::parent_id},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::Context;

use crate::{Result, lifecycle::Lifecycle, process::spawn};

/// The process that this one is to replace.
pub(in crate::process) struct Predecessor {
    channel: UnixStream,
    pid: u32,
    /// The first release sends no second byte, and does not keep the channel open until it exits.
    is_first_release: bool,
    has_handed_over: Arc<AtomicBool>,
}

impl Predecessor {
    /// `pid` is the `from:` value of the hand-over message, which the first release does not send.
    pub(in crate::process) fn new(channel: UnixStream, pid: Option<u32>) -> Self {
        let (is_first_release, has_handed_over) = (pid.is_none(), Arc::default());
        Self { channel, pid: pid.unwrap_or_else(parent_id), is_first_release, has_handed_over }
    }

    pub(in crate::process) fn pid(&self) -> u32 {
        self.pid
    }

    /// Tells the old process that this one is ready, and waits for the go-ahead. A new process that
    /// the old one has given up on therefore never takes a request.
    ///
    /// This blocks on purpose, so that a signal cannot cancel start-up between the message and the
    /// reply.
    pub(in crate::process) fn ask_to_serve(&self, life: &Arc<Lifecycle>) -> Result {
        let mut taken = life.listeners().live();
        taken.retain(|(_, listening)| listening.shared.load(Ordering::Acquire));
        let names: String = taken.iter().map(|(name, _)| format!(" {name}")).collect();
        let ask = |mut channel: &UnixStream| {
            writeln!(channel, "ready{names}")?;
            channel.read_exact(&mut [0])
        };
        ask(&self.channel).context("the old process called off the reload")?;

        let (mut channel, life) = (self.channel.try_clone()?, life.clone());
        let taken: Vec<_> = taken.iter().map(|(_, listening)| Arc::downgrade(listening)).collect();
        let (has_handed_over, is_first_release) =
            (self.has_handed_over.clone(), self.is_first_release);
        spawn("igo-settle", move || {
            // The channel reaches end of file when the old process hands over, and also if it dies.
            let is_confirmed = io::copy(&mut channel, &mut io::sink()).is_ok_and(|bytes| bytes > 0);
            has_handed_over.store(is_confirmed || is_first_release, Ordering::Release);
            for listening in taken.iter().filter_map(|weak| weak.upgrade()) {
                listening.shared.store(false, Ordering::Release);
            }
            life.settle();
        })?;
        Ok(())
    }

    /// Waits until the old process has drained and exited, if it has handed over to this one.
    pub(in crate::process) fn wait_for_exit(&self) {
        let is_running = || match self.is_first_release {
            true => parent_id() == self.pid,
            // An empty write fails once the other end has been closed.
            false => (&self.channel).write(&[]).is_ok(),
        };
        while self.has_handed_over.load(Ordering::Acquire) && is_running() {
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Tells the old process that this one has begun to stop, so that it does not hand over.
    pub(in crate::process) fn withdraw(&self) {
        let _already_gone = self.channel.shutdown(Shutdown::Write);
    }
}
