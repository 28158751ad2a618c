//! Clients of HTTP/2 and gRPC that never send a request twice.

use std::{
    error::Error as _,
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    Request,
    client::conn::http2::{SendRequest, handshake},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

/// Two gRPC messages, with their prefixes.
const EMPTY_MESSAGE: &[u8] = &[0; 5];
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 8, 1];

#[derive(Clone, Copy)]
pub(crate) enum Ask {
    Hello,
    HealthCheck,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Fate {
    Answered,
    /// HTTP/2 has promised that it was never run.
    Unsent,
    Lost,
}

pub(crate) struct Client {
    sender: SendRequest<Full<Bytes>>,
}

impl Client {
    pub(crate) async fn connect(address: SocketAddr) -> Option<Self> {
        let stream = TcpStream::connect(address).await.ok()?;
        stream.set_nodelay(true).ok()?;
        let (sender, driver) = handshake(TokioExecutor::new(), TokioIo::new(stream)).await.ok()?;
        tokio::spawn(driver);
        Some(Self { sender })
    }

    pub(crate) async fn ask(&mut self, ask: Ask) -> Fate {
        let (request, expected): (_, &[u8]) = match ask {
            Ask::Hello => (Request::get("http://test/hello").body(Full::default()), b"hello"),
            Ask::HealthCheck => {
                let call = Request::post("http://test/grpc.health.v1.Health/Check");
                let call = call.header("content-type", "application/grpc").header("te", "trailers");
                (call.body(Bytes::from_static(EMPTY_MESSAGE).into()), SERVING)
            }
        };
        match self.sender.try_send_request(request.unwrap()).await {
            Ok(response) => {
                let body = response.collect().await;
                let is_whole = body.is_ok_and(|body| body.to_bytes() == expected);
                if is_whole { Fate::Answered } else { Fate::Lost }
            }
            // hyper returns the message only if it never sent it.
            Err(error) if error.message().is_some() || is_refusal(error.error()) => Fate::Unsent,
            Err(_) => Fate::Lost,
        }
    }
}

/// Whether the server has said that it never ran the request.
fn is_refusal(error: &hyper::Error) -> bool {
    let Some(cause) = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>()) else {
        return false;
    };
    cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM)
}

/// Asks until the port refuses, and gives how many requests were lost.
pub(crate) async fn keep_asking(address: SocketAddr, ask: Ask, answered: &AtomicUsize) -> usize {
    let mut lost = 0;
    while let Some(mut client) = Client::connect(address).await {
        let mut fate = client.ask(ask).await;
        while fate == Fate::Answered {
            answered.fetch_add(1, Relaxed);
            fate = client.ask(ask).await;
        }
        if fate == Fate::Lost {
            lost += 1;
        }
    }
    lost
}
