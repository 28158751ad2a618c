//! The new process's side of a reload.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Arc, atomic::Ordering},
};

use anyhow::Context;

use crate::{Result, lifecycle::Lifecycle, process::spawn};

/// The process that this one is to replace.
pub(in crate::process) struct Predecessor {
    channel: UnixStream,
    pid: u32,
}

impl Predecessor {
    pub(in crate::process) fn new(channel: UnixStream, pid: u32) -> Self {
        Self { channel, pid }
    }

    pub(in crate::process) fn pid(&self) -> u32 {
        self.pid
    }

    /// Says that this process is ready, and waits for the go-ahead. So a new process that the old
    /// one has given up on never takes a request.
    ///
    /// This blocks on purpose: a signal must not come between the question and its answer.
    pub(in crate::process) fn ask_to_serve(&self, life: &Arc<Lifecycle>) -> Result {
        let mut taken = life.listeners.live();
        taken.retain(|(_, listening)| listening.shared.load(Ordering::Acquire));
        let names: String = taken.iter().map(|(name, _)| format!(" {name}")).collect();
        let ask = |mut channel: &UnixStream| {
            writeln!(channel, "ready{names}")?;
            channel.read_exact(&mut [0])
        };
        ask(&self.channel).context("the old process called off the reload")?;

        let (mut channel, life) = (self.channel.try_clone()?, life.clone());
        let taken: Vec<_> = taken.iter().map(|(_, listening)| Arc::downgrade(listening)).collect();
        spawn("igo-settle", move || {
            // The channel ends when the old process makes way, and also if it dies.
            let _ended_either_way = io::copy(&mut channel, &mut io::sink());
            for listening in taken.iter().filter_map(|weak| weak.upgrade()) {
                listening.shared.store(false, Ordering::Release);
            }
            life.set_settling(false);
        })?;
        Ok(())
    }

    /// Tells the old process that this one has begun to stop, so that it does not make way.
    pub(in crate::process) fn withdraw(&self) {
        let _already_gone = self.channel.shutdown(Shutdown::Write);
    }
}
