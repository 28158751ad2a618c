//! The files of a project.

use std::path::{Component, Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};

/// Where a project keeps its copy of igo's source.
pub const VENDOR_FOLDER: &str = "third_party/igo";
/// The file with a developer's own variables.
pub const DOTENV: &str = ".env";

/// Walks the files below `folder` that git does not ignore, in the order of their names.
pub fn unignored_files(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let mut walk = WalkBuilder::new(folder);
    walk.hidden(false).ignore(false).require_git(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| !is_foreign(entry.path()));
    walk.build().flatten().filter(|entry| entry.path().is_file())
}

/// Whether `path` is named like `igo.toml` or `igo.production.toml`.
pub fn is_settings_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("igo.") && name.ends_with(".toml")
}

/// Resolves `.` and `..` without using the file system, since the path may not exist here.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => {
                normal.pop();
            }
            other => normal.push(other),
        }
    }
    normal
}

/// Whether a tool fills this folder, and not the project's owner.
fn is_foreign(folder: &Path) -> bool {
    let is_known =
        [".git", "node_modules", VENDOR_FOLDER].iter().any(|name| folder.ends_with(name));
    // Cargo marks its build folder with this file.
    is_known || folder.join("CACHEDIR.TAG").exists()
}
