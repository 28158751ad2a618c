//! What a drain does to event streams, WebSockets and other upgrades.

use std::{convert::Infallible, future::ready};

use axum::{
    Extension,
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{any, get},
};
use futures_util::{StreamExt, stream};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use igo_http::{OnDrain, WebSocketUpgrade};
use igo_tests::Wire;
use tokio::io::AsyncWriteExt;

use crate::embedded::{Embedded, Gate, serve_with, settings};

/// Half an event, and once the gate opens its other half and a second one.
async fn events(State(gate): State<Gate>) -> impl IntoResponse {
    let rest = stream::once(async move {
        gate.pass().await;
        "ne\n\ndata: two\n\n"
    });
    let chunks = stream::once(ready("data: o")).chain(rest).map(Ok::<_, Infallible>);
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(chunks))
}

#[test]
fn an_event_stream_ends_between_events_for_a_get_and_finishes_for_a_post_unless_it_chooses() {
    let (ended, finished) = ("data: one\n\n", "data: one\n\ndata: two\n\n");
    for (line, expected) in [
        ("GET /events", ended),
        ("POST /events", finished),
        ("GET /finish", finished),
        ("POST /end", ended),
    ] {
        let served = serve_with(settings(), |_, routes| {
            let choosing = |choice: OnDrain| any(async move |gate| (choice, events(gate).await));
            let routes = routes.route("/events", any(events));
            routes.route("/finish", choosing(OnDrain::Finish)).route("/end", choosing(OnDrain::End))
        });
        let mut client = Wire::asking(served.address(), line);
        served.state.wait_for("entered", 1);
        served.drain();
        served.state.release();
        assert_eq!(client.reply().unwrap().body, expected, "{line}");
        drop(client);
        served.expect_clean();
    }
}

fn upgrade(served: &Embedded<Gate>, path: &str) -> Wire {
    let mut client = Wire::connect(served.address());
    client.send(format!(
        "GET {path} HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
         sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    ));
    assert_eq!(client.head().unwrap().status, 101);
    client
}

#[test]
fn a_websocket_answers_what_it_has_in_hand_gets_1001_and_ends_before_the_hook() {
    let echo = async |State(gate): State<Gate>, upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| {
            while let Some(Ok(message)) = socket.recv().await {
                gate.pass().await;
                socket.send(message).await.unwrap();
            }
            gate.mark("ended");
        })
    };
    let served = serve_with(settings(), |_, routes| routes.route("/echo", get(echo)));
    let mut client = upgrade(&served, "/echo");
    client.send(b"\x81\x82\0\0\0\0hi");
    served.state.wait_for("entered", 1);
    served.drain();
    served.state.release();
    assert_eq!(client.bytes(4).unwrap(), b"\x81\x02hi");
    assert_eq!(client.bytes(4).unwrap(), [[0x88, 2], 1001_u16.to_be_bytes()].concat());
    // This client never answers the close.
    served.expect_clean();
    assert_eq!(served.state.marks(), ["entered", "passed", "ended", "hook"]);
}

#[test]
fn any_other_upgrade_is_awaited_as_a_connection() {
    let tunnel = async |State(gate): State<Gate>, Extension(upgrade): Extension<OnUpgrade>| {
        tokio::spawn(async move {
            let mut socket = TokioIo::new(upgrade.await.unwrap());
            gate.pass().await;
            socket.write_all(b"bye").await.unwrap();
        });
        StatusCode::SWITCHING_PROTOCOLS
    };
    let served = serve_with(settings(), |_, routes| routes.route("/tunnel", get(tunnel)));
    let mut client = upgrade(&served, "/tunnel");
    served.state.wait_for("entered", 1);
    served.drain();
    assert_eq!(served.app.in_flight()[0].what, "GET /tunnel (upgraded)");
    served.state.release();
    assert_eq!(client.bytes(3).unwrap(), b"bye");
    client.expect_close();
    served.expect_clean();
    assert_eq!(served.state.marks(), ["entered", "passed", "hook"]);
}
