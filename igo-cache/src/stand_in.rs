//! Caches that stand in for real ones: on the local server in development, and for one test.
//!
//! Each is one of the server's numbered databases.

use std::time::Duration;

use futures_util::FutureExt;
use igo_core::{
    __private::{PoolInternals, Store, local_server, override_setting, sandbox},
    App, Result,
    anyhow::{Context, ensure},
    pool::Pool,
};
use redis::{ErrorKind, aio::MultiplexedConnection, cmd};
use tokio::time::{Instant, sleep};
use url::Url;

use crate::{manager::Manager, settings::Settings, url::Target};

/// The `igo` command starts its server with this many databases.
const LOCAL_DATABASES: u32 = 1024;
/// How long a test waits while other tests use every database.
const WAIT_LIMIT: Duration = Duration::from_secs(300);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Reads the settings of the cache `name`, after pointing them at a stand-in if one is called for.
pub(crate) async fn settings(app: &mut App, name: &str) -> Result<Settings> {
    let key = format!("cache.{name}.url");
    if let Some(server) = local_server(app.config(), "cache", name) {
        override_setting(app, &key, &with_database(&server, local_number(name))?);
    }
    let settings = Settings::read(app.config(), name)?;
    let Some(sandbox) = sandbox(app) else { return Ok(settings) };
    let claiming = Box::pin(claim_for_test(app, &settings));
    let url = sandbox
        .url_for(&settings.url, claiming)
        .await
        .with_context(|| format!("cannot give this test its own cache for cache.{name}"))?;
    override_setting(app, &key, &url);
    Settings::read(app.config(), name)
}

/// A name must get the same number in every run and release, and never the 0 that `main` has.
fn local_number(name: &str) -> u32 {
    let mut hash = 0_u32;
    for byte in name.bytes() {
        hash = hash.wrapping_mul(31).wrapping_add(byte.into());
    }
    1 + hash % (LOCAL_DATABASES - 1)
}

async fn claim_for_test(app: &App, settings: &Settings) -> Result<Store> {
    let server = settings.server()?;
    let reserved = databases_of(app, settings);
    let manager = |sockets| Manager::new(server, settings.limits.connect_timeout, sockets);
    // This pool is no plugin of the app, so its connection outlives the app's shutdown.
    let pool = Pool::detached(app, settings.limits.clone(), manager)?;
    let mut link = pool.manager().connect_standalone().await?;
    let number = wait_for_database(&mut link.redis, &reserved).await?;
    let removal = async move {
        cmd("FLUSHDB").exec_async(&mut link.redis).await?;
        // The claim lasts as long as the connection, which must therefore live until here.
        drop(link);
        drop(pool);
        Ok(())
    };
    Ok(Store { url: with_database(&settings.url, number)?, removal: removal.boxed() })
}

/// Returns the databases that the app's URLs lead to. No test takes one, even while it is empty.
fn databases_of(app: &App, settings: &Settings) -> Vec<i64> {
    let mut urls = vec![settings.url.clone()];
    for (key, entry) in app.config().entries() {
        if key.starts_with("cache.") && key.ends_with(".url") {
            urls.push(entry.value.clone());
        }
    }
    if let Some(sandbox) = sandbox(app) {
        urls.extend(sandbox.replaced_urls());
    }
    urls.iter().filter_map(|url| Target::parse(url).ok()).map(|target| target.login.db()).collect()
}

async fn wait_for_database(redis: &mut MultiplexedConnection, reserved: &[i64]) -> Result<u32> {
    let began = Instant::now();
    loop {
        if let Some(number) = claim_any(redis, reserved).await? {
            return Ok(number);
        }
        sleep(RETRY_PAUSE).await;
        ensure!(
            began.elapsed() < WAIT_LIMIT,
            "other tests have every database of the server. Run fewer at once, with --test-threads"
        );
    }
}

/// Selects an empty database that no other test has. Returns `None` if other tests have them all.
///
/// The claim is the connection's name, so it ends when the connection does. A database with keys
/// in it may be somebody's data, and is never taken.
async fn claim_any(redis: &mut MultiplexedConnection, reserved: &[i64]) -> Result<Option<u32>> {
    let mut others_are_running = false;
    for number in (1..).filter(|number| !reserved.contains(&i64::from(*number))) {
        match cmd("SELECT").arg(number).exec_async(redis).await {
            // The server has no database with so high a number.
            Err(error) if matches!(error.kind(), ErrorKind::Server(_)) => break,
            selected => selected?,
        }
        let name = format!("igo-test-{number}");
        // In one transaction, so that the first of two rivals does not see the second.
        let (clients, keys): (String, u64) = redis::pipe()
            .atomic()
            .add_command(cmd("CLIENT").arg("LIST").clone())
            .add_command(cmd("CLIENT").arg("SETNAME").arg(&name).clone())
            .ignore()
            .cmd("DBSIZE")
            .query_async(redis)
            .await?;
        let is_taken = clients.contains(&format!(" name={name} "));
        if !is_taken && keys == 0 {
            return Ok(Some(number));
        }
        cmd("CLIENT").arg("SETNAME").arg("").exec_async(redis).await?;
        others_are_running |= is_taken;
    }
    ensure!(
        others_are_running,
        "the server has no empty database to spare. Empty one with FLUSHDB"
    );
    Ok(None)
}

fn with_database(url: &str, number: u32) -> Result<String> {
    let mut url = Url::parse(url.trim())?;
    let kept: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| name != "db").collect();
    if !url.scheme().ends_with("unix") {
        url.set_path("");
    }
    url.query_pairs_mut().clear().extend_pairs(kept).append_pair("db", &number.to_string());
    Ok(url.into())
}
