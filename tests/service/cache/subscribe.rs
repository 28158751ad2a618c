//! `Cache::subscribe`.

use igo_cache::Cache;
use igo_db::Delivery::{Message, Missed};
use igo_tests::{Redis, eventually};

use crate::fixtures::{Embedded, settings};

#[test]
#[ignore = "needs Redis"]
fn subscribe_hears_its_channel_tells_of_a_gap_and_ends_in_the_drain() {
    let mut redis = Redis::start();
    let config = settings().set("cache.main.url", redis.url());
    let app = Embedded::try_start(config, async |app| Cache::open(app, "main").await).unwrap();
    let mut heard = app.run(app.state.subscribe("news")).unwrap();
    drop(app.run(app.state.subscribe("news")).unwrap());
    eventually("the dropped one has gone", || redis.command("PUBSUB NUMSUB news") == "news\n1");

    redis.command("PUBLISH news before");
    assert_eq!(app.run(heard.recv()), Some(Message("before".into())));
    redis.crash(|| ());
    assert_eq!(app.run(heard.recv()), Some(Missed));
    redis.command("PUBLISH news after");
    assert_eq!(app.run(heard.recv()), Some(Message("after".into())));

    app.expect_clean();
    assert_eq!(app.run(heard.recv()), None);
    eventually("only this client is left", || redis.command("CLIENT LIST").lines().count() == 1);
}
