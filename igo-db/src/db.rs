//! The handle to one named database.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use futures_util::{FutureExt, TryFutureExt};
use igo_core::{
    App, Layer,
    config::{duration, non_empty},
    pool::{Options, Pool},
};
use serde::Deserialize;
use tokio_postgres::Row;

use crate::{
    Connection, Error, Params, Transaction,
    error::{at_most_one, exactly_one},
    manager::Manager,
    session::Outcome,
    url::Target,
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
    statement_cache: u16,
    #[serde(deserialize_with = "non_empty")]
    migrate_on_start: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        let Options { max_size, connect_timeout, acquire_timeout, .. } = options("");
        let (url, migrate_on_start) = Default::default();
        Self {
            url,
            max_size,
            connect_timeout,
            acquire_timeout,
            statement_cache: 256,
            migrate_on_start,
        }
    }
}

fn options(name: &str) -> Options {
    Options::new("Db", name, Layer::Database)
}

/// A pool of connections to one PostgreSQL database: the plugin `db_<name>`. Cheap to clone.
///
/// Dropping a query's future gives the statement 500 ms to finish, and then cancels it on the
/// server. Either way it may have taken effect.
#[derive(Debug, Clone)]
pub struct Db(Pool<Manager>);

impl Db {
    /// Connects to `db.<name>.url`, which for `main` may come from `DATABASE_URL`.
    pub async fn open(app: &mut App, name: &str) -> igo_core::Result<Self> {
        let settings: Settings = app.settings(&format!("db.{name}"))?;
        let key = format!("db.{name}.url");
        let variable = match name {
            "main" => "DATABASE_URL".to_owned(),
            _ => format!("IGO_DB__{}__URL", name.to_uppercase()),
        };
        let missing = format!("Db '{name}' needs a URL: set this key, or {variable}");
        app.config().require(&key, !settings.url.is_empty(), &missing)?;
        let target = Target::parse(&settings.url);
        let target =
            target.map_err(|error| app.config().invalid(&key, format_args!("{error:#}")))?;

        let mut options = options(name);
        options.max_size = settings.max_size;
        options.connect_timeout = settings.connect_timeout;
        options.acquire_timeout = settings.acquire_timeout;
        let cache_size = NonZeroUsize::new(settings.statement_cache.into());
        let db = Self(
            Pool::open(app, options, |sockets| Manager { target, cache_size, sockets }).await?,
        );
        if let Some(folder) = settings.migrate_on_start {
            db.migrate(folder).await?;
        }
        Ok(db)
    }

    /// Runs one statement and gives its rows.
    #[track_caller]
    pub fn query(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Vec<Row>, Error>> + Send {
        self.run(sql, params)
    }

    /// Runs one statement that gives exactly one row.
    #[track_caller]
    pub fn query_one(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Row, Error>> + Send {
        self.run(sql, params).map(|rows| exactly_one(rows?))
    }

    /// Runs one statement that gives one row or none.
    #[track_caller]
    pub fn query_opt(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Option<Row>, Error>> + Send {
        self.run(sql, params).map(|rows| at_most_one(rows?))
    }

    /// Runs one statement and gives the number of rows that it changed.
    #[track_caller]
    pub fn execute(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<u64, Error>> + Send {
        self.run(sql, params)
    }

    /// Begins a transaction, which rolls back unless it is committed.
    #[track_caller]
    pub fn transaction(&self) -> impl Future<Output = Result<Transaction, Error>> + Send {
        self.connection().and_then(Transaction::begin)
    }

    /// Borrows a connection, for the rest of tokio-postgres: `COPY`, scripts, savepoints.
    #[track_caller]
    pub fn connection(&self) -> impl Future<Output = Result<Connection, Error>> + Send {
        self.0.get().map(|pooled| Ok(Connection::new(pooled?)))
    }

    pub(crate) fn label(&self) -> &str {
        self.0.label()
    }

    #[track_caller]
    fn run<T: Outcome>(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<T, Error>> + Send {
        let connection = self.connection();
        async move { connection.await?.run_alone(sql, params).await }
    }
}
