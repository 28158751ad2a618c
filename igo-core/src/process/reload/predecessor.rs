//! The new process's side of a reload.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::Context;

use super::compat::FirstRelease;
use crate::{Result, lifecycle::Lifecycle, listener::Listening, process::spawn};

/// The process that this one is to replace.
pub(in crate::process) struct Predecessor {
    channel: UnixStream,
    process: OldProcess,
    has_handed_over: Arc<AtomicBool>,
}

#[derive(Clone, Copy)]
enum OldProcess {
    Named { pid: u32 },
    FirstRelease(FirstRelease),
}

impl Predecessor {
    /// `pid` is the old process, if its hand-over names it.
    pub(in crate::process) fn new(channel: UnixStream, pid: Option<u32>) -> Self {
        let process = match pid {
            Some(pid) => OldProcess::Named { pid },
            None => OldProcess::FirstRelease(FirstRelease::as_predecessor()),
        };
        Self { channel, process, has_handed_over: Arc::default() }
    }

    pub(in crate::process) fn pid(&self) -> u32 {
        match self.process {
            OldProcess::Named { pid } | OldProcess::FirstRelease(FirstRelease { pid }) => pid,
        }
    }

    /// Tells the old process that this one is ready, and waits for the go-ahead. A new process that
    /// the old one has given up on therefore never takes a request.
    ///
    /// This blocks on purpose, so that a signal cannot cancel start-up between the message and the
    /// reply.
    pub(in crate::process) fn ask_to_serve(&self, life: &Arc<Lifecycle>) -> Result {
        let mut message = "ready".to_owned();
        let mut taken = Vec::new();
        for (name, listening) in life.listeners().live() {
            if listening.shared.load(Ordering::Acquire) {
                message += &format!(" {name}");
                taken.push(Arc::downgrade(&listening));
            }
        }
        self.send_and_wait(&message).context("the old process called off the reload")?;
        Ok(self.watch_for_handover(life.clone(), taken)?)
    }

    fn send_and_wait(&self, message: &str) -> io::Result<()> {
        let mut channel = &self.channel;
        writeln!(channel, "{message}")?;
        channel.read_exact(&mut [0])
    }

    /// Starts the thread that makes the listeners this process's own, once the old process has
    /// handed over or has died.
    fn watch_for_handover(
        &self,
        life: Arc<Lifecycle>,
        taken: Vec<Weak<Listening>>,
    ) -> io::Result<()> {
        let mut channel = self.channel.try_clone()?;
        let has_handed_over = self.has_handed_over.clone();
        let never_confirms = matches!(self.process, OldProcess::FirstRelease(_));
        spawn("igo-settle", move || {
            let is_confirmed = io::copy(&mut channel, &mut io::sink()).is_ok_and(|bytes| bytes > 0);
            has_handed_over.store(is_confirmed || never_confirms, Ordering::Release);
            for listening in taken.iter().filter_map(Weak::upgrade) {
                listening.shared.store(false, Ordering::Release);
            }
            life.settle();
        })?;
        Ok(())
    }

    /// Waits until the old process has drained and exited, if it has handed over to this one.
    pub(in crate::process) fn wait_for_exit(&self) {
        while self.has_handed_over.load(Ordering::Acquire) && self.is_running() {
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn is_running(&self) -> bool {
        match self.process {
            // An empty write fails once the other end has been closed.
            OldProcess::Named { .. } => (&self.channel).write(&[]).is_ok(),
            OldProcess::FirstRelease(process) => process.is_running(),
        }
    }

    /// Tells the old process that this one has begun to stop, so that it does not hand over.
    pub(in crate::process) fn withdraw(&self) {
        // This fails only if the old process is gone.
        let _ = self.channel.shutdown(Shutdown::Write);
    }
}
