//! What a drain does to event streams, WebSockets and other upgrades.

use std::{convert::Infallible, future::ready};

use axum::{
    Extension,
    body::Body,
    extract::{State, ws::Message},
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

use super::settings;
use crate::fixtures::{BIG, Gate, serve_with};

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
fn an_event_stream_ends_early_only_for_a_get_unless_it_chooses() {
    let ended = "data: one\n\n";
    let finished = "data: one\n\ndata: two\n\n";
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

#[test]
fn a_websocket_answers_its_message_before_it_is_closed_with_1001() {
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
    let mut client = Wire::upgraded(served.address(), "/echo");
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
fn a_websocket_handler_that_never_reads_is_dropped_after_the_close() {
    let idle = async |State(gate): State<Gate>, upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |socket| {
            let _socket = socket;
            gate.pass().await;
        })
    };
    let served = serve_with(settings(), |_, routes| routes.route("/idle", get(idle)));
    let _client = Wire::upgraded(served.address(), "/idle");
    served.state.wait_for("entered", 1);
    served.expect_clean();
    assert_eq!(served.state.marks(), ["entered", "dropped", "hook"]);
}

#[test]
fn a_websocket_peer_that_has_stopped_reading_does_not_fail_the_shutdown() {
    let flood = async |State(gate): State<Gate>, upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| {
            gate.mark("flooding");
            while socket.send(Message::binary(vec![0; BIG])).await.is_ok() {}
            gate.mark("ended");
        })
    };
    let served = serve_with(settings(), |_, routes| routes.route("/flood", get(flood)));
    let _deaf = Wire::upgraded(served.address(), "/flood");
    served.state.wait_for("flooding", 1);
    served.expect_clean();
    assert_eq!(served.state.marks(), ["flooding", "ended", "hook"]);
}

/// igo tells these apart by a downcast, which fails if axum has moved to another tungstenite.
#[test]
fn a_websocket_that_fails_closes_with_the_code_for_its_fault() {
    let read = async |upgrade: WebSocketUpgrade| {
        let upgrade = upgrade.configure(|upgrade| upgrade.max_message_size(4));
        upgrade.on_upgrade(async |mut socket| while let Some(Ok(_)) = socket.recv().await {})
    };
    let served = serve_with(settings(), |_, routes| routes.route("/read", get(read)));
    let frames: [(&str, &[u8], u16); 3] = [
        ("too large", b"\x81\x85\0\0\0\0hello", 1009),
        ("not masked", b"\x81\x02hi", 1002),
        ("not UTF-8", b"\x81\x82\0\0\0\0\xff\xfe", 1007),
    ];
    for (fault, frame, code) in frames {
        let mut client = Wire::upgraded(served.address(), "/read");
        client.send(frame);
        assert_eq!(client.bytes(4).unwrap(), [[0x88, 2], code.to_be_bytes()].concat(), "{fault}");
    }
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
    let mut client = Wire::upgraded(served.address(), "/tunnel");
    served.state.wait_for("entered", 1);
    served.drain();
    assert_eq!(served.app.in_flight()[0].what, "GET /tunnel (upgraded)");
    served.state.release();
    assert_eq!(client.bytes(3).unwrap(), b"bye");
    client.expect_close();
    served.expect_clean();
    assert_eq!(served.state.marks(), ["entered", "passed", "hook"]);
}
