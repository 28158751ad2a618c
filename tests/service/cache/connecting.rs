//! URLs, TLS and logins, and what a failed start says.

use std::{fs, time::SystemTime};

use igo_cache::{Cache, redis::cmd};
use igo_core::Config;
use igo_tests::{Certificates, Redis, assert_has, eventually, free_address};

use super::{HOUR, is_healthy, open, try_open};
use crate::fixtures::{Embedded, settings};

#[track_caller]
fn assert_start_fails(url: &str, config: Config, cause: &str) {
    let error = try_open(url, config).err().unwrap().to_string();
    assert_has(&error, &[cause]);
    assert!(!error.contains("hush"), "it has the password: {error}");
}

#[test]
#[ignore = "needs Redis"]
fn tls_checks_the_certificate() {
    let redis = Redis::start();
    let secure = |host| format!("rediss://:hush@{host}:{}", redis.secure.port());
    let trusting =
        |ca| settings().set("cache.main.ca_file", redis.folder.path().join(ca).display());
    open(&secure("localhost"), trusting("ca.crt")).expect_clean();
    assert_start_fails(&secure("localhost"), trusting("other-ca.crt"), "UnknownIssuer");
    assert_start_fails(&secure("127.0.0.1"), trusting("ca.crt"), "not valid for name");
}

#[test]
#[ignore = "needs Redis"]
fn a_failed_start_gives_the_true_cause_without_the_password() {
    let redis = Redis::start();
    assert_start_fails("", settings(), "REDIS_URL");
    assert_start_fails(&redis.url().replace("hush", "hushed"), settings(), "WRONGPASS");
    assert_start_fails(&redis.url().replace(":hush@", ""), settings(), "NOAUTH");
    assert_start_fails(&format!("redis://:hush@{}", free_address()), settings(), "refused");
}

#[test]
#[ignore = "needs Redis"]
fn a_user_who_may_not_ping_connects_with_a_client_certificate() {
    let redis = Redis::start_with(
        "user app on >hush ~* +@read +@write\ntls-auth-clients yes\ntls-ca-cert-file ca.crt",
    );
    let url = format!("redis://app:hush@localhost:{}?ssl=true", redis.secure.port());
    let file = |name| redis.folder.path().join(name).display().to_string();
    let trusting = settings().set("cache.main.ca_file", file("ca.crt"));
    assert!(try_open(&url, trusting.clone()).is_err());

    let config = trusting.set("cache.main.cert_file", file("server.crt"));
    let app = open(&url, config.set("cache.main.key_file", file("server.key")));
    app.run(app.state.set("key", &1, HOUR)).unwrap();
    app.run(app.state.connection()).unwrap();
    assert!(is_healthy(&app, HOUR));
}

/// A server that wants a client certificate, and a cache with the files in that server's folder.
fn open_with_certificate() -> (Redis, Embedded<Cache>) {
    let redis = Redis::start_with("tls-auth-clients yes\ntls-ca-cert-file ca.crt");
    let file = |name| redis.folder.path().join(name).display().to_string();
    let config = settings()
        .set("cache.main.ca_file", file("ca.crt"))
        .set("cache.main.cert_file", file("server.crt"))
        .set("cache.main.key_file", file("server.key"));
    let app = open(&format!("rediss://:hush@localhost:{}", redis.secure.port()), config);
    (redis, app)
}

#[test]
#[ignore = "needs Redis"]
fn a_renewed_certificate_and_root_are_used_for_the_next_connection() {
    let (mut redis, app) = open_with_certificate();
    let folder = redis.folder.path().to_owned();
    redis.crash(|| Certificates::write(&folder));
    eventually("it reconnects", || app.run(app.state.set("key", &1, HOUR)).is_ok());
}

#[test]
#[ignore = "needs Redis"]
fn a_bad_renewal_leaves_the_old_certificate_in_use() {
    let (redis, app) = open_with_certificate();
    let folder = redis.folder.path();
    let connect_anew = || {
        // A connection that is left in a transaction is closed.
        let mut connection = app.run(app.state.connection()).unwrap();
        app.run(cmd("MULTI").exec_async(&mut connection)).unwrap();
    };
    Certificates::renew(folder, SystemTime::now() - 2 * HOUR, SystemTime::now() - HOUR);
    connect_anew();
    fs::write(folder.join("server.crt"), "-----BEGIN").unwrap();
    connect_anew();
}

#[test]
#[ignore = "needs Redis"]
fn the_database_in_the_query_is_used() {
    let redis = Redis::start();
    let app = open(&format!("{}?db=3", redis.url()), settings());
    app.run(app.state.set("key", &1, HOUR)).unwrap();
    assert_eq!(redis.command("-n 3 GET key"), "1");
}

#[test]
#[ignore = "needs Redis"]
fn a_cluster_node_or_a_wrong_password_stops_even_an_optional_cache() {
    let redis = Redis::start();
    let bus = free_address().port();
    let node = Redis::start_with(&format!("cluster-enabled yes\ncluster-port {bus}"));
    let wrong_password = redis.url().replace("hush", "x");
    for (url, cause) in [(node.url(), "cluster mode"), (wrong_password, "WRONGPASS")] {
        assert_start_fails(&url, settings(), cause);
        // An optional cache waits only a second for its answer, which a stalled machine may miss.
        let optional = settings().set("cache.main.required", false);
        eventually("it is refused", || try_open(&url, optional.clone()).is_err());
    }
}
