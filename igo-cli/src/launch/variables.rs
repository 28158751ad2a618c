//! The environment variables that igo adds to its own when it starts an app.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::{OsStr, OsString},
    path::{self, Path},
    process::Command,
};

use anyhow::{Result, anyhow};
use igo_core::{Config, config::Origin};
use igo_project::{
    DOTENV, TextFile,
    settings::{Settings, key_of_variable, variable},
    unignored_files,
};

use crate::say;

/// A test or a drill does not get these from `.env`, since the files that they choose may have URLs.
const CHOOSE_FILES: [&str; 2] = ["IGO_ENV", "IGO_CONFIG"];

/// Why an app is started.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// `igo run`, `igo exec` and whatever else works on the developer's own data.
    Development,
    Test,
    Drill,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Variables {
    added: BTreeMap<OsString, OsString>,
    /// The real variables that the app does not inherit.
    removed: BTreeSet<OsString>,
    /// The pool URLs that `.env` has and that a test or a drill does not get, by their keys.
    pub(crate) withheld: BTreeMap<String, String>,
}

impl Variables {
    /// Reads the project's `.env`, and chooses `IGO_ENV` if nothing sets it.
    pub(crate) fn of(root: &Path, purpose: Purpose) -> Result<Self> {
        Self::for_release(root, root, purpose)
    }

    /// Like [`of`](Self::of), for the release of the project that is in the folder `release`.
    pub(crate) fn for_release(root: &Path, release: &Path, purpose: Purpose) -> Result<Self> {
        let mut variables = Self::without_dotenv()?;
        let test_keys =
            if purpose == Purpose::Test { variables.test_keys(release) } else { Vec::new() };
        // A real variable wins also over another spelling of its setting, such as `NAME_FILE`.
        let real = env::vars_os().filter(|(_, value)| !value.is_empty());
        let real: Vec<_> = real.filter_map(|(name, _)| setting_of(name.to_str()?)).collect();
        for (name, value) in read_dotenv(root)? {
            let key = setting_of(&name);
            if env::var_os(&name).is_some() || key.as_ref().is_some_and(|key| real.contains(key)) {
                continue;
            }
            if key.as_ref().is_some_and(|key| test_keys.iter().any(|set| overlap(set, key))) {
                continue;
            }
            if purpose == Purpose::Development {
                variables.set(name, value);
            } else if let Some(key) = key.filter(|key| pool_of_url(key).is_some()) {
                variables.withheld.insert(key, value);
            } else if !CHOOSE_FILES.contains(&name.as_str()) {
                variables.set(name, value);
            }
        }
        if variables.get("IGO_ENV").is_none() {
            variables.choose_environment(root, purpose);
        }
        Ok(variables)
    }

    /// The keys that `igo.test.toml` sets, or the file of another `IGO_ENV` that is really set.
    fn test_keys(&self, root: &Path) -> Vec<String> {
        let environment = self.get("IGO_ENV").unwrap_or("test".into());
        let file = format!("igo.{}.toml", environment.display());
        let chosen =
            [("IGO_ENV", environment), ("IGO_CONFIG", self.get("IGO_CONFIG").unwrap_or_default())];
        // Files that cannot be loaded are reported by whatever needs them.
        let config = Config::load_from(root, chosen).unwrap_or_default();
        let mut keys = Vec::new();
        for (key, entry) in config.entries() {
            if matches!(&entry.origin, Origin::File(path) if path.ends_with(&file)) {
                keys.push(key.to_lowercase().trim_end_matches("_file").to_owned());
            }
        }
        keys
    }

    fn choose_environment(&mut self, root: &Path, purpose: Purpose) {
        let base = root.join(self.get("IGO_CONFIG").unwrap_or("igo.toml".into()));
        match purpose {
            Purpose::Test => self.set("IGO_ENV", "test"),
            Purpose::Development if base.with_file_name("igo.development.toml").exists() => {
                self.set("IGO_ENV", "development")
            }
            Purpose::Development | Purpose::Drill => {}
        }
    }

