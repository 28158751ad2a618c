//! Commands and health checks whose callers give up.

use std::{fs, time::Duration};

use futures_util::FutureExt;
use igo_tests::{Redis, Relay, Signal, Wire, eventually, get};
use tokio::time::{sleep, timeout};

use super::{HOUR, open};
use crate::fixtures::{Specimen, settings};

/// Sends a request, and leaves once its handler has begun.
fn abandon(specimen: &Specimen, line: &str) {
    let mut client = Wire::asking(specimen.address(), line);
    client.half_close();
    while client.bytes_until_close(1).is_some() {}
}

fn peak_mebibytes(specimen: &Specimen) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", specimen.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() / 1024
}

#[test]
#[ignore = "needs Redis"]
fn health_requests_whose_clients_leave_cost_no_connection() {
    let redis = Redis::start();
    let name = Relay::to(redis.address);
    let specimen = Specimen::start(&[
        ("REDIS_URL", &Redis::url_at(name.address)),
        ("IGO_HTTP__HEALTH_TIMEOUT", "1h"),
        ("IGO_CACHE__MAIN__COMMAND_TIMEOUT", "1h"),
    ]);
    redis.process.freeze();
    for _ in 0..20 {
        abandon(&specimen, "GET /health");
    }
    redis.process.signal(Signal::CONT);
    assert_eq!(get(specimen.address(), "/health").status, 200);
    assert_eq!(name.connections(), 1);
}

#[test]
#[ignore = "needs Redis"]
fn a_silent_connection_is_replaced_though_its_only_caller_gave_up() {
    let redis = Redis::start();
    let name = Relay::to(redis.address);
    let app =
        open(&Redis::url_at(name.address), settings().set("cache.main.command_timeout", "1s"));
    name.mute();
    let hasty = async { timeout(Duration::from_millis(300), app.state.set("key", &1, HOUR)).await };
    assert!(!matches!(app.run(hasty), Ok(Ok(()))));
    eventually("it reconnects", || name.connections() > 1);
    eventually("it works", || app.run(app.state.set("key", &1, HOUR)).is_ok());
}

#[test]
#[ignore = "needs Redis"]
fn a_connection_that_is_only_idle_is_kept() {
    let redis = Redis::start();
    let name = Relay::to(redis.address);
    let app =
        open(&Redis::url_at(name.address), settings().set("cache.main.command_timeout", "2s"));
    app.run(async {
        app.state.set("key", &1, HOUR).now_or_never();
        app.state.set("key", &2, HOUR).await.unwrap();
        sleep(Duration::from_secs(5)).await;
    });
    assert_eq!(name.connections(), 1);
}

#[test]
#[ignore = "needs Redis"]
fn abandoned_commands_take_bounded_memory_and_give_it_back() {
    const SET: &str = "POST /cache/set?bytes=1000000";
    let redis = Redis::start();
    let specimen = Specimen::start(&[
        ("REDIS_URL", &redis.url()),
        ("IGO_CACHE__MAIN__COMMAND_TIMEOUT", "1h"),
        ("IGO_HTTP__MAX_DETACHED", "0"),
    ]);
    let before = peak_mebibytes(&specimen);
    redis.process.freeze();
    for _ in 0..150 {
        abandon(&specimen, SET);
    }
    let growth = peak_mebibytes(&specimen).saturating_sub(before);
    assert!(growth < 75, "it grew by {growth} MiB");

    redis.process.signal(Signal::CONT);
    assert_eq!(Wire::connect(specimen.address()).ask(SET).status, 200);
}

#[test]
#[ignore = "needs Redis"]
fn a_value_that_is_larger_than_the_whole_queue_is_stored() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings().set("cache.main.command_timeout", "1h"));
    app.run(app.state.set("key", &"x".repeat(20_000_000), HOUR)).unwrap();
    assert_eq!(redis.command("STRLEN key"), "20000002");
}
