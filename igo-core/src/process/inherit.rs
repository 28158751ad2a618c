//! Descriptors that the parent process left open for us.

use std::{
    collections::BTreeMap,
    env, io,
    os::{
        fd::{FromRawFd, OwnedFd, RawFd},
        unix::{net::UnixStream, process::parent_id},
    },
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, ensure};
use rustix::io::{FdFlags, fcntl_setfd};

use super::manager::under_pm2;
use crate::{Result, listener::Listening};

/// A reload's message to the new process: `PID FD NAME=FD[!] …`. `PID` is the old process, the
/// first `FD` a socket to it, and `!` marks a listener that systemd holds.
///
/// An old release starts a new one with this, so the format may only ever be extended.
pub(super) const HANDOVER: &str = "IGO_HANDOVER";

#[derive(Default)]
pub(super) struct Inheritance {
    pub(super) listeners: BTreeMap<String, Listening>,
    /// The process that we are to replace.
    pub(super) predecessor: Option<UnixStream>,
    /// pm2's message channel.
    pub(super) pm2: Option<UnixStream>,
}

impl Inheritance {
    pub(super) fn take() -> Result<Self> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        ensure!(!TAKEN.swap(true, Ordering::AcqRel), "App::run was called twice");
        let mut inheritance = Self::default();
        inheritance.take_from_systemd().context("cannot take the sockets from systemd")?;
        inheritance.take_from_predecessor().with_context(|| format!("{HANDOVER} is not valid"))?;
        // A wrapper between pm2 and us may have passed on the variable and not the descriptor.
        let channel = env::var("NODE_CHANNEL_FD").ok().filter(|_| under_pm2());
        inheritance.pm2 = channel.and_then(|fd| adopt(fd.parse().ok()?).ok()).map(UnixStream::from);
        Ok(inheritance)
    }

    fn take_from_systemd(&mut self) -> Result {
        for (fd, name) in sd_notify::listen_fds_with_names()? {
            // Without `FileDescriptorName=`, systemd passes the unit's name or `unknown`.
            let unnamed = name == "unknown" || name.ends_with(".socket");
            let name = if unnamed { "http".to_owned() } else { name };
            ensure!(
                !self.listeners.contains_key(&name),
                "two are named '{name}': set FileDescriptorName= to each one's plugin"
            );
            self.add(name, fd, true)?;
        }
        Ok(())
    }

    fn take_from_predecessor(&mut self) -> Result {
        let message = env::var(HANDOVER).unwrap_or_default();
        let mut words = message.split(' ');
        // Children of the new process inherit the variable, but it is not meant for them.
        if words.next() != Some(&parent_id().to_string()) {
            return Ok(());
        }
        self.predecessor = Some(adopt(words.next().unwrap_or_default().parse()?)?.into());
        for (name, fd) in words.filter_map(|word| word.rsplit_once('=')) {
            self.add(name.to_owned(), fd.trim_end_matches('!').parse()?, fd.ends_with('!'))?;
        }
        Ok(())
    }

    fn add(&mut self, name: String, fd: RawFd, activated: bool) -> io::Result<()> {
        let shared = AtomicBool::new(true);
        self.listeners.insert(name, Listening { socket: adopt(fd)?.into(), activated, shared });
        Ok(())
    }
}

/// Takes over a descriptor that the environment names, and keeps it from our own children.
#[allow(unsafe_code)]
fn adopt(fd: RawFd) -> io::Result<OwnedFd> {
    if fd < 3 || Path::new(&format!("/dev/fd/{fd}")).symlink_metadata().is_err() {
        return Err(io::Error::other(format!("descriptor {fd} was not inherited")));
    }
    // SAFETY: it is open, as just checked, and the parent named it as ours to own.
    // `Inheritance::take` runs once, before igo opens any descriptor that could have this number.
    let fd = unsafe { OwnedFd::from_raw_fd(fd) };
    fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
    Ok(fd)
}