    pub(crate) fn without_dotenv() -> Result<Self> {
        let mut variables = Self::default();
        // The app runs in the project's folder, but this path was meant from the working folder.
        if let Some(file) = env::var_os("IGO_CONFIG").filter(|file| !file.is_empty()) {
            variables.set("IGO_CONFIG", path::absolute(file)?);
        }
        Ok(variables)
    }

    pub(crate) fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.added.insert(name.into(), value.into());
    }

    /// Sets the setting `key`, in place of every real variable that sets it in any spelling.
    pub(crate) fn force(&mut self, key: &str, value: impl Into<OsString>) {
        let sets_key =
            |name: &OsString| name.to_str().and_then(setting_of).is_some_and(|set| set == key);
        self.removed.extend(env::vars_os().map(|(name, _)| name).filter(sets_key));
        self.set(variable(key), value);
    }

    /// The value that the app will see.
    pub(crate) fn get(&self, name: &str) -> Option<OsString> {
        let name = OsStr::new(name);
        let inherited = || env::var_os(name).filter(|_| !self.removed.contains(name));
        self.added.get(name).cloned().or_else(inherited)
    }

    /// Whether `IGO_ENV` rules out that this is a real deployment.
    pub(crate) fn is_development(&self) -> bool {
        self.get("IGO_ENV").is_none_or(|name| name == "development" || name == "test")
    }

    /// What an app in `root` will read.
    pub(crate) fn settings(&self, root: &Path) -> Result<Settings> {
        let mut all: BTreeMap<_, _> = env::vars_os().collect();
        all.retain(|name, _| !self.removed.contains(name));
        all.extend(self.added.clone());
        Settings::with(root, all)
    }

    /// Whether igo sets this variable, rather than passing it on.
    pub(crate) fn adds(&self, name: &str) -> bool {
        self.added.contains_key(OsStr::new(name))
    }

    pub(crate) fn apply(&self, command: &mut Command) {
        for name in &self.removed {
            command.env_remove(name);
        }
        command.envs(&self.added);
    }

    /// A command that runs `program` in `folder` with these variables.
    pub(crate) fn command(&self, program: &Path, folder: &Path) -> Command {
        let mut command = Command::new(program);
        self.apply(command.current_dir(folder));
        command
    }
}

fn setting_of(variable: &str) -> Option<String> {
    key_of_variable(variable).map(|key| key.trim_end_matches("_file").to_owned())
}

/// Whether a value for one key would replace the other's: they are the same, or one is in the other.
fn overlap(one: &str, other: &str) -> bool {
    one.split('.').zip(other.split('.')).all(|(one, other)| one == other)
}

/// The name of the pool, if `key` is a pool's URL.
pub(crate) fn pool_of_url(key: &str) -> Option<&str> {
    match key.split('.').collect::<Vec<_>>()[..] {
        ["db" | "cache", name, "url"] => Some(name),
        _ => None,
    }
}

/// A later line overrides an earlier one, as in a shell and in Compose.
fn read_dotenv(root: &Path) -> Result<BTreeMap<String, String>> {
    let path = root.join(DOTENV);
    // Python's virtual environments are often folders of this name.
    if !path.is_file() {
        return Ok(BTreeMap::new());
    }
    if unignored_files(root).any(|file| file.path() == path) {
        say::warning("git does not ignore .env. Add it to .gitignore, to keep secrets out of git");
    }
    let text = TextFile::read(&path)?.text;
    let variables: Result<_, _> = dotenvy::from_read_iter(text.as_bytes()).collect();
    variables.map_err(|error| {
        // The parser's own message quotes the line, which may hold a secret.
        let quoted = match &error {
            dotenvy::Error::LineParse(quoted, _) => quoted.lines().next().unwrap_or_default(),
            _ => "",
        };
        let line = text.lines().position(|line| !line.starts_with('#') && line.contains(quoted));
        anyhow!(
            "{}, line {}: expected NAME=value. Put a value in single quotes if it has a space, a \
             quote or a $",
            path.display(),
            line.unwrap_or_default() + 1
        )
    })
}
