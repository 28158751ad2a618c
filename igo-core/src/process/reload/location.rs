//! Finds the program and the working folder for the new process of a reload.
//!
//! In the usual layout each release has a folder, and a symlink named `current` points to the
//! newest. The kernel resolves that link when a process starts, so the unresolved path has to be
//! recovered from `PWD` or from the program's path.

use std::{
    env, fs, iter,
    path::{Path, PathBuf},
};

/// A chain of more symlinks than this is treated as a loop.
const MAX_LINKS: usize = 40;

#[derive(Debug)]
pub(super) struct Location {
    /// The path by which this process was started, with symlinks unresolved.
    pub(super) program: PathBuf,
    /// The working folder as a path through a symlink, if this process was started through one.
    pub(super) folder: Option<PathBuf>,
}

impl Location {
    pub(super) fn of_this_process() -> Self {
        let called = PathBuf::from(env::args_os().next().unwrap_or_default());
        let here = env::current_dir().unwrap_or_default();
        let from_shell = env::var_os("PWD").map(PathBuf::from);
        let from_shell = from_shell.filter(|named| is_other_path_to(named, &here));
        let is_path = called.as_os_str().as_encoded_bytes().contains(&b'/');
        let program = if is_path {
            let folder = from_shell.as_ref().unwrap_or(&here);
            folder.join(called).components().collect()
        } else {
            // A bare name is looked up on the PATH.
            called
        };
        let target = |link: &Path, _: &Path| link.canonicalize().ok();
        let folder = from_shell.or_else(|| through_link(&program, &here, target));
        Self { program, folder }
    }
}

fn is_other_path_to(path: &Path, folder: &Path) -> bool {
    path.is_absolute() && path != folder && path.canonicalize().is_ok_and(|real| real == folder)
}

/// Rewrites `folder` as a path through one of the folder symlinks in the path of `program`.
/// `target` receives such a link and the rest of the path, and returns where the link leads.
pub(super) fn through_link(
    program: &Path,
    folder: &Path,
    target: impl Fn(&Path, &Path) -> Option<PathBuf>,
) -> Option<PathBuf> {
    // The program may itself be a link, as from `/usr/local/bin` into the current release.
    let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    for path in iter::successors(Some(program.to_owned()), follow).take(MAX_LINKS) {
        for link in path.ancestors().skip(1).filter(|ancestor| ancestor.is_symlink()) {
            if let Ok(below) = path.strip_prefix(link)
                && let Some(target) = target(link, below)
                && let Ok(within) = folder.strip_prefix(target)
            {
                return Some(link.join(within).components().collect());
            }
        }
    }
    None
}
