//! What a drain does to HTTP/2 connections.

use std::{net::SocketAddr, thread, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{Request, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use igo_core::Stage;
use igo_tests::Wire;

use crate::embedded::{BIG, serve, settings};

const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;

/// A client that sends only the frames that it is told to.
struct Frames(Wire);

impl Frames {
    fn connect(address: SocketAddr) -> Self {
        let mut frames = Self(Wire::connect(address));
        frames.0.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        frames.send(SETTINGS, 0, 0, &[]);
        frames.next(SETTINGS);
        frames.send(SETTINGS, 1, 0, &[]);
        frames
    }

    fn send(&mut self, kind: u8, flags: u8, stream: u8, payload: &[u8]) {
        let header = [0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream];
        self.0.send([&header, payload].concat());
    }

    fn get(&mut self, stream: u8, path: &str) {
        // From HPACK's static table: GET, http, and a path that is spelled out.
        let fields = [&[0x82, 0x86, 0x04, path.len() as u8], path.as_bytes()].concat();
        self.send(HEADERS, 0b101, stream, &fields);
    }

    /// The stream and the payload of the next frame of this kind.
    fn next(&mut self, kind: u8) -> (u8, Vec<u8>) {
        loop {
            let header = self.0.bytes(9).unwrap();
            let payload = self.0.bytes(u16::from_be_bytes([header[1], header[2]]).into()).unwrap();
            if header[3] == kind {
                return (header[8], payload);
            }
        }
    }
}

#[test]
fn goaway_comes_in_two_stages_and_a_stream_that_crosses_the_first_is_served() {
    let served = serve(settings());
    let mut client = Frames::connect(served.address());
    client.get(1, "/held");
    served.state.wait_for("entered", 1);
    served.drain();

    assert_eq!(client.next(GOAWAY).1[..4], [0x7f, 0xff, 0xff, 0xff]);
    let (_, ping) = client.next(PING);
    client.get(3, "/held");
    client.send(PING, 1, 0, &ping);
    assert_eq!(client.next(GOAWAY).1[..4], [0, 0, 0, 3]);
    (0..2).for_each(|_| served.state.release());
    let mut answered = [client.next(HEADERS).0, client.next(HEADERS).0];
    answered.sort();
    assert_eq!(answered, [1, 3]);
    drop(client);
    served.expect_clean();
}

#[test]
fn a_peer_that_ignores_the_ping_is_not_waited_for() {
    let served = serve(settings());
    let mut deaf = Frames::connect(served.address());
    deaf.get(1, "/hello");
    deaf.next(HEADERS);
    served.expect_clean();
    deaf.next(GOAWAY);
}

#[test]
fn a_download_that_waits_for_flow_control_finishes() {
    let served = serve(settings().set("http.idle_grace", "20ms"));
    let response = served.run(async {
        let stream = TokioIo::new(tokio::net::TcpStream::connect(served.address()).await.unwrap());
        let (mut sender, driver) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(driver);
        let request = Request::get("http://test/big").body(Empty::<Bytes>::new()).unwrap();
        sender.send_request(request).await.unwrap()
    });
    served.drain();
    thread::sleep(Duration::from_millis(2500));
    assert_eq!(served.app.stage(), Stage::Draining);
    assert_eq!(served.run(response.collect()).unwrap().to_bytes().len(), BIG);
    served.expect_clean();
}
