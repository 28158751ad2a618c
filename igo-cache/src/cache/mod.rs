//! The handle to one named cache.

mod compute;

use std::{fmt, panic::Location, sync::Arc, time::Duration};

use futures_util::{FutureExt, Stream, StreamExt};
use igo_core::{
    __private::PoolInternals,
    App,
    anyhow::bail,
    pool::{Pool, Subscription},
};
use redis::{Cmd, FromRedisValue, cmd};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;

use crate::{
    Connection, Error,
    manager::{Link, Manager},
    plugin::CachePlugin,
    shared::{Caller, Shared},
    span, stand_in,
};

/// How long start-up waits for a server that has `required = false`.
const OPTIONAL_START: Duration = Duration::from_secs(1);
/// Redis adds a TTL to the current time, and the sum must fit in 63 bits.
const MAX_TTL_MILLIS: u128 = 1 << 62;

/// One Redis server: the plugin `cache_<name>`. Cheap to clone.
///
/// The commands on this type share one multiplexed connection, and [`connection`](Self::connection)
/// lends other connections from a pool. A command whose future is dropped may still take effect. No
/// command is ever sent twice.
#[derive(Clone)]
pub struct Cache {
    shared: Arc<Shared>,
}

impl Cache {
    /// Connects to `cache.<name>.url`, which for `main` may come from `REDIS_URL`.
    ///
    /// With `required = false` this succeeds even if the server cannot be reached. It still fails
    /// if the server refuses the password.
    pub async fn open(app: &mut App, name: &str) -> igo_core::Result<Self> {
        let settings = Box::pin(stand_in::settings(app, name)).await?;
        let key = format!("cache.{name}.url");
        let server = settings
            .server()
            .map_err(|error| app.config().invalid(&key, format_args!("{error:#}")))?;
        let connect_timeout = settings.limits.connect_timeout;
        let manager = |sockets| Manager::new(server, connect_timeout, sockets);
        let pool = Pool::detached(app, settings.limits.clone(), manager)?;
        let shared = Shared::new(settings, pool);
        app.add(CachePlugin { shared: shared.clone() });

        let first = connect_at_start(&shared).await;
        if let Err(cause) = &first
            && !shared.tolerates(cause)
        {
            bail!("{} cannot connect: {cause:#}", shared.label());
        }
        shared.keep_connected(first);
        Ok(Self { shared })
    }

    /// Returns the value under `key`, if there is one.
    #[track_caller]
    pub fn get<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> impl Future<Output = Result<Option<T>, Error>> + Send {
        self.read_json(key, Location::caller()).map(|stored| match stored? {
            Some(json) => serde_json::from_slice(&json).map(Some).map_err(Error::value::<T>),
            None => Ok(None),
        })
    }

    /// Stores `value` under `key` for `ttl`. A `ttl` below one millisecond is rounded up to that.
    #[track_caller]
    pub fn set<T: Serialize + ?Sized>(
        &self,
        key: &str,
        value: &T,
        ttl: Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<'_, T> {
        // The command is made now, so that the future borrows neither the key nor the value.
        let storing = match serde_json::to_vec(value) {
            Ok(json) => Ok(self.run(set_command(key, &json, ttl))),
            Err(cause) => Err(Error::value::<T>(cause)),
        };
        async move { storing?.await }
    }

    /// Removes `key`, and returns whether it existed.
    #[track_caller]
    pub fn delete(&self, key: &str) -> impl Future<Output = Result<bool, Error>> + Send {
        let mut delete = cmd("DEL");
        delete.arg(key);
        let deleting = self.run(delete);
        async move {
            self.shared.flights.outdate(key);
            deleting.await
        }
    }

    /// Removes `key` after the data that it caches has changed. Unlike [`delete`](Self::delete),
    /// this returns no error: if Redis is unavailable, the failure is logged, and the old value
    /// stays until it expires.
    #[track_caller]
    pub fn invalidate(&self, key: &str) -> impl Future<Output = ()> + Send {
        let deleting = self.delete(key);
        async move {
            if let Err(error) = deleting.await {
                self.log_ignored_error("remove", &error);
            }
        }
    }

