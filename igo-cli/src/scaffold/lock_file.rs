//! A project's `Cargo.lock`.

use std::{fs, io, path::Path};

use crate::launch::build::cargo;

/// The versions that igo was tested with.
const TESTED: &str = include_str!("../../bundle/Cargo.lock.in");

/// Gives a new project a copy of igo's own lock file.
pub(crate) fn write(root: &Path) -> io::Result<()> {
    fs::write(root.join("Cargo.lock"), TESTED)
}

/// Adapts the lock file to the manifests, and moves no dependency that can stay. Returns whether
/// Cargo could do that without the network.
pub(crate) fn refresh(root: &Path) -> bool {
    let update = cargo().args(["update", "--workspace", "--offline"]).current_dir(root).output();
    update.is_ok_and(|output| output.status.success())
}
