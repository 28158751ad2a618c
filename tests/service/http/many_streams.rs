//! How many streams one HTTP/2 connection may open, and how many it may cancel.

use igo_tests::{Frames, Kind, Signal, assert_has, eventually, get};

use crate::fixtures::Specimen;

const ENDLESS: &str = "GET /slow?ms=600000";

/// The ids of a connection's first `count` streams.
fn streams(count: usize) -> impl Iterator<Item = u32> {
    (1..).step_by(2).take(count)
}

fn requests_in_flight(specimen: &Specimen) -> usize {
    get(specimen.admin(), "/in-flight").body.matches("GET /slow").count()
}

/// Opens and cancels `count` streams while the server is paused.
fn cancel_during_a_pause(specimen: &Specimen, count: usize) -> Frames {
    let mut client = Frames::connect(specimen.address());
    specimen.freeze();
    for stream in streams(count) {
        client.ask(stream, ENDLESS);
        client.cancel(stream);
    }
    specimen.signal(Signal::CONT);
    client
}

#[test]
fn a_connection_carries_a_thousand_streams_by_default() {
    let specimen = Specimen::start(&[]);
    let mut client = Frames::connect(specimen.address());
    for stream in streams(1000) {
        client.ask(stream, ENDLESS);
    }
    client.ask(2001, "GET /hello");
    assert_eq!(client.next(Kind::Data).stream, 2001);
    assert!(!specimen.log().contains("max_streams"));
}

#[test]
fn reaching_the_limit_is_a_warning() {
    let specimen = Specimen::start(&[("IGO_HTTP__MAX_STREAMS", "3")]);
    let mut client = Frames::connect(specimen.address());
    client.ask(1, ENDLESS);
    client.ask(3, ENDLESS);
    eventually("both run", || requests_in_flight(&specimen) == 2);
    assert!(!specimen.log().contains("max_streams"));

    client.ask(5, ENDLESS);
    specimen.wait_for("WARN igo: a connection has reached http.max_streams (3)");
    client.ask(7, "GET /hello");
    assert_eq!(client.next(Kind::Reset).stream, 7);
}

#[test]
fn calls_that_are_cancelled_during_a_pause_leave_their_connection_open() {
    let specimen = Specimen::start(&[]);
    let mut client = cancel_during_a_pause(&specimen, 100);
    client.ask(201, "GET /hello");
    assert_eq!(client.next(Kind::Data).stream, 201);
}

#[test]
fn a_flood_of_resets_closes_its_connection() {
    let specimen = Specimen::start(&[]);
    let mut client = cancel_during_a_pause(&specimen, 1100);
    let goaway = client.next(Kind::GoAway);
    assert_has(&String::from_utf8_lossy(&goaway.payload), &["too_many_resets"]);
}
