//! Borrowed connections.

use igo_cache::{
    Cache,
    redis::{AsyncCommands, cmd},
};
use igo_tests::Redis;

use super::{HOUR, open, wait_for_clients};
use crate::fixtures::settings;

const FOREVER: f64 = 0.0;

/// Waits up to `seconds` for an item of the list `tasks`.
async fn pop(cache: Cache, seconds: f64) -> Option<String> {
    let mut connection = cache.connection().await.unwrap();
    let popped: Option<[String; 2]> = connection.blpop("tasks", seconds).await.unwrap();
    popped.map(|[_list, task]| task)
}

#[test]
#[ignore = "needs Redis"]
fn a_blocking_command_may_take_long() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    assert_eq!(app.run(pop(app.state.clone(), 1.0)), None);
}

#[test]
#[ignore = "needs Redis"]
fn an_abandoned_blocking_command_swallows_no_value() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    let abandoned = app.runtime.spawn(pop(app.state.clone(), FOREVER));
    wait_for_clients(&redis, "blocked_clients:1");
    abandoned.abort();
    wait_for_clients(&redis, "blocked_clients:0");
    redis.command("RPUSH tasks first");
    assert_eq!(app.run(pop(app.state.clone(), FOREVER)).unwrap(), "first");
}

#[test]
#[ignore = "needs Redis"]
fn what_a_borrower_left_open_never_reaches_the_next() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    for (left, value) in [(cmd("MULTI"), 1), (cmd("SELECT").arg(3).clone(), 2)] {
        app.run(async {
            left.exec_async(&mut app.state.connection().await.unwrap()).await.unwrap();
            app.state.set("key", &value, HOUR).await.unwrap();
        });
        assert_eq!(redis.command("GET key"), value.to_string());
    }
}
