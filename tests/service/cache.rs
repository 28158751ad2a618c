//! igo-cache against Redis.

use std::time::Duration;

use igo_cache::{
    Cache, Error,
    redis::{AsyncCommands, cmd},
};
use igo_core::{Config, StartError};
use igo_tests::{Redis, Signal, assert_has, eventually, free_address};

use crate::embedded::{Embedded, settings};

const HOUR: Duration = Duration::from_secs(3600);

fn open(url: &str, config: Config) -> Result<Embedded<Cache>, StartError> {
    let config = config.set("cache.main.url", url).set("cache.main.max_size", 1);
    Embedded::try_start(config, async |app| Cache::open(app, "main").await)
}

fn clients(redis: &Redis, line: &str) {
    eventually(line, || redis.command("INFO clients").lines().any(|found| found == line));
}

#[test]
#[ignore = "needs Redis"]
fn values_are_stored_as_plain_json_under_their_key_for_their_time() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings()).unwrap();
    let cache = &app.state;
    app.run(async {
        cache.set("pair", &("007", 7), HOUR).await.unwrap();
        assert_eq!(redis.command("GET pair"), r#"["007",7]"#);
        assert!((3000..=3600).contains(&redis.command("TTL pair").parse().unwrap()));
        assert_eq!(cache.get("pair").await.unwrap(), Some(("007".to_owned(), 7)));
        assert!(matches!(cache.get::<bool>("pair").await, Err(Error::Value { .. })));

        let compute =
            |value: u8| cache.get_or_compute("pair", HOUR, async move || Ok::<_, Error>(value));
        assert_eq!([compute(1).await.unwrap(), compute(2).await.unwrap()], [1, 1]);
        assert!(cache.delete("pair").await.unwrap());
        assert_eq!(cache.get::<u8>("pair").await.unwrap(), None);
    });
}

#[test]
#[ignore = "needs Redis"]
fn a_blocking_command_may_take_long_and_an_abandoned_one_swallows_no_value() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings()).unwrap();
    let pop = |seconds| {
        let cache = app.state.clone();
        app.runtime.spawn(async move {
            let popped = cache.connection().await.unwrap().blpop("jobs", seconds).await;
            popped.map(|popped: Option<[String; 2]>| popped.map(|[_, job]| job)).unwrap()
        })
    };
    assert_eq!(app.run(pop(1.0)).unwrap(), None);

    let abandoned = pop(0.0);
    clients(&redis, "blocked_clients:1");
    abandoned.abort();
    clients(&redis, "blocked_clients:0");
    redis.command("RPUSH jobs first");
    assert_eq!(app.run(pop(0.0)).unwrap().unwrap(), "first");
}

#[test]
#[ignore = "needs Redis"]
fn what_a_borrower_left_open_never_reaches_the_next() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings()).unwrap();
    for (left, value) in [(cmd("MULTI"), 1), (cmd("SELECT").arg(3).clone(), 2)] {
        app.run(async {
            left.exec_async(&mut app.state.connection().await.unwrap()).await.unwrap();
            app.state.set("key", &value, HOUR).await.unwrap();
        });
        assert_eq!(redis.command("GET key"), value.to_string());
    }
}

#[test]
#[ignore = "needs Redis"]
fn after_the_close_no_socket_is_left_and_every_use_is_refused() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings()).unwrap();
    clients(&redis, "connected_clients:2");
    app.expect_clean();
    let error = app.run(app.state.get::<u8>("key")).unwrap_err();
    assert!(matches!(error, Error::Closed { .. }));
    assert_eq!(error.to_string(), "Cache 'main' is closed: the application is shutting down.");
    clients(&redis, "connected_clients:1");
}

#[test]
#[ignore = "needs Redis"]
fn it_recovers_from_a_crash_and_a_frozen_server_holds_up_nothing() {
    let mut redis = Redis::start();
    let config = settings().set("cache.main.command_timeout", "1s");
    let app = open(&redis.url(), config.set("shutdown.timeouts.cache_main", "1s")).unwrap();
    let is_well = || app.run(app.app.check(Duration::from_secs(1)))[0].1.is_ok();
    redis.crash(|| assert!(!is_well()));
    eventually("it has recovered", is_well);

    redis.process.signal(Signal::STOP);
    let error = app.run(app.state.get::<u8>("key")).unwrap_err();
    assert_eq!(error.to_string(), "Cache 'main' is unavailable: no answer within 1s");
    assert_has(&format!("{:?}", app.report().events), &["Complete"]);
}

#[test]
#[ignore = "needs Redis"]
fn tls_checks_the_certificate_and_a_failed_start_gives_the_true_cause_and_no_password() {
    let redis = Redis::start();
    let secure = |host| format!("rediss://:hush@{host}:{}", redis.secure.port());
    let trusting =
        |ca| settings().set("cache.main.ca_file", redis.folder.path().join(ca).display());
    open(&secure("localhost"), trusting("ca.crt")).unwrap().expect_clean();

    for (url, config, cause) in [
        (secure("localhost"), trusting("other-ca.crt"), "UnknownIssuer"),
        (secure("127.0.0.1"), trusting("ca.crt"), "not valid for name"),
        (String::new(), settings(), "REDIS_URL"),
        (redis.url().replace("hush", "hushed"), settings(), "WRONGPASS"),
        (redis.url().replace(":hush@", ""), settings(), "NOAUTH"),
        (format!("redis://:hush@{}", free_address()), settings(), "refused"),
    ] {
        let error = open(&url, config).err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("hush"), "{error}");
    }
}
