//! Databases that stand in for real ones: on the local server in development, and for one test.
//!
//! A test's database is a copy of a template that has the migrations applied. All of this is done
//! from the database that the URL names, in which nothing is created or changed.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    time::Duration,
};

use futures_util::FutureExt;
use igo_core::{
    __private::{PoolInternals, Store, local_server, override_setting, sandbox},
    App, Config, Result,
    anyhow::Context,
    pool::Pool,
};
use tokio_postgres::Client;

use crate::{
    Connection, Db, error::explained, migrate, session::Manager, settings::Settings,
    url::split_credentials,
};

/// The advisory lock under which databases are created: "igo_make" in ASCII.
const CREATING: i64 = 0x6967_6f5f_6d61_6b65;
/// The first key of the advisory lock that a running test holds for its database: "igot" in ASCII.
const IN_USE: i32 = 0x6967_6f74;
const DEFAULT_MIGRATIONS: &str = "migrations";

/// Reads the settings of the pool `name`, after pointing them at a stand-in if one is called for.
pub(crate) async fn settings(app: &mut App, name: &str) -> Result<Settings> {
    let key = |key| format!("db.{name}.{key}");
    if let Some(server) = local_server(app.config(), "db", name) {
        let settings = Settings::read(&app.config().clone().set(&key("url"), &server), name)?;
        let connection = connect(app, &settings).await?;
        create_if_missing(&connection, name).await?;
        override_setting(app, &key("url"), &with_database(&server, name));
    }
    let mut settings = Settings::read(app.config(), name)?;
    let Some(sandbox) = sandbox(app) else { return Ok(settings) };

    let folder = &mut settings.queries.migrate_on_start;
    if name == "main" && folder.is_none() && Path::new(DEFAULT_MIGRATIONS).is_dir() {
        *folder = Some(DEFAULT_MIGRATIONS.into());
        override_setting(app, &key("migrate_on_start"), DEFAULT_MIGRATIONS);
    }
    let url = sandbox.url_for(&settings.url, Box::pin(create_for_test(app, name, &settings))).await;
    let url =
        url.with_context(|| format!("cannot give this test its own database for db.{name}"))?;
    override_setting(app, &key("url"), &url);
    Settings::read(app.config(), name)
}

async fn create_if_missing(server: &Client, database: &str) -> Result {
    take_turn(server).await?;
    if !names_like(server, database).await?.iter().any(|name| name == database) {
        // `Pool::detached` has checked that the name has only letters, digits and underscores.
        run(server, &format!("create database \"{database}\"")).await?;
    }
    end_turn(server).await
}

async fn create_for_test(app: &App, name: &str, settings: &Settings) -> Result<Store> {
    let server = connect(app, settings).await?;
    take_turn(&server).await?;
    // Advisory locks count only within one database, so the names say from which one they were made.
    let origin: String =
        server.query_typed_one("select current_database()::text", &[]).await?.get(0);
    let prefix = format!("igo_test_{:08x}_", hash(&origin) as u32);
    drop_abandoned(&server, &prefix).await?;

    let template = match &settings.queries.migrate_on_start {
        Some(folder) => {
            let family = format!("igo_template_{:08x}_", hash(&(&origin, name)) as u32);
            migrated_template(app, name, settings, &server, &family, folder).await?
        }
        None => "template1".to_owned(),
    };
    let number = fastrand::i32(1..);
    let database = format!("{prefix}{number}");
    run(&server, &format!("select pg_advisory_lock({IN_USE}, {number})")).await?;
    run(&server, &format!("create database {database} template {template}")).await?;
    end_turn(&server).await?;

    let url = with_database(&settings.url, &database);
    Ok(Store { url, removal: async move { drop_database(&server, &database).await }.boxed() })
}

/// Drops the databases of tests that were killed, whose locks nobody holds any more.
async fn drop_abandoned(server: &Client, prefix: &str) -> Result {
    for database in names_like(server, prefix).await? {
        let Ok(number) = database[prefix.len()..].parse::<u32>() else { continue };
        let try_lock = format!("select pg_try_advisory_xact_lock({IN_USE}, {number})");
        if server.query_typed_one(&try_lock, &[]).await?.get(0) {
            drop_database(server, &database).await?;
        }
    }
    Ok(())
}

/// Returns the template for the files that are in `folder` now. It replaces that for other files.
async fn migrated_template(
    app: &App,
    name: &str,
    settings: &Settings,
    server: &Client,
    family: &str,
    folder: &Path,
) -> Result<String> {
    let checksums = migrate::checksums(folder);
    let checksums = checksums.with_context(|| format!("cannot read {}", folder.display()))?;
    let template = format!("{family}{}", hash(&checksums));
    let existing = names_like(server, family).await?;
    if existing.contains(&template) {
        return Ok(template);
    }
    for stale in existing.iter().filter(|name| name[family.len()..].parse::<u64>().is_ok()) {
        drop_database(server, stale).await?;
    }

    // It gets its name only when it is complete.
    let draft = format!("{family}0");
    run(server, &format!("create database {draft}")).await?;
    let url = with_database(&settings.url, &draft);
    let config: Config = app.config().clone().set(&settings.key("url"), url);
    pool(app, &Settings::read(&config, name)?)?.migrate(folder).await?;
    let disconnect = "select pg_terminate_backend(pid) from pg_stat_activity";
    run(server, &format!("{disconnect} where datname = '{draft}' and usename = session_user"))
        .await?;
    run(server, &format!("alter database {draft} rename to {template}")).await?;
    Ok(template)
}

/// A pool that is no plugin of the app, and so outlives its shutdown.
fn pool(app: &App, settings: &Settings) -> Result<Db> {
    let manager = Manager::from_settings(app.config(), settings)?;
    Ok(Db { pool: Pool::detached(app, settings.pool_options(), manager)? })
}

async fn connect(app: &App, settings: &Settings) -> Result<Connection> {
    let pool = pool(app, settings)?;
    // A borrower would wait for its whole time-out before it heard why the server cannot be reached.
    let trial = pool.pool.manager().open(None).await;
    trial.with_context(|| format!("{} cannot connect", pool.label()))?;
    Ok(pool.connection().await?)
}

async fn take_turn(server: &Client) -> Result {
    let try_lock = format!("select pg_try_advisory_lock({CREATING})");
    // A statement that waited for the lock could run into the server's `statement_timeout`.
    while !server.query_typed_one(&try_lock, &[]).await?.get::<_, bool>(0) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}

async fn end_turn(server: &Client) -> Result {
    run(server, &format!("select pg_advisory_unlock({CREATING})")).await
}

async fn names_like(server: &Client, prefix: &str) -> Result<Vec<String>> {
    let rows = server.query_typed("select datname::text from pg_database", &[]).await?;
    let names = rows.iter().map(|row| row.get::<_, String>(0));
    Ok(names.filter(|name| name.starts_with(prefix)).collect())
}

async fn drop_database(server: &Client, database: &str) -> Result {
    run(server, &format!("drop database if exists {database} with (force)")).await
}

async fn run(server: &Client, sql: &str) -> Result {
    server.batch_execute(sql).await.map_err(explained)
}

/// As in libpq, the parameter overrules the database in the URL's path.
fn with_database(url: &str, database: &str) -> String {
    let url = url.trim();
    // A password may hold a `?`.
    let (_scheme, rest) = url.split_once("://").unwrap_or_default();
    let has_query = split_credentials(rest).1.contains('?');
    format!("{url}{}dbname={database}", if has_query { '&' } else { '?' })
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
