//! The message with which the old process of a reload starts the new one.
//!
//! It is the variable `IGO_HANDOVER`, in the form `PARENT FD [from:PID] NAME=FD[!] …`. `PARENT` is
//! the new process's parent, and `PID` the old process. The first `FD` is a socket to the old
//! process, and `!` marks a listener that systemd holds.
//!
//! Any release may start any other with this message, so the format can only be extended, and only
//! by words without `=`.

use std::{
    env, fmt,
    os::{fd::RawFd, unix::process::parent_id},
};

use crate::Result;

pub(in crate::process) const HANDOVER: &str = "IGO_HANDOVER";

/// The message, without its first word.
pub(in crate::process) struct Handover {
    pub(in crate::process) channel: RawFd,
    pub(in crate::process) old_process: Option<u32>,
    pub(in crate::process) listeners: Vec<HandedListener>,
}

pub(in crate::process) struct HandedListener {
    pub(in crate::process) name: String,
    pub(in crate::process) fd: RawFd,
    pub(in crate::process) activated: bool,
}

impl Handover {
    /// Returns `None` if this process was not started by a reload.
    pub(in crate::process) fn to_this_process() -> Result<Option<Self>> {
        let message = env::var(HANDOVER).unwrap_or_default();
        let mut words = message.split(' ');
        // Children of the new process inherit the variable, but it is not meant for them.
        if words.next() != Some(&parent_id().to_string()) {
            return Ok(None);
        }
        let channel = words.next().unwrap_or_default().parse()?;
        let mut handover = Self { channel, old_process: None, listeners: Vec::new() };
        for word in words {
            if let Some((name, fd)) = word.rsplit_once('=') {
                handover.listeners.push(HandedListener {
                    name: name.to_owned(),
                    fd: fd.trim_end_matches('!').parse()?,
                    activated: fd.ends_with('!'),
                });
            } else if let Some(pid) = word.strip_prefix("from:") {
                handover.old_process = Some(pid.parse()?);
            }
        }
        Ok(Some(handover))
    }
}

impl fmt::Display for Handover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.channel)?;
        if let Some(pid) = self.old_process {
            write!(f, " from:{pid}")?;
        }
        for HandedListener { name, fd, activated } in &self.listeners {
            let mark = if *activated { "!" } else { "" };
            write!(f, " {name}={fd}{mark}")?;
        }
        Ok(())
    }
}
