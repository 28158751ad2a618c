//! Reading the files and the variables.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};

use super::{Config, Origin, Source, conventions};
use crate::Result;

const MAX_FILE_BYTES: u64 = 1 << 20;

impl Config {
    /// Reads the files of the working folder and the variables of this process.
    pub fn load() -> Result<Self> {
        Self::load_from("", env::vars_os())
    }

    /// Loads the settings as a process with this working folder and these variables would.
    pub fn load_from(
        folder: impl AsRef<Path>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self> {
        let variables = relevant(variables)?;
        let mut config = Self {
            environment: non_empty(&variables, "IGO_ENV").map(str::to_owned),
            folder: folder.as_ref().to_owned(),
            ..Self::default()
        };
        config.merge_files(non_empty(&variables, "IGO_CONFIG"))?;
        for (name, key) in conventions::VARIABLES {
            if let Some(value) = non_empty(&variables, name) {
                config.put(key, value.to_owned(), Origin::Variable(name.into()));
            }
        }
        for (name, value) in variables {
            config.merge_variable(name, value)?;
        }
        Ok(config)
    }

    /// The URL of the server that the `igo` command has started for pools of this `kind`.
    pub(crate) fn local_server(&self, kind: &str) -> Option<&str> {
        self.local_servers.get(kind).map(String::as_str)
    }

    /// Merges `igo.toml`, or the file that is `named` in its place, and then the environment's file.
    fn merge_files(&mut self, named: Option<&str>) -> Result {
        let base = self.folder.join(named.unwrap_or("igo.toml"));
        let exists = self.merge_file(base.clone())?;
        if named.is_some() && !exists {
            bail!("IGO_CONFIG names {}, which does not exist", base.display());
        }
        if let Some(environment) = &self.environment {
            ensure!(!environment.contains('/'), "IGO_ENV must be a name, such as production");
            self.merge_file(base.with_file_name(format!("igo.{environment}.toml")))?;
        } else {
            self.skips_development_file = base.with_file_name("igo.development.toml").exists();
        }
        Ok(())
    }

    fn merge_variable(&mut self, name: String, value: String) -> Result {
        let Some(path) = name.strip_prefix("IGO_") else { return Ok(()) };
        if path.contains("__") {
            let key = path.to_lowercase().replace("__", ".");
            ensure!(!key.split('.').any(str::is_empty), "{name} is not IGO_<SECTION>__<KEY>");
            // An empty string is a valid filter, but an empty variable is meant as unset.
            if !(value.is_empty() && key == "log.level") {
                self.put(&key, value, Origin::Variable(name));
            }
        } else if let Some(kind) = path.strip_prefix("LOCAL_") {
            self.local_servers.insert(kind.to_lowercase(), value);
        } else if !is_from_kubernetes(&name, &value) {
            self.unknown_variables.push(name);
        }
        Ok(())
    }

    /// Merges a file, and returns whether it exists.
    fn merge_file(&mut self, path: PathBuf) -> Result<bool> {
        let text = match read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // The parser's own rendering quotes the line, which may hold a password.
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = 1 + before.iter().filter(|byte| **byte == b'\n').count();
            anyhow!("{}, line {line}: {}", path.display(), error.message())
        })?;
        self.merge(Source::File(path, table));
        Ok(true)
    }
}

pub(super) fn read(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?.take(MAX_FILE_BYTES + 1);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 { Err(io::Error::other("it is larger than 1 MiB")) } else { text }
}

fn non_empty<'a>(variables: &'a BTreeMap<String, String>, name: &str) -> Option<&'a str> {
    variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

/// Returns the variables that may be settings. Others are skipped, and need not be UTF-8.
fn relevant(
    variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
) -> Result<BTreeMap<String, String>> {
    let mut found = BTreeMap::new();
    for (name, value) in variables {
        let name = name.into().to_string_lossy().into_owned();
        let is_conventional = conventions::VARIABLES.iter().any(|(known, _)| *known == name);
        if name.starts_with("IGO_") || is_conventional {
            let value = value.into().into_string().map_err(|_| anyhow!("{name} is not UTF-8"))?;
            found.insert(name, value);
        }
    }
    Ok(found)
}

/// Whether this looks like one of the variables that Kubernetes sets in every pod for each Service.
/// For a Service named like `igo-http`, they begin with `IGO_`.
fn is_from_kubernetes(name: &str, value: &str) -> bool {
    value.starts_with("tcp://") || name.contains("_SERVICE_") || name.contains("_TCP_")
}
