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

use super::{Config, Origin, Source};
use crate::Result;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The variables that platforms set, with the keys that they stand for. `RUST_LOG_FILE` is not among
/// them, because programs commonly use that name for the file that they log to.
const CONVENTIONAL: [(&str, &str); 7] = [
    ("PORT", "http.port"),
    ("PORT_FILE", "http.port_file"),
    ("DATABASE_URL", "db.main.url"),
    ("DATABASE_URL_FILE", "db.main.url_file"),
    ("REDIS_URL", "cache.main.url"),
    ("REDIS_URL_FILE", "cache.main.url_file"),
    ("RUST_LOG", "log.level"),
];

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
        let set = |name: &str| variables.get(name).filter(|value| !value.is_empty());
        let (environment, folder) = (set("IGO_ENV").cloned(), folder.as_ref().to_owned());
        let mut config = Self { environment, folder, ..Self::default() };

        let base = config.folder.join(set("IGO_CONFIG").map_or("igo.toml", String::as_str));
        if !config.merge_file(base.clone())? && set("IGO_CONFIG").is_some() {
            bail!("IGO_CONFIG names {}, which does not exist", base.display());
        }
        if let Some(environment) = set("IGO_ENV") {
            ensure!(!environment.contains('/'), "IGO_ENV must be a name, such as production");
            config.merge_file(base.with_file_name(format!("igo.{environment}.toml")))?;
        } else {
            config.skips_development_file = base.with_file_name("igo.development.toml").exists();
        }

        for (name, key) in CONVENTIONAL {
            if let Some(value) = set(name) {
                config.put(key, value.clone(), Origin::Variable(name.into()));
            }
        }
        for (name, value) in &variables {
            let Some(path) = name.strip_prefix("IGO_") else { continue };
            if path.contains("__") {
                let key = path.to_lowercase().replace("__", ".");
                ensure!(!key.split('.').any(str::is_empty), "{name} is not IGO_<SECTION>__<KEY>");
                // An empty string is a valid filter, but an empty variable is meant as unset.
                if !(value.is_empty() && key == "log.level") {
                    config.put(&key, value.clone(), Origin::Variable(name.clone()));
                }
            } else if let Some(kind @ ("DB" | "CACHE")) = path.strip_prefix("LOCAL_") {
                config.local_servers.insert(kind.to_lowercase(), value.clone());
            } else if !from_kubernetes(name, value) {
                config.unknown_variables.push(name.clone());
            }
        }
        Ok(config)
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

/// Returns the variables that may be settings. Others are skipped, and need not be UTF-8.
fn relevant(
    variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
) -> Result<BTreeMap<String, String>> {
    let mut found = BTreeMap::new();
    for (name, value) in variables {
        let name = name.into().to_string_lossy().into_owned();
        if name.starts_with("IGO_") || CONVENTIONAL.iter().any(|(known, _)| *known == name) {
            let value = value.into().into_string().map_err(|_| anyhow!("{name} is not UTF-8"))?;
            found.insert(name, value);
        }
    }
    Ok(found)
}

/// Whether this looks like one of the variables that Kubernetes sets in every pod for each Service.
/// For a Service named like `igo-http`, they begin with `IGO_`.
fn from_kubernetes(name: &str, value: &str) -> bool {
    value.starts_with("tcp://") || name.contains("_SERVICE_") || name.contains("_TCP_")
}
