//! A git repository as the source of igo's crates.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail, ensure};
use igo_project::plain;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use toml_edit::{Item, TableLike};

use crate::launch::{build::cargo, output::output_of};

const SCHEMES: [&str; 5] = ["file", "git", "http", "https", "ssh"];
/// What has another meaning in a URL than in a path.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'?').add(b'\\');
/// The keys with which Cargo selects a commit.
const REFERENCES: [&str; 3] = ["branch", "tag", "rev"];

#[derive(Clone, PartialEq)]
pub(crate) struct Repository {
    url: String,
    /// One of `REFERENCES`, and its value. Without it, Cargo takes the default branch.
    reference: Option<(&'static str, String)>,
}

impl Repository {
    /// Reads what the user has typed, which is a URL or the path of a local repository.
    pub(crate) fn parse(typed: &str) -> Result<Self> {
        let url = match typed.split_once("://") {
            Some((scheme, _)) if SCHEMES.contains(&scheme) => typed.to_owned(),
            None if Path::new(typed).is_dir() => {
                let path = Path::new(typed).canonicalize()?;
                format!("file://{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED))
            }
            _ => bail!(
                "--git needs a folder, or a URL such as https://HOST/PATH or ssh://git@HOST/PATH"
            ),
        };
        let repository = Self { url, reference: None };
        ensure!(
            repository.password().is_none(),
            "the URL of --git has a password, which Cargo would print and git would commit. Give it \
             to a credential helper of git instead"
        );
        Ok(repository)
    }

    pub(crate) fn of(dependency: &Item) -> Option<Self> {
        let text = |key| Some(dependency.get(key)?.as_str()?.to_owned());
        let reference = REFERENCES.into_iter().find_map(|key| Some((key, text(key)?)));
        Some(Self { url: text("git")?, reference })
    }

    /// This repository at `revision`. Cargo finds a commit or a tag under `rev`, but not a branch.
    pub(crate) fn at(&self, revision: &str) -> Result<Self> {
        ensure!(!revision.is_empty(), "--rev needs a commit, a tag or a branch");
        let mut list = Command::new("git");
        list.args(["ls-remote", "--heads", "--", &self.url]).env("GIT_TERMINAL_PROMPT", "0");
        // If the repository cannot be reached, Cargo says so.
        let branches = output_of(&mut list).unwrap_or_default();
        let mut names = branches.lines().filter_map(|line| line.split_once("\trefs/heads/"));
        let key = if names.any(|(_, name)| name == revision) { "branch" } else { "rev" };
        Ok(Self { url: self.url.clone(), reference: Some((key, revision.to_owned())) })
    }

    /// The commit or the tag that it stays at, if it follows no branch.
    pub(crate) fn pin(&self) -> Option<&str> {
        let (key, value) = self.reference.as_ref()?;
        (*key != "branch").then_some(value)
    }

    pub(crate) fn is_source_of(&self, dependency: &Item) -> bool {
        Self::of(dependency).is_some_and(|other| other.url == self.url)
    }

    /// Makes this the source of a dependency.
    pub(crate) fn write(&self, dependency: &mut dyn TableLike) {
        dependency.entry("git").or_insert(toml_edit::value(&self.url));
        let chosen = self.reference.as_ref();
        for key in REFERENCES {
            if let Some((_, value)) = chosen.filter(|(chosen, _)| *chosen == key) {
                dependency.insert(key, toml_edit::value(value));
            } else {
                dependency.remove(key);
            }
        }
    }

    /// Has Cargo fetch this repository, and write the lock file of the package in `root`. `packages`
    /// is the argument of `cargo update`.
    pub(crate) fn lock(&self, root: &Path, packages: &str) -> Result<()> {
        let local = self.local_folder();
        if let Some(folder) = &local {
            ensure!(folder.is_dir(), "there is no repository at {folder:?}");
        }
        let update = || {
            let mut update = cargo();
            update.args(["update", "--quiet", "--color=never", packages]).current_dir(root);
            update
        };
        let output = update().output()?;
        if output.status.success() {
            return Ok(());
        }
        // Without a network, a local repository has been fetched, and only the registry has failed.
        if local.is_some() && output_of(update().arg("--offline")).is_ok() {
            return Ok(());
        }
        let mut complaint = String::from_utf8_lossy(&output.stderr).into_owned();
        if let Some(password) = self.password() {
            complaint = complaint.replace(password, "***");
        }
        let lines: Vec<_> = complaint.trim().lines().map(plain).collect();
        bail!("Cargo cannot take igo from that repository:\n{}", lines.join("\n"))
    }

    fn local_folder(&self) -> Option<PathBuf> {
        let path = self.url.strip_prefix("file://").filter(|path| path.starts_with('/'))?;
        Some(OsString::from_vec(percent_decode_str(path).collect()).into())
    }

    fn password(&self) -> Option<&str> {
        let (scheme, rest) = self.url.split_once("://")?;
        let (credentials, _) = rest.rsplit_once('@')?;
        let (user, password) = credentials.split_once(':')?;
        let is_password = scheme != "file" && !user.contains('/') && !password.is_empty();
        is_password.then_some(password)
    }
}
