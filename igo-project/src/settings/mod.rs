//! The settings that an app would start with.

mod keys;

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fmt,
    path::Path,
    time::Duration,
};

use anyhow::{Result, anyhow};
use igo_core::{
    __private::with_value_from_file,
    App, Config,
    config::{Origin, duration},
};
use serde::de::value::{self, StrDeserializer};

use self::keys::{feature_of, is_unset_when_empty, section};
use crate::{Feature, Project};

pub use self::keys::{DECLARED, declaration, is_off, key_of_variable, names_value_file, variable};

/// How much longer than the app's own ceiling a process manager waits before SIGKILL.
pub const MARGIN: Duration = Duration::from_secs(5);

/// The settings from a project's files and a set of variables. Its shutdown settings are valid.
#[derive(Debug)]
pub struct Settings {
    /// Every key that is set.
    pub config: Config,
    /// `shutdown.delay`.
    pub delay: Duration,
    /// `shutdown.max_delay`, which is zero if it is off.
    pub max_delay: Duration,
    /// `shutdown.timeout`.
    pub timeout: Duration,
}

/// A key or a value that would prevent the app from starting.
#[derive(Debug)]
pub struct Refusal {
    /// Where the key is set.
    pub origin: Origin,
    /// What the app would say.
    pub error: anyhow::Error,
}

/// A feature that is off although one of its keys is set. It is displayed as advice.
#[derive(Debug, PartialEq)]
pub struct WantedFeature {
    /// The feature to turn on.
    pub feature: Feature,
    key: String,
    /// The name of the file or of the variable that sets the key.
    set_in: String,
}

impl Settings {
    /// Loads the production settings from the files alone, ignoring this process's environment.
    pub fn production(root: &Path) -> Result<Self> {
        Self::with(root, [("IGO_ENV", "production")])
    }

    /// Loads the settings as an app in `root` would, if `variables` were its whole environment.
    pub fn with(
        root: &Path,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self> {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        let is_set = |(name, value): &(OsString, OsString)| {
            !value.is_empty() || !name.to_str().is_some_and(is_unset_when_empty)
        };
        let config = Config::load_from(root, variables.filter(is_set))?;
        check_shutdown(&config)?;
        let config = read_value_files(config);
        let delay = read_duration(&config, "shutdown.delay")?;
        let timeout = read_duration(&config, "shutdown.timeout")?;
        let max_delay = read_duration(&config, "shutdown.max_delay")?;
        Ok(Self { config, delay, max_delay, timeout })
    }

    /// How long a process manager must wait between the signal and SIGKILL.
    pub fn kill_time(&self) -> Duration {
        self.delay.max(self.max_delay) + self.timeout + MARGIN
    }

    /// The sum that [`kill_time`](Self::kill_time) is, in words.
    pub fn kill_time_formula(&self) -> &'static str {
        if self.max_delay > self.delay {
            "max_delay + timeout + 5 s"
        } else {
            "delay + timeout + 5 s"
        }
    }

    /// The names under `http.servers`.
    pub fn named_servers(&self) -> BTreeSet<&str> {
        let keys = self.config.entries().keys();
        keys.filter_map(|key| key.strip_prefix("http.servers.")?.split('.').next()).collect()
    }

    /// Whether something sets `key`, or names a file with its value.
    pub fn is_set(&self, key: &str) -> bool {
        let entries = self.config.entries();
        entries.contains_key(key) || entries.contains_key(&format!("{key}_file"))
    }

    /// The value of one of igo's own keys, or its default. Empty if it has neither.
    pub fn get(&self, key: &str) -> &str {
        value_or_default(&self.config, key)
    }

    /// Checks the keys in igo's own sections, except those of the plugins that `project` has off.
    pub fn refusals(&self, project: &Project) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        for (key, entry) in self.config.entries() {
            let is_igos = DECLARED.iter().any(|setting| section(&setting.key) == section(key));
            if is_igos
                && !is_off(project, key)
                && let Err(error) = self.check(key)
            {
                refusals.push(Refusal { origin: entry.origin.clone(), error });
            }
        }
        refusals
    }

    fn check(&self, key: &str) -> Result<()> {
        if names_value_file(key)
            && let Some(Err(error)) = with_value_from_file(&self.config, key)
        {
            return Err(error);
        }
        match declaration(key) {
            // An empty secret is probably a variable that was not passed through. It is checked when
            // the pool is opened.
            Some(setting) if setting.secret && self.get(key).is_empty() => Ok(()),
            Some(setting) => setting.check(&self.config, key),
            None => Err(self.config.invalid(key, "unknown key")),
        }
    }

    /// Returns each feature that one of the keys needs, and for which `is_on` is false.
    pub fn features_wanted(&self, is_on: impl Fn(Feature) -> bool) -> Vec<WantedFeature> {
        let mut wanted = BTreeMap::new();
        for (key, entry) in self.config.entries() {
            let Some(feature) = feature_of(key) else { continue };
            if entry.value.is_empty() || declaration(key).is_none() || is_on(feature) {
                continue;
            }
            let set_in = match &entry.origin {
                Origin::File(path) => path.file_name().unwrap_or_default().display().to_string(),
                other => other.to_string(),
            };
            wanted.entry(feature.name()).or_insert(WantedFeature {
                feature,
                key: key.clone(),
                set_in,
            });
        }
        wanted.into_values().collect()
    }
}

impl fmt::Display for WantedFeature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { feature, key, set_in } = self;
        let name = feature.name();
        write!(f, "{key} is set in {set_in}, but the feature {name} is off. ")?;
        write!(f, "To turn it on, run `igo enable {name}`")
    }
}

/// Configures an empty app, so that the shutdown settings are validated exactly as the real app
/// validates them.
fn check_shutdown(config: &Config) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let trial = runtime.block_on(App::configure(config.clone(), async |_| Ok(())));
    trial.map_err(|error| anyhow!("{}", error.report().failures[0].message))?;
    Ok(())
}

/// Replaces each of igo's `KEY_file` keys by `KEY`, with the content of that file.
fn read_value_files(mut config: Config) -> Config {
    let keys: Vec<_> =
        config.entries().keys().filter(|key| names_value_file(key)).cloned().collect();
    for key in keys {
        // A file that cannot be read keeps its key, and `refusals` reports it.
        if let Some(Ok(with_value)) = with_value_from_file(&config, &key) {
            config = with_value;
        }
    }
    config
}

fn read_duration(config: &Config, key: &str) -> Result<Duration, value::Error> {
    duration(StrDeserializer::new(value_or_default(config, key)))
}

fn value_or_default<'a>(config: &'a Config, key: &str) -> &'a str {
    let set = config.entries().get(key).map(|entry| entry.value.as_str());
    set.or_else(|| declaration(key)?.default.as_deref()).unwrap_or_default()
}

/// Rounds up to whole seconds, for files that accept only those.
pub fn seconds_up(duration: Duration) -> u64 {
    duration.as_millis().div_ceil(1000) as u64
}