    /// Borrows a connection, for the commands that have no method here. No timeout applies to
    /// commands on it.
    #[track_caller]
    pub fn connection(&self) -> impl Future<Output = Result<Connection, Error>> + Send + use<'_> {
        let borrowing = self.shared.pool.get();
        async move {
            if let Some(reason) = self.tolerated_outage() {
                return Err(self.shared.unavailable(reason));
            }
            Ok(Connection::new(borrowing.await?, self.shared.clone()))
        }
    }

    /// Subscribes to the messages that are published on `channel` from now on, using a dedicated
    /// connection.
    ///
    /// The subscription reconnects automatically, reports when messages may have been missed, and
    /// ends when the drain begins. With `required = false`, subscribing succeeds even while the
    /// server is unavailable.
    pub async fn subscribe(&self, channel: &str) -> Result<Subscription<Vec<u8>>, Error> {
        let pool = &self.shared.pool;
        if pool.is_closed() {
            return Err(Error::Closed { pool: self.shared.label() });
        }
        let channel = Arc::<str>::from(channel);
        let mut first = None;
        if self.tolerated_outage().is_none() {
            match messages_on(pool.clone(), channel.clone()).await {
                Ok(messages) => first = Some(messages),
                Err(cause) if self.shared.tolerates(&cause) => {}
                Err(cause) => return Err(self.shared.unavailable(format!("{cause:#}"))),
            }
        }
        Ok(pool.subscription(first, move |pool| messages_on(pool, channel.clone())))
    }

    fn read_json(
        &self,
        key: &str,
        caller: Caller,
    ) -> impl Future<Output = Result<Option<Vec<u8>>, Error>> + Send {
        let mut get = Cmd::with_capacity(2, "GET".len() + key.len());
        get.arg("GET").arg(key);
        self.run_for(get, caller)
    }

    #[track_caller]
    fn run<T: FromRedisValue>(
        &self,
        command: Cmd,
    ) -> impl Future<Output = Result<T, Error>> + Send + use<'_, T> {
        self.run_for(command, Location::caller())
    }

    async fn run_for<T: FromRedisValue>(&self, command: Cmd, caller: Caller) -> Result<T, Error> {
        let span = span::begin(&self.shared, &command);
        let answer = self.shared.run(&command, caller).await;
        let answer = answer.inspect_err(|error| span::fail(&span, error))?;
        T::from_redis_value(answer).map_err(|error| Error::Redis(error.into()))
    }

    /// Why the server cannot be reached, if that is known and the cache is optional.
    fn tolerated_outage(&self) -> Option<String> {
        if self.shared.settings.required { None } else { self.shared.outage() }
    }

    /// Logs an error that is not returned to the caller. It logs nothing during an outage of an
    /// optional cache, because the outage has already been logged once.
    fn log_ignored_error(&self, verb: &str, error: &Error) {
        if self.tolerated_outage().is_none() {
            tracing::warn!(target: "igo", "{} did not {verb} a value: {error}", self.shared.label());
        }
    }
}

fn set_command(key: &str, json: &[u8], ttl: Duration) -> Cmd {
    let millis = ttl.as_millis().clamp(1, MAX_TTL_MILLIS) as u64;
    let mut set = cmd("SET");
    set.arg(key).arg(json).arg("PX").arg(millis);
    set
}

async fn connect_at_start(shared: &Shared) -> igo_core::Result<Link> {
    let connecting = Box::pin(shared.pool.manager().connect_standalone());
    if shared.settings.required {
        return connecting.await;
    }
    match timeout(OPTIONAL_START, connecting).await {
        Ok(connected) => connected,
        Err(_) => bail!("no answer within {OPTIONAL_START:?}"),
    }
}

/// Opens a connection that is subscribed to `channel`.
async fn messages_on(
    pool: Pool<Manager>,
    channel: Arc<str>,
) -> igo_core::Result<impl Stream<Item = Vec<u8>>> {
    let messages = Box::pin(pool.manager().subscribe(&channel)).await?;
    Ok(messages.map(|message| message.get_payload_bytes().to_vec()))
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.shared.pool.label()).finish()
    }
}
