//! igo-cache, against Redis.

mod abandoned;
mod borrowing;
mod closing;
mod commands;
mod computing;
mod connecting;
mod outages;
mod subscribe;

use std::time::Duration;

use igo_cache::Cache;
use igo_core::{Config, StartError};
use igo_tests::{Redis, eventually};

use crate::fixtures::Embedded;

const HOUR: Duration = Duration::from_secs(3600);

/// Starts an app with one cache, whose pool lends one connection.
fn try_open(url: &str, config: Config) -> Result<Embedded<Cache>, StartError> {
    let config = config.set("cache.main.url", url).set("cache.main.max_size", 1);
    Embedded::try_start(config, async |app| Cache::open(app, "main").await)
}

#[track_caller]
fn open(url: &str, config: Config) -> Embedded<Cache> {
    try_open(url, config).unwrap()
}

/// Waits until the server's `INFO clients` has `line`.
#[track_caller]
fn wait_for_clients(redis: &Redis, line: &str) {
    eventually(line, || redis.command("INFO clients").lines().any(|found| found == line));
}

/// Whether the cache passes its health check within `limit`.
fn is_healthy(app: &Embedded<Cache>, limit: Duration) -> bool {
    let (_plugin, health) = app.run(app.app.check(limit)).remove(0);
    health.is_ok()
}
