//! Clients that stop reading, stop sending or vanish, beside those that are only slow.

use std::{
    fs, iter,
    net::{SocketAddr, TcpStream},
    thread,
    time::Duration,
};

use axum::{
    body::Body,
    routing::{get, post},
};
use futures_util::StreamExt;
use igo_core::Config;
use igo_tests::{Frames, Kind, Wire, eventually, request};
use socket2::{Domain, Socket, Type};

use super::settings;
use crate::fixtures::{BIG, Embedded, Gate, serve, serve_with};

/// A slow client makes its next move this much later. All of its moves outlast the time-out.
const PAUSE: Duration = Duration::from_millis(100);
const MOVES: usize = 40;

fn impatient() -> Config {
    settings().set("http.stall_timeout", "2s")
}

/// With a small receive buffer, the server's kernel soon learns of each read.
fn narrow(address: SocketAddr, line: &str) -> Wire {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    socket.connect(&address.into()).unwrap();
    let mut wire = Wire::over(TcpStream::from(socket)).unwrap();
    wire.send(request(line));
    wire
}

#[track_caller]
fn wait_until_all_have_been_dropped(served: &Embedded<Gate>) {
    eventually("no connection is left", || served.gauge("http_connections") == 0.0);
}

#[test]
fn clients_that_stop_reading_or_sending_are_dropped_without_a_failure() {
    for in_a_drain in [false, true] {
        // This reply fits the server's send buffer, so the kernel alone holds its tail.
        let tail = get(async || "x".repeat(30_000));
        let served = serve_with(impatient(), |_, routes| routes.route("/tail", tail));
        let mut readers = ["GET /big", "GET /tail"].map(|line| narrow(served.address(), line));
        for reader in &mut readers {
            reader.head().unwrap();
        }
        let mut sender = Wire::connect(served.address());
        sender.send("POST /count HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 9\r\n\r\n");
        sender.head().unwrap();
        sender.send("half");
        let mut without_window = Frames::connect(served.address());
        without_window.ask(1, "GET /big");
        without_window.next(Kind::Data);

        if !in_a_drain {
            wait_until_all_have_been_dropped(&served);
        }
        served.expect_clean();
    }
}

#[test]
fn slow_clients_and_slow_handlers_are_never_dropped() {
    let served = serve(impatient());
    let mut reader = narrow(served.address(), "GET /big");
    reader.head().unwrap();
    let mut sender = Wire::connect(served.address());
    sender.send(format!("POST /count HTTP/1.1\r\ncontent-length: {MOVES}\r\n\r\n"));
    let mut multiplexed = Frames::connect(served.address());
    multiplexed.ask(1, "GET /big");
    multiplexed.ask(3, "GET /held");
    let mut waiting = Wire::asking(served.address(), "GET /held");
    // Nobody waits for the rest of this body, since the handler has let go of it.
    let mut unheard = Wire::connect(served.address());
    unheard.send("POST /held HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf");

    for _ in 0..MOVES {
        thread::sleep(PAUSE);
        reader.bytes(8192).unwrap();
        sender.send("x");
        multiplexed.allow(0, 10);
        multiplexed.allow(1, 10);
    }
    assert_eq!(sender.reply().unwrap().body, MOVES.to_string());
    for _ in 0..3 {
        served.state.release();
    }
    assert_eq!(waiting.reply().unwrap().status, 200);
    assert_eq!(unheard.reply().unwrap().status, 200);
    multiplexed.allow(0, BIG as u32);
    multiplexed.allow(1, BIG as u32);
    let mut frames = iter::from_fn(|| multiplexed.read());
    let end = frames.find(|frame| frame.is(Kind::GoAway) || (frame.is_last && frame.stream == 1));
    assert!(end.unwrap().is(Kind::Data));
    reader.bytes(BIG - MOVES * 8192).unwrap();
}

#[test]
fn a_stalled_http_2_stream_ends_its_connection_only_after_the_healthy_ones() {
    let served = serve(impatient());
    let mut client = Frames::connect(served.address());
    client.ask(1, "GET /big");
    client.ask(3, "GET /held");
    client.next(Kind::GoAway);
    served.state.release();
    assert_eq!(client.next(Kind::Headers).stream, 3);
    wait_until_all_have_been_dropped(&served);
}

#[test]
fn accepted_sockets_have_tcp_keepalive_unless_it_is_turned_off() {
    const KEEPALIVE_TIMER: &str = "02:";
    const NO_TIMER: &str = "00:";
    let turned_off = settings().set("http.keepalive", 0);
    for (config, expected) in [(settings(), KEEPALIVE_TIMER), (turned_off, NO_TIMER)] {
        let served = serve(config);
        let mut client = Wire::connect(served.address());
        client.ask("GET /hello");
        let server_port = served.address().port();
        let client_port = client.0.get_ref().local_addr().unwrap().port();
        let ends = format!("00007F:{server_port:04X} 0100007F:{client_port:04X}");
        eventually("the timer is as expected", || {
            let table = fs::read_to_string("/proc/net/tcp").unwrap();
            let row = table.lines().find(|row| row.contains(&ends));
            let timer = row.and_then(|row| row.split_whitespace().nth(5));
            timer.is_some_and(|timer| timer.starts_with(expected))
        });
    }
}

#[test]
fn an_http_2_peer_that_answers_no_ping_is_dropped_with_its_request() {
    let served = serve(settings().set("http.keepalive", "1s"));
    let mut client = Frames::connect(served.address());
    client.ask(1, "GET /held");
    for _ in 0..4 {
        let ping = client.next(Kind::Ping).payload;
        client.send(Kind::Ping, 1, 0, &ping);
    }
    assert_eq!(served.state.marks(), ["entered"]);
    served.state.wait_for("dropped", 1);
    served.expect_clean();
}

#[test]
fn an_http_2_peer_is_not_blamed_for_a_ping_that_was_never_sent() {
    // hyper takes each chunk that the handler reads for a sign of life, and so sends no ping.
    let chew = async |body: Body| {
        let mut chunks = body.into_data_stream();
        while chunks.next().await.is_some() {
            tokio::time::sleep(3 * PAUSE).await;
        }
    };
    let config = settings().set("http.keepalive", "1s");
    let served = serve_with(config, |_, routes| routes.route("/chew", post(chew)));
    let mut client = Frames::connect(served.address());
    client.upload(1, "POST /chew", &[b"x".as_slice(); 12]);
    while let Some(frame) = client.read().filter(|frame| !frame.is(Kind::Headers)) {
        assert!(!frame.is(Kind::GoAway));
        if frame.is(Kind::Ping) {
            client.send(Kind::Ping, 1, 0, &frame.payload);
        }
    }
    client.ask(3, "GET /hello");
    assert_eq!(client.next(Kind::Headers).stream, 3);
}

#[test]
fn pings_do_not_keep_an_idle_http_2_connection_open() {
    let served = serve(settings().set("http.keepalive", "1s").set("http.idle_timeout", "2500ms"));
    let mut client = Frames::connect(served.address());
    for _ in 0..20 {
        let frame = client.read().unwrap();
        if frame.is(Kind::GoAway) {
            return;
        }
        if frame.is(Kind::Ping) {
            client.send(Kind::Ping, 1, 0, &frame.payload);
        }
    }
    panic!("the server sent no GOAWAY");
}
