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
        let from_shell = env::var_os("PWD").map(PathBuf::from).filter(|named| {
            named.is_absolute() && *named != here && named.canonicalize().is_ok_and(|it| it == here)
        });
        // A bare name is looked up on the PATH.
        let program = match called.as_os_str().as_encoded_bytes().contains(&b'/') {
            true => from_shell.as_ref().unwrap_or(&here).join(called).components().collect(),
            false => called,
        };
        let target = |link: &Path, _: &Path| link.canonicalize().ok();
        let folder = from_shell.or_else(|| through_link(&program, &here, target));
        Self { program, folder }
    }
}

/// Changes to this release's folder, if the process `old` started this one in the old release's
/// folder. The first release of igo does that.
pub(in crate::process) fn leave_folder_of(old: u32) {
    let (Ok(old_program), Ok(here)) =
        (fs::read_link(format!("/proc/{old}/exe")), env::current_dir())
    else {
        return;
    };
    let old_target = |_: &Path, below: &Path| {
        let target = old_program.ancestors().nth(below.components().count())?;
        // If that process came from a reload itself, its folder is that of a still older release.
        let is_release =
            |folder: &&Path| folder.parent() == target.parent() && folder.join(below).exists();
        old_program
            .ends_with(below)
            .then(|| here.ancestors().find(is_release).unwrap_or(target).to_owned())
    };
    if let Some(folder) = through_link(&Location::of_this_process().program, &here, old_target) {
        let _stays_where_it_is = env::set_current_dir(folder);
    }
}

/// Rewrites `folder` as a path through one of the folder symlinks in the path of `program`.
/// `target` receives such a link and the rest of the path, and returns where the link leads.
fn through_link(
    program: &Path,
    folder: &Path,
    target: impl Fn(&Path, &Path) -> Option<PathBuf>,
) -> Option<PathBuf> {
    // The program may itself be a link, as from `/usr/local/bin` into the current release.
    let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    iter::successors(Some(program.to_owned()), follow).take(MAX_LINKS).find_map(|path| {
        path.ancestors().skip(1).filter(|ancestor| ancestor.is_symlink()).find_map(|link| {
            let within = folder.strip_prefix(target(link, path.strip_prefix(link).ok()?)?).ok()?;
            Some(link.join(within).components().collect())
        })
    })
}
