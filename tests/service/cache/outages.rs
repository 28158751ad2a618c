//! The cache when Redis fails over, falls silent or vanishes.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use igo_cache::{Cache, redis::AsyncCommands};
use igo_core::Config;
use igo_tests::{Load, Redis, Relay, Wire, assert_has, eventually, free_address, get};

use crate::fixtures::{Embedded, Specimen, settings};

const HOUR: Duration = Duration::from_secs(3600);

fn open_cache(url: &str, config: Config) -> Embedded<Cache> {
    let config = config.set("cache.main.url", url);
    Embedded::try_start(config, async |app| Cache::open(app, "main").await).unwrap()
}

#[test]
#[ignore = "needs Redis"]
fn writes_follow_the_promotion_of_a_redis_replica() {
    let (old, new) = (Redis::start(), Redis::start());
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
    assert_eq!(
        BTreeSet::from_iter(new.command("KEYS *").lines().map(|it| it.parse().unwrap())),
        answered
    );
}

#[test]
#[ignore = "needs Redis"]
fn an_optional_cache_serves_without_redis_and_logs_one_line_each_way() {
    let (redis, name) = (Redis::start(), Relay::to(free_address()));
    let variables =
        [("REDIS_URL", &*Redis::url_at(name.address)), ("IGO_CACHE__MAIN__REQUIRED", "false")];
    let specimen =
        Specimen::start(&[&variables[..], &[("IGO_CACHE__MAIN__ACQUIRE_TIMEOUT", "1h")]].concat());
    let set = || Wire::connect(specimen.address()).ask("POST /cache/set?id=1").status;
    for round in 0..2 {
        specimen.wait_for_nth("WARN igo: Cache 'main' is unavailable", round);
        (0..20).for_each(|_| assert_eq!(set(), 500));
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
    let app = open_cache(&Redis::url_at(silent.local_addr().unwrap()), config);
    let computed = app.state.get_or_compute("key", HOUR, async || Ok::<_, igo_cache::Error>(7));
    assert_eq!(app.run(computed).unwrap(), 7);
    app.run(app.state.invalidate("key"));
    assert!(matches!(app.run(app.state.connection()), Err(igo_cache::Error::Unavailable { .. })));
    app.expect_clean();
}

#[test]
#[ignore = "needs Redis"]
fn a_fail_over_is_noticed_also_on_a_borrowed_connection() {
    let (old, new) = (Redis::start(), Redis::start());
    let name = Relay::to(old.address);
    let app = open_cache(&Redis::url_at(name.address), settings());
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
    let cache = open_cache(&Redis::url_at(name.address), settings().set("cache.main.max_size", 1));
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
