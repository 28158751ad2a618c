//! An sqlx pool as an igo plugin.

use std::{io, time::Duration};

use igo_core::{
    __private::PoolInternals,
    App, Context, Gauge, Layer, Plugin, Result,
    anyhow::{anyhow, bail, ensure},
    async_trait,
    pool::Pool,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::{
    ConnectOptions, Connection, Executor, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::time::{Instant, timeout};

use crate::{
    Db, open,
    session::{Manager, STOP_ON_DISCONNECT},
    settings::Settings,
    url::Target,
};

/// The keys of a URL that sqlx supports.
const SUPPORTED: [&str; 12] = [
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "options",
    "application_name",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "statement-cache-capacity",
];

/// Opens an sqlx pool with the settings of `db.<name>`, and adds it as the plugin `sqlx_<name>`.
///
/// The pool gets igo's local server, migrations, `/health` check and gauges, and is closed in the
/// database layer. Queries go directly through sqlx: `query_timeout` does not apply to them, and a
/// query that is cut at shutdown is not cancelled on the server.
///
/// # Errors
///
/// It fails if no connection can be made, and if the URL asks for something that sqlx cannot do,
/// such as several hosts.
pub async fn open_sqlx(app: &mut App, name: &str) -> Result<PgPool> {
    let settings = open::prepare(app, name).await?;
    let limits = settings.pool_options();
    let manager = Manager::from_settings(app, &settings)?;
    // Creating this pool validates the name and the limits. It opens no connection unless there are
    // migrations to run.
    let migrator = Db { pool: Pool::detached(app, limits.clone(), manager)? };
    let target = Target::parse(&settings.url)?;
    let options = connect_options(&target, &settings);
    let options = options.map_err(|error| settings.invalid_url(app.config(), &error))?;

    let limit = target.connect_timeout.unwrap_or(settings.limits.connect_timeout);
    if let Err(error) = try_to_connect(&options, limit).await {
        bail!("{} cannot connect: {}", migrator.label(), target.redact(error.to_string()));
    }
    if let Some(folder) = &settings.queries.migrate_on_start {
        migrator.migrate(folder).await?;
    }

    let unless_zero = |limit: Duration| Some(limit).filter(|limit| !limit.is_zero());
    let mut pool_options = PgPoolOptions::new();
    if !app.mode().is_service() {
        pool_options = pool_options.after_connect(|connection, _| {
            Box::pin(async {
                // A server that cannot do this is used all the same.
                let _ = connection.execute(STOP_ON_DISCONNECT).await;
                Ok(())
            })
        });
    }
    let pool = pool_options
        .max_connections(limits.max_size)
        .acquire_timeout(limits.acquire_timeout)
        .max_lifetime(unless_zero(limits.max_lifetime))
        .idle_timeout(unless_zero(limits.idle_timeout))
        .connect_lazy_with(options);
    app.add(Sqlx { name: format!("sqlx_{name}"), pool: pool.clone() });
    Ok(pool)
}

/// The sqlx pool would retry until its timeout, and then report only the timeout and not the cause.
async fn try_to_connect(options: &PgConnectOptions, limit: Duration) -> sqlx::Result<()> {
    let trial = async { options.connect().await?.close().await };
    timeout(limit, trial).await.map_err(io::Error::from)?
}

/// Translates the URL for sqlx, and refuses the parameters that sqlx does not support. sqlx itself
/// would ignore such a parameter and log it with its value.
fn connect_options(target: &Target, settings: &Settings) -> Result<PgConnectOptions> {
    let mut keys = Target::keys(&settings.url)?;
    let host = match target.hosts.as_slice() {
        [host, ..] if !keys.contains_key("host") => host,
        [host] => host,
        _ => bail!("sqlx takes only one host"),
    };
    if let Some(password) = target.config(host)?.get_password() {
        keys.insert("password".into(), str::from_utf8(password)?.into());
    }
    keys.insert("port".into(), host.port.to_string());
    keys.insert("statement-cache-capacity".into(), settings.queries.statement_cache.to_string());
    // As in libpq, a root certificate makes `require` check the chain.
    let root = keys.get("sslrootcert").map(String::as_str);
    let stricter_mode = match (root, keys.get("sslmode").map(String::as_str)) {
        (Some("system"), _) => Some("verify-full"),
        (Some(_), Some("require")) => Some("verify-ca"),
        _ => None,
    };
    if let Some(mode) = stricter_mode {
        keys.insert("sslmode".into(), mode.into());
    }

    let mut url = "postgres://?".to_owned();
    for (key, value) in &keys {
        match (key.as_str(), value.as_str()) {
            ("sslrootcert", "system") | ("passfile" | "connect_timeout", _) => continue,
            ("target_session_attrs", "any") | ("channel_binding", "disable" | "prefer") => continue,
            _ => {}
        }
        ensure!(SUPPORTED.contains(&key.as_str()), "sqlx does not support {key}");
        url += &format!("{key}={}&", utf8_percent_encode(value, NON_ALPHANUMERIC));
    }
    url.parse().map_err(|_| anyhow!("sqlx cannot use this URL"))
}

struct Sqlx {
    name: String,
    pool: PgPool,
}

#[async_trait]
impl Plugin for Sqlx {
    fn name(&self) -> &str {
        &self.name
    }

    fn layer(&self) -> Layer {
        Layer::Database
    }

    fn closes_in_parallel(&self) -> bool {
        true
    }

    /// sqlx waits indefinitely for borrowed connections. This gives up before the deadline, so that
    /// it can still report how many are in use.
    async fn close(&self, cx: &Context) -> Result {
        let allowed = match cx.deadline() {
            Some(deadline) => deadline.duration_since(Instant::now()),
            None => Duration::MAX,
        };
        let closing = timeout(allowed - allowed / 4, self.pool.close()).await;
        closing.map_err(|_| anyhow!("cut {} connection(s) still in use", self.pool.size()))
    }

    async fn check(&self) -> Result {
        // Acquiring is enough: sqlx tests a connection before it lends it, and closes the
        // connection if the test fails or is dropped.
        self.pool.acquire().await?;
        Ok(())
    }

    fn gauges(&self) -> Vec<Gauge> {
        let open = f64::from(self.pool.size());
        let idle = self.pool.num_idle() as f64;
        let most = self.pool.options().get_max_connections();
        vec![
            Gauge::new("pool_connections", "Open connections.", open),
            Gauge::new("pool_in_use", "Borrowed connections.", open - idle),
            Gauge::new("pool_max_size", "The maximum number of connections.", most.into()),
        ]
    }
}
