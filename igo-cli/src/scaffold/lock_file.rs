//! A project's `Cargo.lock`.

use std::{fs, io, path::Path};

use igo_project::TextFile;
use toml_edit::{DocumentMut, Item};

use crate::{launch::build::cargo, say};

/// The versions that igo was tested with.
const TESTED: &str = include_str!("../../bundle/Cargo.lock.in");

/// Gives a new project, or a workspace that has none, a copy of igo's own lock file.
pub(crate) fn write(root: &Path) -> io::Result<()> {
    fs::write(root.join("Cargo.lock"), TESTED)
}

/// Adapts the lock file to the manifests, and moves no dependency that can stay. Returns whether
/// Cargo could do that without the network.
pub(crate) fn refresh(root: &Path) -> bool {
    let update = cargo().args(["update", "--workspace", "--offline"]).current_dir(root).output();
    update.is_ok_and(|output| output.status.success())
}

/// Like [`refresh`], for a lock file that was right before this command.
pub(crate) fn refresh_or_warn(root: &Path) {
    if !refresh(root) {
        say::warning(
            "Cargo.lock could not be updated offline. Run `cargo update --workspace` before a build \
             with --locked, such as the Dockerfile's",
        );
    }
}

/// The field `version` or `source` of igo-core in the lock file in `root`.
pub(crate) fn of_core(root: &Path, field: &str) -> Option<String> {
    let file = TextFile::read(&root.join("Cargo.lock")).ok()?;
    let lock: DocumentMut = file.text.parse().ok()?;
    let mut packages = lock.get("package")?.as_array_of_tables()?.iter();
    let core =
        packages.find(|package| package.get("name").and_then(Item::as_str) == Some("igo-core"))?;
    Some(core.get(field)?.as_str()?.to_owned())
}
