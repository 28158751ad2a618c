//! What this process has inherited from systemd, from pm2, or from the old process of a reload.

use std::{
    env,
    os::{fd::RawFd, unix::net::UnixStream},
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, ensure};

use super::{
    descriptor::Descriptors,
    pm2,
    reload::{HANDOVER, Handover, Predecessor},
};
use crate::{
    Result,
    config::MAIN_SERVER,
    listener::{Inherited, Listening},
};

#[derive(Default)]
pub(super) struct Inheritance {
    pub(super) listeners: Inherited,
    /// The process that we are to replace.
    pub(super) predecessor: Option<Predecessor>,
    /// pm2's message channel.
    pub(super) pm2: Option<UnixStream>,
    descriptors: Descriptors,
}

impl Inheritance {
    pub(super) fn take() -> Result<Self> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        let was_taken = TAKEN.swap(true, Ordering::AcqRel);
        ensure!(!was_taken, "App::run was called twice");

        let mut inheritance = Self::default();
        inheritance.take_from_systemd().context("cannot take the sockets from systemd")?;
        inheritance.take_from_predecessor().with_context(|| format!("{HANDOVER} is not valid"))?;
        inheritance.take_from_pm2();
        Ok(inheritance)
    }

    fn take_from_systemd(&mut self) -> Result {
        for (fd, name) in sd_notify::listen_fds_with_names()? {
            // Without `FileDescriptorName=`, systemd passes the unit's name or `unknown`.
            let is_unnamed = name == "unknown" || name.ends_with(".socket");
            let name = if is_unnamed { MAIN_SERVER.to_owned() } else { name };
            ensure!(
                !self.listeners.contains_key(&name),
                "two sockets are named '{name}': set each FileDescriptorName= to its plugin's name"
            );
            self.add_listener(name, fd, true);
        }
        Ok(())
    }

    fn take_from_predecessor(&mut self) -> Result {
        let Some(handover) = Handover::to_this_process()? else { return Ok(()) };
        let channel = self.descriptors.take_channel(handover.channel)?;
        self.predecessor = Some(Predecessor::new(channel, handover.old_process));
        for listener in handover.listeners {
            self.add_listener(listener.name, listener.fd, listener.activated);
        }
        Ok(())
    }

    #[allow(unsafe_code)]
    fn take_from_pm2(&mut self) {
        const CHANNEL: &str = "NODE_CHANNEL_FD";
        if !pm2::is_manager() {
            return;
        }
        let Ok(fd) = env::var(CHANNEL) else { return };
        // A wrapper between pm2 and us may have passed on the variable and not the descriptor.
        if let Ok(fd) = fd.parse() {
            self.pm2 = self.descriptors.take_channel(fd).ok();
        }
        // Child processes do not inherit the file descriptor, and Node.js aborts if the variable
        // names one that is missing.
        for name in [CHANNEL, "NODE_CHANNEL_SERIALIZATION_MODE"] {
            // SAFETY: this is the first thing that `App::run` does, so igo has no thread yet. Threads
            // that read the environment through the standard library take the same lock as this.
            unsafe { env::remove_var(name) };
        }
    }

    fn add_listener(&mut self, name: String, fd: RawFd, activated: bool) {
        let socket = self.descriptors.take_listener(fd);
        let listening =
            socket.map(|socket| Listening { socket, activated, shared: AtomicBool::new(true) });
        self.listeners.insert(name, listening);
    }
}
