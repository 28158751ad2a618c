//! What the commands need to know of an app's settings.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::Path,
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Result, anyhow};
use igo_core::{
    __private::{
        declared::{self, Setting},
        with_value_from_file,
    },
    App, Config,
    config::duration,
};
use serde::de::value::StrDeserializer;

use crate::{layout::Feature, project::Project};

/// How much longer than the app's own ceiling a process manager waits before SIGKILL.
pub(crate) const MARGIN: Duration = Duration::from_secs(5);

/// Every setting that igo's crates read, as they declare it.
pub(crate) static DECLARED: LazyLock<Vec<Setting>> = LazyLock::new(|| {
    let files = [
        include_str!("../bundle/igo/igo-core/src/settings.toml"),
        include_str!("../bundle/igo/igo-http/src/settings.toml"),
        include_str!("../bundle/igo/igo-telemetry/src/settings.toml"),
        include_str!("../bundle/igo/igo-db/src/settings.toml"),
        include_str!("../bundle/igo/igo-cache/src/settings.toml"),
        include_str!("../bundle/igo/igo-jobs/src/settings.toml"),
    ];
    files.into_iter().flat_map(declared::parse).collect()
});

pub(crate) struct Settings {
    pub(crate) config: Config,
    pub(crate) delay: Duration,
    pub(crate) timeout: Duration,
}

impl Settings {
    /// Loads the production settings from the files alone, ignoring this process's environment.
    pub(crate) fn production(root: &Path) -> Result<Self> {
        Self::with(root, [("IGO_ENV", "production")])
    }

    pub(crate) fn with(
        root: &Path,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self> {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        let is_set = |(name, value): &(OsString, OsString)| {
            !value.is_empty() || !name.to_str().is_some_and(is_unset_when_empty)
        };
        let config = Config::load_from(root, variables.filter(is_set))?;
        // Configure an empty app, so that the shutdown settings are validated exactly as the real
        // app validates them.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let trial = runtime.block_on(App::configure(config.clone(), async |_| Ok(())));
        trial.map_err(|error| anyhow!("{}", error.report().failures[0].message))?;
        let file_keys = config.entries().keys().filter(|key| names_value_file(key));
        // A file that cannot be read keeps its key, and `refusals` reports it.
        let config = file_keys.fold(config.clone(), |config, key| {
            with_value_from_file(&config, key).and_then(Result::ok).unwrap_or(config)
        });
        let read =
            |key| duration(StrDeserializer::<serde::de::value::Error>::new(value(&config, key)));
        let (delay, timeout) = (read("shutdown.delay")?, read("shutdown.timeout")?);
        Ok(Self { config, delay, timeout })
    }

    /// How long a process manager must wait between the signal and SIGKILL.
    pub(crate) fn kill_time(&self) -> Duration {
        self.delay + self.timeout + MARGIN
    }

    /// The names under `http.servers`.
    pub(crate) fn named_servers(&self) -> BTreeSet<&str> {
        let keys = self.config.entries().keys();
        keys.filter_map(|key| key.strip_prefix("http.servers.")?.split('.').next()).collect()
    }

    pub(crate) fn is_set(&self, key: &str) -> bool {
        [key, &format!("{key}_file")].iter().any(|key| self.config.entries().contains_key(*key))
    }

    /// The value of one of igo's own keys, or its default. Empty if it has neither.
    pub(crate) fn get(&self, key: &str) -> &str {
        value(&self.config, key)
    }

    /// Returns an error for each key or value in igo's own sections that would prevent `project`
    /// from starting.
    pub(crate) fn refusals(&self, project: &Project) -> Vec<anyhow::Error> {
        let is_read = |key| {
            DECLARED.iter().any(|setting| section(&setting.key) == section(key))
                && !is_off(project, key)
        };
        let keys = self.config.entries().keys().filter(|key| is_read(key.as_str()));
        let refusal = |key: &String| match declaration(key) {
            _ if names_value_file(key)
                && let Some(read) = with_value_from_file(&self.config, key) =>
            {
                read.err()
            }
            // An empty secret is probably a variable that was not passed through. It is checked when
            // the pool is opened.
            Some(setting) if setting.secret && self.get(key).is_empty() => None,
            Some(setting) => setting.check(&self.config, key).err(),
            None => Some(self.config.invalid(key, "unknown key")),
        };
        keys.filter_map(refusal).collect()
    }

    /// Returns advice on enabling each feature that is off although one of its keys is set.
    pub(crate) fn features_wanted(&self, project: &Project) -> Vec<String> {
        let mut wanted = BTreeMap::new();
        for (key, entry) in self.config.entries().iter().filter(|(_, it)| !it.value.is_empty()) {
            let is_declared = declaration(key).is_some();
            let feature = feature_of(key).filter(|feature| is_declared && !project.has(*feature));
            if let Some(name) = feature.map(Feature::name) {
                let origin = entry.origin.to_string();
                let origin = origin.rsplit('/').next().unwrap_or_default();
                wanted.entry(name).or_insert(format!(
                    "{key} is set in {origin}, but the feature {name} is off. To turn it on, run \
                     `igo enable {name}`"
                ));
            }
        }
        wanted.into_values().collect()
    }
}

/// Whether `key` is in the section of a plugin that is off. The app may then use it for itself.
pub(crate) fn is_off(project: &Project, key: &str) -> bool {
    feature_of(key).is_some_and(|feature| !feature.is_forwarded() && !project.has(feature))
}

/// The feature without which nothing reads `key`.
fn feature_of(key: &str) -> Option<Feature> {
    let with_sections =
        [Feature::Db, Feature::Cache, Feature::Jobs, Feature::Metrics, Feature::Webhook];
    let is_tls = key_of_main_server(key).as_deref().unwrap_or(key).starts_with("http.tls.");
    let by_section = with_sections.into_iter().find(|feature| feature.name() == section(key));
    by_section.or(is_tls.then_some(Feature::Tls))
}

fn value<'a>(config: &'a Config, key: &str) -> &'a str {
    let set = config.entries().get(key).map(|entry| entry.value.as_str());
    set.or_else(|| declaration(key)?.default.as_deref()).unwrap_or_default()
}

