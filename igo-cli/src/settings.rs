//! What the commands need to know of an app's settings.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
    path::Path,
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Result, anyhow};
use igo_core::{
    App, Config,
    config::{
        declared::{self, Setting},
        duration,
    },
};
use serde::de::value::StrDeserializer;

use crate::{layout::Feature, project::Project};

/// What a process manager waits beyond the app's own ceiling.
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
    /// What an app in `root` would read that had our variables, and this `IGO_ENV`.
    pub(crate) fn inherited(root: &Path, environment: Option<OsString>) -> Result<Self> {
        let mut variables: BTreeMap<_, _> = env::vars_os().collect();
        variables.extend(environment.map(|name| ("IGO_ENV".into(), name)));
        variables.extend(absolute_config()?);
        Self::with(root, variables)
    }

    /// What the files alone say for production.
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
        // An empty app judges the shutdown's settings exactly as the real one will.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let trial = runtime.block_on(App::configure(config.clone(), async |_| Ok(())));
        trial.map_err(|error| anyhow!("{}", error.report().failures[0].message))?;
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
        self.config.entries().contains_key(key)
    }

    /// The value of one of igo's own keys, or its default. Empty if it has neither.
    pub(crate) fn get(&self, key: &str) -> &str {
        value(&self.config, key)
    }

    /// The keys and the values in igo's own sections that would stop the start of `project`.
    pub(crate) fn refusals(&self, project: &Project) -> Vec<anyhow::Error> {
        let is_read = |key| {
            DECLARED.iter().any(|setting| section(&setting.key) == section(key))
                && !is_off(project, key)
        };
        let keys = self.config.entries().keys().filter(|key| is_read(key.as_str()));
        let refusal = |key: &String| match declaration(key) {
            // A variable that went missing on its way is judged where the pool is opened.
            Some(setting) if setting.secret && self.get(key).is_empty() => None,
            Some(setting) => setting.check(&self.config, key).err(),
            None => Some(self.config.invalid(key, "unknown key")),
        };
        keys.filter_map(refusal).collect()
    }
}

/// Whether `key` is in the section of a plugin that is off. The app may then use it for itself.
pub(crate) fn is_off(project: &Project, key: &str) -> bool {
    let plugins = [Feature::Db, Feature::Cache, Feature::Jobs];
    plugins.into_iter().any(|plugin| section(key) == plugin.name() && !project.has(plugin))
}

fn value<'a>(config: &'a Config, key: &str) -> &'a str {
    let set = config.entries().get(key).map(|entry| entry.value.as_str());
    set.or_else(|| declaration(key)?.default.as_deref()).unwrap_or_default()
}

/// Our `IGO_CONFIG`, for an app that runs in another folder: the path was meant from here.
pub(crate) fn absolute_config() -> Result<Option<(OsString, OsString)>> {
    let path = env::var_os("IGO_CONFIG").filter(|path| !path.is_empty());
    Ok(path.map(std::path::absolute).transpose()?.map(|path| ("IGO_CONFIG".into(), path.into())))
}

/// Whether the app will pass over this variable if it is empty. A pool's empty URL is one that went
/// missing on its way, so it counts as set, and no local server takes its place.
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

/// For `http.servers.NAME.host`, this gives `http.host`.
pub(crate) fn key_of_main_server(key: &str) -> Option<String> {
    let (_name, rest) = key.strip_prefix("http.servers.")?.split_once('.')?;
    Some(format!("http.{rest}")).filter(|_| !rest.starts_with("servers."))
}

/// For files that count in whole seconds.
pub(crate) fn seconds_up(duration: Duration) -> u64 {
    duration.as_millis().div_ceil(1000) as u64
}
