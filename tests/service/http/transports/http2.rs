//! What a drain does to HTTP/2 connections.

use std::{iter, time::Duration};

use igo_tests::{Frames, Kind, assert_has};

use super::settings;
use crate::fixtures::{BIG, LINGER, serve};

#[test]
fn a_stream_that_crosses_the_first_of_the_two_goaways_is_served() {
    let served = serve(settings());
    let mut client = Frames::connect(served.address());
    client.ask(1, "GET /held");
    served.state.wait_for("entered", 1);
    served.drain();

    assert_eq!(client.next(Kind::GoAway).payload[..4], [0x7f, 0xff, 0xff, 0xff]);
    let ping = client.next(Kind::Ping).payload;
    client.ask(3, "GET /held");
    client.send(Kind::Ping, 1, 0, &ping);
    assert_eq!(client.next(Kind::GoAway).payload[..4], [0, 0, 0, 3]);
    served.state.release();
    served.state.release();
    let mut answered = [client.next(Kind::Headers).stream, client.next(Kind::Headers).stream];
    answered.sort();
    assert_eq!(answered, [1, 3]);
    drop(client);
    served.expect_clean();
}

#[test]
fn a_peer_that_ignores_the_ping_is_not_waited_for() {
    let served = serve(settings());
    let mut deaf = Frames::connect(served.address());
    deaf.ask(1, "GET /hello");
    deaf.next(Kind::Headers);
    served.expect_clean();
    deaf.next(Kind::GoAway);
}

#[test]
fn a_download_that_waits_for_flow_control_finishes() {
    let served = serve(settings().set("http.idle_grace", "20ms"));
    let mut client = Frames::connect(served.address());
    client.ask(1, "GET /big");
    client.next(Kind::Headers);
    served.drain();
    assert_has(&served.still_waiting_after(LINGER), &["GET /big"]);
    for stream in [0, 1] {
        client.allow(stream, BIG as u32);
    }
    let mut received = 0;
    while received < BIG {
        received += client.next(Kind::Data).payload.len();
    }
    drop(client);
    served.expect_clean();
}

/// hyper finds the reason by a downcast, which fails if its `h2` is not the version that igo names.
#[test]
fn a_peer_that_ignores_the_goaway_has_its_later_streams_refused_as_never_run() {
    const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];
    let served = serve(settings());
    let mut client = Frames::connect(served.address());
    client.ask(1, "GET /held");
    served.state.wait_for("entered", 1);
    served.drain();
    let refusal = (3..=255_u32).step_by(2).find_map(|stream| {
        served.still_waiting_after(Duration::from_secs(u64::from(stream / 2)));
        client.ask(stream, "GET /hello");
        let mut frames = iter::from_fn(|| client.read());
        frames.find(|frame| frame.stream == stream).filter(|frame| frame.is(Kind::Reset))
    });
    assert_eq!(refusal.unwrap().payload, REFUSED_STREAM);
    served.state.release();
    drop(client);
    served.expect_clean();
}

#[test]
fn a_reply_to_head_has_no_body() {
    let served = serve(settings());
    let mut client = Frames::connect(served.address());
    for (stream, path) in [(1, "/health/ready"), (3, "/health"), (5, "/hello")] {
        client.ask(stream, &format!("HEAD {path}"));
        assert!(client.next(Kind::Headers).is_last, "{path}");
    }
}
