//! HTTP/1 clients that close their sending half after a request.

use std::{convert::Infallible, future::ready};

use axum::{
    body::{Body, Bytes},
    extract::State,
    routing::post,
};
use futures_util::{FutureExt, StreamExt, stream};
use igo_tests::{Wire, eventually};

use super::settings;
use crate::fixtures::{BIG, Embedded, Gate, serve_with};

/// `/stream` answers with one chunk at once, and with another each time that the gate opens.
fn serve_streams() -> Embedded<Gate> {
    let chunks = async |State(gate): State<Gate>, _: Bytes| {
        let held = move |chunk| {
            let gate = gate.clone();
            async move { gate.pass().map(|()| chunk).await }
        };
        let later = stream::iter(["b", "c"]).then(held);
        Body::from_stream(stream::once(ready("a")).chain(later).map(Ok::<_, Infallible>))
    };
    serve_with(settings(), |_, routes| routes.route("/stream", post(chunks)))
}

#[track_caller]
fn wait_until_the_server_has_noticed(served: &Embedded<Gate>) {
    let is_noticed = || served.app.in_flight().iter().any(|item| item.what.contains("closed"));
    eventually("the server sees the FIN", is_noticed);
}

#[test]
fn a_post_gets_its_reply_also_in_a_drain() {
    let served = serve_streams();
    let mut client = Wire::asking(served.address(), "POST /held");
    client.half_close();
    wait_until_the_server_has_noticed(&served);
    served.drain();
    served.state.release();
    assert_eq!(client.reply().unwrap().status, 200);
    client.expect_close();
    served.expect_clean();
}

#[test]
fn a_large_or_streamed_reply_to_a_post_arrives_whole() {
    let served = serve_streams();
    let mut client = Wire::asking(served.address(), "POST /big");
    client.half_close();
    assert_eq!(client.reply().unwrap().body.len(), BIG);

    let mut client = Wire::connect(served.address());
    client.send("POST /stream HTTP/1.1\r\nhost: test\r\ncontent-length: 1\r\n\r\nx");
    client.half_close();
    served.state.wait_for("entered", 1);
    wait_until_the_server_has_noticed(&served);
    served.state.release();
    served.state.release();
    assert_eq!(client.reply().unwrap().body, "abc");
}

#[test]
fn a_streamed_reply_is_dropped_once_a_write_shows_that_its_client_has_really_gone() {
    let served = serve_streams();
    let mut client = Wire::asking(served.address(), "POST /stream");
    client.head().unwrap();
    client.chunk().unwrap();
    drop(client);
    wait_until_the_server_has_noticed(&served);
    served.state.release();
    served.state.wait_for("dropped", 1);
    served.expect_clean();
}
