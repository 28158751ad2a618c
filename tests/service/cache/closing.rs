//! The close, and the commands that it finds in flight.

use futures_util::FutureExt;
use igo_cache::Error;
use igo_core::Report;
use igo_tests::{Redis, assert_has};

use super::{HOUR, open, wait_for_clients};
use crate::fixtures::settings;

#[test]
#[ignore = "needs Redis"]
fn a_closed_cache_refuses_every_use_and_has_no_socket() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    wait_for_clients(&redis, "connected_clients:2");
    app.expect_clean();
    let error = app.run(app.state.get::<u8>("key")).unwrap_err();
    assert!(matches!(error, Error::Closed { .. }));
    assert_eq!(error.to_string(), "Cache 'main' is closed: the application is shutting down.");
    wait_for_clients(&redis, "connected_clients:1");
}

/// Shuts down while the server holds a command for `pause_millis`. The close may take `limit`.
fn close_during_a_command(pause_millis: u32, limit: &str) -> (Result<(), Error>, Report) {
    let redis = Redis::start();
    let config = settings().set("cache.main.command_timeout", "1h");
    let app = open(&redis.url(), config.set("shutdown.timeouts.cache_main", limit));
    redis.command(&format!("CLIENT PAUSE {pause_millis} WRITE"));
    let mut storing = Box::pin(app.state.set("key", &1, HOUR));
    assert!(app.run(async { storing.as_mut().now_or_never() }).is_none());
    app.run(async { tokio::join!(storing, app.app.shutdown()) })
}

#[test]
#[ignore = "needs Redis"]
fn the_close_waits_for_a_command_in_flight() {
    let (stored, report) = close_during_a_command(1500, "1m");
    stored.unwrap();
    assert!(report.is_clean());
}

#[test]
#[ignore = "needs Redis"]
fn the_close_names_a_command_that_it_cuts() {
    let (stored, report) = close_during_a_command(600_000, "3s");
    assert!(matches!(stored, Err(Error::Closed { .. })));
    assert_has(&report.failures[0].message, &["1 command(s) ran", file!()]);
}
