//! What a reload to or from igo's first release needs. This is all of igo-core that exists only for
//! an older release.
//!
//! As the old process, that release sends no `from:` in its hand-over, is always the parent, and
//! closes the channel right after the first byte. As the new process, it closes the channel only
//! when it exits.

use std::{
    env, fs,
    os::unix::process::parent_id,
    path::{Path, PathBuf},
};

use super::location::{Location, through_link};
use crate::listener::Listeners;

/// An old process that runs the first release.
#[derive(Clone, Copy)]
pub(super) struct FirstRelease {
    pub(super) pid: u32,
}

impl FirstRelease {
    /// It starts the new process in its own release's folder, so this also changes to the new one.
    pub(super) fn as_predecessor() -> Self {
        let pid = parent_id();
        if let Some(folder) = folder_of_this_release(pid) {
            // If the folder cannot be entered, the old one is the best there is.
            let _ = env::set_current_dir(folder);
        }
        Self { pid }
    }

    pub(super) fn is_running(self) -> bool {
        parent_id() == self.pid
    }
}

fn folder_of_this_release(old_process: u32) -> Option<PathBuf> {
    let old_program = fs::read_link(format!("/proc/{old_process}/exe")).ok()?;
    let here = env::current_dir().ok()?;
    let old_target = |_link: &Path, below: &Path| {
        if !old_program.ends_with(below) {
            return None;
        }
        let target = old_program.ancestors().nth(below.components().count())?;
        // If that process came from a reload itself, its folder is that of a still older release.
        let is_release =
            |folder: &&Path| folder.parent() == target.parent() && folder.join(below).exists();
        Some(here.ancestors().find(is_release).unwrap_or(target).to_owned())
    };
    through_link(&Location::of_this_process().program, &here, old_target)
}

/// Removes the filter that drops new connections, and returns whether there was one.
///
/// A new process that runs the first release assumes that it owns the main server's listener from
/// the go-ahead on. When it stops, it attaches that filter to the socket on which the old process
/// still accepts.
#[cfg(target_os = "linux")]
pub(super) fn undo_syn_filter(listeners: &Listeners) -> bool {
    let live = listeners.live();
    match live.iter().find(|(name, _)| name == crate::config::MAIN_SERVER) {
        Some((_, listening)) => socket2::SockRef::from(&listening.socket).detach_filter().is_ok(),
        None => false,
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn undo_syn_filter(_: &Listeners) -> bool {
    false
}
