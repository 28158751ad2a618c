//! The handle to one named cache.

use std::{path::PathBuf, time::Duration};

use futures_util::FutureExt;
use igo_core::{
    App, Layer,
    config::{duration, non_empty},
    pool::{Options, Pool},
};
use redis::{Cmd, FromRedisValue, cmd};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::timeout;

use crate::{
    Connection, Error,
    manager::{Manager, Target},
};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    #[serde(deserialize_with = "non_empty")]
    url: String,
    max_size: u32,
    #[serde(deserialize_with = "duration")]
    connect_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    acquire_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    command_timeout: Duration,
    #[serde(deserialize_with = "non_empty")]
    ca_file: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        let Options { max_size, connect_timeout, acquire_timeout, .. } = options("");
        let command_timeout = Duration::from_secs(5);
        Self {
            url: String::new(),
            max_size,
            connect_timeout,
            acquire_timeout,
            command_timeout,
            ca_file: None,
        }
    }
}

fn options(name: &str) -> Options {
    Options::new("Cache", name, Layer::Cache)
}

/// A pool of connections to one Redis server: the plugin `cache_<name>`. Cheap to clone.
///
/// A command whose future is dropped may still take effect.
#[derive(Debug, Clone)]
pub struct Cache {
    pool: Pool<Manager>,
    command_timeout: Duration,
}

impl Cache {
    /// Connects to `cache.<name>.url`, which for `main` may come from `REDIS_URL`.
    pub async fn open(app: &mut App, name: &str) -> igo_core::Result<Self> {
        let (config, key) = (app.config(), |key| format!("cache.{name}.{key}"));
        let settings: Settings = config.section(&format!("cache.{name}"))?;
        let variable = match name {
            "main" => "REDIS_URL".to_owned(),
            _ => format!("IGO_CACHE__{}__URL", name.to_uppercase()),
        };
        let missing = format!("Cache '{name}' needs a URL: set this key, or {variable}");
        config.require(&key("url"), !settings.url.is_empty(), &missing)?;
        let command_timeout = settings.command_timeout;
        config.require(
            &key("command_timeout"),
            !command_timeout.is_zero(),
            "must be above zero",
        )?;
        let target = Target::parse(&settings.url, settings.ca_file.as_deref());
        let target =
            target.map_err(|error| config.invalid(&key("url"), format_args!("{error:#}")))?;

        let mut options = options(name);
        options.max_size = settings.max_size;
        options.connect_timeout = settings.connect_timeout;
        options.acquire_timeout = settings.acquire_timeout;
        let pool = Pool::open(app, options, |sockets| Manager { target, sockets }).await?;
        Ok(Self { pool, command_timeout })
    }

    /// The value under `key`, if there is one.
    #[track_caller]
    pub fn get<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> impl Future<Output = Result<Option<T>, Error>> + Send {
        let decode = |json: Vec<u8>| serde_json::from_slice(&json).map_err(Error::value::<T>);
        let mut get = cmd("GET");
        get.arg(key);
        self.run::<Option<Vec<u8>>>(get).map(move |json| json?.map(decode).transpose())
    }

    /// Stores `value` under `key` for `ttl`, which counts as a millisecond at least.
    #[track_caller]
    pub fn set<T: Serialize + ?Sized>(
        &self,
        key: &str,
        value: &T,
        ttl: Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<'_, T> {
        // Redis adds it to the time of day, in 63 bits.
        let millis = ttl.as_millis().clamp(1, 1 << 62) as u64;
        let storing = match serde_json::to_vec(value) {
            Ok(json) => {
                Ok(self.run(std::mem::take(cmd("SET").arg(key).arg(json).arg("PX").arg(millis))))
            }
            Err(cause) => Err(Error::value::<T>(cause)),
        };
        async move { storing?.await }
    }

    /// Removes `key`, and tells whether it was there.
    #[track_caller]
    pub fn delete(&self, key: &str) -> impl Future<Output = Result<bool, Error>> + Send {
        self.run(std::mem::take(cmd("DEL").arg(key)))
    }

    /// The value under `key`, or else what `compute` gives, which is then stored for `ttl`.
    ///
    /// A stored value of another shape, such as an older release's, counts as missing. A failure to
    /// read is an error. A failure to store is only logged, since the value is there. Callers that
    /// miss at the same time each compute.
    #[track_caller]
    pub fn get_or_compute<T, E, Fut>(
        &self,
        key: &str,
        ttl: Duration,
        compute: impl FnOnce() -> Fut + Send,
    ) -> impl Future<Output = Result<T, E>> + Send
    where
        T: Serialize + DeserializeOwned + Send,
        E: From<Error>,
        Fut: Future<Output = Result<T, E>> + Send,
    {
        let cached = self.get(key);
        async move {
            match cached.await {
                Ok(Some(value)) => return Ok(value),
                Ok(None) | Err(Error::Value { .. }) => {}
                Err(error) => return Err(error.into()),
            }
            let value = compute().await?;
            let storing = self.set(key, &value, ttl);
            if let Err(error) = storing.await {
                tracing::warn!(target: "igo", "{} did not store a value: {error}", self.pool.label());
            }
            Ok(value)
        }
    }

    /// Borrows a connection, for every other command. No time-out applies to those.
    #[track_caller]
    pub fn connection(&self) -> impl Future<Output = Result<Connection, Error>> + Send + use<'_> {
        self.pool.get().map(|pooled| Ok(Connection::new(pooled?)))
    }

    #[track_caller]
    fn run<T: FromRedisValue>(
        &self,
        command: Cmd,
    ) -> impl Future<Output = Result<T, Error>> + Send + use<'_, T> {
        let connection = self.connection();
        async move {
            let mut connection = connection.await?;
            let pool = || self.pool.label().to_owned();
            match timeout(self.command_timeout, command.query_async(&mut connection)).await {
                Ok(Err(error)) if error.is_io_error() && self.pool.is_closed() => {
                    Err(Error::Closed { pool: pool() })
                }
                Ok(outcome) => Ok(outcome?),
                Err(_) => {
                    let reason = format!("no answer within {:?}", self.command_timeout);
                    Err(Error::Unavailable { pool: pool(), reason })
                }
            }
        }
    }
}
