//! The cache when Redis fails over, falls silent or vanishes.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use igo_cache::redis::AsyncCommands;
use igo_tests::{Load, Redis, Relay, Wire, assert_has, eventually, free_address, get};

use super::{HOUR, is_healthy, open};
use crate::fixtures::{Specimen, settings};

#[test]
#[ignore = "needs Redis"]
fn it_recovers_from_a_crash() {
    let mut redis = Redis::start();
    let app = open(&redis.url(), settings());
    let is_well = || is_healthy(&app, Duration::from_secs(1));
    redis.crash(|| assert!(!is_well()));
    eventually("it has recovered", is_well);
}

#[test]
#[ignore = "needs Redis"]
fn a_frozen_server_holds_up_nothing() {
    let redis = Redis::start();
    let config = settings().set("cache.main.command_timeout", "1s");
    let app = open(&redis.url(), config.set("shutdown.timeouts.cache_main", "1s"));
    redis.process.freeze();
    let error = app.run(app.state.get::<u8>("key")).unwrap_err();
    assert_eq!(error.to_string(), "Cache 'main' is unavailable: no answer within 1s");
    assert_has(&format!("{:?}", app.report().events), &["Complete"]);
}

#[test]
#[ignore = "needs Redis"]
fn writes_follow_the_promotion_of_a_redis_replica() {
    let old = Redis::start();
    let new = Redis::start();
    new.follow(&old);
    let name = Relay::to(old.address);
    let specimen = Specimen::start(&[("REDIS_URL", &Redis::url_at(name.address))]);
    let load = Load::start(specimen.address(), 16, "POST /cache/set?id=#");
    load.wait_for_answers(200);

    // This pauses writes until the replica has them all, and then swaps the roles.
    assert_eq!(old.command("FAILOVER"), "OK");
    specimen.wait_for("Cache 'main' is replacing its connections");
    name.point_to(new.address);
    load.wait_for_answers(200);
    let answered = BTreeSet::from_iter(load.finish().answered);
    assert_has(&new.command("ROLE"), &["master"]);
    let stored: BTreeSet<_> =
        new.command("KEYS *").lines().map(|key| key.parse().unwrap()).collect();
    assert_eq!(stored, answered);
}

#[test]
#[ignore = "needs Redis"]
fn an_optional_cache_serves_without_redis_and_logs_one_line_each_way() {
    let redis = Redis::start();
    let name = Relay::to(free_address());
    let specimen = Specimen::start(&[
        ("REDIS_URL", &Redis::url_at(name.address)),
        ("IGO_CACHE__MAIN__REQUIRED", "false"),
        ("IGO_CACHE__MAIN__ACQUIRE_TIMEOUT", "1h"),
    ]);
    let set = || Wire::connect(specimen.address()).ask("POST /cache/set?id=1").status;
    for round in 0..2 {
        specimen.wait_for_nth("WARN igo: Cache 'main' is unavailable", round);
        for _ in 0..20 {
            assert_eq!(set(), 500);
        }
        assert_eq!(get(specimen.address(), "/health").status, 200);
        name.point_to(redis.address);
        specimen.wait_for_nth("Cache 'main' is back", round);
        assert_eq!(set(), 200);
        assert_eq!(specimen.log().matches(" igo: Cache 'main'").count(), 2 * (round + 1));
        name.point_to(free_address());
        name.hang_up();
    }
}

#[test]
fn without_redis_an_optional_cache_computes_and_an_invalidation_never_fails() {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let config =
        settings().set("cache.main.required", false).set("cache.main.connect_timeout", "1h");
    let app = open(&Redis::url_at(silent.local_addr().unwrap()), config);
    let computed = app.state.get_or_compute("key", HOUR, async || Ok::<_, igo_cache::Error>(7));
    assert_eq!(app.run(computed).unwrap(), 7);
    app.run(app.state.invalidate("key"));
    assert!(matches!(app.run(app.state.connection()), Err(igo_cache::Error::Unavailable { .. })));
    app.expect_clean();
}

#[test]
#[ignore = "needs Redis"]
fn a_fail_over_is_noticed_also_on_a_borrowed_connection() {
    let old = Redis::start();
    let new = Redis::start();
    let name = Relay::to(old.address);
    let app = open(&Redis::url_at(name.address), settings());
    let set = async || app.state.connection().await.unwrap().set::<_, _, ()>("key", 1).await;
    app.run(set()).unwrap();
    old.follow(&new);
    name.point_to(new.address);
    assert_eq!(app.run(set()).unwrap_err().code(), Some("READONLY"));
    app.run(set()).unwrap();
}

#[test]
#[ignore = "needs Redis"]
fn with_default_settings_the_pool_recovers_from_connections_that_vanished() {
    let redis = Redis::start();
    let name = Relay::to(redis.address);
    let cache = open(&Redis::url_at(name.address), settings());
    let mut borrowed = cache.run(cache.state.connection()).unwrap();

    name.vanish();
    assert!(cache.run(borrowed.get::<_, ()>("key")).is_err());
    drop(borrowed);
    cache.run(cache.state.connection()).unwrap();
    eventually("the cache works", || cache.run(cache.state.set("key", &1, HOUR)).is_ok());
}

#[test]
#[ignore = "needs Redis"]
fn a_late_health_check_discards_its_connection() {
    let redis = Redis::start();
    let name = Relay::to(redis.address);
    let specimen = Specimen::start(&[("REDIS_URL", &Redis::url_at(name.address))]);
    name.mute();
    assert_has(&get(specimen.address(), "/health").body, &["\"cache_main\":\"failing\""]);
    eventually("it is well again", || get(specimen.address(), "/health").status == 200);
}