/// Whether `key` is one of igo's own with `_file` added, and is no setting itself.
pub(crate) fn names_value_file(key: &str) -> bool {
    let is_own = declaration(key).is_some_and(|setting| !setting.key.ends_with('*'));
    !is_own && key.strip_suffix("_file").and_then(declaration).is_some()
}

/// The dotted key that a variable sets, if it sets one.
pub(crate) fn key_of_variable(name: &str) -> Option<String> {
    let conventional = |name| DECLARED.iter().find(|it| it.variable.as_deref() == Some(name));
    match (name.strip_prefix("IGO_"), name.strip_suffix("_FILE")) {
        (Some(path), _) if path.contains("__") => Some(path.to_lowercase().replace("__", ".")),
        // Programs commonly use this name for the file that they log to.
        (_, Some("RUST_LOG")) => None,
        (_, Some(name)) => Some(conventional(name)?.key.replace('*', "main") + "_file"),
        _ => Some(conventional(name)?.key.replace('*', "main")),
    }
}

/// Whether the app ignores this variable when it is empty. A pool's empty URL means that the value
/// was not passed through, so it counts as set, and no local server replaces it.
fn is_unset_when_empty(variable: &str) -> bool {
    let key = variable.strip_prefix("IGO_").unwrap_or_default().to_lowercase().replace("__", ".");
    declaration(&key).is_some_and(|setting| !setting.takes_empty_text() && !setting.secret)
}

/// The variable `IGO_<SECTION>__<KEY>` of a dotted key.
pub(crate) fn variable(key: &str) -> String {
    format!("IGO_{}", key.to_uppercase().replace('.', "__"))
}

pub(crate) fn section(key: &str) -> &str {
    key.split('.').next().unwrap_or(key)
}

pub(crate) fn declaration(key: &str) -> Option<&'static Setting> {
    let declared = |key: &str| DECLARED.iter().find(|setting| setting.matches(key));
    declared(key).or_else(|| declared(&key_of_main_server(key)?))
}

/// Maps a named server's key to the main server's: `http.servers.NAME.host` becomes `http.host`.
pub(crate) fn key_of_main_server(key: &str) -> Option<String> {
    let (_name, rest) = key.strip_prefix("http.servers.")?.split_once('.')?;
    Some(format!("http.{rest}")).filter(|_| !rest.starts_with("servers."))
}

/// Rounds up to whole seconds, for files that accept only those.
pub(crate) fn seconds_up(duration: Duration) -> u64 {
    duration.as_millis().div_ceil(1000) as u64
}
