//! Databases that stand in for real ones: on the local server in development, and for one test.
//!
//! A test's database is a copy of a template that has the migrations applied.

use std::path::Path;

use futures_util::FutureExt;
use igo_core::{
    __private::{PoolInternals, Store, local_server, override_setting, sandbox},
    App, Result,
    anyhow::Context,
    pool::Pool,
};

use crate::{
    Db, migrate,
    scratch::{Server, hash},
    session::Manager,
    settings::Settings,
    url::split_credentials,
};

const DEFAULT_MIGRATIONS: &str = "migrations";

/// Reads the settings of the pool `name`, after pointing them at a stand-in if one is called for.
pub(crate) async fn settings(app: &mut App, name: &str) -> Result<Settings> {
    let key = |key| format!("db.{name}.{key}");
    if let Some(server) = local_server(app.config(), "db", name) {
        let settings = Settings::read(&app.config().clone().set(&key("url"), &server), name)?;
        create_if_missing(&detached(app, &settings)?, name).await?;
        override_setting(app, &key("url"), &with_database(&server, name));
    }
    let mut settings = Settings::read(app.config(), name)?;
    let Some(sandbox) = sandbox(app) else { return Ok(settings) };

    let folder = &mut settings.queries.migrate_on_start;
    if name == "main" && folder.is_none() && Path::new(DEFAULT_MIGRATIONS).is_dir() {
        *folder = Some(DEFAULT_MIGRATIONS.into());
        override_setting(app, &key("migrate_on_start"), DEFAULT_MIGRATIONS);
    }
    let url = sandbox.url_for(&settings.url, Box::pin(create_for_test(app, &settings))).await;
    let url =
        url.with_context(|| format!("cannot give this test its own database for db.{name}"))?;
    override_setting(app, &key("url"), &url);
    Settings::read(app.config(), name)
}

async fn create_if_missing(db: &Db, database: &str) -> Result {
    let server = Server::take_turn(db).await?;
    if !server.databases_named(database).await?.iter().any(|name| name == database) {
        // `Pool::detached` has checked that the name has only letters, digits and underscores.
        server.run(&format!("create database \"{database}\"")).await?;
    }
    server.end_turn().await
}

async fn create_for_test(app: &App, settings: &Settings) -> Result<Store> {
    let db = detached(app, settings)?;
    let server = Server::take_turn(&db).await?;
    let template = match &settings.queries.migrate_on_start {
        Some(folder) => migrated_template(&db, &server, folder).await?,
        None => "template1".to_owned(),
    };
    let scratch = server.create_scratch("test", &template).await?;
    let url = with_database(&settings.url, &scratch.name);
    Ok(Store { url, removal: scratch.remove().boxed() })
}

/// Returns the template for the files that are in `folder` now. It replaces that for other files.
async fn migrated_template(db: &Db, server: &Server, folder: &Path) -> Result<String> {
    let checksums = migrate::checksums(folder);
    let checksums = checksums.with_context(|| format!("cannot read {}", folder.display()))?;
    let family = server.prefix("template", db.label()).await?;
    let template = format!("{family}{}", hash(&checksums));
    let existing = server.databases_named(&family).await?;
    if existing.contains(&template) {
        return Ok(template);
    }
    for stale in existing.iter().filter(|name| name[family.len()..].parse::<u64>().is_ok()) {
        server.drop_database(stale).await?;
    }

    // It gets its name only when it is complete.
    let draft = format!("{family}0");
    server.run(&format!("create database {draft}")).await?;
    db.on_database(&draft).migrate(folder).await?;
    let disconnect = format!(
        "select pg_terminate_backend(pid) from pg_stat_activity \
         where datname = '{draft}' and usename = session_user"
    );
    server.run(&disconnect).await?;
    server.run(&format!("alter database {draft} rename to {template}")).await?;
    Ok(template)
}

/// A pool that is no plugin of the app.
fn detached(app: &App, settings: &Settings) -> Result<Db> {
    let manager = Manager::from_settings(app, settings)?;
    Ok(Db { pool: Pool::detached(app, settings.pool_options(), manager)? })
}

/// As in libpq, the parameter overrules the database in the URL's path.
fn with_database(url: &str, database: &str) -> String {
    let url = url.trim();
    // A password may hold a `?`.
    let (_scheme, rest) = url.split_once("://").unwrap_or_default();
    let (_credentials, rest) = split_credentials(rest);
    let separator = if rest.contains('?') { '&' } else { '?' };
    format!("{url}{separator}dbname={database}")
}
