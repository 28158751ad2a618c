//! File descriptors inherited from the parent process.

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

use super::{
    pm2,
    reload::{HANDOVER, Predecessor, location},
};
use crate::{Result, listeners::Listening};

#[derive(Default)]
pub(super) struct Inheritance {
    pub(super) listeners: BTreeMap<String, Listening>,
    /// The process that we are to replace.
    pub(super) predecessor: Option<Predecessor>,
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
        inheritance.take_from_pm2();
        Ok(inheritance)
    }

    #[allow(unsafe_code)]
    fn take_from_pm2(&mut self) {
        const CHANNEL: &str = "NODE_CHANNEL_FD";
        let Some(fd) = env::var(CHANNEL).ok().filter(|_| pm2::is_manager()) else { return };
        // A wrapper between pm2 and us may have passed on the variable and not the descriptor.
        self.pm2 = fd.parse().ok().and_then(|fd| adopt(fd).ok()).map(UnixStream::from);
        // Child processes do not inherit the file descriptor, and Node.js aborts if the variable
        // names one that is missing.
        for name in [CHANNEL, "NODE_CHANNEL_SERIALIZATION_MODE"] {
            // SAFETY: this is the first thing that `App::run` does, so igo has no thread yet. Threads
            // that read the environment through the standard library take the same lock as this.
            unsafe { env::remove_var(name) };
        }
    }

    fn take_from_systemd(&mut self) -> Result {
        for (fd, name) in sd_notify::listen_fds_with_names()? {
            // Without `FileDescriptorName=`, systemd passes the unit's name or `unknown`.
            let unnamed = name == "unknown" || name.ends_with(".socket");
            let name = if unnamed { "http".to_owned() } else { name };
            ensure!(
                !self.listeners.contains_key(&name),
                "two sockets are named '{name}': set each FileDescriptorName= to its plugin's name"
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
        let channel = adopt(words.next().unwrap_or_default().parse()?)?.into();
        let from = words.clone().find_map(|word| word.strip_prefix("from:"));
        let pid = from.map(str::parse).transpose()?;
        if pid.is_none() {
            location::leave_folder_of(parent_id());
        }
        self.predecessor = Some(Predecessor::new(channel, pid));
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

/// Takes ownership of a file descriptor that the environment names, and sets close-on-exec so that
/// child processes do not inherit it.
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
