//! What a server needs anyway: addresses, errors, probes and limits.

use std::{
    io::Write,
    net::{Ipv4Addr, TcpListener},
};

use axum::{Router, routing};
use igo_core::{Plugin, Result, anyhow::bail, async_trait};
use igo_http::{Http, Peer};
use igo_tests::{Wire, assert_has, eventually, get};

use crate::{
    embedded::{Embedded, serve, serve_with, settings},
    specimen::Specimen,
};

#[test]
fn a_handler_sees_its_peer_also_through_an_ipv6_socket() {
    // Loopback in IPv6's notation, which works where a container has no ::1.
    for host in ["127.0.0.1", "[::ffff:127.0.0.1]"] {
        let served = serve_with(settings().set("http.host", host), |_, routes| {
            routes.route("/peer", routing::get(async |Peer(address): Peer| address.to_string()))
        });
        assert_eq!(served.address().is_ipv6(), host.starts_with('['));
        let mut client = Wire::connect((Ipv4Addr::LOCALHOST, served.address().port()).into());
        let ours = client.0.get_ref().local_addr().unwrap();
        assert_eq!(client.ask("GET /peer").body, ours.to_string());
    }
}

#[test]
fn a_taken_port_is_a_clear_error() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = taken.local_addr().unwrap();
    let config = settings().set("http.port", address.port());
    let error = Embedded::try_start(config, async |app| Http::serve(app, Router::new())).err();
    assert_has(&error.unwrap().to_string(), &[&format!("cannot listen on {address}"), "in use"]);
}

#[test]
fn health_runs_every_check_and_shows_no_error_text_while_the_probes_depend_on_none() {
    struct Sick(&'static str);

    #[async_trait]
    impl Plugin for Sick {
        fn name(&self) -> &str {
            self.0
        }

        async fn check(&self) -> Result {
            if self.0 == "hanging" { std::future::pending().await } else { bail!("hush") }
        }
    }

    let config = settings().set("http.health_timeout", "50ms").set("http.live_path", "/livez");
    let served = serve_with(config, |app, routes| {
        ["broken", "hanging"].into_iter().for_each(|name| app.add(Sick(name)));
        routes
    });
    let health = get(served.address(), "/health");
    assert!(health.status == 503 && !health.body.contains("hush"));
    assert_has(&health.body, &[r#""broken":"failing","hanging":"failing","http":"ok""#]);
    let statuses = ["/health/ready", "/livez", "/health/live"];
    assert_eq!(statuses.map(|path| get(served.address(), path).status), [200, 200, 404]);
}

#[test]
fn an_endless_head_is_refused() {
    let served = serve(settings().set("http.max_head_bytes", 2048));
    let mut client = Wire::connect(served.address());
    client.send(format!("GET /hello HTTP/1.1\r\nx: {}", "x".repeat(4096)));
    assert_eq!(client.reply().unwrap().status, 431);
}

#[test]
fn a_slow_head_and_an_idle_connection_time_out_and_a_slow_handler_does_not() {
    let served = serve(settings().set("http.head_timeout", "1s").set("http.idle_timeout", "1s"));
    let mut working = Wire::asking(served.address(), "GET /held");
    let [mut slow, mut idle] = [(); 2].map(|()| Wire::connect(served.address()));
    idle.ask("GET /hello");
    slow.send("GET /hello HTTP/1.1\r\nx: ");
    eventually("the trickle is cut", || slow.0.get_mut().write_all(b"x").is_err());
    idle.expect_close();
    served.state.release();
    assert_eq!(working.reply().unwrap().status, 200);
}

#[test]
fn a_connection_past_the_limit_gets_a_503_until_there_is_room() {
    let served = serve(settings().set("http.max_connections", 1));
    let mut first = Wire::connect(served.address());
    first.ask("GET /hello");
    assert_eq!(Wire::connect(served.address()).reply().unwrap().status, 503);
    drop(first);
    let is_served = || Wire::asking(served.address(), "GET /hello").reply();
    eventually("there is room", || is_served().is_ok_and(|reply| reply.status == 200));
}

#[test]
fn the_admin_port_answers_the_liveness_probe_when_the_main_one_is_full() {
    let specimen = Specimen::spawn(&[("IGO_HTTP__MAX_CONNECTIONS", "2")]);
    let _busy = [(); 2].map(|()| Wire::uploading(specimen.address()));
    assert_eq!(Wire::connect(specimen.address()).reply().unwrap().status, 503);
    assert_eq!(get(specimen.admin(), "/health/live").status, 200);
}

#[test]
fn a_panic_is_a_500_and_the_access_log_has_no_query() {
    let mut specimen = Specimen::start(&[("IGO_HTTP__ACCESS_LOG", "true")]);
    let mut client = Wire::connect(specimen.address());
    assert_eq!(client.ask("GET /panic").status, 500);
    assert_eq!(client.ask("GET /hello?token=hush").body, "hello");
    drop(client);
    let log = specimen.stop();
    assert_has(&log, &["specimen handler panic", "GET /panic status=500", "GET /hello status=200"]);
    assert!(!log.contains("hush"));
}
