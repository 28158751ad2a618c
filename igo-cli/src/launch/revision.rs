//! The project as it was at a git revision, checked out in the user's cache.
//!
//! Each project has one folder there, `igo/<a hash of its path>/`:
//!
//! | Entry | Meaning |
//! |---|---|
//! | `source/` | the whole repository, at the revision that was asked for last |
//! | `index` | git's record of `source/`, by which it rewrites only the files that differ |
//! | `target/` | Cargo's build folder |
//! | `lock` | held by the command that uses the folder |

use std::{
    env,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use igo_project::Project;

use super::{build::Build, output::output_of};
use crate::{digest::sha256_hex, say};

/// These would make git write into the repository, or leave files out.
const GIT_FEATURES_OFF: [&str; 4] =
    ["core.splitIndex", "core.fsmonitor", "core.sparseCheckout", "submodule.recurse"];

pub(crate) struct Revision {
    pub(crate) project: Project,
    /// The abbreviated id of its commit.
    pub(crate) id: String,
    folder: PathBuf,
    _lock: File,
}

impl Revision {
    /// Changes nothing in the repository or in the working tree.
    pub(crate) fn check_out(current: &Project, revision: &str) -> Result<Self> {
        let ask = |words: &[&str]| {
            output_of(Command::new("git").arg("rev-parse").args(words).current_dir(&current.root))
        };
        let repository = ask(&["--absolute-git-dir"]).context("--from needs a git repository")?;
        let subfolder = ask(&["--show-prefix"])?;
        let commit = format!("{revision}^{{commit}}");
        let id = ask(&["--verify", "--short", "--end-of-options", &commit]);
        let id = id.with_context(|| format!("git knows no commit {revision:?}"))?;

        let folder = cache_of(current)?;
        let source = folder.join("source");
        fs::create_dir_all(&source)
            .with_context(|| format!("cannot create {}", source.display()))?;
        let lock = take_turn(&folder)?;
        // Only a run that was killed leaves this behind.
        let _ = fs::remove_file(folder.join("index.lock"));
        let mut read_tree = Command::new("git");
        read_tree.env("GIT_DIR", repository).env("GIT_WORK_TREE", &source);
        read_tree.env("GIT_INDEX_FILE", folder.join("index"));
        for feature in GIT_FEATURES_OFF {
            read_tree.args(["-c", &format!("{feature}=false")]);
        }
        output_of(read_tree.args(["read-tree", "--reset", "-u", &id]).current_dir(&source))?;

        let root = source.join(subfolder);
        let project = if root.join("Cargo.toml").is_file() { Project::at(&root)? } else { None };
        let project = project.with_context(|| format!("{id} does not have this project yet"))?;
        Ok(Self { project, id, folder, _lock: lock })
    }

    /// Returns `build` with this revision's own build folder. In a shared one, Cargo could take one
    /// release's build of a crate for the other's.
    pub(crate) fn build(&self, build: &Build) -> Build {
        build.in_folder(self.folder.join("target"))
    }
}

fn cache_of(project: &Project) -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    let caches = caches.context("there is no home folder: set XDG_CACHE_HOME")?;
    let digest = sha256_hex(project.root.as_os_str().as_encoded_bytes());
    Ok(caches.join("igo").join(&digest[..16]))
}

fn take_turn(folder: &Path) -> Result<File> {
    let lock = File::create(folder.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            say::status("Waiting", "for another command that uses an old release of this project");
            lock.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    Ok(lock)
}
