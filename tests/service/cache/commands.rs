//! igo-cache against Redis.

use std::time::Duration;

use futures_util::{FutureExt, future::join_all};
use igo_cache::{
    Cache, Error,
    redis::{AsyncCommands, cmd},
};
use igo_core::{Config, StartError};
use igo_tests::{Redis, Signal, assert_has, eventually, free_address};

use crate::fixtures::{Embedded, settings};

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

#[test]
#[ignore = "needs Redis"]
fn plain_commands_share_one_connection_whatever_is_borrowed() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings()).unwrap();
    let cache = &app.state;
    app.run(async {
        let _the_whole_pool = cache.connection().await.unwrap();
        let round_trip = async |number: u32| {
            cache.set(&number.to_string(), &number, HOUR).await.unwrap();
            cache.get::<u32>(&number.to_string()).await.unwrap().unwrap()
        };
        assert_eq!(join_all((0..2000).map(round_trip)).await, Vec::from_iter(0..2000));
    });
    clients(&redis, "connected_clients:3");
}

#[test]
#[ignore = "needs Redis"]
fn the_close_waits_for_a_command_in_flight_and_names_one_that_it_cuts() {
    for (pause, is_cut) in [("1500", false), ("600000", true)] {
        let redis = Redis::start();
        let config = settings().set("cache.main.command_timeout", "1h");
        let limit = if is_cut { "3s" } else { "1m" };
        let app = open(&redis.url(), config.set("shutdown.timeouts.cache_main", limit)).unwrap();
        redis.command(&format!("CLIENT PAUSE {pause} WRITE"));
        let mut storing = Box::pin(app.state.set("key", &1, HOUR));
        assert!(app.run(async { storing.as_mut().now_or_never() }).is_none());

        let (stored, report) = app.run(async { tokio::join!(storing, app.app.shutdown()) });
        if is_cut {
            assert!(matches!(stored, Err(Error::Closed { .. })));
            assert_has(&report.failures[0].message, &["1 command(s) ran", file!()]);
        } else {
            assert!(stored.is_ok() && report.is_clean());
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_user_without_ping_and_a_client_certificate_can_connect() {
    let redis = Redis::start_with(
        "user app on >hush ~* +@read +@write\ntls-auth-clients yes\ntls-ca-cert-file ca.crt",
    );
    let url = format!("redis://app:hush@localhost:{}?ssl=true", redis.secure.port());
    let file = |name| redis.folder.path().join(name).display().to_string();
    let trusting = settings().set("cache.main.ca_file", file("ca.crt"));
    assert!(open(&url, trusting.clone()).is_err());

    let config = trusting.set("cache.main.cert_file", file("server.crt"));
    let app = open(&url, config.set("cache.main.key_file", file("server.key"))).unwrap();
    app.run(app.state.set("key", &1, HOUR)).unwrap();
    app.run(app.state.connection()).unwrap();
    assert!(app.run(app.app.check(HOUR))[0].1.is_ok());
}

#[test]
#[ignore = "needs Redis"]
fn the_database_in_the_query_is_used_and_a_cluster_node_or_a_wrong_password_stops_any_start() {
    let redis = Redis::start();
    let app = open(&format!("{}?db=3", redis.url()), settings()).unwrap();
    app.run(app.state.set("key", &1, HOUR)).unwrap();
    assert_eq!(redis.command("-n 3 GET key"), "1");

    let bus = free_address().port();
    let node = Redis::start_with(&format!("cluster-enabled yes\ncluster-port {bus}"));
    for (url, cause) in
        [(node.url(), "cluster mode"), (redis.url().replace("hush", "x"), "WRONGPASS")]
    {
        assert_has(&open(&url, settings()).err().unwrap().to_string(), &[cause]);
        // An optional cache waits only a second for its answer, which a stalled machine may miss.
        let optional = settings().set("cache.main.required", false);
        eventually("it is refused", || open(&url, optional.clone()).is_err());
    }
}
