//! The place that a release is deployed to.

use std::{
    fs,
    net::SocketAddr,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use rustix::process::Pid;
use tempfile::TempDir;

use crate::get;

/// A link to the program or the folder that is deployed now.
#[derive(Debug)]
pub struct Release {
    folder: TempDir,
}

impl Release {
    /// Makes the link.
    pub fn of(target: impl AsRef<Path>) -> Self {
        let release = Self { folder: TempDir::new().unwrap() };
        release.deploy(target);
        release
    }

    /// The link's own path.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("current")
    }

    /// Points the link somewhere else, in one step.
    pub fn deploy(&self, target: impl AsRef<Path>) {
        let staged = self.folder.path().join("staged");
        symlink(target, &staged).unwrap();
        fs::rename(staged, self.path()).unwrap();
    }
}

/// The specimen process that takes a new connection at `address`.
#[track_caller]
pub fn serving_process(address: SocketAddr) -> Pid {
    Pid::from_raw(get(address, "/pid").body.parse().unwrap()).unwrap()
}
