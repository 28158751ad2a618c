//! The process that a deployment starts: its command, its variables and its files.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::value::{Doubt, Value};

/// The folders of an image's `PATH`, unless it sets its own.
pub(crate) const PROGRAM_FOLDERS: [&str; 7] = [
    "/usr/local/cargo/bin",
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];

/// The command that a deployment starts, and the environment in which it runs.
#[derive(Debug, Clone, Default)]
pub(crate) struct Process {
    pub(crate) command: Value<Command>,
    pub(crate) variables: Variables,
    /// The working directory, or `None` if it is unknown.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) files: Files,
    /// What the image can run. `None` on a host, which may have any program.
    pub(crate) programs: Option<Programs>,
    pub(crate) stop_signal: Value<String>,
}

/// Where an image gets the programs that are not among its known files.
#[derive(Debug, Clone, Default)]
pub(crate) struct Programs {
    /// The name of its base image, or `None` if that is unknown.
    pub(crate) base: Option<String>,
    /// The names of the packages and the files that its Dockerfile installs.
    pub(crate) installed: BTreeSet<String>,
    /// The files and folders that may have received the project's compiled programs.
    pub(crate) built: Vec<PathBuf>,
}

#[derive(Debug, Clone)]
pub(crate) struct Command {
    pub(crate) words: Vec<String>,
    /// Whether the command can be rewritten as a JSON list, as a Dockerfile's `CMD` can.
    pub(crate) has_exec_form: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Variables {
    pub(crate) set: BTreeMap<String, Value<String>>,
    /// A source that could not be read, and that may set any variable which is not set after it.
    pub(crate) unread: Option<Doubt>,
    /// An unread source that is meant for secrets. The doctor assumes that it changes no checked
    /// setting, except that it may explain a missing `IGO_ENV` or an unexpected port.
    pub(crate) secrets: Option<Doubt>,
}

/// The files that the process will find.
#[derive(Debug, Clone, Default)]
pub(crate) struct Files {
    pub(crate) known: BTreeMap<PathBuf, Content>,
    /// Folders that may contain files which are not in `known`, each with the reason.
    pub(crate) opaque: Vec<(PathBuf, Doubt)>,
    /// Whether the process runs on a host to which the project's files are copied manually. A file
    /// there is assumed to be a copy of the project's file with the same name.
    pub(crate) is_host: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    /// A copy of this file of the project's.
    Project(PathBuf),
    Text(String),
    /// The app's binary, under another name.
    App,
}

impl Command {
    pub(crate) fn new(words: Vec<String>) -> Self {
        Self { words, has_exec_form: false }
    }

    /// The command that gives `script` to the shell.
    pub(crate) fn in_shell(script: &str) -> Self {
        Self::new(["/bin/sh", "-c", script].map(Into::into).into())
    }
}

impl Variables {
    pub(crate) fn insert(&mut self, name: impl Into<String>, value: Value<String>) {
        if !value.is_absent() {
            self.set.insert(name.into(), value);
        }
    }

    /// Adds a source that could not be read. It may override any variable that was set before it,
    /// so those become unknown.
    pub(crate) fn add_unread(&mut self, doubt: Doubt) {
        self.set.clear();
        self.unread = Some(doubt);
    }

    pub(crate) fn get(&self, name: &str) -> Value<String> {
        let unread = || self.unread.clone().map_or(Value::Absent, Value::Unknown);
        self.set.get(name).cloned().unwrap_or_else(unread)
    }
}

impl Files {
    /// Makes whatever is at or below `path` unknown, as a mount does.
    pub(crate) fn cover(&mut self, path: &Path, doubt: Doubt) {
        self.known.retain(|known, _| !known.starts_with(path));
        self.opaque.push((path.to_owned(), doubt));
    }

    /// `Ok(None)` means that there is no such file.
    pub(crate) fn get(&self, path: &Path) -> Result<Option<&Content>, Doubt> {
        if let Some(content) = self.known.get(path) {
            return Ok(Some(content));
        }
        match self.opaque.iter().rfind(|(folder, _)| path.starts_with(folder)) {
            Some((_, doubt)) => Err(doubt.clone()),
            None => Ok(None),
        }
    }
}
