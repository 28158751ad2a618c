//! What any server needs: its port, the address of its peer, and surviving a panic.

use std::net::{Ipv4Addr, TcpListener};

use axum::{Router, routing};
use igo_http::{Http, Peer};
use igo_tests::{Wire, assert_has};

use crate::fixtures::{Embedded, Specimen, serve, serve_with, settings};

#[test]
fn a_request_with_two_hosts_is_refused_before_its_handler() {
    let served = serve(settings());
    for line in ["GET /held HTTP/1.1", "POST /held HTTP/1.0", "GET /health/live HTTP/1.1"] {
        let mut client = Wire::connect(served.address());
        client.send(format!("{line}\r\nhost: one\r\nHost: one\r\n\r\n"));
        assert_eq!(client.reply().unwrap().status, 400, "{line}");
        client.expect_close();
    }
    assert_eq!(served.state.marks(), [""; 0]);
}

#[test]
fn a_request_without_a_host_is_served() {
    let served = serve(settings());
    let mut client = Wire::connect(served.address());
    client.send("GET /hello HTTP/1.1\r\naccept: a\r\naccept: b\r\n\r\n");
    assert_eq!(client.reply().unwrap().body, "hello");
}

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
fn a_panic_is_a_500_on_a_connection_that_lives_on() {
    let mut specimen = Specimen::start(&[("IGO_HTTP__ACCESS_LOG", "true")]);
    let mut client = Wire::connect(specimen.address());
    assert_eq!(client.ask("GET /panic").status, 500);
    assert_eq!(client.ask("GET /hello").body, "hello");
    drop(client);
    let log = specimen.stop();
    assert_has(&log, &["specimen handler panic", "GET /panic status=500", "GET /hello status=200"]);
}
