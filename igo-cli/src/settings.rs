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
    App, Config,
    config::{
        Origin,
        declared::{self, Setting},
        duration,
    },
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
    /// The values of igo's own keys that were read from files named by `NAME_FILE` variables.
    from_files: BTreeMap<String, String>,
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
        let short_keys = config.entries().keys().filter_map(|key| key_of_value_file(&config, key));
        let from_files = short_keys.filter_map(|key| Some((key.into(), config.section(key).ok()?)));
        let from_files = from_files.collect();
        let (delay, timeout) = Default::default();
        let mut settings = Self { config, delay, timeout, from_files };
        let read =
            |key| duration(StrDeserializer::<serde::de::value::Error>::new(settings.get(key)));
        (settings.delay, settings.timeout) = (read("shutdown.delay")?, read("shutdown.timeout")?);
        Ok(settings)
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
        let set = self.from_files.get(key).or_else(|| Some(&self.config.entries().get(key)?.value));
        set.or_else(|| declaration(key)?.default.as_ref()).map_or("", String::as_str)
    }

    /// Returns an error for each key or value in igo's own sections that would prevent `project`
    /// from starting.
    pub(crate) fn refusals(&self, project: &Project) -> Vec<anyhow::Error> {
        let is_read = |key| {
            DECLARED.iter().any(|setting| section(&setting.key) == section(key))
                && !is_off(project, key)
        };
        let keys = self.config.entries().keys().filter(|key| is_read(key.as_str()));
        let refusal = |key: &String| {
            let from_file = key_of_value_file(&self.config, key);
            if from_file.is_some() && self.config.entries()[key].value.is_empty() {
                return None;
            }
            let unreadable = from_file.and_then(|key| self.config.section::<String>(key).err());
            let key = from_file.unwrap_or(key);
            unreadable.or_else(|| match declaration(key) {
                // An empty secret is probably a variable that was not passed through. It is checked
                // when the pool is opened.
                Some(setting) if setting.secret && self.get(key).is_empty() => None,
                Some(setting) => setting.check(&self.config, key).err(),
                None => Some(self.config.invalid(key, "unknown key")),
            })
        };
        keys.filter_map(refusal).collect()
    }

    /// Returns advice on enabling each feature that is off although one of its keys is set.
    pub(crate) fn features_wanted(&self, project: &Project) -> Vec<String> {
        let mut wanted = BTreeMap::new();
        for (key, entry) in self.config.entries().iter().filter(|(_, it)| !it.value.is_empty()) {
            let is_declared =
                declaration(key_of_value_file(&self.config, key).unwrap_or(key)).is_some();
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

/// If `key` is set by a `NAME_FILE` variable for one of igo's own settings, returns that setting's key.
pub(crate) fn key_of_value_file<'a>(config: &Config, key: &'a str) -> Option<&'a str> {
    let is_variable = matches!(config.entries().get(key)?.origin, Origin::Variable(_));
    key.strip_suffix("_file").filter(|_| is_variable && names_value_file(key))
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
