//! What the commands need to know of an app's settings.

use std::{collections::BTreeMap, env, ffi::OsString, path::Path, time::Duration};

use anyhow::{Result, anyhow};
use igo_core::{App, Config, config::duration};
use serde::{Deserialize, de::IgnoredAny};

/// What a process manager waits beyond the app's own ceiling.
const MARGIN: Duration = Duration::from_secs(5);

/// Every key that igo's crates read, with its default. `*` stands for a name.
pub(crate) const KNOWN: &[(&str, Option<&str>)] = &[
    ("admin.host", Some("127.0.0.1")),
    ("admin.port", None),
    ("cache.*.acquire_timeout", Some("5s")),
    ("cache.*.ca_file", None),
    ("cache.*.cert_file", None),
    ("cache.*.command_timeout", Some("5s")),
    ("cache.*.connect_timeout", Some("5s")),
    ("cache.*.idle_timeout", Some("10m")),
    ("cache.*.key_file", None),
    ("cache.*.max_lifetime", Some("30m")),
    ("cache.*.max_size", Some("10")),
    ("cache.*.required", Some("true")),
    ("cache.*.url", None),
    ("db.*.acquire_timeout", Some("5s")),
    ("db.*.connect_timeout", Some("5s")),
    ("db.*.idle_timeout", Some("10m")),
    ("db.*.max_lifetime", Some("30m")),
    ("db.*.max_size", Some("10")),
    ("db.*.migrate_on_start", None),
    ("db.*.query_timeout", None),
    ("db.*.statement_cache", Some("256")),
    ("db.*.url", None),
    ("http.access_log", Some("false")),
    ("http.head_timeout", Some("30s")),
    ("http.health_path", Some("/health")),
    ("http.health_timeout", Some("2s")),
    ("http.host", Some("127.0.0.1")),
    ("http.idle_grace", Some("500ms")),
    ("http.idle_timeout", Some("75s")),
    ("http.keepalive", Some("60s")),
    ("http.live_path", Some("/health/live")),
    ("http.max_connections", Some("100000")),
    ("http.max_detached", Some("1024")),
    ("http.max_head_bytes", Some("65536")),
    ("http.port", Some("3000")),
    ("http.ready_path", Some("/health/ready")),
    ("http.stall_timeout", None),
    ("http.syn_filter", Some("true")),
    ("log.format", Some("text")),
    ("log.level", Some("info")),
    ("metrics.push_url", None),
    ("reload.enabled", Some("false")),
    ("reload.linger", Some("5s")),
    ("reload.settle", Some("1s")),
    ("reload.timeout", Some("30s")),
    ("shutdown.delay", Some("0s")),
    ("shutdown.exit_codes.*", None),
    ("shutdown.reserve", None),
    ("shutdown.second_signal", Some("exit")),
    ("shutdown.timeout", Some("10s")),
    ("shutdown.timeouts.*", None),
    ("webhook.url", None),
];

pub(crate) struct Settings {
    pub(crate) config: Config,
    pub(crate) delay: Duration,
    pub(crate) timeout: Duration,
}

#[derive(Deserialize)]
struct Shutdown {
    #[serde(default, deserialize_with = "duration")]
    delay: Duration,
    #[serde(default = "ten_seconds", deserialize_with = "duration")]
    timeout: Duration,
    #[serde(flatten)]
    _rest: BTreeMap<String, IgnoredAny>,
}

fn ten_seconds() -> Duration {
    Duration::from_secs(10)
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
        let Shutdown { delay, timeout, .. } = config.section("shutdown")?;
        Ok(Self { config, delay, timeout })
    }

    /// How long a process manager must wait between the signal and SIGKILL.
    pub(crate) fn kill_time(&self) -> Duration {
        self.delay + self.timeout + MARGIN
    }

    pub(crate) fn is_set(&self, key: &str) -> bool {
        self.config.entries().contains_key(key)
    }

    /// The value of one of igo's own keys, or its default. Empty if it has neither.
    pub(crate) fn get(&self, key: &str) -> &str {
        let default = || KNOWN.iter().find(|(known, _)| is_instance(key, known))?.1;
        let set = self.config.entries().get(key).map(|entry| entry.value.as_str());
        set.or_else(default).unwrap_or_default()
    }

    /// Keys in igo's own sections that no plugin has, and that would stop the start.
    pub(crate) fn unknown_keys(&self) -> impl Iterator<Item = &str> {
        self.config.entries().keys().map(String::as_str).filter(|key| {
            KNOWN.iter().any(|(known, _)| section(known) == section(key)) && !is_known(key)
        })
    }
}

/// Our `IGO_CONFIG`, for an app that runs in another folder: the path was meant from here.
pub(crate) fn absolute_config() -> Result<Option<(OsString, OsString)>> {
    let path = env::var_os("IGO_CONFIG").filter(|path| !path.is_empty());
    Ok(path.map(std::path::absolute).transpose()?.map(|path| ("IGO_CONFIG".into(), path.into())))
}

/// Whether the app will pass over this variable if it is empty. An empty probe path or webhook URL
/// turns that off, and a pool's empty URL is one that went missing, so those count as set.
fn is_unset_when_empty(variable: &str) -> bool {
    let key = variable.strip_prefix("IGO_").unwrap_or_default().to_lowercase().replace("__", ".");
    is_known(&key) && !key.ends_with("_path") && !key.ends_with("url")
}

pub(crate) fn section(key: &str) -> &str {
    key.split('.').next().unwrap_or(key)
}

pub(crate) fn is_known(key: &str) -> bool {
    KNOWN.iter().any(|(known, _)| is_instance(key, known))
}

fn is_instance(key: &str, pattern: &str) -> bool {
    key.split('.').count() == pattern.split('.').count()
        && key.split('.').zip(pattern.split('.')).all(|(part, known)| known == "*" || known == part)
}

/// For files that count in whole seconds.
pub(crate) fn seconds_up(duration: Duration) -> u64 {
    duration.as_millis().div_ceil(1000) as u64
}
