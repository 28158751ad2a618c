//! The reason that the log gives for the end of each connection.

use std::{net::TcpStream, time::Duration};

use igo_tests::{Certificates, Frames, Kind, Signal, TLS_HOST, Wire};
use socket2::SockRef;

use crate::fixtures::Specimen;

const SHOW_ENDINGS: (&str, &str) = ("IGO_LOG__LEVEL", "info,igo::connection=debug");

/// Asks for nothing, since the specimen's usual probe could have the port of a later client.
fn start(variables: &[(&str, &str)]) -> Specimen {
    Specimen::spawn(&[&[SHOW_ENDINGS], variables].concat())
}

/// Drops the client, and returns the reason for the end of its connection.
#[track_caller]
fn reason_after_closing(specimen: &Specimen, client: Wire) -> String {
    let field = reason_field(&client);
    drop(client);
    read_reason(specimen, &field)
}

/// Waits until the server has ended the client's connection, and returns the reason.
#[track_caller]
fn reason(specimen: &Specimen, client: &Wire) -> String {
    read_reason(specimen, &reason_field(client))
}

fn reason_field(client: &Wire) -> String {
    format!("peer={} reason=", client.0.get_ref().local_addr().unwrap())
}

#[track_caller]
fn read_reason(specimen: &Specimen, field: &str) -> String {
    specimen.wait_for(field).trim_matches('"').to_owned()
}

fn sending(specimen: &Specimen, bytes: &str) -> Wire {
    let mut client = Wire::connect(specimen.address());
    client.send(bytes);
    client
}

/// An HTTP/1 and an HTTP/2 connection that have each had a response.
fn answered(specimen: &Specimen) -> (Wire, Frames) {
    let mut http1 = Wire::connect(specimen.address());
    http1.ask("GET /hello");
    let mut http2 = Frames::connect(specimen.address());
    http2.ask(1, "GET /hello");
    http2.next(Kind::Data);
    (http1, http2)
}

/// Answers pings until the server has closed the connection.
fn follow_goaway(client: &mut Frames) {
    while let Some(frame) = client.read() {
        if frame.is(Kind::Ping) {
            client.send(Kind::Ping, 1, 0, &frame.payload);
        }
    }
}

#[test]
fn a_close_between_requests_is_finished() {
    let specimen = start(&[]);
    let (http1, http2) = answered(&specimen);
    assert_eq!(reason_after_closing(&specimen, http1), "finished");
    assert_eq!(reason_after_closing(&specimen, http2.0), "finished");
}

#[test]
fn a_close_within_a_request_is_the_client_leaving() {
    let specimen = start(&[]);
    let in_the_head = sending(&specimen, "GET /hello HT");
    assert_eq!(reason_after_closing(&specimen, in_the_head), "client_left");
    let waiting = Wire::asking(specimen.address(), "GET /slow?ms=600000");
    assert_eq!(reason_after_closing(&specimen, waiting), "client_left");
}

#[test]
fn a_reset_is_an_io_error() {
    let specimen = start(&[]);
    let (_, http2) = answered(&specimen);
    let Frames(client) = http2;
    let socket: &TcpStream = client.0.get_ref();
    SockRef::from(socket).set_linger(Some(Duration::ZERO)).unwrap();
    assert_eq!(reason_after_closing(&specimen, client), "io_error");
}

#[test]
fn breaking_the_protocol_is_malformed() {
    let specimen = start(&[]);
    let mut http1 = sending(&specimen, "not http\r\n\r\n");
    assert_eq!(http1.reply().unwrap().status, 400);
    assert_eq!(reason_after_closing(&specimen, http1), "malformed");

    let mut http2 = Frames::connect(specimen.address());
    http2.send(Kind::Data, 0, 0, b"on no stream");
    http2.next(Kind::GoAway);
    assert_eq!(reason_after_closing(&specimen, http2.0), "malformed");
}

#[test]
fn cleartext_on_a_tls_port_is_a_failed_handshake() {
    let file = |name| Certificates::shared().join(name).display().to_string();
    let specimen = start(&[
        ("IGO_HTTP__HOST", &TLS_HOST.to_string()),
        ("IGO_HTTP__TLS__CERT", &file("server.crt")),
        ("IGO_HTTP__TLS__KEY", &file("server.key")),
    ]);
    let address = specimen.address_after("listening on https://");
    let mut client = Wire::with(TcpStream::connect(address).unwrap(), None).unwrap();
    client.send("GET /hello HTTP/1.1\r\n\r\n");
    assert_eq!(reason(&specimen, &client), "tls_handshake");
}

#[test]
fn a_slow_head_names_its_timeout() {
    let specimen = start(&[("IGO_HTTP__HEAD_TIMEOUT", "200ms")]);
    assert_eq!(reason(&specimen, &sending(&specimen, "GET /hel")), "head_timeout");
}

#[test]
fn an_idle_connection_names_its_timeout() {
    let specimen = start(&[("IGO_HTTP__IDLE_TIMEOUT", "2s")]);
    let (http1, mut http2) = answered(&specimen);
    follow_goaway(&mut http2);
    assert_eq!(reason_after_closing(&specimen, http2.0), "idle_timeout");
    assert_eq!(reason(&specimen, &http1), "idle_timeout");
}

#[test]
fn a_stall_is_also_logged_by_default_but_throttled() {
    const CLIENTS: usize = 30;
    let specimen = start(&[("IGO_HTTP__STALL_TIMEOUT", "200ms")]);
    let clients: Vec<_> = (0..CLIENTS).map(|_| Wire::uploading(specimen.address())).collect();
    for client in &clients {
        assert_eq!(reason(&specimen, client), "stalled");
    }
    let lines = specimen.log().matches("INFO igo: dropped a client").count();
    assert!((10..CLIENTS).contains(&lines), "{lines} lines");
}

#[test]
fn a_shutdown_tells_the_drained_from_the_cut() {
    let mut specimen = start(&[("IGO_SHUTDOWN__TIMEOUTS__HTTP", "4s")]);
    let (idle, mut http2) = answered(&specimen);
    let endless = Wire::uploading(specimen.address());
    specimen.signal(Signal::TERM);
    follow_goaway(&mut http2);
    assert_eq!(reason_after_closing(&specimen, http2.0), "drain");
    assert_eq!(reason(&specimen, &idle), "drain");
    assert_eq!(reason(&specimen, &endless), "cut");
    specimen.expect_exit(1);
}

#[test]
fn what_a_client_does_to_its_connection_is_not_logged_by_default() {
    let mut specimen = Specimen::start(&[]);
    assert_eq!(sending(&specimen, "not http\r\n\r\n").reply().unwrap().status, 400);
    drop(sending(&specimen, "GET /hello HT"));
    drop(specimen.begin("GET /slow?ms=600000"));
    let log = specimen.stop();
    assert!(!log.contains("peer="), "{log}");
}
