//! `Cache::subscribe`.

use igo_cache::Delivery::{Message, Missed};
use igo_tests::{Redis, eventually};

use super::open;
use crate::fixtures::settings;

#[test]
#[ignore = "needs Redis"]
fn a_dropped_subscription_leaves_the_others_on_its_channel() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    let mut heard = app.run(app.state.subscribe("news")).unwrap();
    drop(app.run(app.state.subscribe("news")).unwrap());
    eventually("the dropped one has gone", || redis.command("PUBSUB NUMSUB news") == "news\n1");
    redis.command("PUBLISH news before");
    assert_eq!(app.run(heard.recv()), Some(Message("before".into())));
}

#[test]
#[ignore = "needs Redis"]
fn a_subscription_tells_of_the_gap_that_a_crash_leaves() {
    let mut redis = Redis::start();
    let app = open(&redis.url(), settings());
    let mut heard = app.run(app.state.subscribe("news")).unwrap();
    redis.crash(|| ());
    assert_eq!(app.run(heard.recv()), Some(Missed));
    redis.command("PUBLISH news after");
    assert_eq!(app.run(heard.recv()), Some(Message("after".into())));
}

#[test]
#[ignore = "needs Redis"]
fn a_subscription_ends_in_the_drain() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    let mut heard = app.run(app.state.subscribe("news")).unwrap();
    app.expect_clean();
    assert_eq!(app.run(heard.recv()), None);
    eventually("only this client is left", || redis.command("CLIENT LIST").lines().count() == 1);
}
